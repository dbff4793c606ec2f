"""How people own up to a slip, and name the wrong value and the right one."""

from collections.abc import Iterator, Sequence

from bethink.extraction.english.clauses import Clause
from bethink.extraction.english.phrases import Phrase
from bethink.extraction.english.sentences import Sentence

_BRIEF = 30  # tokens
_LONGEST = 80
_STARRED = 8


def is_brief(sentences: Sequence[Sentence]) -> bool:
    return _length(sentences) <= _BRIEF


def admits_one(sentences: Sequence[Sentence]) -> bool:
    """A long message that speaks of a mistake is about something else, unless it opens so."""
    return any(map(_admits, sentences if _length(sentences) <= _LONGEST else sentences[:1]))


def denied(sentence: Sentence) -> Iterator[Phrase]:
    """The Leeds of "not Leeds" and of "I said Leeds"."""
    for clause in sentence.clauses:
        is_quoted = clause.is_a("uttering") and clause.tense == "past" and clause.lemma != "mean"
        for each in clause.arguments:
            is_negated = clause.is_negated and each.joint not in (",", "but")
            if each.is_denied or is_negated or (is_quoted and not each.joint):
                yield each.phrase


def offered(sentence: Sentence) -> Iterator[Phrase]:
    """The phrases that may be the right value: a fragment, or what follows "I meant" or "it's"."""
    wrong = set(denied(sentence))
    for clause in sentence.clauses:
        is_dummy = all(
            e.pronoun not in ("", "i") or e.is_a("vague") or e.head == "name"
            for e in clause.subjects
        )
        if (
            clause.verb is None
            or clause.is_a("uttering", "withdrawing")
            or (clause.lemma == "be" and is_dummy)
        ):
            phrases = (each.phrase for each in clause.arguments)
            yield from (each for each in phrases if each not in wrong and could_be_a_value(each))


def could_be_a_value(phrase: Phrase) -> bool:
    is_meta = (
        phrase.has("slips", "errors", "second_thoughts") or phrase.is_a("vague") or phrase.owner
    )
    return not phrase.pronoun and not is_meta


def _length(sentences: Sequence[Sentence]) -> int:
    return sum(len(each.tokens) for each in sentences)


def _admits(sentence: Sentence) -> bool:
    stars = [at for at, token in enumerate(sentence.tokens) if token.word == "*"]
    is_starred = stars in ([0], [len(sentence.tokens) - 1]) and len(sentence.tokens) < _STARRED
    if is_starred or sentence.has("slips"):
        return not sentence.asks
    real = (each for each in sentence.clauses if sentence.stances[each].certainty)
    return any(map(_erred, real)) or any(map(_restates, sentence.clauses))


def _erred(clause: Clause) -> bool:
    """In "my mistake", "I wrote that wrong" and "I mixed them up"."""
    if clause.verb and clause.tense not in ("past", "perfect"):
        return False
    errors = [each for each in clause.phrases if each.has("errors")]
    if clause.verb is None:
        return any(each.possessive == "my" or each.words[0] == "wrong" for each in errors)
    is_bug = all(each.head == "error" for each in errors)
    is_owned_up = not is_bug and (clause.is_a("uttering") or clause.lemma in ("be", "have"))
    return is_owned_up or clause.is_a("muddling")


def _restates(clause: Clause) -> bool:
    """In "I meant", "scratch that" and "that should say"."""
    if clause.lemma == "mean":
        intended = (
            clause.child is not None
            and clause.child.is_dependent
            and not clause.child.is_a("uttering")
        )
        is_own = not clause.subjects or clause.has_subject("i")
        is_afterthought = clause.opener == "," and not clause.arguments and not clause.child
        return (clause.tense == "past" or is_afterthought) and is_own and not intended
    if clause.is_a("withdrawing") and not clause.subjects:
        is_that = any("that" in (each.pronoun, each.determiner) for each in clause.objects)
        return is_that or (clause.lemma in ("ignore", "disregard") and not clause.objects)
    is_due = (
        clause.verb is not None
        and clause.verb.modal == "should"
        and clause.has_subject("that", "i")
    )
    return is_due and (
        clause.lemma in ("say", "read") or (clause.lemma == "be" and clause.has_subject("that"))
    )
