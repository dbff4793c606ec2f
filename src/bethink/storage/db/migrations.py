"""Numbered, forward-only migrations, applied when a store is opened.

A new store gets `schema` as it stands. To change the schema, edit it and append here the step that
brings the format before it up to date; the tests hold the two equal on a store of each released
format. No step may rewrite a payload, because the ledger's hashes cover its bytes.
"""

from collections.abc import Callable

from sqlalchemy import Connection, func, inspect, literal, select

from bethink.errors import StoreError
from bethink.storage.db import schema


def _add_findings(connection: Connection) -> None:
    """Create the tables of events and beliefs, and queue what the extractor reads."""
    added = ("premises", "unread", "claims", "paces", "aliases", "mentions", "events")
    schema.metadata.create_all(connection, [getattr(schema, name) for name in added])
    message = schema.messages.c
    to_read = select(message.scope, literal("extract"), message.seq, literal(0))
    connection.execute(
        schema.jobs.insert().from_select(
            ["scope", "kind", "seq", "attempts"], to_read.where(message.role.in_(["user", "tool"]))
        )
    )


def _add_usage_and_procedures(connection: Connection) -> None:
    added = (schema.enriched, schema.usage, schema.links, schema.procedures)
    schema.metadata.create_all(connection, added)
    for statement in (
        "ALTER TABLE bethink_scopes ADD COLUMN paused TEXT",
        "ALTER TABLE bethink_messages ADD COLUMN kind TEXT DEFAULT 'message' NOT NULL",
        "ALTER TABLE bethink_messages ADD COLUMN outcome TEXT",
        "CREATE INDEX bethink_messages_kind ON bethink_messages (scope, kind, at)",
    ):
        connection.exec_driver_sql(statement)


def _add_keys(connection: Connection) -> None:
    schema.keys.create(connection)


def _add_leases(connection: Connection) -> None:
    for statement in (
        "ALTER TABLE bethink_jobs ADD COLUMN lease TEXT",
        "ALTER TABLE bethink_jobs ADD COLUMN leased_until BIGINT",
        "CREATE INDEX bethink_jobs_leased ON bethink_jobs (scope, kind, leased_until) "
        "WHERE leased_until IS NOT NULL",
    ):
        connection.exec_driver_sql(statement)


def _order_by_time(connection: Connection) -> None:
    """The first step makes its tables as they stand today, so the column may be there."""
    claims, message = schema.claims, schema.messages.c
    if not any(each["name"] == "said" for each in inspect(connection).get_columns(claims.name)):
        added = "ALTER TABLE bethink_claims ADD COLUMN said BIGINT DEFAULT '0' NOT NULL"
        connection.exec_driver_sql(added)
    same = (message.scope == claims.c.scope, message.seq == claims.c.seq)
    said = select(message.at).where(*same).scalar_subquery()
    connection.execute(claims.update().values(said=func.coalesce(said, 0)))
    for name in ("bethink_claims_said", "bethink_events_day", "bethink_jobs_tried"):
        schema.INDEXES[name].create(connection, checkfirst=True)


STEPS: list[Callable[[Connection], None]] = [
    _add_findings,
    _add_usage_and_procedures,
    _add_keys,
    _add_leases,
    _order_by_time,
]
"""`STEPS[0]` leads from format 1 to format 2, and so on."""


def latest() -> int:
    return len(STEPS) + 1


def format_of(connection: Connection) -> int:
    """The store's format version, or 0 for a store that is yet to be made."""
    if not inspect(connection).has_table(schema.store.name):
        return 0
    found: int = connection.execute(select(schema.store.c.format)).scalar_one()
    if found > latest():
        raise StoreError(
            f"The store has format {found}, and this version of bethink reads up to {latest()}. "
            "Upgrade bethink."
        )
    return found


def migrate(connection: Connection) -> None:
    """All the steps run in the caller's one transaction, so an interruption changes nothing."""
    found = format_of(connection)
    if not found:
        schema.metadata.create_all(connection)
        connection.execute(schema.store.insert().values(format=latest()))
        return
    for step in STEPS[found - 1 :]:
        step(connection)
    connection.execute(schema.store.update().values(format=latest()))
