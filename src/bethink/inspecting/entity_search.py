"""Find entities by any part of any of their names, so that "api" finds "staging API"."""

from bethink.semantic.entities import Entities, Group
from bethink.semantic.keys import entity_key
from bethink.storage import schema
from bethink.storage.transaction import Transaction

_MAX_MATCHES = 60


class EntitySearch:
    """A name matches if it contains every word of the text. Without a text, all names match."""

    def __init__(self, tx: Transaction, text: str | None) -> None:
        self._tx = tx
        self.words = entity_key(text).split() if text else []

    def matches(self, key: str) -> bool:
        return all(word in key for word in self.words)

    def keys(self, after: str, limit: int) -> list[str]:
        """Return the keys of the first matching names that sort after `after`."""
        columns = [schema.mentions.c.entity]
        if self.words:  # a role such as "Ilka's sister" may be known only as an alias
            columns += [schema.aliases.c.entity, schema.aliases.c.other]
        found = set[str]()
        for column in columns:
            tests = (column.contains(word, autoescape=True) for word in self.words)
            names = self._tx.select(column.table, column.name).where(column > after, *tests)
            found.update(
                key for [key] in self._tx.all(names.distinct().order_by(column).limit(limit))
            )
        return sorted(found)[:limit]


def entities_meant(tx: Transaction, text: str) -> list[Group]:
    """Return the entity that has this name, or else those whose names contain it."""
    entities = Entities(tx)
    named = entities.group(entity_key(text))
    if any(map(entities.is_known, named.keys)):
        return [named]
    keys = EntitySearch(tx, text).keys("", _MAX_MATCHES)
    entities.prefetch(keys)
    return list(dict.fromkeys([entities.find(text), *map(entities.group, keys)]))
