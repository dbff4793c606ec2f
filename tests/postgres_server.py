"""A throwaway PostgreSQL server, from the binaries on the machine, on a socket of its own."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg
from staging import eventually

_USER = "nobody" if os.geteuid() == 0 else None  # The servers refuse to run as root.


class PostgresServer:
    """A server in a temporary folder, which listens only on a Unix socket there."""

    def __init__(self, binaries):
        self._binaries = binaries

    @classmethod
    def find(cls):
        """Return a server that uses this machine's binaries, or None if there are none."""
        found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or [shutil.which("initdb")]
        return cls(Path(found[-1]).resolve().parent) if found[-1] else None

    @property
    def data(self):
        """Return the server's data folder."""
        return Path(self._folder, "data")

    @contextmanager
    def running(self):
        """Create and start the server, and remove it when the block ends."""
        with _private_folder() as self._folder:
            self._run("initdb", "-D", "data", "-U", "bethink", "-A", "trust", "-E", "UTF8", "-N")
            self._start()
            try:
                yield
            finally:
                self._stop("immediate")

    @contextmanager
    def stopped(self, mode="fast"):
        """Stop the server for the duration of the block. The mode "immediate" simulates a crash."""
        self._stop(mode)
        try:
            yield
        finally:
            self._start()

    def new_database(self, name, options=""):
        """Create a database, and return its URL."""
        self.execute(f"CREATE DATABASE {name} {options}")
        return self.url(name)

    def drop_database(self, name):
        """Drop a database, even if it has connections."""
        self.execute(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")

    def execute(self, statement):
        """Run a statement outside any transaction."""
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(statement)

    def url(self, database):
        """Return the URL of a database on this server."""
        return f"postgresql://bethink@/{database}?host={self._folder}"

    @contextmanager
    def behind(self, pgbouncer):
        """Run PgBouncer in transaction mode, and yield a function that routes a URL through it."""
        with _private_folder() as folder:
            Path(folder, "users").write_text('"bethink" ""\n')
            Path(folder, "ini").write_text(
                f"[databases]\n* = host={self._folder}\n[pgbouncer]\nunix_socket_dir = {folder}\n"
                "listen_port = 5432\nauth_type = trust\nauth_file = users\n"
                "pool_mode = transaction\ndefault_pool_size = 3\nserver_round_robin = 1\n"
                "server_login_retry = 0\n"
            )
            with subprocess.Popen([pgbouncer, "-q", "ini"], cwd=folder, user=_USER) as process:
                try:
                    eventually(Path(folder, ".s.PGSQL.5432").exists)
                    yield lambda url: url.replace(self._folder, folder)
                finally:
                    process.kill()

    def _start(self):
        options = f"-c listen_addresses='' -c fsync=off -c autovacuum=off -k {self._folder}"
        self._run("pg_ctl", "-D", "data", "-l", "log", "-o", options, "-w", "start")

    def _stop(self, mode):
        self._run("pg_ctl", "-D", "data", "-m", mode, "-w", "stop")

    def _run(self, program, *arguments):
        command = [self._binaries / program, *arguments]
        subprocess.run(command, cwd=self._folder, user=_USER, check=True, capture_output=True)


@contextmanager
def _private_folder():
    with tempfile.TemporaryDirectory(prefix="pg") as folder:
        if _USER:
            shutil.chown(folder, _USER)
        yield folder
