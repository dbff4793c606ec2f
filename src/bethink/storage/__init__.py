"""Schema, migrations and jobs. The only code that knows SQLite from PostgreSQL."""
