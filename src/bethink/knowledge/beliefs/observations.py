"""Check what callers assert or declare, and give each claim the words that it is stored under."""

import math
from collections.abc import Mapping
from dataclasses import replace
from datetime import date
from numbers import Real
from typing import Any

from bethink.errors import InputError
from bethink.knowledge.beliefs.attributes import attribute_key, undeclared
from bethink.nlp.redaction import redact, redact_field
from bethink.storage.ledger.findings import Claim, Effect

MAX_VALUE_CHARS = 1000
MAX_NAME_CHARS = 200

_WORDING = {
    Effect.STATEMENT: "{}",
    Effect.CHANGE: "now {}",
    Effect.ENDING: "no longer {}",
    Effect.CORRECTION: "{} (a correction)",
    Effect.RESOLUTION: "{} (settled)",
}


def claim(
    entity: object, name: object, value: object, kind: object, certainty: object, replaces: object
) -> Claim:
    """Its quote is the text of the message that will carry it."""
    if not isinstance(kind, str) or kind not in _WORDING:
        raise InputError(f"The kind {kind!r:.40} is unknown. Use one of: {', '.join(_WORDING)}.")
    if replaces is not None and kind != Effect.CORRECTION:
        raise InputError("Only a correction replaces a value. Pass the kind 'correction' too.")
    who, key = entity_name(entity), attribute(name)
    said = "" if value is None and kind == Effect.ENDING else _value(key, value)
    wrong = "" if replaces is None else _value(key, replaces)
    told = _WORDING[Effect(kind)].format(f"{said}, not {wrong}" if wrong else said or "any")
    quote = f"{who} {key.replace('_', ' ')}: {told}"
    return Claim(who, key, said, quote, kind, _share("certainty", certainty), replaces=wrong)


def reworded(claim: Claim, text: str) -> Claim | None:
    """The statement that an observation's message makes once it is corrected in the same form."""
    label = claim.quote.removesuffix(claim.value)
    value = " ".join(text.removeprefix(label).split())
    is_alike = claim.kind == Effect.STATEMENT and text.startswith(label)
    fits = 0 < len(value) <= MAX_VALUE_CHARS
    return replace(claim, value=value, quote=text) if is_alike and fits else None


def entity_name(name: object) -> str:
    return _text("entity", name, MAX_NAME_CHARS)


def attribute(name: object) -> str:
    if key := attribute_key(_text("attribute", name, MAX_NAME_CHARS)):
        return key
    raise InputError(f"{name!r:.40} cannot name an attribute. Use words, such as lives_in.")


def declaration(name: object, given: Mapping[str, Any]) -> dict[str, Any]:
    """What is not given keeps its built-in value. JSON has no infinity, so never is null."""
    key = attribute(name)
    half_life = undeclared(key).half_life if given["half_life"] is None else given["half_life"]
    if isinstance(half_life, bool) or not isinstance(half_life, int | float) or not half_life > 0:
        raise InputError(f"The half-life must be days, more than 0, not {half_life!r:.40}.")
    declared: dict[str, Any] = {
        "name": key,
        "half_life": None if math.isinf(half_life) else half_life,
    }
    declared |= {n: bool(given[n]) for n in ("several", "identifying") if given[n] is not None}
    if given["about"] is not None:
        declared["about"] = _text("description", given["about"], MAX_VALUE_CHARS)
    if (coupled := given["changes_with"]) is not None:
        if not isinstance(coupled, Mapping):
            raise InputError('changes_with must be a dict such as {"employer": 0.25}.')
        declared["changes_with"] = {attribute(n): _share("chance", p) for n, p in coupled.items()}
    return declared


def trust(source: object, level: object) -> dict[str, Any]:
    if _share("trust", level) == 1:
        raise InputError("No source is beyond doubt. Give a trust below 1, such as 0.99.")
    return {
        "source": _text("source", source, MAX_NAME_CHARS),
        "trust": _share("trust", level),
    }


def _value(key: str, value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    is_simple = isinstance(value, Real | date) and value == value  # NaN is an empty cell
    text = _text("value", str(value) if is_simple else value, MAX_VALUE_CHARS)
    return str(redact_field(key, text))


def _text(field: str, value: object, most: int) -> str:
    if not isinstance(value, str) or not value.strip():
        raise InputError(f"The {field} must be some text, not {value!r:.40}.")
    if len(value) > most:
        raise InputError(f"The {field} is too long. Keep it to {most} characters.")
    return " ".join(redact(value).split())


def _share(field: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) <= 1:
        raise InputError(f"The {field} must be more than 0 and at most 1, not {value!r:.40}.")
    return float(value)
