"""Every route, and the verb that it calls. A verb's arguments are the route's.

Those that take a path on the server or the caller's code have none, and nor have the operator's.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Route:
    method: Literal["GET", "POST", "PATCH", "DELETE"]
    path: str
    verb: str
    write: bool
    fixed: Mapping[str, object] = field(default_factory=dict)
    """Arguments that a caller may not set."""


def _reads(method: Literal["GET", "POST"], path: str, verb: str, **fixed: object) -> Route:
    return Route(method, path, verb, False, fixed)


def _writes(
    method: Literal["POST", "PATCH", "DELETE"], path: str, verb: str, **fixed: object
) -> Route:
    return Route(method, path, verb, True, fixed)


# A query is posted, so that no proxy keeps it in its log of addresses.
ROUTES = {
    "messages": (
        _writes("POST", "/messages", "add"),
        _writes("POST", "/batches", "add_many"),
        _reads("GET", "/messages", "messages"),
        _reads("GET", "/messages/{id:path}", "get"),
        _writes("PATCH", "/messages/{id:path}", "correct"),
        _writes("POST", "/retract", "retract"),
        _writes("POST", "/forget", "forget"),
    ),
    "recall": (
        _reads("POST", "/recall", "recall", wait=True),
        _reads("POST", "/search", "search", wait=True),
        _reads("POST", "/resume", "resume", wait=True),
        _reads("POST", "/ask", "ask"),
    ),
    "beliefs": (
        _reads("GET", "/beliefs", "beliefs"),
        _reads("GET", "/belief", "belief"),
        _reads("GET", "/history", "history"),
        _reads("GET", "/conflicts", "conflicts"),
        _reads("GET", "/events", "events"),
        _reads("GET", "/entities", "entities"),
        _reads("GET", "/proposals", "proposals"),
        _reads("GET", "/rejections", "rejections"),
        _writes("POST", "/observe", "observe"),
        _writes("POST", "/declare", "declare"),
        _writes("POST", "/trust", "trust"),
        _writes("POST", "/merge", "merge"),
        _writes("POST", "/split", "split"),
    ),
    "journal": (
        _reads("GET", "/journal", "journal.entries"),
        _reads("GET", "/journal/grounds", "journal.grounds"),
        _writes("POST", "/journal/actions", "journal.act"),
        _writes("POST", "/journal/results", "journal.result"),
        _writes("POST", "/journal/decisions", "journal.decide"),
    ),
    "procedures": (
        _reads("GET", "/procedures", "procedures.all"),
        _writes("POST", "/procedures", "procedures.save"),
        _writes("POST", "/procedures/compose", "procedures.compose"),
        _writes("POST", "/procedures/learn", "procedures.learn"),
        _reads("POST", "/procedures/find", "procedures.find"),
        _reads("GET", "/procedures/{procedure}", "procedures.get"),
        _reads("GET", "/procedures/{name}/versions", "procedures.versions"),
        _reads("POST", "/procedures/{procedure}/check", "procedures.check"),
        _reads("GET", "/procedures/{procedure}/runs", "procedures.runs"),
        _writes("POST", "/procedures/{procedure}/runs", "procedures.report"),
        _writes("POST", "/procedures/{procedure}/approve", "procedures.approve"),
        _writes("POST", "/procedures/{procedure}/retire", "procedures.retire"),
    ),
    "upkeep": (
        _reads("GET", "/status", "status"),
        _reads("GET", "/usage", "usage"),
        _reads("GET", "/estimate", "estimate"),
        _reads("GET", "/verify", "verify"),
        _reads("GET", "/audit", "audit", repair=False, all_scopes=False),
        _writes("POST", "/repair", "audit", repair=True, all_scopes=False),
        _writes("POST", "/settle", "settle"),
        _writes("POST", "/retry", "retry"),
        _writes("POST", "/enrich", "enrich"),
        _writes("POST", "/rebuild", "rebuild"),
        _writes("POST", "/reextract", "reextract"),
    ),
}
