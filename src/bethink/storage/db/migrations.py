"""Numbered, forward-only migrations, which are applied when a store is opened.

A new store is created from `schema`. To change the schema, edit it, append a step here that brings
the previous format up to date, and add a store of the new format to `tests/fixtures`.

A step spells out the tables and columns that it touches, and never imports them from `schema`,
which will have changed again by the time that the step runs. No step may rewrite a payload, because
the ledger's hashes cover its bytes.
"""

from collections.abc import Callable

from sqlalchemy import (
    BigInteger,
    Column,
    Connection,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    column,
    inspect,
    literal,
    select,
    table,
)

from bethink.errors import StoreError

FIRST_FORMAT = 6
"""The format of the first release. No earlier one can be opened."""

_STORE = table("bethink_store", column("format"))


def _add_sessions(connection: Connection) -> None:
    """Format 7: add the table of browsers that are signed in to the inspector."""
    Table(
        "bethink_sessions",
        MetaData(),
        Column("digest", LargeBinary, primary_key=True),
        Column("key_id", Text, nullable=False),
        Column("expires_at", BigInteger, nullable=False),
    ).create(connection)


def _add_notes_and_reread(connection: Connection) -> None:
    """Format 8: add the table of notes, and queue every message for the learned reader."""
    Table(
        "bethink_notes",
        MetaData(),
        Column("scope", Text().with_variant(Text(collation="C"), "postgresql"), primary_key=True),
        Column("seq", BigInteger, primary_key=True),
        Column("entry", BigInteger, primary_key=True),
        Column("number", Integer, primary_key=True),
        Column("record", Text, nullable=False),
    ).create(connection)
    # These two attributes now hold several values, so what was learned of them no longer applies.
    paces = table("bethink_paces", column("attribute"))
    connection.execute(paces.delete().where(paces.c.attribute.in_(("decided", "relation"))))
    messages = table("bethink_messages", column("scope"), column("seq"), column("role"))
    jobs = table("bethink_jobs", *map(column, ("scope", "seq", "kind", "attempts")))
    read = select(messages.c.scope, messages.c.seq, literal("reread"), literal(0))
    read = read.where(messages.c.role.in_(("user", "tool")))
    connection.execute(jobs.insert().from_select(list(jobs.c), read))


STEPS: list[Callable[[Connection], None]] = [_add_sessions, _add_notes_and_reread]
"""`STEPS[0]` leads from `FIRST_FORMAT` to the next format, and so on."""


def latest_format() -> int:
    """Return the format that this version of bethink writes."""
    return FIRST_FORMAT + len(STEPS)


def format_of(connection: Connection) -> int:
    """Return the store's format, or 0 if the store has not been created yet.

    Raises:
        StoreError: This version of bethink cannot read that format.
    """
    if not inspect(connection).has_table(_STORE.name):
        return 0
    found: int = connection.execute(select(_STORE.c.format)).scalar_one()
    if found > latest_format():
        raise StoreError(
            f"The store has format {found}, and this version of bethink reads up to "
            f"{latest_format()}. Upgrade bethink."
        )
    if found < FIRST_FORMAT:
        raise StoreError(
            f"The store has format {found}, which no release of bethink has written. "
            "Restore it from a backup or an export."
        )
    return found


def migrate(connection: Connection, schema: MetaData) -> None:
    """Create the tables of `schema` in an empty store, or bring an older store up to date.

    All the steps run in the caller's transaction, so an interruption changes nothing.
    """
    found = format_of(connection)
    if not found:
        schema.create_all(connection)
        connection.execute(_STORE.insert().values(format=latest_format()))
        return
    for step in STEPS[found - FIRST_FORMAT :]:
        step(connection)
    connection.execute(_STORE.update().values(format=latest_format()))
