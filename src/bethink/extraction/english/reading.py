"""Put the rules together: from one message, and the few before it, to its findings."""

from collections.abc import Sequence
from dataclasses import replace

from bethink.extraction.english import (
    copula,
    events,
    fragments,
    frames,
    habits,
    hints,
    nouns,
    repairs,
    replacements,
    replies,
    roles,
    settings,
    slips,
)
from bethink.extraction.english.clauses import Clause
from bethink.extraction.english.discourse import Discourse, Referent
from bethink.extraction.english.notes import Notes, Page
from bethink.extraction.english.sentences import Sentence, own_sentences
from bethink.extraction.english.stance import Stance, is_order
from bethink.extraction.turns import Turn
from bethink.nlp.text.terms import extract_terms
from bethink.storage.ledger.findings import ENGLISH_EXTRACTOR, Claim, ClaimKind, Findings
from bethink.storage.ledger.records import StoredMessage

VERSION = 3


class Reader:
    """Reads messages in their order. It keeps the last parse, which a pronoun may reach back to."""

    def __init__(self) -> None:
        self._last: tuple[StoredMessage, list[Sentence]] | None = None

    def read(self, message: StoredMessage, earlier: Sequence[Turn]) -> Findings:
        sentences, is_unread = own_sentences(message, [each.message for each in earlier])
        is_user, admits = message.role == "user", slips.admits_one(sentences)
        talk = [each for each in earlier if is_user and each.message.role != "tool"]
        session = [each for each in talk if each.message.session == message.session]
        discourse = Discourse(
            message, sentences, lambda: self._brought_up(talk if admits else session)
        )
        notes = Notes(discourse, any(each.has("travel") for each in sentences))
        for sentence in sentences:
            _read_sentence(Page(notes, sentence))
        hints.arrivals(notes, sentences)
        if sentences and session and session[-1].message.speaker != message.speaker:
            replies.read(Page(notes, sentences[0]), session[-1], _read_clause)
        repairs.read(notes, sentences, talk, admits=admits)
        self._last = (message, sentences) if notes.is_parse_intact else None
        return _findings(notes, is_unread=is_unread)

    def _brought_up(self, turns: Sequence[Turn]) -> list[Referent]:
        """By the last message that a person wrote."""
        said = [each.message for each in turns[-3:] if each.message.role == "user"]
        if not said:
            return []
        last = said[-1]
        sentences = (
            self._last[1] if self._last and self._last[0] is last else own_sentences(last)[0]
        )
        recent = Discourse(last, sentences).recent
        return [each._replace(premise=last.seq) for each in recent if each.name != last.speaker]


def _findings(notes: Notes, *, is_unread: bool) -> Findings:
    claims = _reconciled(notes)
    return Findings(
        ENGLISH_EXTRACTOR,
        VERSION,
        claims=claims,
        events=notes.events,
        aliases=list(dict.fromkeys(notes.aliases)),
        premises=sorted(notes.premises) if notes.premises and (claims or notes.events) else (),
        unread=is_unread,
    )


def _read_sentence(page: Page) -> None:
    for clause, stance in page.sentence.stances.items():
        count = len(page.notes.claims)
        if clause.verb and stance.certainty:
            _read_clause(page, clause, stance)
        elif is_order(clause) or clause.parent:
            habits.nickname(page, clause, stance)
            habits.instruction(page, clause)
        fragments.read(page, clause)
        if len(page.notes.claims) == count:
            hints.endings(page, clause)
        events.read(page, clause, stance)
    replacements.announcements(page)
    for clause, phrase in page.sentence.phrases():
        nouns.read(page, clause, phrase)


def _read_clause(page: Page, clause: Clause, stance: Stance) -> None:
    if any(rule(page, clause, stance) for rule in (settings.read, replacements.read, roles.naming)):
        return
    roles.departure(page, clause, stance)
    is_framed = frames.read(page, clause, stance)
    if clause.lemma == "be":
        copula.read(page, clause, stance)
    elif not is_framed:
        habits.pastime(page, clause, stance)
        habits.nickname(page, clause, stance)
    habits.plan(page, clause, stance)


def _reconciled(notes: Notes) -> list[Claim]:
    """One claim for each thing said. What is asserted overrules what is presumed or hinted."""
    claims = notes.claims
    asserted = [each for each in claims if each.kind != ClaimKind.ENDING and each.value]
    wrong = [replace(each, value=each.replaces) for each in claims if each.replaces]
    presumed = [
        each for each in notes.presumed if not any(_covers(c, each) for c in claims + wrong)
    ]

    def stands(claim: Claim) -> bool:
        if claim.kind == ClaimKind.ENDING:
            stronger = [each for each in asserted if each.certainty > claim.certainty]
            return not any(_covers(claim, each) for each in wrong + stronger)
        return bool(claim.value) or all(
            not _covers(claim, each) for each in asserted if each.replaces
        )

    kept = filter(stands, presumed + claims)
    return list({(c.entity, c.attribute, c.value.lower(), c.kind): c for c in kept}.values())


def _covers(claim: Claim, other: Claim) -> bool:
    if (claim.entity, claim.attribute) != (other.entity, other.attribute):
        return False
    ours, theirs = set(extract_terms(claim.value)), set(extract_terms(other.value))
    return theirs <= ours or (
        claim.kind in (ClaimKind.ENDING, ClaimKind.CORRECTION) and ours <= theirs
    )
