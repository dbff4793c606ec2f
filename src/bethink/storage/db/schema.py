"""The tables of the latest store format.

`entries` is the ledger. A scope's other tables can be rebuilt from it, except for `scopes` and
`usage`. The tables `store`, `keys` and `sessions` belong to no scope.

The tables must stay shardable by scope: the scope leads every key and index, there are no foreign
keys, and a statement names one scope for each of its tables. Only listing the scopes, and finding
or counting waiting jobs, span scopes.

Times are microseconds since 1970, so that they compare alike on every backend. Days are ordinals.
"""

from collections.abc import Collection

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
"""A name that no scope can have. The tombstones under it are the marks of `ledger.moves`."""

_Name = Text().with_variant(Text(collation="C"), "postgresql")  # It sorts as on SQLite.
_JOB_IS_LEASED = text("leased_until IS NOT NULL")

JOB_WAS_ATTEMPTED = text("attempts > 0")
"""The condition of a partial index on jobs. A query can use it only by repeating it exactly."""


def _scope() -> Column[str]:
    return Column("scope", _Name, primary_key=True)


def _seq() -> Column[int]:
    return Column("seq", BigInteger, primary_key=True)


def _finding_key() -> tuple[Column[int], ...]:
    """Return the key of a finding: its message, its extraction entry, and its number in that."""
    return (
        _seq(),
        Column("entry", BigInteger, primary_key=True),
        Column("number", Integer, primary_key=True),
    )


def _known_period() -> tuple[Column[int], ...]:
    """Return the columns for when a record became known and, if ever, when it was superseded."""
    return Column("known_from", BigInteger, nullable=False), Column("known_until", BigInteger)


# One row, with the format version of the store.
store = Table("bethink_store", metadata, Column("format", Integer, nullable=False))

# The access keys that servers accept. Only a digest of each secret is stored.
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

# The browsers that are signed in to the inspector.
sessions = Table(
    "bethink_sessions",
    metadata,
    Column("digest", LargeBinary, primary_key=True),
    Column("key_id", Text, nullable=False),
    Column("expires_at", BigInteger, nullable=False),
)

# Each scope's head, which `transaction.Head` describes.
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

# The ledger. A forgotten entry has no salt and no payload.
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

# The catalogue: the fields by which messages are found and filtered.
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

# Links between messages. `stands` is false if the linking message is retracted.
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

# The name, version and hash of each stored procedure.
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

# An opaque mark for the id of each forgotten message.
tombstones = Table(
    "bethink_tombstones",
    metadata,
    _scope(),
    Column("mark", _Name, primary_key=True),
    Column("seq", BigInteger, nullable=False),
)

# Each message's passages and search terms.
keywords = Table(
    "bethink_keywords",
    metadata,
    _scope(),
    _seq(),
    Column("passages", LargeBinary, nullable=False),
    Column("terms", LargeBinary, nullable=False),
)

# The embeddings of each message's passages.
vectors = Table(
    "bethink_vectors",
    metadata,
    _scope(),
    _seq(),
    Column("revision", BigInteger, nullable=False),
    Column("vectors", LargeBinary, nullable=False),
    Index("bethink_vectors_revision", "scope", "revision"),
)

# Work that is waiting, or that has failed.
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
        sqlite_where=_JOB_IS_LEASED,
        postgresql_where=_JOB_IS_LEASED,
    ),
    Index(
        "bethink_jobs_tried",
        "scope",
        "kind",
        "seq",
        sqlite_where=JOB_WAS_ATTEMPTED,
        postgresql_where=JOB_WAS_ATTEMPTED,
    ),
)

# Which other messages each extraction entry is based on.
premises = Table(
    "bethink_premises",
    metadata,
    _scope(),
    _seq(),
    Column("entry", BigInteger, primary_key=True),
    Column("premise", BigInteger, primary_key=True),
    Index("bethink_premises_premise", "scope", "premise"),
)

# The messages that no extractor could read.
unread = Table("bethink_unread", metadata, _scope(), _seq())

# The messages that an LLM has read.
enriched = Table("bethink_enriched", metadata, _scope(), _seq())

# What each scope has spent on LLM requests.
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

# Every claim that was found, including superseded ones.
claims = Table(
    "bethink_claims",
    metadata,
    _scope(),
    *_finding_key(),
    Column("entity", _Name, nullable=False),
    Column("attribute", _Name, nullable=False),
    Column("value", _Name, nullable=False),
    Column("closes", Boolean, nullable=False),
    *_known_period(),
    Column("record", Text, nullable=False),
    Column("said", BigInteger, nullable=False, server_default="0"),
    Index("bethink_claims_entity", "scope", "entity", "attribute", "closes"),
    Index("bethink_claims_said", "scope", "entity", "attribute", "said", "seq"),
    Index("bethink_claims_value", "scope", "attribute", "value", "entity"),
)

# The evidence from which the half-life of each attribute is learned.
paces = Table(
    "bethink_paces",
    metadata,
    _scope(),
    Column("attribute", _Name, primary_key=True),
    Column("fit", LargeBinary, nullable=False),
)

# Assertions that two names are, or are not, the same entity.
aliases = Table(
    "bethink_aliases",
    metadata,
    _scope(),
    *_finding_key(),
    Column("kind", Text, nullable=False),
    Column("entity", _Name, nullable=False),
    Column("other", _Name, nullable=False),
    *_known_period(),
    Index("bethink_aliases_entity", "scope", "entity"),
    Index("bethink_aliases_other", "scope", "other"),
)

# The entities that each message mentions or is spoken by.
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

# The events that were found, with the days on which they may have happened.
events = Table(
    "bethink_events",
    metadata,
    _scope(),
    *_finding_key(),
    Column("first_day", Integer, nullable=False),
    Column("last_day", Integer, nullable=False),
    Column("record", Text, nullable=False),
    Index("bethink_events_day", "scope", "first_day", "seq", "entry", "number"),
)

notes = Table(
    "bethink_notes", metadata, _scope(), *_finding_key(), Column("record", Text, nullable=False)
)

INDEXES = {str(index.name): index for table in metadata.tables.values() for index in table.indexes}
"""Every index, by name."""

OWNERS = {
    "bethink.storage.db": (store, keys, sessions, scopes, jobs),
    "bethink.storage.usage": (usage,),
    "bethink.storage.ledger": (entries, messages, links, tombstones, premises),
    "bethink.knowledge.beliefs": (claims, paces, aliases, mentions),
    "bethink.knowledge.events": (events,),
    "bethink.knowledge.notes": (notes,),
    "bethink.knowledge.procedures": (procedures,),
    "bethink.extraction": (unread, enriched),
    "bethink.retrieval.index": (keywords, vectors),
}
"""The package that owns each table. Any other code goes through the owner's functions."""


def scope_data_tables() -> list[Table]:
    """Return the tables that hold a scope's rows, apart from its head."""
    return [table for table in metadata.sorted_tables if "scope" in table.c and table is not scopes]


def lacks_format_table(table_names: Collection[str]) -> bool:
    """Return whether a database with these tables has a ledger but no record of its format."""
    return entries.name in table_names and store.name not in table_names
