"""Imported by the fork server, so that no writer has to load the extractor and the drivers."""

from importlib import import_module

from benchmarks.kills import models

for module in ("bethink.storage.db.postgres", "psycopg", "sqlalchemy.dialects.postgresql"):
    import_module(module)

with models.opened(":memory:", "warm") as memory:
    memory.add(models.text_of("Qwarm"), speaker="Kestrel")
    memory.settle()
