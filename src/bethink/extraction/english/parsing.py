"""Cut a sentence into clauses, at its marks, its conjunctions and its verbs."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from bethink.extraction.english import linking, words
from bethink.extraction.english.clauses import EXCLUDING, Argument, Clause
from bethink.extraction.english.phrases import Item, Phrase, Verb, tag_of, word_of
from bethink.extraction.english.tokens import Token

_LISTING = {",", "and", "or", "but", "plus", "&", "+", "/", "as_well_as", "then", *EXCLUDING}
_ALSO_PREPOSITIONS = ("since", "after", "before", "until", "as")


class Segment(NamedTuple):
    """A run of items between marks and conjunctions, with those that came before it."""

    openers: list[str]
    body: list[Item]


def parse(items: Sequence[Item], *, asks: bool) -> list[Clause]:
    clauses: list[Clause] = []
    segments, waiting = list(_segments(items)), list[Phrase]()
    for position, (openers, body) in enumerate(segments):
        last, ahead = clauses[-1] if clauses else None, segments[position + 1 : position + 2]
        if any(isinstance(item, Verb) for item in body):
            _read_clauses(clauses, Segment(openers, body), waiting, asks=asks)
            waiting = []
        elif ahead and _is_first_subject(last, Segment(openers, body), ahead[0]):
            waiting = [item for item in body if isinstance(item, Phrase)][-1:]
            segments[position + 1] = Segment(openers, ahead[0].body)
        elif last and last.phrases and _LISTING.issuperset(openers):
            last.extend(body, openers)
        elif last and last.verb and len(openers) == 1 and openers[0] in _ALSO_PREPOSITIONS:
            last.extend([Token("", openers[0], 0, 0, "preposition"), *body])
        else:
            clauses.append(Clause(openers))
            clauses[-1].extend(body)
    return clauses


def _segments(items: Sequence[Item]) -> Iterator[Segment]:
    segment = Segment([], [])
    for item in items:
        if tag_of(item) not in ("mark", "conjunction", "subordinator", "question"):
            segment.body.append(item)
            continue
        if segment.body:
            yield segment
            segment = Segment([], [])
        segment.openers.append(word_of(item))
    if segment.body:
        yield segment


def _is_first_subject(last: Clause | None, segment: Segment, ahead: Segment) -> bool:
    """True of "Saskia" in "Saskia and I broke up"."""
    phrase = segment.body[-1]
    if ahead.openers != ["and"] or not isinstance(phrase, Phrase):
        return False
    kinds = [type(item) for item in ahead.body if tag_of(item) != "adverb"]
    is_person = phrase.is_name or phrase.relation or phrase.pronoun
    is_listed = last is not None and last.verb is not None and segment.openers == ["and"]
    return kinds[:2] == [Phrase, Verb] and bool(is_person) and not is_listed


def _read_clauses(
    clauses: list[Clause], segment: Segment, waiting: list[Phrase], *, asks: bool
) -> None:
    straight = _uninverted(segment, asks=asks)
    body = straight or segment.body
    verbs = [(at, item) for at, item in enumerate(body) if isinstance(item, Verb)]
    starts = [0, *(_start(body, before, at, verb) for (before, _), (at, verb) in pairwise(verbs))]
    for start, (at, verb), end in zip(starts, verbs, [*starts[1:], len(body)], strict=True):
        clause = Clause([] if start else segment.openers, verb=verb)
        clause.is_inverted = straight is not None and not start
        _add_front(clause, body[start:at])
        clause.extend([*(t for t in verb.tokens if t not in verb.chain), *body[at + 1 : end]])
        if not start and clause.subjects:
            clause.subjects[:0] = waiting
        if (
            clause.is_a("tastes")
            and not clause.objects
            and len(fronted := clause.after("front")) == 1
        ):
            clause.extend(fronted)  # "Olives I love"
        if clause.opener in EXCLUDING and clause.arguments:
            _list_the_excluded(clause)
        if clauses:
            linking.connect(clause, clauses, is_adjacent=bool(start))
        clauses.append(clause)


def _uninverted(segment: Segment, *, asks: bool) -> list[Item] | None:
    """A question with its subject first: "do you live" as "you do live". None if it is none."""
    openers, body = segment
    at, verb = next((at, item) for at, item in enumerate(body) if isinstance(item, Verb))
    front, after = body[:at], body[at + 1 :]
    content = [item for item in after if tag_of(item) not in ("negation", "adverb")]
    subject, rest = next(iter(content), None), content[1:]
    is_helper = len(verb.chain) == 1 and verb.chain[0].tag != "verb" and verb.is_finite
    if not isinstance(subject, Phrase) or not is_helper:
        return None
    is_pronoun = subject.pronoun in words.of("subjects")
    is_open = not words.of("asking").isdisjoint(openers)
    has_subject = any(isinstance(item, Phrase) and (item.pronoun or not is_open) for item in front)
    if has_subject and not (is_pronoun and asks):
        return None
    if verb.lemma == "have" and not (is_pronoun or asks):
        return None  # "Had the car serviced"
    if rest and isinstance(main := rest[0], Verb) and not main.is_infinitive:
        joined = Verb([*verb.tokens, *main.tokens])
        return [*front, *(joined if item is main else item for item in after)]
    is_statement = (
        verb.lemma in ("have", "do") or verb.chain[0].word == "am" or (not asks and "," in openers)
    )
    if is_statement and not is_pronoun:
        return None
    return [*front, subject, verb, *(item for item in after if item is not subject)]


def _start(body: list[Item], before: int, at: int, verb: Verb) -> int:
    """Where the clause of a later verb in a segment begins: at its subject, if it has one."""
    start = at
    while start - 1 > before and tag_of(body[start - 1]) in ("adverb", "negation"):
        start -= 1
    if not verb.is_finite:
        return start - (start == at and tag_of(body[at - 1]) == "preposition")
    is_reduced = len(verb.chain) == 1 and verb.is_passive
    return start - (isinstance(body[start - 1], Phrase) and not is_reduced)


def _add_front(clause: Clause, front: list[Item]) -> None:
    """The subject is the last phrase before the verb that no preposition governs."""
    for before, item in pairwise([None, *front]):
        if isinstance(item, Phrase) and item.tag != "time":
            is_free = tag_of(before) != "preposition" or item.pronoun in words.of("subjects")
            clause.subjects = [item] if is_free else clause.subjects
    if front and tag_of(front[-1]) == "preposition":
        clause.link, front = word_of(front[-1]), front[:-1]
    is_none = any(each.determiner in ("no", "neither") for each in clause.subjects)
    clause.is_negated = is_none or "nor" in clause.openers
    clause.extend([item for item in front if item not in clause.subjects])
    for argument in clause.arguments:
        argument.slot = "front" if argument.slot == "object" else argument.slot


def _list_the_excluded(clause: Clause) -> None:
    """Read "instead of Emacs I use Vim" as "I use Vim instead of Emacs"."""
    first, *rest = clause.arguments
    parallel = [each for each in rest if each.phrase.tag != "time"]
    if first.slot == "front" and parallel:
        excluded = Argument(parallel[0].slot, first.phrase, is_denied=True, joint=clause.opener)
        clause.arguments = [*rest, excluded]
