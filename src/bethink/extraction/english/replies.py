"""Messages that mean something only after another: a short answer, or "me too"."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from bethink.extraction.english import copula, words
from bethink.extraction.english.aspect import Told
from bethink.extraction.english.clauses import Argument, Clause
from bethink.extraction.english.discourse import Discourse
from bethink.extraction.english.kinds import Slot
from bethink.extraction.english.notes import Page
from bethink.extraction.english.phrases import Phrase, Verb
from bethink.extraction.english.sentences import Sentence, own_sentences
from bethink.extraction.english.stance import PLAIN, Stance
from bethink.extraction.english.tokens import Token
from bethink.extraction.turns import Turn
from bethink.nlp.text.lexicon import relations_by_word
from bethink.storage.ledger.findings import ClaimKind

ReadClause = Callable[[Page, Clause, Stance], object]

_LONGEST_ANSWER = 20  # tokens
_QUESTION_ZONE = 200  # characters at a message's end


def read(page: Page, before: Turn, read_clause: ReadClause) -> None:
    """`page` is open at the reply's first sentence."""
    sentence, count = page.sentence, len(page.notes.claims)
    if not sentence.clauses or sentence.asks or len(sentence.tokens) > _LONGEST_ANSWER:
        return
    first = sentence.clauses[0]
    is_alike = _is_elliptical(first) and not first.is_negated and "too" in first.adverbs
    is_echo = sentence.tokens[0].word in words.of("echoes") and len(first.phrases) < 2
    if is_alike or is_echo:
        _echo(page, before)
    elif "?" in before.message.text[-_QUESTION_ZONE:] and (
        _answers(sentence) or _verdict(sentence) is not None
    ):
        _answer(page, before, read_clause)
    if len(page.notes.claims) > count:
        page.notes.premises.add(before.message.seq)
        page.notes.premises.update(before.findings.premises if before.findings else ())


def _is_elliptical(clause: Clause) -> bool:
    """True of "I do" and "I'm not"."""
    return (
        clause.has_subject("i", "we")
        and clause.lemma in ("be", "do", "have")
        and not clause.arguments
    )


def _echo(page: Page, before: Turn) -> None:
    claims = before.findings.claims if before.findings else ()
    own = [
        e for e in claims if e.entity == before.message.speaker and e.kind == ClaimKind.STATEMENT
    ]
    for claim in (each for each in own if each.quote == own[-1].quote):
        if claim.attribute != "name" and claim.attribute not in relations_by_word():
            page.claim(page.speaker, claim.attribute, claim.value, Told(certainty=claim.certainty))


def _verdict(sentence: Sentence) -> bool | None:
    """Yes, no, or neither."""
    opening = {each.word for each in sentence.tokens[:3]}
    if sentence.tokens[0].word in words.of("no") or (
        _is_elliptical(sentence.clauses[0]) and "not" in opening
    ):
        return False
    is_yes = not words.of("yes").isdisjoint(opening) and "not" not in opening
    return True if is_yes or _is_elliptical(sentence.clauses[0]) else None


def _answers(sentence: Sentence) -> list[Argument]:
    """The phrases of a fragment, or of "it's Glasgow". After "thanks", a name is the asker's."""
    bare = (
        c
        for c in sentence.clauses[:2]
        if c.verb is None or (c.lemma == "be" and c.has_subject("it", "that"))
    )
    found = [each for clause in bare if not clause.is_negated for each in clause.arguments]
    kept = [
        e
        for e in found
        if not e.phrase.pronoun and e.slot != "since" and not e.phrase.is_a("yes", "no")
    ]
    return [] if sentence.opens_with("greetings") else kept


def _answer(page: Page, before: Turn, read_clause: ReadClause) -> None:
    asked = [each for each in own_sentences(before.message)[0][-3:] if each.asks]
    question = _question(asked[0]) if len(asked) == 1 else None
    if question is None:
        return
    page.discourse.adopt(Discourse(before.message, asked, you=page.discourse.speaker))
    sentence, claims = page.sentence, page.notes.claims
    stance = Stance(sentence.stances[sentence.clauses[0]].certainty or PLAIN, question.tense)
    is_open = not words.of("asking").isdisjoint(question.openers)
    is_choice = any(each.joint == "or" for each in question.arguments)
    if not is_open and not is_choice and (verdict := _verdict(sentence)) is not None:
        read_clause(page, question, stance._replace(is_negated=not verdict))
    count, answers = (
        len(claims),
        [e for e in _answers(sentence) if e.phrase.text != before.message.speaker],
    )
    if answers and _asks_of_the_self(question):
        slot = Slot(answers[0].phrase, "object", Clause(), page.discourse)
        copula.describe(page, page.speaker, slot, Told(certainty=stance.certainty))
    for filled in _filled(page, question, answers) if answers else ():
        if len(claims) == count:
            read_clause(page, filled, stance)


def _question(sentence: Sentence) -> Clause | None:
    """The clause that asks about the listener: the last, in "Is it true that you ski?"."""
    about_you = (c for c in sentence.clauses if any(map(_is_yours, c.phrases)))
    found = [*about_you] or [each for each in sentence.clauses if each.verb is None][:1]
    question = found[-1] if found else None
    is_unreal = question is not None and any(
        each.verb and each.verb.modal not in ("", "can") and each.lemma not in ("call", "tell")
        for each in (question, question.parent)
        if each
    )
    is_wished = question is not None and (question.is_dependent or "about" in question.adverbs)
    return (
        None if question is None or is_unreal or is_wished else replace(question, is_inverted=True)
    )


def _is_yours(phrase: Phrase) -> bool:
    return phrase.pronoun in ("you", "your") or (
        phrase.owner is not None and _is_yours(phrase.owner)
    )


def _asks_of_the_self(question: Clause) -> bool:
    """True of "How old are you?" and "What do you do?"."""
    is_trade = question.lemma == "do" and question.opener == "what" and question.tense == "present"
    return is_trade or any(each.head == "old" for each in question.phrases)


def _filled(page: Page, question: Clause, answers: Sequence[Argument]) -> Iterator[Clause]:
    """The question as a statement, with the answer in each of the places where it may belong."""
    kept = [
        e
        for e in question.arguments
        if e.slot == "object" and (e.phrase.tag == "adjective" or e.phrase.pronoun == "you")
    ]
    asked = (
        each.slot for each in question.arguments if each.slot not in ("front", "object", "when")
    )
    places = ("in", "at") if "where" in question.openers else ("object",)
    for slot in dict.fromkeys([*question.particles, *asked, *places, answers[0].slot]):
        arguments = [
            replace(each, slot=slot, joint=each.joint * bool(at)) for at, each in enumerate(answers)
        ]
        particles = [each for each in question.particles if each != slot]
        yield replace(
            question, arguments=kept + arguments, particles=particles, openers=[], adverbs=set()
        )
    you = Phrase([Token("", "my", 0, 0, "possessive")])
    page.discourse.assume(you, page.speaker)
    for topic in (
        e
        for e in question.phrases
        if words.singular(e.head) in words.inverted("attributes") and not e.owner
    ):
        arguments = [replace(each, slot="object") for each in answers]
        yield Clause(
            subjects=[Phrase(topic.tokens[-1:], owner=you)], verb=Verb.be(0), arguments=arguments
        )
