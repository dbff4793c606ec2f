"""Claims that an agent read out of a message, and hands in with it. They are checked as any are."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

from bethink import limits
from bethink.errors import InputError, at_place
from bethink.extraction import grounding, jobs
from bethink.extraction.llm import records
from bethink.extraction.llm.prompt import KINDS
from bethink.language.passages import passages
from bethink.language.redaction import has_marker
from bethink.language.terms import terms
from bethink.ledger.findings import AGENT, Claim, Effect, Findings
from bethink.ledger.intake import Draft
from bethink.ledger.ledger import Ledger
from bethink.ledger.records import StoredMessage

_CERTAINTY = 0.9
"""A little under the trust in a user's own words, since the agent may have misread them."""

MOST_CLAIMS = 100

_NEEDED = ("entity", "attribute", "value")
_FIELDS = (*_NEEDED, "quote", "kind", "when", "sure", "replaces")


def append(ledger: Ledger, draft: Draft, given: object) -> StoredMessage:
    """The message and the report on it, in one transaction."""
    items = _items(given)
    if items and draft.role == "system":
        raise InputError("The role system is never evidence. Use user, assistant or tool.")
    with ledger.writing() as tx:
        added = ledger.append_in(tx, [draft])
        if items and added.new:
            jobs.commit(tx, {each.seq: _findings(items, each) for each in added.new})
    return added.messages[0]


def _items(given: object) -> list[records.Item]:
    if isinstance(given, str | Mapping) or not isinstance(given, Iterable):
        raise InputError("claims must be a list of dicts, each with entity, attribute and value.")
    found = list(islice(given, MOST_CLAIMS + 1))
    if len(found) > MOST_CLAIMS:
        raise InputError(f"A message takes at most {MOST_CLAIMS} claims. Split it into several.")
    for number, item in enumerate(found, 1):
        with at_place(f"Claim {number}"):
            limits.check("claim", item, limits.MOST_TEXT_BYTES)
            _check(item)
    return found


def _findings(given: Iterable[records.Item], message: StoredMessage) -> Findings:
    reported = Findings(AGENT, claims=[_claim(item, message) for item in given])
    checked = grounding.checked(reported, message, lambda _: (), ())
    if not has_marker(message.text):
        return checked
    return replace(checked, rejected=[_withheld(each, message) for each in checked.rejected])


def _withheld(rejected: Mapping[str, Any], message: StoredMessage) -> dict[str, Any]:
    """Blank the words that the message lacks, since they may be what was removed from it."""
    worded = ("entity", "value", "quote", "replaces")
    missing = (name for name in worded if str(rejected.get(name) or "") not in message.text)
    return {**rejected, **dict.fromkeys(missing, "…")}


def _check(item: object) -> None:
    if not isinstance(item, Mapping) or any(item.get(name) in (None, "") for name in _NEEDED):
        raise InputError("It must be a dict with entity, attribute and value.")
    if unknown := [name for name in item if name not in _FIELDS]:
        raise InputError(f"It has no field {unknown[0]!r:.40}. It has: {', '.join(_FIELDS)}.")
    if (item.get("kind") or Effect.STATEMENT) not in KINDS:
        raise InputError(f"Its kind is unknown. Use one of: {', '.join(KINDS)}.")


def _claim(item: records.Item, message: StoredMessage) -> Claim:
    claim = records.claim(item, message)
    quote = claim.quote or _passage_with(claim.value, message.text)
    return replace(claim, quote=quote, certainty=min(claim.certainty, _CERTAINTY))


def _passage_with(value: str, text: str) -> str:
    wanted = set(terms(value))
    each = (text[span.start : span.end] for span in passages(text))
    return max(each, key=lambda passage: len(wanted.intersection(terms(passage))), default="")
