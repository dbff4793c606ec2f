"""Claims that a caller gives with a message: record them, and preserve them through corrections.

An agent may report the claims that it sees in a message when it adds the message. These go through
the grounding check like those of any extractor. An observation's claim is stated outright.

A correction supersedes all the findings in the old text. The extractors read the new text by
themselves, but nobody would state these claims again. So they are carried over, or else fixing a
typo would silently delete them.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import islice
from typing import Any

from bethink import limits
from bethink.errors import InputError, prefix_errors
from bethink.extraction import jobs
from bethink.extraction.grounding import ground_findings
from bethink.extraction.llm.prompt import REPORTABLE_KINDS
from bethink.extraction.llm.replies import ReportedItem, parse_claim
from bethink.knowledge.beliefs import observations
from bethink.nlp.redaction import has_redaction_marker
from bethink.nlp.text.passages import split_passages
from bethink.nlp.text.terms import WORD, extract_terms, fold, stem
from bethink.storage.db.transaction import Transaction
from bethink.storage.ledger import findings
from bethink.storage.ledger.findings import (
    AGENT_EXTRACTOR,
    CALLER_EXTRACTOR,
    Claim,
    ClaimKind,
    Findings,
)
from bethink.storage.ledger.ledger import Ledger
from bethink.storage.ledger.records import StoredMessage
from bethink.storage.ledger.validation import MessageDraft

MAX_CLAIMS = 100

# This is a little less than the trust in a user's own words, since the agent may have misread them.
_MAX_REPORTED_CERTAINTY = 0.9
_REQUIRED_FIELDS = ("entity", "attribute", "value")
_CLAIM_FIELDS = (*_REQUIRED_FIELDS, "quote", "kind", "when", "sure", "replaces")

_MIN_TYPO_SIMILARITY = 0.8
_SENTENCE_BREAK = re.compile(r"(?<=[.!?])\s+|(?<=[。！？\n])")
_TOKEN = re.compile(rf"{WORD.pattern}|[?？]")  # A question mark changes what is claimed.
_OBSERVATION_WORDINGS = {
    ClaimKind.ENDING: re.compile(r"no longer (?P<value>.+)"),
    ClaimKind.CHANGE: re.compile(r"now (?P<value>.+)"),
    ClaimKind.CORRECTION: re.compile(
        r"(?P<value>.+?)(?:, not (?P<replaces>.+?))? \(a correction\)"
    ),
    ClaimKind.RESOLUTION: re.compile(r"(?P<value>.+) \(settled\)"),
}
"""How `observe` words each kind of claim after its "entity attribute:"."""


def add_with_claims(ledger: Ledger, draft: MessageDraft, claims: object) -> StoredMessage:
    """Store a message and the claims that an agent reports in it, in one transaction."""
    items = _validate_report(claims)
    if items and draft.role == "system":
        raise InputError("The role system is never evidence. Use user, assistant or tool.")
    with ledger.write() as tx:
        result = ledger.append_in(tx, [draft])
        if items and result.new:
            jobs.record_findings(
                tx, {message.seq: _ground_report(items, message) for message in result.new}
            )
    return result.messages[0]


def carry_over_claims(tx: Transaction, old: StoredMessage, new: StoredMessage) -> None:
    """Record the claims that were given with a message's old text as claims of its new text.

    Raises `InputError` if the message is an observation or a merge, and the new text is not.
    """
    latest = {
        each.findings.extractor: each.findings for each in findings.load_extractions(tx, [new])
    }
    if CALLER_EXTRACTOR in latest:
        jobs.record_findings(
            tx, {new.seq: _carry_over_observation(latest[CALLER_EXTRACTOR], old, new)}
        )
    elif AGENT_EXTRACTOR in latest and (reported := latest[AGENT_EXTRACTOR].claims):
        carried = (_carry_over_reported_claim(claim, old.text, new.text) for claim in reported)
        # An empty report is recorded too, or a further correction would revive the old claims.
        report = Findings(AGENT_EXTRACTOR, claims=[claim for claim in carried if claim])
        jobs.record_findings(tx, {new.seq: ground_findings(report, new)})


def _validate_report(claims: object) -> list[ReportedItem]:
    if isinstance(claims, str | Mapping) or not isinstance(claims, Iterable):
        raise InputError("claims must be a list of dicts, each with entity, attribute and value.")
    items = list(islice(claims, MAX_CLAIMS + 1))
    if len(items) > MAX_CLAIMS:
        raise InputError(f"A message takes at most {MAX_CLAIMS} claims. Split it into several.")
    for number, item in enumerate(items, 1):
        with prefix_errors(f"Claim {number}"):
            limits.check_size("claim", item, limits.MAX_TEXT_BYTES)
            _validate_item(item)
    return items


def _validate_item(item: object) -> None:
    if not isinstance(item, Mapping) or any(
        item.get(key) in (None, "") for key in _REQUIRED_FIELDS
    ):
        raise InputError("It must be a dict with entity, attribute and value.")
    if unknown := [key for key in item if key not in _CLAIM_FIELDS]:
        raise InputError(
            f"It has no field {unknown[0]!r:.40}. The fields are: {', '.join(_CLAIM_FIELDS)}."
        )
    if (item.get("kind") or ClaimKind.STATEMENT) not in REPORTABLE_KINDS:
        raise InputError(f"Its kind is unknown. Use one of: {', '.join(REPORTABLE_KINDS)}.")


def _ground_report(items: Iterable[ReportedItem], message: StoredMessage) -> Findings:
    claims = [_parse_reported_claim(item, message) for item in items]
    grounded = ground_findings(Findings(AGENT_EXTRACTOR, claims=claims), message)
    if not has_redaction_marker(message.text):
        return grounded
    return replace(grounded, rejected=[_mask_rejection(r, message) for r in grounded.rejected])


def _parse_reported_claim(item: ReportedItem, message: StoredMessage) -> Claim:
    claim = parse_claim(item, message)
    quote = claim.quote or _best_match(claim.value, _split_passages(message.text))
    return replace(claim, quote=quote, certainty=min(claim.certainty, _MAX_REPORTED_CERTAINTY))


def _mask_rejection(rejected: Mapping[str, Any], message: StoredMessage) -> dict[str, Any]:
    """Blank the fields that are not in a redacted message, since they may be what was removed."""
    text_fields = ("entity", "value", "quote", "replaces")
    missing = (name for name in text_fields if str(rejected.get(name) or "") not in message.text)
    return {**rejected, **dict.fromkeys(missing, "…")}


def _carry_over_observation(given: Findings, old: StoredMessage, new: StoredMessage) -> Findings:
    """Return the findings for the corrected text of an observation, a merge or a split."""
    if not given.claims:
        original_text = (*old.earlier_texts, old.text)[0]
        if given.aliases and new.text != original_text:
            raise InputError(
                f"Message [{new.seq}] records a merge or a split, so its text cannot be corrected. "
                "Retract it to undo that, or use merge or split."
            )
        return given
    observed = given.claims[0]
    if all(claim.quote == new.text for claim in given.claims):
        return given
    if claim := _parse_observation(observed, new.text):
        return Findings(CALLER_EXTRACTOR, claims=[claim])
    if found := _extract_observation(observed, new):
        return found
    raise InputError(
        f"Message [{new.seq}] is an observation, and its claim cannot be read in the new text. "
        f'Write it as "{observed.entity} {observed.attribute.replace("_", " ")}: VALUE", '
        "or retract it to drop the claim."
    )


def _parse_observation(observed: Claim, text: str) -> Claim | None:
    """Parse "entity attribute: value", in which either the entity or the attribute may be new."""
    entity, attribute = re.escape(observed.entity), re.escape(observed.attribute)
    attribute = attribute.replace("_", "[ _]")
    labels = (
        rf"(?P<entity>{entity})(?:['’]s|,)? (?P<attribute>{attribute}) ?[:=]",
        rf"(?P<entity>[^:]+?)(?:['’]s|,)? (?P<attribute>{attribute}):",
        rf"(?P<entity>{entity})(?:['’]s|,)? (?P<attribute>[^:]+):(?= )",
    )
    line = " ".join(text.split())
    if len(line) > 3 * observations.MAX_VALUE_CHARS:  # A label and two values cannot be longer.
        return None
    matches = (re.fullmatch(rf"{label} ?(?P<rest>.+)", line, re.IGNORECASE) for label in labels)
    if not (match := next(filter(None, matches), None)):
        return None
    kind, value, replaces = _parse_observed_value(observed, match["rest"])
    claim = observations.build_claim(
        match["entity"], match["attribute"], value, kind, observed.certainty, replaces
    )
    return replace(claim, quote=text)


def _parse_observed_value(observed: Claim, text: str) -> tuple[str, str | None, str | None]:
    """Return the kind of claim, its value, and the value that it replaces."""
    for kind, wording in _OBSERVATION_WORDINGS.items():
        is_part_of_value = kind != observed.kind and wording.fullmatch(observed.value)
        if (match := wording.fullmatch(text)) and not is_part_of_value:
            ends_all = kind == ClaimKind.ENDING and match["value"] == "any"
            return kind, None if ends_all else match["value"], match.groupdict().get("replaces")
    return _kind_for_plain_value(observed), text, observed.replaces or None


def _extract_observation(observed: Claim, message: StoredMessage) -> Findings | None:
    """Extract from a sentence that replaced an observation, if it is about the same attribute."""
    from bethink.extraction import reader  # Imported late: it is slow, and seldom needed here.

    message = replace(message, role="user")  # An observation counts whatever its role.
    found = ground_findings(reader.read_marks(reader.mark_message(message, ()), ()), message)
    original = next((c for c in found.claims if c.attribute == observed.attribute), None)
    if original is None:
        return None
    main = replace(original, certainty=min(original.certainty, observed.certainty), confidence=1.0)
    if main.kind == ClaimKind.STATEMENT:
        main = replace(main, kind=_kind_for_plain_value(observed), replaces=observed.replaces)
    others = [claim for claim in found.claims if claim is not original]
    return replace(found, extractor=CALLER_EXTRACTOR, claims=[main, *others], notes=())


def _kind_for_plain_value(observed: Claim) -> str:
    """Return the kind of the claim being corrected, unless it was an ending."""
    return ClaimKind.STATEMENT if observed.kind == ClaimKind.ENDING else observed.kind


def _carry_over_reported_claim(claim: Claim, old_text: str, new_text: str) -> Claim | None:
    """Return an agent's claim if its sentence has changed only in spelling, or in the value."""
    if claim.quote not in old_text:  # An earlier correction has already ended it.
        return None
    if new_text == old_text:
        return claim
    old_sentences, new_sentences = _split_sentences(old_text), _split_sentences(new_text)
    quoted = (each for each in old_sentences if each in claim.quote or claim.quote in each)
    if not (sentence := _best_match(claim.value, quoted)):
        return None
    if sentence in new_sentences:
        return replace(claim, quote=sentence)
    for edited in (each for each in new_sentences if each not in old_sentences):
        if value := _value_after_edit(claim.value, sentence, edited):
            return replace(claim, value=value, quote=edited)
    return None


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
    # Only a name or a number is surely a value. A capital proves nothing at a sentence's start.
    is_name = start > 0 and all(word[0].isupper() or word[0].isdigit() for word in new_value)
    if is_name or _are_respelled(old_value, new_value):
        return new[tokens[start].start() : tokens[end - 1].end()]
    return None


def _are_respelled(old: Sequence[str], new: Sequence[str]) -> bool:
    return len(old) == len(new) and all(map(_is_respelled, map(fold, old), map(fold, new)))


def _is_respelled(old: str, new: str) -> bool:
    """Return whether two words are the same but for a typo.

    This accepts "payslips" for "paysilps", but neither "signed" nor "resigns" for "signs".
    """
    if old == new:
        return True
    return (
        f"{old}{new}".isalpha()
        and old[:1] == new[:1]
        and abs(len(old) - len(new)) <= 1
        and stem(old) != stem(new)
        and SequenceMatcher(None, old, new).ratio() >= _MIN_TYPO_SIMILARITY
    )


def _best_match(value: str, texts: Iterable[str]) -> str:
    """Return the text that has the most of a value's terms, or "" if there are no texts."""
    wanted = set(extract_terms(value))
    return max(texts, key=lambda text: len(wanted.intersection(extract_terms(text))), default="")


def _split_passages(text: str) -> Iterable[str]:
    return (text[span.start : span.end] for span in split_passages(text))


def _split_sentences(text: str) -> dict[str, None]:
    """Return a text's sentences as an ordered set."""
    return dict.fromkeys(filter(None, map(str.strip, _SENTENCE_BREAK.split(text))))
