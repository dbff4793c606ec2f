"""The forms that change something. Each is one verb of `Memory`."""

from starlette.responses import Response

from bethink import InputError
from bethink.server.inspector import rendering, views
from bethink.server.inspector.visit import Visit


def correct(visit: Visit) -> Response:
    text = visit.need("text")
    try:
        message = visit.memory.correct(visit.citation, text)
    except InputError as error:  # back to the form, so that what was typed is not lost
        values = {"visit": visit, "message": visit.memory.get(visit.citation), "error": str(error)}
        return rendering.page("correct", values, 422)
    return visit.go("message", "corrected", seq=message.seq)


def retract(visit: Visit) -> Response:
    return visit.go("message", "retracted", seq=visit.memory.retract(visit.citation).seq)


def forget(visit: Visit) -> Response:
    return visit.show("forgotten", receipt=visit.memory.forget(visit.citation))


def observe(visit: Visit) -> Response:
    """Act on the day that the page showed. An ending or a correction is about its `held` value."""
    kind, held = visit.need("kind"), visit.get("held")
    entity, attribute = visit.need("entity"), visit.need("attribute")
    if kind == "correction" and held:
        at = visit.inspection.correcting_time(visit.moment, entity, attribute, held)
    else:
        at = visit.inspection.acting_time(visit.moment)
    delta = visit.memory.observe(
        entity,
        attribute,
        held if kind == "ending" else visit.need("value"),
        at=at,
        kind=kind,
        replaces=held if kind == "correction" else None,
    )
    done = "settled" if kind == "resolution" else "observed"
    return visit.go("why", done, entity=delta.entity, attribute=delta.attribute)


def merge(visit: Visit) -> Response:
    visit.memory.merge(visit.need("first"), visit.need("second"))
    return visit.go("./", "merged")


def split(visit: Visit) -> Response:
    visit.memory.split(visit.need("first"), visit.need("second"))
    return visit.go("./", "parted")


def approve(visit: Visit) -> Response:
    visit.memory.procedures.approve(name := visit.need("name"), role="user", actor=_person(visit))
    return visit.go("procedure", "approved", name=name)


def retire(visit: Visit) -> Response:
    visit.memory.procedures.retire(name := visit.need("name"), role="user", actor=_person(visit))
    return visit.go("procedure", "retired", name=name)


def retry(visit: Visit) -> Response:
    visit.memory.retry()
    return visit.go("upkeep", "retried")


def repair(visit: Visit) -> Response:
    return views.health(visit, audit=visit.memory.audit(repair=True))


def _person(visit: Visit) -> str | None:
    """Return the name of the key that signed in, if any did."""
    return visit.access.key.name if visit.access.key else None
