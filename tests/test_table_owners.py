"""Each table is queried by one package. import-linter sees modules only, so this test holds it."""

import ast
from pathlib import Path

import bethink
from bethink.storage.db import schema

SOURCE = Path(bethink.__file__).parent
OWNER = {table: owner for owner, tables in schema.OWNERS.items() for table in tables}


def names_taken_from_the_schema(file):
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module == schema.__name__:
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.Attribute) and getattr(node.value, "id", None) == "schema":
            yield node.attr


def test_every_table_has_one_owner():
    assert sorted(table.name for tables in schema.OWNERS.values() for table in tables) == sorted(
        schema.metadata.tables
    )


def test_only_its_owner_names_a_table():
    tables = {
        name: value for name, value in vars(schema).items() if isinstance(value, schema.Table)
    }
    trespasses = []
    for file in SOURCE.rglob("*.py"):
        module = ".".join(file.relative_to(SOURCE.parent).with_suffix("").parts)
        for name in set(names_taken_from_the_schema(file)) & tables.keys():
            if not module.startswith(OWNER[tables[name]]):
                trespasses.append((module, name))
    assert trespasses == []
