"""The database layer: schema, migrations, transactions and job queues.

This is the only package that knows SQLite from PostgreSQL. Start with `database.Database`.
"""
