"""Resolve names to entities, and search for entities by name.

An entity is a group of names that aliases link together. The groups are worked out on reading and
claims stay under their original names, so splitting an entity loses nothing.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise

from sqlalchemy import ColumnElement, bindparam, func, true

from bethink.knowledge.beliefs import claims
from bethink.knowledge.beliefs.attributes import attribute_key, entity_key, relative_name, role_name
from bethink.knowledge.beliefs.records import Entity
from bethink.nlp.text.lexicon import are_different_people, relations_by_word, word_set
from bethink.storage.db.schema import aliases, mentions
from bethink.storage.db.transaction import Condition, Row, Select, Transaction, scoped_select
from bethink.storage.ledger.findings import AliasKind

USER = "user"
PROJECT = "project"

_MAX_QUESTION_WORDS = 60  # that are searched for names
_MAX_SPEAKERS = 20
_MAX_CANDIDATES = 8
_MAX_MATCHES = 60
_ROLE = re.compile(r"(.+)'s (.+)")

_CURRENT_ALIASES = scoped_select(aliases).where(claims.is_current(aliases, None))
_MENTIONED_KEYS = scoped_select(mentions, "entity").distinct()
_MENTIONS = scoped_select(mentions, "name").where(mentions.c.entity == bindparam("key"))
_FIRST_MENTION = _MENTIONS.order_by(mentions.c.seq).limit(1)
_OWN_MENTION = _MENTIONS.where(mentions.c.speaks == true()).limit(1)


@dataclass(frozen=True)
class EntityGroup:
    """One entity, as the keys of all its names. `id` is the key of its main name."""

    keys: frozenset[str]
    id: str


class EntityResolver:
    """Resolves a scope's names to entities, now or at `known_at`, and caches what it reads."""

    def __init__(self, tx: Transaction, known_at: int | None = None) -> None:
        self.tx = tx
        self._aliases = _CURRENT_ALIASES
        if known_at is not None:
            self._aliases = tx.select(aliases).where(claims.is_current(aliases, known_at))
        self._alias_rows: dict[str, list[Row]] = {}
        self._groups: dict[str, EntityGroup] = {}
        self._names: dict[str, str | None] = {}
        self._is_speaker: dict[str, bool] = {}
        self._has_single_holder: dict[str, bool] = {}
        self._name_bearers: dict[str, set[str]] = {}
        self._namesakes_by_name: dict[str, list[str]] = {}
        self._split_from: dict[EntityGroup, set[str]] = {}
        self._speakers: list[EntityGroup] | None = None

    def find(self, name: str) -> EntityGroup:
        """Return the entity that a name means.

        Unlike `group`, this takes a name as it was written. It also resolves a role such as "Wren's
        sis", and an unknown first name that fits exactly one entity.
        """
        key = entity_key(name)
        if self.is_known(key):
            return self.group(key)
        if role := _ROLE.fullmatch(key):
            owners = sorted(self.find(role[1]).keys)
            roles = (role_name(owner, attribute_key(role[2])) for owner in owners)
            return self.group(next(filter(self.is_known, roles), key))
        longer = self.with_longer_name(key)
        return longer[0] if len(longer) == 1 else self.group(key)

    def named_in(self, words: Sequence[str]) -> list[EntityGroup]:
        """Return the entities that a question names: "Ines", "my sister", "the staging API"."""
        phrases = self._possible_names(words[:_MAX_QUESTION_WORDS])
        # Cached names are not looked up again, because a common one has many rows.
        keys = {key for key in phrases if self._names.get(key)}
        unknown = phrases - keys
        keys |= {
            row.entity for row in self.tx.where_in(_MENTIONED_KEYS, mentions.c.entity, unknown)
        }
        keys |= {row.entity for row in self.tx.where_in(self._aliases, aliases.c.entity, phrases)}
        self.prefetch(keys)
        by_first_name = [each for each in self.speakers() if each.id.split()[0] in phrases]
        return list(dict.fromkeys([*map(self.group, sorted(keys)), *by_first_name]))

    def speakers(self) -> list[EntityGroup]:
        """Return the entities that have spoken about themselves."""
        if self._speakers is None:
            spoken = self.tx.select(mentions, "entity").where(mentions.c.speaks == true())
            rows = self.tx.all(spoken.distinct().order_by(mentions.c.entity).limit(_MAX_SPEAKERS))
            self._speakers = list(dict.fromkeys(self.group(row.entity) for row in rows))
        return self._speakers

    def first_person_entities(self) -> list[EntityGroup]:
        """Return who "I" may mean in a question.

        That is any speaker, unless the user is known to be one particular speaker.
        """
        user = self.group(USER) if len(self.speakers()) > 1 else None
        if user and any(map(self.is_speaker, user.keys - {USER})):
            return [user]
        return self.speakers()

    def group(self, key: str) -> EntityGroup:
        """Return the entity that has a name with this key."""
        if key not in self._groups:
            keys = frozenset(self._connected_names(key))
            names = [each for each in keys if not _is_placeholder(each)] or keys
            group = EntityGroup(keys, min(names, key=self._name_priority) if len(keys) > 1 else key)
            self._groups |= dict.fromkeys(keys, group)
        return self._groups[key]

    def prefetch(self, keys: Iterable[str]) -> None:
        """Load the aliases of many names at once, to save a query for each."""
        new: dict[str, list[Row]] = {key: [] for key in keys if key not in self._alias_rows}
        if not new:
            return
        for row in self.tx.where_in(self._aliases, aliases.c.entity, new):
            new[row.entity].append(row)
        for row in self.tx.where_in(self._aliases, aliases.c.other, new):
            new[row.other].append(row)
        self._alias_rows |= new

    def is_unaffected_by(self, fresh: "EntityResolver", seqs: Collection[int]) -> bool:
        """Return whether the cache is still valid after these messages were extracted.

        `fresh` is a new resolver for the same transaction.
        """
        if any(self.tx.where_in(_CURRENT_ALIASES, aliases.c.seq, seqs)):
            return False
        mentioned = self.tx.where_in(
            scoped_select(mentions, "entity", "speaks"), mentions.c.seq, seqs
        )
        for key, speaks in mentioned:
            if key in self._names and self._names[key] != fresh._first_spelling(key):
                return False
            is_listed = self._speakers is None or any(key in e.keys for e in self._speakers)
            if speaks and not (is_listed and self._is_speaker.get(key, True)):
                return False
        return True

    def name(self, group: EntityGroup) -> str:
        """Return the entity's main name, as it was written."""
        return self.display_name(group.id)

    def other_names(self, group: EntityGroup) -> list[str]:
        """Return the entity's other names, as they were written.

        "Sefa's brother Sam" is left out where the entity is also plain "Sam".
        """
        rows = (row for key in group.keys for row in self._aliases_of(key))
        implied = {e.entity for e in rows if e.kind == AliasKind.RELATIVE and e.other in group.keys}
        return [self.display_name(key) for key in sorted(group.keys - implied - {group.id})]

    def display_name(self, key: str) -> str:
        """Return a name as it was first written.

        A role such as "Ilka's sister" may never have been written, so it uses its owner's spelling.
        """
        owner, mark, role = key.partition("'s ")
        return self._first_spelling(key) or (self._first_spelling(owner) or owner) + mark + role

    def is_known(self, key: str) -> bool:
        """Return whether any message mentions this name."""
        return self._first_spelling(key) is not None

    def is_speaker(self, key: str) -> bool:
        """Return whether someone has spoken about themselves under this name."""
        if key not in self._is_speaker:
            self._is_speaker[key] = bool(self.tx.all(_OWN_MENTION, key=key))
        return self._is_speaker[key]

    def with_longer_name(self, key: str) -> list[EntityGroup]:
        """Return the other entities that have a name beginning with the words of this one."""
        # "!" sorts just after a space.
        longer = (mentions.c.entity > f"{key} ") & (mentions.c.entity < f"{key}!")
        statement = self.tx.select(mentions, "entity").where(longer).distinct()
        rows = self.tx.all(statement.order_by(mentions.c.entity).limit(_MAX_CANDIDATES))
        groups = (self.group(row.entity) for row in rows if not _ROLE.fullmatch(row.entity))
        return [group for group in dict.fromkeys(groups) if key not in group.keys]

    def candidates(self, group: EntityGroup) -> list[EntityGroup]:
        """Return the entities that a short name may stand for. A speaker's name is complete."""
        if any(map(self.is_speaker, group.keys)):
            return []
        longer = [*map(self.group, self._namesakes(group.id)), *self.with_longer_name(group.id)]
        return [each for each in longer if each != group and not self.are_split(group, each)]

    def are_split(self, first: EntityGroup, second: EntityGroup) -> bool:
        """Return whether a split has declared that these are different entities."""
        if first not in self._split_from:
            rows = [
                row
                for key in first.keys
                for row in self._aliases_of(key)
                if row.kind == AliasKind.APART
            ]
            self._split_from[first] = {key for row in rows for key in (row.entity, row.other)}
        return not second.keys.isdisjoint(self._split_from[first])

    def last_link(self, start: str, end: str) -> str | None:
        """Return the name just before `end` in the chain of aliases from `start`, or None."""
        return self._connected_names(start).get(end)

    def count_mentions(self, group: EntityGroup | None = None) -> dict[EntityGroup, int]:
        """Return how often each entity, or only this one, is mentioned, most mentioned first."""
        counts = self.tx.select(mentions, "entity").add_columns(func.count())
        counts = counts.where(mentions.c.entity.in_(group.keys)) if group else counts
        rows = self.tx.all(counts.group_by(mentions.c.entity))
        self.prefetch(row.entity for row in rows)
        totals: dict[EntityGroup, int] = {}
        for key, count in rows:
            totals[self.group(key)] = max(totals.get(self.group(key), 0), count)
        return dict(sorted(totals.items(), key=lambda item: (-item[1], item[0].id)))

    def describe(self, group: EntityGroup, count: int) -> Entity:
        """Return the public record of an entity that is mentioned `count` times."""
        candidates = [self.name(each) for each in self.candidates(group)]
        return Entity(group.id, self.name(group), self.other_names(group), count, candidates)

    def _possible_names(self, words: Sequence[str]) -> set[str]:
        """Return the keys that these words could name: short phrases, roles and the project."""
        phrases = {" ".join(words[at : at + n]) for at in range(len(words)) for n in (1, 2, 3, 4)}
        phrases -= word_set("function")
        for owner, suffix, role in zip(words, words[1:], words[2:], strict=False):
            if suffix == "s":
                phrases.add(role_name(owner, attribute_key(role)))
        if {"my", "our"} & set(words):
            for speaker in self.speakers():
                phrases.update(role_name(speaker.id, attribute_key(word)) for word in words)
                roles = (
                    (attribute_key(role), name)
                    for role, name in pairwise(words)
                    if role in relations_by_word()
                )
                phrases.update(relative_name(key, *each) for each in roles for key in speaker.keys)
        if {"we", "our"} & set(words):
            phrases.add(PROJECT)
        return phrases

    def _connected_names(self, start: str) -> dict[str, str | None]:
        """Return every name of the entity, each with the name through which it was reached."""
        reached: dict[str, str | None] = {start: None}
        queue = [start]
        for key in queue:
            others = sorted(other for other in self._linked_names(key) if other not in reached)
            self.prefetch(others)
            reached |= dict.fromkeys(others, key)
            queue += others
        return reached

    def _linked_names(self, key: str) -> Iterator[str]:
        """Yield the names linked directly to this one. A pair's latest merge or split decides."""
        verdicts: dict[str, bool] = {}
        self.prefetch(row.entity for row in self._aliases_of(key) if row.kind == AliasKind.ROLE)
        for row in sorted(self._aliases_of(key), key=lambda row: (row.entry, row.number)):
            other = row.other if row.entity == key else row.entity
            if row.kind in (AliasKind.SAME, AliasKind.APART):
                verdicts[other] = row.kind == AliasKind.SAME
            elif other not in verdicts and self._is_unambiguous(row):
                verdicts[other] = True
            elif linked := self._role_among_namesakes(row, key):
                verdicts.setdefault(linked, True)
        return (other for other, is_linked in verdicts.items() if is_linked)

    def _is_unambiguous(self, alias: Row) -> bool:
        """Return whether a role has only one holder, or a given name has only one bearer."""
        if alias.kind == AliasKind.RELATIVE:
            return not self._namesakes(alias.other)
        if alias.kind == AliasKind.ROLE:
            return self._has_one_holder(alias.entity) and not self._namesakes(alias.other)
        if alias.other not in self._name_bearers:
            named = (
                row.entity for row in self._aliases_of(alias.other) if row.kind == AliasKind.NAME
            )
            self._name_bearers[alias.other] = set(named) - {alias.other}
        is_sole_bearer = self._name_bearers[alias.other] == {alias.entity}
        return is_sole_bearer and (alias.entity == USER or not self.is_speaker(alias.other))

    def _namesakes(self, name: str) -> list[str]:
        """Return the people of one name, such as "Sefa's brother Sam", if they cannot be one."""
        if name not in self._namesakes_by_name:
            rows = (each for each in self._aliases_of(name) if each.kind == AliasKind.RELATIVE)
            bearers = sorted({each.entity for each in rows if each.other == name})
            roles = [each.removesuffix(f" {name}").rpartition("'s ") for each in bearers]
            pairs = (pair for pair in combinations(roles, 2) if pair[0][0] == pair[1][0])
            differ = any(are_different_people(first[2], second[2]) for first, second in pairs)
            self._namesakes_by_name[name] = bearers if differ else []
        return self._namesakes_by_name[name]

    def _role_among_namesakes(self, alias: Row, key: str) -> str | None:
        """Return what links "Sefa's brother" and "Sefa's brother Sam" when "Sam" cannot."""
        if key != alias.entity or alias.kind not in (AliasKind.ROLE, AliasKind.RELATIVE):
            return None
        role = key.removesuffix(f" {alias.other}") if alias.kind == AliasKind.RELATIVE else key
        bearer = f"{role} {alias.other}"
        if not alias.other or bearer not in self._namesakes(alias.other):
            return None
        is_role = any(each.kind == AliasKind.ROLE for each in self._aliases_of(role))
        return (bearer if key == role else role) if is_role and self._has_one_holder(role) else None

    def _has_one_holder(self, role: str) -> bool:
        """Return whether only one person has filled a role, allowing for shortened names."""
        if role not in self._has_single_holder:
            holders = {row.other for row in self._aliases_of(role) if row.kind == AliasKind.ROLE}
            longest = f"{max(holders, key=len)} "
            is_one = "" not in holders and all(longest.startswith(f"{each} ") for each in holders)
            self._has_single_holder[role] = is_one
        return self._has_single_holder[role]

    def _aliases_of(self, key: str) -> list[Row]:
        if key not in self._alias_rows:
            self.prefetch([key])
        return self._alias_rows[key]

    def _name_priority(self, key: str) -> tuple[object, ...]:
        """Return a sort key that prefers a speaker's name, then the latest given, then length."""
        given = (
            row.entry
            for row in self._aliases_of(key)
            if row.kind == AliasKind.NAME and row.entity == USER
        )
        return not self.is_speaker(key), -max(given, default=0), -len(key), key

    def _first_spelling(self, key: str) -> str | None:
        if key not in self._names:
            found = self.tx.all(_FIRST_MENTION, key=key)
            self._names[key] = found[0].name if found else None
        return self._names[key]


class EntitySearch:
    """Finds entities by any part of any of their names, so that "api" finds "staging API".

    A name matches if it contains every word of the text. Without a text, all names match.
    """

    def __init__(self, tx: Transaction, text: str | None) -> None:
        self._tx = tx
        self.words = entity_key(text).split() if text else []

    def matches(self, key: str) -> bool:
        """Return whether a name contains every word of the search."""
        return all(word in key for word in self.words)

    def keys(self, after: str, limit: int) -> list[str]:
        """Return the keys of the first matching names that sort after `after`."""
        columns = [mentions.c.entity]
        if self.words:  # A role such as "Ilka's sister" may be known only as an alias.
            columns += [aliases.c.entity, aliases.c.other]
        found = set[str]()
        for column in columns:
            tests = (column.contains(word, autoescape=True) for word in self.words)
            names = self._tx.select(column.table, column.name).where(column > after, *tests)
            found.update(
                key for [key] in self._tx.all(names.distinct().order_by(column).limit(limit))
            )
        return sorted(found)[:limit]


def find_entities(tx: Transaction, text: str) -> list[EntityGroup]:
    """Return the entity that has this name, or else those whose names contain it."""
    entities = EntityResolver(tx)
    named = entities.group(entity_key(text))
    if any(map(entities.is_known, named.keys)):
        return [named]
    keys = EntitySearch(tx, text).keys("", _MAX_MATCHES)
    entities.prefetch(keys)
    return list(dict.fromkeys([entities.find(text), *map(entities.group, keys)]))


def first_mention(tx: Transaction, key: str) -> int:
    """Return the first message that names an entity, or 0 if none does."""
    naming = tx.select(mentions, "seq").where(mentions.c.entity == key)
    row = tx.first(naming.order_by(mentions.c.seq))
    return int(row.seq) if row else 0


def messages_naming(tx: Transaction, keys: Collection[str]) -> Select:
    """Return a subquery for the messages that name any of these entities."""
    return tx.select(mentions, "seq").where(mentions.c.entity.in_(keys))


def is_named_in(tx: Transaction, seq: ColumnElement[int], keys: Collection[str]) -> Condition:
    """Return the condition that the message in another table's `seq` column names an entity."""
    return messages_naming(tx, keys).where(mentions.c.seq == seq).exists()


def _is_placeholder(key: str) -> bool:
    """Return whether a key stands in for an unknown name, as "Sefa's sister" does."""
    return key == USER or _ROLE.fullmatch(key) is not None
