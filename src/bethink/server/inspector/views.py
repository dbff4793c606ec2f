"""The pages that read."""

from starlette.responses import Response

from bethink import StoredMessage
from bethink.memory.inspection import Asked
from bethink.server.inspector.visit import Visit
from bethink.server.rest import paging
from bethink.server.rest.scopes import scope_names

KINDS = {
    "Messages": ["message"],
    "Actions": ["action", "result"],
    "Decisions": ["decision"],
    "Runs": ["run", "procedure"],
}
"""The timeline's tabs, besides everything and events."""

_PAGE = 25
_BUDGET, _MOST_BUDGET = 500, 100_000
_FILTERS = ("speaker", "role", "session", "since", "until")


def beliefs(visit: Visit) -> Response:
    inspection, cursor = visit.inspection, visit.get("cursor")
    if inspection.is_empty():
        return visit.show("welcome")
    if entity := visit.get("entity"):
        overview = inspection.entity(visit.moment, entity, cursor)
    else:
        overview = inspection.everyone(visit.moment, visit.get("find"), cursor)
    return visit.show("beliefs", overview=overview, is_behind=inspection.is_behind())


def why(visit: Visit) -> Response:
    asked = Asked(
        entity=visit.need("entity"),
        attribute=visit.need("attribute"),
        value=visit.get("value"),
        whole=bool(visit.get("whole")),
        values=visit.get("values"),
        moves=visit.get("cursor"),
    )
    return visit.show("why", story=visit.inspection.story(visit.moment, asked))


def message(visit: Visit) -> Response:
    seq = visit.number("seq")
    conversation = visit.inspection.conversation(seq)
    [told] = (turn for turn in conversation.turns if turn.message.seq == seq)
    asked = [claim for claim in told.claims if claim.attribute == visit.get("attribute")]
    quotes = [each.quote for each in asked or told.claims]
    quotes += [] if asked else [each.quote for each in told.events]
    return visit.show("message", conversation=conversation, told=told, quotes=quotes)


def correcting(visit: Visit) -> Response:
    return visit.show("correct", message=_to_change(visit))


def forgetting(visit: Visit) -> Response:
    return visit.show("forget", message=_to_change(visit))


def recall(visit: Visit, **more: object) -> Response:
    inspection, budget = visit.inspection, visit.number("budget", _BUDGET, _MOST_BUDGET)
    query = visit.get("query")
    explained = query and inspection.recall(query, budget, visit.get("on"), visit.get("cursor"))
    more |= {"budget": budget, "most_budget": _MOST_BUDGET, "has_llm": inspection.has_llm}
    return visit.show("recall", explained=explained, **more)


def ask(visit: Visit) -> Response:
    answer = visit.memory.ask(visit.need("query"), as_of=visit.get("on"))
    cited = [visit.memory.get(f"[{citation.seq}]") for citation in answer.citations[:_PAGE]]
    return recall(visit, answer=answer, cited=cited)


def timeline(visit: Visit) -> Response:
    inspection, tab = visit.inspection, visit.get("tab")
    filters = {name: visit.get(name) for name in _FILTERS}
    entity, cursor = visit.get("entity"), visit.get("cursor")
    if tab == "Events":
        return visit.show("events", tabs=KINDS, page=inspection.events(entity, cursor, **filters))
    page = inspection.messages(KINDS.get(tab or ""), entity, cursor, **filters)
    return visit.show("timeline", tabs=KINDS, page=page)


def procedures(visit: Visit) -> Response:
    page = visit.memory.procedures.all(retired=True, limit=_PAGE, cursor=visit.get("cursor"))
    return visit.show("procedures", page=page)


def procedure(visit: Visit) -> Response:
    cursors = visit.get("versions"), visit.get("runs")
    return visit.show("procedure", record=visit.inspection.procedure(visit.need("name"), *cursors))


def health(visit: Visit, **more: object) -> Response:
    memory = visit.memory
    return visit.show(
        "health",
        status=memory.status(),
        failed=visit.inspection.failed(visit.get("failed")),
        rejected=visit.inspection.rejected(visit.get("rejected")),
        usage=paging.page(memory.usage(), _PAGE, visit.get("usage")),
        **more,
    )


def audit(visit: Visit) -> Response:
    return health(visit, audit=visit.memory.audit())


def importing(visit: Visit) -> Response:
    return visit.show("import", scope=visit.memory.scope)


def scopes(visit: Visit) -> Response:
    page = scope_names(visit.access, _PAGE, visit.get("cursor"))
    return visit.show("scopes", page=page)


def _to_change(visit: Visit) -> StoredMessage:
    """A key that only reads is refused now, and not after the form is filled in."""
    return visit.access.open(visit.scope, write=True).get(visit.citation)
