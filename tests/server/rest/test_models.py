"""The request models and the OpenAPI document stay in step with the methods of `Memory`."""

import inspect
import typing
from operator import attrgetter
from unittest.mock import Mock

import pytest
from pydantic import TypeAdapter

from bethink import Context, Memory, Page
from bethink.server.rest import models
from bethink.server.rest.routes import ROUTERS

ROUTES = [route for router in ROUTERS for route in router.routes]
each_route = pytest.mark.parametrize("route", ROUTES, ids=lambda route: route.name)

WITHHELD = {
    "recall": {"wait"},
    "search": {"wait"},
    "resume": {"wait"},
    "audit": {"repair", "all_scopes"},
}
"""The parameters that a caller may not set, by method."""

OPTIONAL = object()
"""The default of a key of `**keywords`, which a signature does not state."""


@pytest.fixture(scope="module")
def library():
    with Memory(":memory:", encoder=None) as memory:
        yield memory


def parameter_defaults(method):
    defaults = {}
    for name, parameter in inspect.signature(method).parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            [keywords] = typing.get_args(parameter.annotation)
            defaults |= dict.fromkeys(typing.get_type_hints(keywords), OPTIONAL)
        else:
            defaults[name] = [] if parameter.default == () else parameter.default
    return defaults


def models_of(route):
    hints = typing.get_type_hints(route.endpoint)
    return {name: hints[name] for name in ("query", "body") if name in hints}


def field_defaults(route):
    """Return the defaults of everything that a route passes to its method."""
    required = inspect.Parameter.empty
    defaults = {name: required for name in route.param_convertors if name != "scope"}
    for model in models_of(route).values():
        for name, field in model.model_fields.items():
            if name not in model.server_fields:
                default = field.get_default(call_default_factory=True)
                defaults[name] = required if field.is_required() else default
    return defaults


def test_every_method_has_a_route_unless_it_takes_a_path_or_code(library):
    owners = {"": library, "journal.": library.journal, "procedures.": library.procedures}
    methods = {
        prefix + name
        for prefix, owner in owners.items()
        for name, _ in inspect.getmembers(owner, inspect.ismethod)
        if not name.startswith("_")
    }
    assert methods - {route.summary for route in ROUTES} == {
        "close",
        "scoped",
        "background",
        "reembed",
        "import_files",
        "export",
        "backup",
        "move",
        "procedures.import_skills",
        "procedures.export_skill",
        "procedures.replay",
    }


@each_route
def test_a_routes_fields_are_the_parameters_of_its_method(route, library):
    expected = parameter_defaults(attrgetter(route.summary)(library))
    declared = field_defaults(route)
    assert declared.keys() == expected.keys() - WITHHELD.get(route.summary, set())
    for name, default in declared.items():
        if expected[name] is OPTIONAL:
            assert default is not inspect.Parameter.empty, name
        else:
            assert default == expected[name], name


@each_route
def test_a_route_publishes_the_return_type_of_its_method(route, library):
    returned = inspect.signature(attrgetter(route.summary)(library)).return_annotation
    if "GET" in route.methods and typing.get_origin(returned) is list:
        returned = Page[typing.get_args(returned)]
    assert route.response_model == (models.ContextResponse if returned is Context else returned)


@each_route
def test_a_route_checks_its_scopes_and_passes_every_field_to_its_method(route):
    caller, memory = Mock(), Mock()
    caller.access.scopes = None
    caller.open.return_value = caller.access.memory = memory
    method = attrgetter(route.summary)(memory)
    method.return_value = []
    passed = {name: f"the {name}" for name in field_defaults(route)}
    inputs = {name: f"the {name}" for name in route.param_convertors}
    for name, model in models_of(route).items():
        inputs[name] = model.model_construct(**passed)
    route.endpoint(caller, **inputs)

    [(positional, keywords)] = method.call_args_list
    assert {*positional, *keywords.values()} - {True} == set(passed.values())  # `repair` is True.
    if "body" in inputs:
        caller.open.assert_called_once_with(inputs["query"], inputs["body"])


def test_the_schema_of_a_context_promises_only_what_is_sent(serve, local):
    client = serve(local)
    sent = client.post("/v1/recall", json={"query": "anything"}).json()
    promised = TypeAdapter(models.ContextResponse).json_schema()["properties"]
    assert promised.keys() <= sent.keys()
    assert "ContextLine" not in client.get("/openapi.json").text


def test_the_schema_of_forget_offers_null_for_no_filter():
    properties = models.ForgetRequest.model_json_schema()["properties"]
    nullable = [
        name for name, its in properties.items() if {"type": "null"} in its.get("anyOf", [])
    ]
    assert nullable == ["id"]
