"""Procedures and their runs in words, for the ledger and for contexts."""

import json

from bethink.procedural.definition import FALLBACK, Definition, Step
from bethink.procedural.records import Procedure


def in_full(procedure: Definition) -> str:
    """The first line is what a procedure is found by, so it reads as plain words."""
    return "\n".join(
        [f"{procedure.name.replace('-', ' ')}: {procedure.description}", *body(procedure)]
    )


def body(procedure: Definition) -> list[str]:
    how = "Try in turn until one works" if procedure.combine == FALLBACK else "Run in turn"
    lists = {
        "Parameters": [
            f"{{{name}}} {meaning}".strip() for name, meaning in procedure.parameters.items()
        ],
        "Needs": procedure.preconditions,
        how: [part.name for part in procedure.parts],
    }
    return [
        *(f"{title}: {'; '.join(items)}." for title, items in lists.items() if items),
        *(f"{number}. {_step(step)}" for number, step in enumerate(procedure.steps, 1)),
        *[f"May fail: {'; '.join(procedure.failure_modes)}"] * bool(procedure.failure_modes),
    ]


def ruling(verb: str, procedure: Procedure, reason: str) -> str:
    return f"{verb} the procedure {title(procedure)}{f': {reason}' if reason else '.'}"


def title(procedure: Procedure) -> str:
    return f"{procedure.name} v{procedure.version}"


def _step(step: Step) -> str:
    arguments = json.dumps(step.arguments, ensure_ascii=False) if step.arguments else None
    call = " ".join(filter(None, (step.tool, arguments)))
    return f"{step.text} ({call})" if call else step.text
