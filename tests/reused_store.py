"""A PostgreSQL store that tests reuse, since creating one takes longer than most tests do."""

import uuid
from contextlib import suppress

import psycopg

from bethink import Memory
from bethink.storage.db import schema

# Objects with ids from 16384 on are not built in, and a row's xmin changes whenever the row does.
_SCHEMA_FINGERPRINT = """
    SELECT xmin::text FROM pg_class WHERE oid >= 16384
    UNION ALL SELECT xmin::text FROM pg_attribute WHERE attrelid >= 16384
    UNION ALL SELECT xmin::text FROM pg_statistic WHERE starelid >= 16384
    UNION ALL SELECT xmin::text FROM bethink_store
    ORDER BY 1
"""
_END_OTHER_CONNECTIONS = """
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND pid <> pg_backend_pid()
"""
_DELETE_ALL_ROWS = "; ".join(
    f"DELETE FROM {name}" for name in schema.metadata.tables if name != schema.store.name
)


class ReusedStore:
    """A store at `url`, which is emptied after each test."""

    def __init__(self, server):
        self._server = server
        self._create()

    def empty(self):
        """Delete all rows, or recreate the store if a test has changed more than its rows."""
        with self._connect() as connection, suppress(psycopg.errors.UndefinedTable):
            connection.execute(_END_OTHER_CONNECTIONS)
            if connection.execute(_SCHEMA_FINGERPRINT).fetchall() == self._fingerprint:
                connection.execute(_DELETE_ALL_ROWS)
                return
        self._server.drop_database(self._name)
        self._create()

    def _create(self):
        self._name = f"t{uuid.uuid4().hex}"
        self.url = self._server.new_database(self._name)
        Memory(self.url, encoder=None).close()
        with self._connect() as connection:
            self._fingerprint = connection.execute(_SCHEMA_FINGERPRINT).fetchall()

    def _connect(self):
        return psycopg.connect(self.url, autocommit=True)
