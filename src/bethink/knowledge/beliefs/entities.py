"""Which names are one entity. It is worked out on reading, so a split loses nothing."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from sqlalchemy import ColumnElement, bindparam, func, true

from bethink.knowledge.beliefs import claims
from bethink.knowledge.beliefs.attributes import attribute_key, entity_key, role_name
from bethink.knowledge.beliefs.records import Entity
from bethink.nlp.text.lexicon import word_set
from bethink.storage.db import schema
from bethink.storage.db.schema import aliases, mentions
from bethink.storage.db.transaction import Condition, Row, Select, Transaction, scoped
from bethink.storage.ledger.findings import Tie

# MERGED semantic/entities: Which names are one entity. It is worked out on reading, so a split loses nothing.

USER = "user"
PROJECT = "project"

_LONGEST_QUESTION = 60  # words that are searched for names
_MAX_SPEAKERS = 20
_MAX_CANDIDATES = 8
_ROLE = re.compile(r"(.+)'s (.+)")

_TIES = scoped(aliases).where(claims.standing(aliases, None))
_KNOWN = scoped(mentions, "entity").distinct()
_MENTIONS = scoped(mentions, "name").where(mentions.c.entity == bindparam("key"))
_FIRST_MENTION = _MENTIONS.order_by(mentions.c.seq).limit(1)
_SPOKEN = _MENTIONS.where(mentions.c.speaks == true()).limit(1)


@dataclass(frozen=True)
class Group:
    """One entity: the keys of all its names."""

    keys: frozenset[str]
    id: str


class Entities:
    def __init__(self, tx: Transaction, known_at: int | None = None) -> None:
        self.tx = tx
        self._aliases = _TIES
        if known_at is not None:
            self._aliases = tx.select(aliases).where(claims.standing(aliases, known_at))
        self._rows: dict[str, list[Row]] = {}
        self._groups: dict[str, Group] = {}
        self._names: dict[str, str | None] = {}
        self._speaking: dict[str, bool] = {}
        self._is_filled_by_one: dict[str, bool] = {}
        self._bearers: dict[str, set[str]] = {}
        self._apart: dict[Group, set[str]] = {}
        self._speakers: list[Group] | None = None

    def find(self, name: str) -> Group:
        """As `group`, but a first name that is no entity itself finds the one that it fits."""
        key = entity_key(name)
        if self.is_known(key):
            return self.group(key)
        if role := _ROLE.fullmatch(key):
            owners = sorted(self.find(role[1]).keys)
            roles = (role_name(owner, attribute_key(role[2])) for owner in owners)
            return self.group(next(filter(self.is_known, roles), key))
        fuller = self.fuller(key)
        return fuller[0] if len(fuller) == 1 else self.group(key)

    def named_in(self, words: Sequence[str]) -> list[Group]:
        """The entities that a question names: "Ines", "my sister", "the staging API"."""
        words = words[:_LONGEST_QUESTION]
        runs = {" ".join(words[at : at + n]) for at in range(len(words)) for n in (1, 2, 3, 4)}
        runs -= word_set("function")
        owners = [each.id for each in self.speakers()] if {"my", "our"} & set(words) else []
        for before, mark, word in zip(words, words[1:], words[2:], strict=False):
            runs |= {role_name(before, attribute_key(word))} if mark == "s" else set()
        runs |= {role_name(owner, attribute_key(word)) for owner in owners for word in words}
        runs |= {PROJECT} if {"we", "our"} & set(words) else set()
        keys = {key for key in runs if self._names.get(key)}  # a much-named one has many rows
        keys |= {row.entity for row in self.tx.among(_KNOWN, mentions.c.entity, runs - keys)}
        keys |= {row.entity for row in self.tx.among(self._aliases, aliases.c.entity, runs)}
        self.prefetch(keys)
        by_first_name = [each for each in self.speakers() if each.id.split()[0] in runs]
        return list(dict.fromkeys([*map(self.group, sorted(keys)), *by_first_name]))

    def speakers(self) -> list[Group]:
        """Those who have spoken of themselves."""
        if self._speakers is None:
            spoken = self.tx.select(mentions, "entity").where(mentions.c.speaks == true())
            rows = self.tx.all(spoken.distinct().order_by(mentions.c.entity).limit(_MAX_SPEAKERS))
            self._speakers = list(dict.fromkeys(self.group(row.entity) for row in rows))
        return self._speakers

    def selves(self) -> list[Group]:
        """Who "I" may be in a question: any speaker, unless the user is known to be one of them."""
        user = self.group(USER) if len(self.speakers()) > 1 else None
        is_a_speaker = user and any(map(self.speaks, user.keys - {USER}))
        return [user] if user and is_a_speaker else self.speakers()

    def group(self, key: str) -> Group:
        if key not in self._groups:
            keys = frozenset(self._reach(key))
            names = [each for each in keys if not _is_placeholder(each)] or keys
            group = Group(keys, min(names, key=self._rank) if len(keys) > 1 else key)
            self._groups |= dict.fromkeys(keys, group)
        return self._groups[key]

    def prefetch(self, keys: Iterable[str]) -> None:
        """Read the ties of many names at once."""
        new: dict[str, list[Row]] = {key: [] for key in keys if key not in self._rows}
        if not new:
            return
        for row in self.tx.among(self._aliases, aliases.c.entity, new):
            new[row.entity].append(row)
        for row in self.tx.among(self._aliases, aliases.c.other, new):
            new[row.other].append(row)
        self._rows |= new

    def agrees(self, fresh: "Entities", seqs: Collection[int]) -> bool:
        """Whether all that is held here still stands, now that these messages have been read."""
        if any(self.tx.among(_TIES, aliases.c.seq, seqs)):
            return False
        for key, speaks in self.tx.among(
            scoped(mentions, "entity", "speaks"), mentions.c.seq, seqs
        ):
            if key in self._names and self._names[key] != fresh._spelling(key):
                return False
            is_listed = self._speakers is None or any(key in e.keys for e in self._speakers)
            if speaks and not (is_listed and self._speaking.get(key, True)):
                return False
        return True

    def name(self, group: Group) -> str:
        return self.spelled(group.id)

    def other_names(self, group: Group) -> list[str]:
        return [self.spelled(key) for key in sorted(group.keys - {group.id})]

    def spelled(self, key: str) -> str:
        """As it was first written. "Ilka's sister" may never have been, though its owner was."""
        owner, mark, role = key.partition("'s ")
        return self._spelling(key) or (self._spelling(owner) or owner) + mark + role

    def is_known(self, key: str) -> bool:
        return self._spelling(key) is not None

    def speaks(self, key: str) -> bool:
        if key not in self._speaking:
            self._speaking[key] = bool(self.tx.all(_SPOKEN, key=key))
        return self._speaking[key]

    def fuller(self, key: str) -> list[Group]:
        """The other entities whose names begin with this one."""
        # "!" sorts just after a space.
        longer = (mentions.c.entity > f"{key} ") & (mentions.c.entity < f"{key}!")
        statement = self.tx.select(mentions, "entity").where(longer).distinct()
        rows = self.tx.all(statement.order_by(mentions.c.entity).limit(_MAX_CANDIDATES))
        groups = (self.group(row.entity) for row in rows if not _ROLE.fullmatch(row.entity))
        return [group for group in dict.fromkeys(groups) if key not in group.keys]

    def candidates(self, group: Group) -> list[Group]:
        """Whom a short name may stand for, unless it is known to be somebody's whole name."""
        if any(map(self.speaks, group.keys)):
            return []
        return [each for each in self.fuller(group.id) if not self.are_apart(group, each)]

    def are_apart(self, first: Group, second: Group) -> bool:
        if first not in self._apart:
            rows = [row for key in first.keys for row in self._ties(key) if row.kind == Tie.APART]
            self._apart[first] = {key for row in rows for key in (row.entity, row.other)}
        return not second.keys.isdisjoint(self._apart[first])

    def last_tie(self, start: str, end: str) -> str | None:
        """The name through which `end` is reached from `start`, if they are one entity."""
        return self._reach(start).get(end)

    def counted(self, group: Group | None = None) -> dict[Group, int]:
        """Every entity, or one, with how often it is mentioned."""
        counts = self.tx.select(mentions, "entity").add_columns(func.count())
        counts = counts.where(mentions.c.entity.in_(group.keys)) if group else counts
        rows = self.tx.all(counts.group_by(mentions.c.entity))
        self.prefetch(row.entity for row in rows)
        totals: dict[Group, int] = {}
        for key, count in rows:
            totals[self.group(key)] = max(totals.get(self.group(key), 0), count)
        return dict(sorted(totals.items(), key=lambda item: (-item[1], item[0].id)))

    def describe(self, group: Group, count: int) -> Entity:
        candidates = [self.name(each) for each in self.candidates(group)]
        return Entity(group.id, self.name(group), self.other_names(group), count, candidates)

    def _reach(self, start: str) -> dict[str, str | None]:
        """Each name of the entity, with the one that led to it."""
        reached: dict[str, str | None] = {start: None}
        queue = [start]
        for key in queue:
            others = sorted(other for other in self._tied(key) if other not in reached)
            self.prefetch(others)
            reached |= dict.fromkeys(others, key)
            queue += others
        return reached

    def _tied(self, key: str) -> Iterator[str]:
        """For each pair of names, the latest merge or split overrules all else."""
        verdicts: dict[str, bool] = {}
        self.prefetch(row.entity for row in self._ties(key) if row.kind == Tie.ROLE)
        for row in sorted(self._ties(key), key=lambda row: (row.entry, row.number)):
            other = row.other if row.entity == key else row.entity
            if row.kind in (Tie.SAME, Tie.APART):
                verdicts[other] = row.kind == Tie.SAME
            elif other not in verdicts and self._is_unique(row):
                verdicts[other] = True
        return (other for other, tied in verdicts.items() if tied)

    def _is_unique(self, tie: Row) -> bool:
        if tie.kind == Tie.ROLE:
            return self._has_one_holder(tie.entity)
        if tie.other not in self._bearers:
            named = (row.entity for row in self._ties(tie.other) if row.kind == Tie.NAME)
            self._bearers[tie.other] = set(named) - {tie.other}
        is_sole_bearer = self._bearers[tie.other] == {tie.entity}
        return is_sole_bearer and (tie.entity == USER or not self.speaks(tie.other))

    def _has_one_holder(self, role: str) -> bool:
        if role not in self._is_filled_by_one:
            filling = {row.other for row in self._ties(role) if row.kind == Tie.ROLE}
            fullest = f"{max(filling, key=len)} "
            is_one = "" not in filling and all(fullest.startswith(f"{each} ") for each in filling)
            self._is_filled_by_one[role] = is_one
        return self._is_filled_by_one[role]

    def _ties(self, key: str) -> list[Row]:
        if key not in self._rows:
            self.prefetch([key])
        return self._rows[key]

    def _rank(self, key: str) -> tuple[object, ...]:
        """An entity goes by the name that it speaks under, or last gave, or else by its fullest."""
        given = (
            row.entry for row in self._ties(key) if row.kind == Tie.NAME and row.entity == USER
        )
        return not self.speaks(key), -max(given, default=0), -len(key), key

    def _spelling(self, key: str) -> str | None:
        if key not in self._names:
            found = self.tx.all(_FIRST_MENTION, key=key)
            self._names[key] = found[0].name if found else None
        return self._names[key]


def _is_placeholder(key: str) -> bool:
    """Say whether a key stands in for a name that is not known, as "Sefa's sister" does."""
    return key == USER or _ROLE.fullmatch(key) is not None


# MERGED inspecting/entity_search: Find entities by any part of any of their names, so that "api" finds "staging API".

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
