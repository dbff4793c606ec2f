"""One store on PostgreSQL for test after test. Making one takes longer than most tests do."""

import uuid
from contextlib import suppress

import psycopg

from bethink import Memory
from bethink.storage.db import schema

# Ids from 16384 on are not the server's own, and a row's xmin changes whenever the row does.
_SHAPE = """
    SELECT xmin::text FROM pg_class WHERE oid >= 16384
    UNION ALL SELECT xmin::text FROM pg_attribute WHERE attrelid >= 16384
    UNION ALL SELECT xmin::text FROM pg_statistic WHERE starelid >= 16384
    UNION ALL SELECT xmin::text FROM bethink_store
    ORDER BY 1
"""
_END_OTHERS = """
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND pid <> pg_backend_pid()
"""
_DELETE = "; ".join(
    f"DELETE FROM {name}" for name in schema.metadata.tables if name != schema.store.name
)


class ReusedStore:
    def __init__(self, server):
        self._server = server
        self._make()

    def empty(self):
        """If a test has changed more than the rows, the store is made anew."""
        with self._connected() as connection, suppress(psycopg.errors.UndefinedTable):
            connection.execute(_END_OTHERS)
            if connection.execute(_SHAPE).fetchall() == self._shape:
                connection.execute(_DELETE)
                return
        self._server.drop_database(self._name)
        self._make()

    def _make(self):
        self._name = f"t{uuid.uuid4().hex}"
        self.url = self._server.new_database(self._name)
        Memory(self.url, encoder=None).close()
        with self._connected() as connection:
            self._shape = connection.execute(_SHAPE).fetchall()

    def _connected(self):
        return psycopg.connect(self.url, autocommit=True)
