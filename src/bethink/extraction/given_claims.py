"""Claims that an agent read out of a message, and hands in with it. They are checked as any are."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import islice
from typing import Any

from bethink import limits
from bethink.errors import InputError, at_place
from bethink.extraction import grounding, jobs
from bethink.extraction.llm import replies
from bethink.extraction.llm.prompt import KINDS
from bethink.knowledge.beliefs import observations
from bethink.nlp.redaction import has_marker
from bethink.nlp.text.passages import passages
from bethink.nlp.text.terms import WORD, fold, stem, terms
from bethink.storage.db.transaction import Transaction
from bethink.storage.ledger import findings
from bethink.storage.ledger.findings import AGENT, CALLER, Claim, Effect, Findings
from bethink.storage.ledger.ledger import Ledger
from bethink.storage.ledger.records import StoredMessage
from bethink.storage.ledger.validation import Draft

# MERGED extraction/reports: Claims that an agent read out of a message, and hands in with it. They are checked as any are.

_CERTAINTY = 0.9
"""A little under the trust in a user's own words, since the agent may have misread them."""

MAX_CLAIMS = 100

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


def _items(given: object) -> list[replies.Item]:
    if isinstance(given, str | Mapping) or not isinstance(given, Iterable):
        raise InputError("claims must be a list of dicts, each with entity, attribute and value.")
    found = list(islice(given, MAX_CLAIMS + 1))
    if len(found) > MAX_CLAIMS:
        raise InputError(f"A message takes at most {MAX_CLAIMS} claims. Split it into several.")
    for number, item in enumerate(found, 1):
        with at_place(f"Claim {number}"):
            limits.check("claim", item, limits.MAX_TEXT_BYTES)
            _check(item)
    return found


def _findings(given: Iterable[replies.Item], message: StoredMessage) -> Findings:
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


def _claim(item: replies.Item, message: StoredMessage) -> Claim:
    claim = replies.claim(item, message)
    quote = claim.quote or _passage_with(claim.value, message.text)
    return replace(claim, quote=quote, certainty=min(claim.certainty, _CERTAINTY))


def _passage_with(value: str, text: str) -> str:
    wanted = set(terms(value))
    each = (text[span.start : span.end] for span in passages(text))
    return max(each, key=lambda passage: len(wanted.intersection(terms(passage))), default="")


# MERGED extraction/corrections: Carry what a caller or an agent claimed over to the corrected text of its message.
#
# A correction ends every reading of the old text. The extractors read the new text by themselves,
# but nobody would state these claims again, so fixing a typo would silently delete them.

_MIN_TYPO_SIMILARITY = 0.8
_SENTENCE_BREAK = re.compile(r"(?<=[.!?])\s+|(?<=[。！？\n])")
_TOKEN = re.compile(rf"{WORD.pattern}|[?？]")  # a question mark changes what is claimed
_WORDINGS = {
    Effect.ENDING: re.compile(r"no longer (?P<value>.+)"),
    Effect.CHANGE: re.compile(r"now (?P<value>.+)"),
    Effect.CORRECTION: re.compile(r"(?P<value>.+?)(?:, not (?P<replaces>.+?))? \(a correction\)"),
    Effect.RESOLUTION: re.compile(r"(?P<value>.+) \(settled\)"),
}
"""How `observe` words each kind of claim after its "entity attribute:"."""


def carry_over(tx: Transaction, old: StoredMessage, new: StoredMessage) -> None:
    """Record the claims that were given with the old text as claims of the new text.

    Raises `InputError` if the message is an observation or a merge, and the new text is not.
    """
    readings = findings.load(tx, [new])
    latest = {reading.findings.extractor: reading.findings for reading in readings}
    if CALLER in latest:
        jobs.commit(tx, {new.seq: _given_findings(latest[CALLER], old, new)})
    elif AGENT in latest and latest[AGENT].claims:
        reported = (_reported_claim(claim, old.text, new.text) for claim in latest[AGENT].claims)
        # An empty report is recorded too, or a further correction would revive the old claims.
        report = Findings(AGENT, claims=[claim for claim in reported if claim])
        jobs.commit(tx, {new.seq: grounding.checked(report, new, lambda _: (), ())})


def _given_findings(given: Findings, old: StoredMessage, new: StoredMessage) -> Findings:
    if not given.claims:
        if given.aliases and new.text != (*old.earlier_texts, old.text)[0]:
            raise InputError(
                f"Message [{new.seq}] records a merge or a split, so its text cannot be corrected. "
                "Retract it to undo that, or use merge or split."
            )
        return given
    observed = given.claims[0]
    if all(claim.quote == new.text for claim in given.claims):
        return given
    if claim := _parse_observation(observed, new.text):
        return Findings(CALLER, claims=[claim])
    if found := _read_observation(observed, new):
        return found
    raise InputError(
        f"Message [{new.seq}] is an observation, and its claim cannot be read in the new text. "
        f'Write it as "{observed.entity} {observed.attribute.replace("_", " ")}: VALUE", '
        "or retract it to drop the claim."
    )


def _parse_observation(observed: Claim, text: str) -> Claim | None:
    """Read "entity attribute: value", in which either the entity or the attribute may be new."""
    entity, attribute = re.escape(observed.entity), re.escape(observed.attribute)
    attribute = attribute.replace("_", "[ _]")
    labels = (
        rf"(?P<entity>{entity})(?:['’]s|,)? (?P<attribute>{attribute}) ?[:=]",
        rf"(?P<entity>[^:]+?)(?:['’]s|,)? (?P<attribute>{attribute}):",
        rf"(?P<entity>{entity})(?:['’]s|,)? (?P<attribute>[^:]+):(?= )",
    )
    line = " ".join(text.split())
    if len(line) > 3 * observations.MAX_VALUE_CHARS:  # too long for a label and two values
        return None
    matches = (re.fullmatch(rf"{label} ?(?P<rest>.+)", line, re.IGNORECASE) for label in labels)
    if not (match := next(filter(None, matches), None)):
        return None
    kind, value, replaces = _parse_value(observed, match["rest"])
    claim = observations.claim(
        match["entity"], match["attribute"], value, kind, observed.certainty, replaces
    )
    return replace(claim, quote=text)


def _parse_value(observed: Claim, text: str) -> tuple[str, str | None, str | None]:
    """Return the kind of claim, its value, and the value that it replaces."""
    for kind, wording in _WORDINGS.items():
        is_part_of_value = kind != observed.kind and wording.fullmatch(observed.value)
        if (match := wording.fullmatch(text)) and not is_part_of_value:
            ends_all = kind == Effect.ENDING and match["value"] == "any"
            return kind, None if ends_all else match["value"], match.groupdict().get("replaces")
    return _asserting_kind(observed), text, observed.replaces or None


def _read_observation(observed: Claim, message: StoredMessage) -> Findings | None:
    """Read a sentence that took the observation's place, if it is about the same attribute."""
    from bethink.extraction import english  # late: it is slow to import, and seldom needed here

    message = replace(message, role="user")  # an observation counts in any role
    found = grounding.checked(english.Reader().read(message, ()), message, lambda _: (), ())
    same = [claim for claim in found.claims if claim.attribute == observed.attribute]
    if not same:
        return None
    first = replace(same[0], certainty=min(same[0].certainty, observed.certainty))
    if first.kind == Effect.STATEMENT:
        first = replace(first, kind=_asserting_kind(observed), replaces=observed.replaces)
    others = [claim for claim in found.claims if claim is not same[0]]
    return replace(found, extractor=CALLER, claims=[first, *others])


def _asserting_kind(observed: Claim) -> str:
    """A plain value keeps the force of the claim that it corrects, unless that was an ending."""
    return Effect.STATEMENT if observed.kind == Effect.ENDING else observed.kind


def _reported_claim(claim: Claim, old_text: str, new_text: str) -> Claim | None:
    """Return an agent's claim if its sentence differs only in spelling, or in the value."""
    if claim.quote not in old_text:  # an earlier correction has ended it
        return None
    if new_text == old_text:
        return claim
    old, new = _sentences(old_text), _sentences(new_text)
    quoted = (each for each in old if each in claim.quote or claim.quote in each)
    wanted = set(terms(claim.value))
    if not (sentence := max(quoted, key=lambda s: len(wanted.intersection(terms(s))), default="")):
        return None
    if sentence in new:
        return replace(claim, quote=sentence)
    for edited in (each for each in new if each not in old):
        if value := _value_after_edit(claim.value, sentence, edited):
            return replace(claim, value=value, quote=edited)
    return None


def _sentences(text: str) -> dict[str, None]:
    """Return the sentences as an ordered set."""
    return dict.fromkeys(filter(None, map(str.strip, _SENTENCE_BREAK.split(text))))


def _value_after_edit(value: str, old: str, new: str) -> str | None:
    """Return the value as the new sentence has it, or None if the meaning may have changed."""
    tokens = list(_TOKEN.finditer(new))
    words = [token[0] for token in tokens]
    before, found, after = old.partition(value)
    if not found:
        return value if _are_respelled(_TOKEN.findall(old), words) else None
    leading, trailing = _TOKEN.findall(before), _TOKEN.findall(after)
    start, end = len(leading), len(words) - len(trailing)
    if start >= end or not _are_respelled([*leading, *trailing], [*words[:start], *words[end:]]):
        return None
    old_value, new_value = _TOKEN.findall(value), words[start:end]
    if old_value == new_value and value in new:
        return value
    # Only a name or a number is surely a value. Any word has a capital at a sentence's start.
    is_name = start > 0 and all(word[0].isupper() or word[0].isdigit() for word in new_value)
    if is_name or _are_respelled(old_value, new_value):
        return new[tokens[start].start() : tokens[end - 1].end()]
    return None


def _are_respelled(old: Sequence[str], new: Sequence[str]) -> bool:
    return len(old) == len(new) and all(map(_is_respelled, map(fold, old), map(fold, new)))


def _is_respelled(old: str, new: str) -> bool:
    """Accept "payslips" for "paysilps", but neither "signed" nor "resigns" for "signs"."""
    if old == new:
        return True
    return (
        f"{old}{new}".isalpha()
        and old[:1] == new[:1]
        and abs(len(old) - len(new)) <= 1
        and stem(old) != stem(new)
        and SequenceMatcher(None, old, new).ratio() >= _MIN_TYPO_SIMILARITY
    )
