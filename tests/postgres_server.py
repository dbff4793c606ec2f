"""A throwaway PostgreSQL server, from the binaries on the machine, on a socket of its own."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg


class PostgresServer:
    def __init__(self, binaries):
        self._binaries = binaries
        self._user = "nobody" if os.geteuid() == 0 else None  # the server refuses to run as root

    @classmethod
    def find(cls):
        found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or [shutil.which("initdb")]
        return cls(Path(found[-1]).resolve().parent) if found[-1] else None

    @contextmanager
    def running(self):
        with tempfile.TemporaryDirectory(prefix="pg") as self._folder:
            if self._user:
                shutil.chown(self._folder, self._user)
            self._run("initdb", "-D", "data", "-U", "bethink", "-A", "trust", "-E", "UTF8", "-N")
            options = f"-c listen_addresses='' -c fsync=off -k {self._folder}"
            self._run("pg_ctl", "-D", "data", "-l", "log", "-o", options, "-w", "start")
            try:
                yield
            finally:
                self._run("pg_ctl", "-D", "data", "-m", "immediate", "-w", "stop")

    def new_database(self, name):
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def url(self, database):
        return f"postgresql://bethink@/{database}?host={self._folder}"

    def _run(self, program, *arguments):
        command = [self._binaries / program, *arguments]
        subprocess.run(command, cwd=self._folder, user=self._user, check=True, capture_output=True)
