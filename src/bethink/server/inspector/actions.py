"""The forms that change something. Each is one verb of `Memory`."""

from starlette.responses import Response

from bethink.server.inspector import views
from bethink.server.inspector.visit import Visit


def correct(visit: Visit) -> Response:
    message = visit.memory.correct(visit.number("seq"), visit.need("text"))
    return visit.go("message", "corrected", seq=message.seq)


def retract(visit: Visit) -> Response:
    return visit.go("message", "retracted", seq=visit.memory.retract(visit.number("seq")).seq)


def forget(visit: Visit) -> Response:
    return visit.show("forgotten", receipt=visit.memory.forget(visit.number("seq")))


def observe(visit: Visit) -> Response:
    """`held` is the value that the page showed, which an ending or a correction is about."""
    kind, held = visit.need("kind"), visit.get("held")
    delta = visit.memory.observe(
        visit.need("entity"),
        visit.need("attribute"),
        held if kind == "ending" else visit.need("value"),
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
    visit.memory.procedures.approve(name := visit.need("name"))
    return visit.go("procedure", "approved", name=name)


def retire(visit: Visit) -> Response:
    visit.memory.procedures.retire(name := visit.need("name"))
    return visit.go("procedure", "retired", name=name)


def retry(visit: Visit) -> Response:
    visit.memory.retry()
    return visit.go("upkeep", "retried")


def repair(visit: Visit) -> Response:
    return views.health(visit, audit=visit.memory.audit(repair=True))
