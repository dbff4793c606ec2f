"""The tools that show beliefs, and how they came to be."""

from typing import Any

from pydantic import Field

from bethink import Belief, Delta
from bethink.server.mcp.tool import Call, Tool

_MOST_SOURCES = 5
_MOST_STEPS = 50
_LONGEST_QUOTE = 500  # characters


class Beliefs(Tool):
    """List what is believed about people and things, with probabilities and sources."""

    tool_name = "beliefs"

    entity: str | None = None
    """Only this one's: a name, "user" or "project"."""
    about: str | None = None
    """Only those that bear on this question, best first."""
    as_of: str | None = None
    """What was true on this day."""
    min_probability: float = 0.3
    limit: int = Field(50, ge=1, le=200)

    def run(self, call: Call) -> dict[str, Any]:
        found = call.memory.beliefs(
            self.entity, about=self.about, as_of=self.as_of, min_probability=self.min_probability
        )
        return {"beliefs": list(map(_belief, found[: self.limit])), "total": len(found)}


class ExplainBelief(Tool):
    """Show why something is believed: each statement that moved the belief, oldest first."""

    tool_name = "explain_belief"

    entity: str
    attribute: str
    """As `beliefs` names it, such as employer."""

    def run(self, call: Call) -> dict[str, Any]:
        belief = call.memory.belief(self.entity, self.attribute)
        steps = call.memory.history(self.entity, self.attribute)
        return {
            "belief": belief and _belief(belief),
            "steps": list(map(_step, steps[-_MOST_STEPS:])),
            "total": len(steps),
        }


def _belief(belief: Belief) -> dict[str, Any]:
    return {
        "entity": belief.entity,
        "attribute": belief.attribute,
        "value": belief.value,
        "probability": round(belief.probability, 2),
        "since": belief.since.date(),
        "sources": [each.seq for each in belief.evidence[-_MOST_SOURCES:]],
        **({"conflicts_with": belief.rivals} if belief.rivals else {}),
    }


def _step(delta: Delta) -> dict[str, Any]:
    evidence = delta.evidence
    return {
        "on": delta.at.date(),
        "kind": delta.kind,
        "value": delta.value,
        "after": {value: round(p, 2) for value, p in list(delta.posterior.items())[:3]},
        "source": evidence.seq,
        "speaker": evidence.speaker,
        "quote": evidence.quote[:_LONGEST_QUOTE],
        **({"reported_by_an_agent": True} if evidence.extractor == "agent" else {}),
    }
