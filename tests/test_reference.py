"""The reference pages have every public name and command, and none that is gone."""

import dataclasses
import importlib
import inspect
import pkgutil
import re
import typing
from pathlib import Path

import pytest
import typer

import bethink
from bethink import Memory, integrations
from bethink.cli import app
from bethink.cli.app import FilterOptions, SharedOptions
from bethink.knowledge.events.journal import Source
from bethink.memory.journal import Journal
from bethink.memory.keys import Keys
from bethink.memory.procedures import Procedures, Terms
from bethink.server.rest.routes import ROUTERS
from bethink.storage.ledger.filters import Filters

DOCS = Path(__file__).parent.parent / "docs"
LIBRARY, CLI, REST, EVALUATION = (
    (DOCS / f"{name}.md").read_text(encoding="utf-8")
    for name in ("library", "cli", "rest", "evaluation")
)
OWNERS = {"": Memory, "journal.": Journal, "procedures.": Procedures, "keys.": Keys}
OPTION = re.compile(r"`(--?[a-z][a-z-]*)")


def rows(page):
    """The rows of its tables that begin with code, by that code."""
    return {row[1]: row[0] for row in re.finditer(r"^\| `([^`]+)`.*", page, re.MULTILINE)}


def section(page, heading):
    return page.split(f"\n## {heading}\n")[1].split("\n## ")[0]


def unnamed(names, text):
    return [name for name in names if f"`{name}`" not in text]


def members(owner, kind):
    return {name: each for name, each in inspect.getmembers(owner, kind) if name[0] != "_"}


def properties(owner):
    return members(owner, lambda each: isinstance(each, property))


def methods():
    return {
        prefix + name: method
        for prefix, owner in OWNERS.items()
        for name, method in members(owner, inspect.isfunction).items()
    }


def signature(method):
    _, *own = inspect.signature(method).parameters.values()
    bare = inspect.Signature([each.replace(annotation=each.empty) for each in own])
    return str(bare).replace("'", '"')


def records():
    """Those that are exported, those that a method gives, and those within them."""
    hints = [getattr(bethink, name) for name in bethink.__all__]
    hints += [typing.get_type_hints(method)["return"] for method in methods().values()]
    found = {}
    for hint in hints:
        hints += typing.get_args(hint)
        if dataclasses.is_dataclass(hint) and hint.__name__ not in found:
            found[hint.__name__] = hint
            hints += typing.get_type_hints(hint).values()
    return found


def attributes(record):
    return {each.name for each in dataclasses.fields(record)} | set(properties(record))


def commands(group=None, prefix="bethink"):
    for name, command in (group or typer.main.get_command(app)).commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{prefix} {name}")
        else:
            yield f"{prefix} {name}", command


def options(command):
    return {o for each in command.params for o in each.opts + each.secondary_opts if o[0] == "-"}


def options_of(group):
    return {"--" + each.name.removeprefix("as_").replace("_", "-") for each in group}


def test_the_calls_are_listed_with_their_signatures():
    listed = {code for code in rows(LIBRARY) if re.fullmatch(r"[a-z_.]+\(.*\)", code)}
    assert listed == {name + signature(method) for name, method in methods().items()}


def test_every_public_name_has_a_docstring_of_its_own():
    public = (
        {name: getattr(bethink, name) for name in bethink.__all__} | methods() | properties(Memory)
    )
    generated = {name for name, each in public.items() if str(each.__doc__).startswith(f"{name}(")}
    assert {name for name, each in public.items() if not each.__doc__} | generated == set()


def test_every_exported_name_and_keyword_is_explained():
    names = [*bethink.__all__, *properties(Memory), *inspect.signature(Memory).parameters]
    names += [name for each in (Filters, Source, Terms) for name in each.__annotations__]
    assert unnamed(names, LIBRARY) == []


@pytest.mark.parametrize("name", records())
def test_a_record_is_listed_with_all_its_attributes(name):
    record, listed = records()[name], rows(section(LIBRARY, "Records"))
    bases = [base for base in record.__bases__ if f"`{base.__name__}`" in listed[name]]
    assert unnamed(attributes(record).difference(*map(attributes, bases)), listed[name]) == []


def test_no_record_is_listed_that_is_gone():
    assert set(rows(section(LIBRARY, "Records"))) <= set(records())


def test_the_names_of_the_framework_integrations_are_listed():
    listed = rows(section(LIBRARY, "Framework integrations"))
    for each in pkgutil.iter_modules(integrations.__path__, "bethink.integrations."):
        if names := getattr(importlib.import_module(each.name), "__all__", None):
            assert unnamed(names, listed[each.name]) == []


def test_the_commands_of_the_command_line_are_listed():
    listed = {re.sub(r" [A-Z\[].*", "", code) for code in rows(CLI) if code.startswith("bethink ")}
    assert listed == {*dict(commands()), "bethink --version"}


@pytest.mark.parametrize("name", dict(commands()))
def test_a_commands_row_has_its_options_and_no_other(name):
    own = options(dict(commands())[name])
    told = "".join(row for code, row in rows(CLI).items() if re.match(rf"{name}( |$)", code))
    shared = options_of(dataclasses.fields(SharedOptions))
    shared |= options_of(dataclasses.fields(FilterOptions)) if "filters" in told else set()
    shared |= set(OPTION.findall(EVALUATION)) if name == "bethink eval" else set()
    assert own - shared <= set(OPTION.findall(told)) <= own


def test_the_shared_options_are_explained():
    shared = options_of([*dataclasses.fields(SharedOptions), *dataclasses.fields(FilterOptions)])
    assert unnamed(shared, section(CLI, "Shared options")) == []


def test_the_routes_are_listed_with_their_methods():
    listed = re.findall(r"`(GET|POST|PATCH|DELETE) (/\S+)` \| `([\w.]+)`", section(REST, "Routes"))
    routed = {
        (method, route.path_format.removeprefix("/v1"), route.summary)
        for router in ROUTERS
        for route in router.routes
        for method in route.methods
    }
    assert set(listed) == routed
