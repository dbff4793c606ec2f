"""The tables, as the latest format version has them. The scope leads every key.

`entries` is the ledger. All but `scopes` and `usage` can be rebuilt from it. `store`, `keys`
and `sessions` belong to no scope.
Times are microseconds since 1970, so that they compare alike on every backend, and days are
ordinals.
"""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    text,
)

metadata = MetaData()

NO_SCOPE = ""
"""No scope can have this name. The tombstones under it are the marks of `storage.moves`."""

_Name = Text().with_variant(Text(collation="C"), "postgresql")  # sorts as on SQLite
_LEASED = text("leased_until IS NOT NULL")
TRIED = text("attempts > 0")
"""Of a job. A partial index serves only a query that has its condition word for word."""


def _scope() -> Column[str]:
    return Column("scope", _Name, primary_key=True)


def _seq() -> Column[int]:
    return Column("seq", BigInteger, primary_key=True)


def _found() -> tuple[Column[int], ...]:
    """The key of what was found in a message: the message, the entry that tells of it, a number."""
    return (
        _seq(),
        Column("entry", BigInteger, primary_key=True),
        Column("number", Integer, primary_key=True),
    )


def _known() -> tuple[Column[int], ...]:
    """From when the store held a record, and until when, if it was withdrawn."""
    return Column("known_from", BigInteger, nullable=False), Column("known_until", BigInteger)


store = Table("bethink_store", metadata, Column("format", Integer, nullable=False))

keys = Table(
    "bethink_keys",
    metadata,
    Column("digest", LargeBinary, primary_key=True),
    Column("id", _Name, nullable=False, unique=True),
    Column("name", Text, nullable=False),
    Column("scopes", Text),
    Column("write", Boolean, nullable=False),
    Column("created_at", BigInteger, nullable=False),
    Column("revoked_at", BigInteger),
)

sessions = Table(
    "bethink_sessions",
    metadata,
    Column("digest", LargeBinary, primary_key=True),
    Column("key_id", Text, nullable=False),
    Column("expires_at", BigInteger, nullable=False),
)

scopes = Table(
    "bethink_scopes",
    metadata,
    _scope(),
    Column("seq", BigInteger, nullable=False),
    Column("hash", LargeBinary, nullable=False),
    Column("epoch", Text, nullable=False),
    Column("revision", BigInteger, nullable=False),
    Column("encoder", Text),
    Column("probe", LargeBinary),
    Column("rebuilding", Boolean, nullable=False),
    Column("paused", Text),
)

entries = Table(
    "bethink_entries",
    metadata,
    _scope(),
    _seq(),
    Column("kind", Text, nullable=False),
    Column("version", Integer, nullable=False),
    Column("target", BigInteger),
    Column("recorded_at", BigInteger, nullable=False),
    Column("digest", LargeBinary, nullable=False),
    Column("hash", LargeBinary, nullable=False),
    Column("salt", LargeBinary),
    Column("payload", LargeBinary),
    Index("bethink_entries_target", "scope", "target"),
)

messages = Table(
    "bethink_messages",
    metadata,
    _scope(),
    _seq(),
    Column("id", _Name, nullable=False),
    Column("at", BigInteger, nullable=False),
    Column("speaker", Text, nullable=False),
    Column("role", Text, nullable=False),
    Column("actor", Text, nullable=False),
    Column("session", Text, nullable=False),
    Column("unnamed", Boolean, nullable=False),
    Column("metadata", Text),
    Column("kind", Text, nullable=False, server_default="message"),
    Column("outcome", Text),
    Index("bethink_messages_kind", "scope", "kind", "at"),
    Index("bethink_messages_id", "scope", "id", unique=True),
    Index("bethink_messages_unnamed", "scope", "unnamed", "seq"),
)

links = Table(
    "bethink_links",
    metadata,
    _scope(),
    _seq(),
    Column("relation", _Name, primary_key=True),
    Column("target", BigInteger, primary_key=True),
    Column("stands", Boolean, nullable=False),
    Index("bethink_links_target", "scope", "target"),
)

procedures = Table(
    "bethink_procedures",
    metadata,
    _scope(),
    _seq(),
    Column("name", _Name, nullable=False),
    Column("version", Integer, nullable=False),
    Column("hash", _Name, nullable=False),
    Index("bethink_procedures_name", "scope", "name"),
    Index("bethink_procedures_hash", "scope", "hash"),
)

tombstones = Table(
    "bethink_tombstones",
    metadata,
    _scope(),
    Column("mark", _Name, primary_key=True),
    Column("seq", BigInteger, nullable=False),
)

keywords = Table(
    "bethink_keywords",
    metadata,
    _scope(),
    _seq(),
    Column("passages", LargeBinary, nullable=False),
    Column("terms", LargeBinary, nullable=False),
)

vectors = Table(
    "bethink_vectors",
    metadata,
    _scope(),
    _seq(),
    Column("revision", BigInteger, nullable=False),
    Column("vectors", LargeBinary, nullable=False),
    Index("bethink_vectors_revision", "scope", "revision"),
)

jobs = Table(
    "bethink_jobs",
    metadata,
    _scope(),
    Column("kind", _Name, primary_key=True),
    _seq(),
    Column("attempts", Integer, nullable=False),
    Column("error", Text),
    Column("lease", Text),
    Column("leased_until", BigInteger),
    Index(
        "bethink_jobs_leased",
        "scope",
        "kind",
        "leased_until",
        sqlite_where=_LEASED,
        postgresql_where=_LEASED,
    ),
    Index("bethink_jobs_tried", "scope", "kind", "seq", sqlite_where=TRIED, postgresql_where=TRIED),
)

premises = Table(
    "bethink_premises",
    metadata,
    _scope(),
    _seq(),
    Column("entry", BigInteger, primary_key=True),
    Column("premise", BigInteger, primary_key=True),
    Index("bethink_premises_premise", "scope", "premise"),
)

unread = Table("bethink_unread", metadata, _scope(), _seq())

enriched = Table("bethink_enriched", metadata, _scope(), _seq())

usage = Table(
    "bethink_usage",
    metadata,
    _scope(),
    Column("day", Integer, primary_key=True),
    Column("purpose", _Name, primary_key=True),
    Column("model", _Name, primary_key=True),
    Column("requests", BigInteger, nullable=False),
    Column("input_tokens", BigInteger, nullable=False),
    Column("output_tokens", BigInteger, nullable=False),
)

claims = Table(
    "bethink_claims",
    metadata,
    _scope(),
    *_found(),
    Column("entity", _Name, nullable=False),
    Column("attribute", _Name, nullable=False),
    Column("value", _Name, nullable=False),
    Column("closes", Boolean, nullable=False),
    *_known(),
    Column("record", Text, nullable=False),
    Column("said", BigInteger, nullable=False, server_default="0"),
    Index("bethink_claims_entity", "scope", "entity", "attribute", "closes"),
    Index("bethink_claims_said", "scope", "entity", "attribute", "said", "seq"),
    Index("bethink_claims_value", "scope", "attribute", "value", "entity"),
)

paces = Table(
    "bethink_paces",
    metadata,
    _scope(),
    Column("attribute", _Name, primary_key=True),
    Column("fit", LargeBinary, nullable=False),
)

aliases = Table(
    "bethink_aliases",
    metadata,
    _scope(),
    *_found(),
    Column("kind", Text, nullable=False),
    Column("entity", _Name, nullable=False),
    Column("other", _Name, nullable=False),
    *_known(),
    Index("bethink_aliases_entity", "scope", "entity"),
    Index("bethink_aliases_other", "scope", "other"),
)

mentions = Table(
    "bethink_mentions",
    metadata,
    _scope(),
    _seq(),
    Column("entity", _Name, primary_key=True),
    Column("name", Text, nullable=False),
    Column("speaks", Boolean, nullable=False),
    Index("bethink_mentions_entity", "scope", "entity", "seq"),
    Index("bethink_mentions_speaks", "scope", "speaks", "entity"),
)

events = Table(
    "bethink_events",
    metadata,
    _scope(),
    *_found(),
    Column("first_day", Integer, nullable=False),
    Column("last_day", Integer, nullable=False),
    Column("record", Text, nullable=False),
    Index("bethink_events_day", "scope", "first_day", "seq", "entry", "number"),
)

INDEXES = {str(index.name): index for table in metadata.tables.values() for index in table.indexes}


OWNERS = {
    "bethink.storage.db": (store, keys, sessions, scopes, jobs),
    "bethink.storage.usage": (usage,),
    "bethink.storage.ledger": (entries, messages, links, tombstones, premises),
    "bethink.knowledge.beliefs": (claims, paces, aliases, mentions),
    "bethink.knowledge.events": (events,),
    "bethink.knowledge.procedures": (procedures,),
    "bethink.extraction": (unread, enriched),
    "bethink.retrieval.index": (keywords, vectors),
}
"""The package that owns each table. Any other code goes through the owner's functions."""
