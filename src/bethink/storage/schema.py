"""The tables, as the latest format version has them. The scope leads every key.

`entries` is the ledger. Apart from `scopes` and `store`, the other tables can be rebuilt from it.
Times are microseconds since 1970, so that they compare alike on every backend.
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
)

metadata = MetaData()

_Name = Text().with_variant(Text(collation="C"), "postgresql")  # sorts as on SQLite


def _scope() -> Column[str]:
    return Column("scope", _Name, primary_key=True)


def _seq() -> Column[int]:
    return Column("seq", BigInteger, primary_key=True)


store = Table("bethink_store", metadata, Column("format", Integer, nullable=False))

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
    Index("bethink_messages_id", "scope", "id", unique=True),
    Index("bethink_messages_unnamed", "scope", "unnamed", "seq"),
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
)
