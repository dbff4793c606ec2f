"""Validate the arguments of `observe`, `declare` and `trust`, and build what they store."""

import sys
from collections.abc import Mapping
from dataclasses import replace
from datetime import date
from numbers import Real
from typing import Any

from bethink.errors import InputError
from bethink.knowledge.beliefs.attributes import attribute_key, default_attribute
from bethink.nlp.redaction import redact, redact_field
from bethink.storage.ledger.findings import Claim, ClaimKind

MAX_VALUE_CHARS = 1000
MAX_NAME_CHARS = 200

_QUOTE_TEMPLATES = {
    ClaimKind.STATEMENT: "{}",
    ClaimKind.CHANGE: "now {}",
    ClaimKind.ENDING: "no longer {}",
    ClaimKind.CORRECTION: "{} (a correction)",
    ClaimKind.RESOLUTION: "{} (settled)",
}


def build_claim(
    entity: object, name: object, value: object, kind: object, certainty: object, replaces: object
) -> Claim:
    """Validate an observation and return it as a claim.

    The claim's quote, such as "Ada lives in: Leeds", is the text of the message that will hold it.
    """
    if not isinstance(kind, str) or kind not in _QUOTE_TEMPLATES:
        raise InputError(
            f"The kind {kind!r:.40} is unknown. Use one of: {', '.join(_QUOTE_TEMPLATES)}."
        )
    if replaces is not None and kind != ClaimKind.CORRECTION:
        raise InputError("Only a correction replaces a value. Pass the kind 'correction' too.")
    entity_text, key = clean_entity_name(entity), clean_attribute_name(name)
    new_value = "" if value is None and kind == ClaimKind.ENDING else _clean_value(key, value)
    old_value = "" if replaces is None else _clean_value(key, replaces)
    values = f"{new_value}, not {old_value}" if old_value else new_value or "any"
    wording = _QUOTE_TEMPLATES[ClaimKind(kind)].format(values)
    quote = f"{entity_text} {key.replace('_', ' ')}: {wording}"
    probability = _clean_probability("certainty", certainty)
    return Claim(entity_text, key, new_value, quote, kind, probability, replaces=old_value)


def reword_claim(claim: Claim, text: str) -> Claim | None:
    """Return the statement that an observation's message makes after its text was corrected.

    The result is None unless the new text keeps the form "entity attribute: value".
    """
    label = claim.quote.removesuffix(claim.value)
    value = " ".join(text.removeprefix(label).split())
    has_same_form = claim.kind == ClaimKind.STATEMENT and text.startswith(label)
    fits = 0 < len(value) <= MAX_VALUE_CHARS
    return replace(claim, value=value, quote=text) if has_same_form and fits else None


def clean_entity_name(name: object) -> str:
    """Validate the name of an entity, and return it with its secrets and extra spaces removed."""
    return _clean_text("entity", name, MAX_NAME_CHARS)


def clean_attribute_name(name: object) -> str:
    """Validate the name of an attribute, and return its key."""
    if key := attribute_key(_clean_text("attribute", name, MAX_NAME_CHARS)):
        return key
    raise InputError(f"{name!r:.40} cannot name an attribute. Use words, such as lives_in.")


def build_attribute_declaration(name: object, options: Mapping[str, Any]) -> dict[str, Any]:
    """Validate the options of `declare`, and return the declaration to store in the ledger.

    An option that is None keeps its built-in value. JSON has no infinity, so an infinite half-life
    is stored as null.
    """
    key = clean_attribute_name(name)
    half_life = (
        default_attribute(key).half_life if options["half_life"] is None else options["half_life"]
    )
    if isinstance(half_life, bool) or not isinstance(half_life, int | float) or not half_life > 0:
        raise InputError(
            f"The half-life must be a positive number of days, but got {half_life!r:.40}."
        )
    declared: dict[str, Any] = {
        "name": key,
        "half_life": None if half_life > sys.float_info.max else half_life,
    }
    declared |= {n: bool(options[n]) for n in ("several", "identifying") if options[n] is not None}
    if options["about"] is not None:
        declared["about"] = _clean_text("description", options["about"], MAX_VALUE_CHARS)
    if (coupled := options["changes_with"]) is not None:
        if not isinstance(coupled, Mapping):
            raise InputError('changes_with must be a dict such as {"employer": 0.25}.')
        declared["changes_with"] = {
            clean_attribute_name(n): _clean_probability("chance", p) for n, p in coupled.items()
        }
    return declared


def build_trust_declaration(source: object, level: object) -> dict[str, Any]:
    """Validate the arguments of `trust`, and return the declaration to store in the ledger."""
    if _clean_probability("trust", level) == 1:
        raise InputError("The trust must be below 1, because any source can be wrong. Try 0.99.")
    return {
        "source": _clean_text("source", source, MAX_NAME_CHARS),
        "trust": _clean_probability("trust", level),
    }


def _clean_value(key: str, value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    is_simple = isinstance(value, Real | date) and value == value  # NaN means a missing value
    text = _clean_text("value", str(value) if is_simple else value, MAX_VALUE_CHARS)
    return str(redact_field(key, text))


def _clean_text(field: str, value: object, max_chars: int) -> str:
    if not isinstance(value, str) or not value.strip():
        raise InputError(f"The {field} must be a non-empty string, but got {value!r:.40}.")
    if len(value) > max_chars:
        raise InputError(f"The {field} is too long. Use at most {max_chars} characters.")
    return " ".join(redact(value).split())


def _clean_probability(field: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) <= 1:
        raise InputError(f"The {field} must be more than 0 and at most 1, but got {value!r:.40}.")
    return float(value)
