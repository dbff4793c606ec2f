"""Claims from a clause's predicate, by the table in frames.txt."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from bethink.extraction.english import aspect, deeds, kinds, words
from bethink.extraction.english.aspect import Told
from bethink.extraction.english.clauses import Argument, Clause
from bethink.extraction.english.discourse import Referent
from bethink.extraction.english.kinds import ANY, Slot
from bethink.extraction.english.notes import Page
from bethink.extraction.english.phrases import Phrase
from bethink.extraction.english.stance import IMPLIED, Stance
from bethink.knowledge.beliefs.attributes import default_attribute
from bethink.knowledge.beliefs.entities import PROJECT
from bethink.storage.ledger.findings import ClaimKind

_PHRASAL = {"out", "off", "up", "down", "away"}
_PLACING = {"in", "at"}


class Frame(NamedTuple):
    line: int
    attributes: list[str]
    effect: str
    kind: str
    slots: list[str]
    predicate: str

    @property
    def closes(self) -> bool:
        return self.effect in ("ends", "lacks")


class Match(NamedTuple):
    people: list[Referent]
    value: str
    phrase: Phrase | None = None
    is_denied: bool = False


def read(page: Page, clause: Clause, stance: Stance) -> bool:
    """Whether any frame fitted."""
    names = clause.predicates
    if not _PHRASAL.isdisjoint(clause.particles):
        names = names[:-1]  # to work out is not to work
    start, taken = len(page.notes.claims), set[Phrase | None]()
    filled: set[tuple[str, bool]] = set()
    for frame in sorted(each for name in names for each in _frames().get(name, ())):
        for match in _matches(page, clause, frame):
            attribute = default_attribute(frame.attributes[0])
            has_one = (attribute.name, frame.closes or match.is_denied) in filled
            is_spare = has_one and (match.phrase is None or not attribute.several)
            if is_spare or (match.phrase in taken and not frame.closes):
                continue
            negated = stance._replace(is_negated=stance.is_negated or match.is_denied)
            told = aspect.told(frame.effect, clause, negated)
            if told and _note(page, match, *_turned(frame, clause, stance, told)):
                taken.add(match.phrase)
                filled.add((attribute.name, frame.closes or match.is_denied))
    # The old goes first, or "I traded my Kia for a Kia Niro" would end both.
    claims = page.notes.claims
    claims[start:] = sorted(claims[start:], key=lambda each: each.kind != ClaimKind.ENDING)
    return bool(taken)


def homes(phrase: Phrase | None, attributes: Sequence[str]) -> Sequence[str]:
    """Those of several attributes that the phrase could be a value of."""
    if phrase is None or len(attributes) == 1:
        return attributes
    listed = words.grammar()["homes"]
    kinds_of_it = [kind for kind in listed if kind not in ("name", "other") and phrase.is_a(kind)]
    unlisted = "name" if phrase.is_name or phrase.name else "other"
    fitting = {each for kind in kinds_of_it or [unlisted] for each in listed[kind].split()}
    return [each for each in attributes if each in fitting]


@cache
def _frames() -> dict[str, list[Frame]]:
    found = defaultdict(list)
    for line, (attributes, (effect,), (kind,), slots, names) in enumerate(
        words.table("frames.txt")
    ):
        for name in names:
            found[name].append(Frame(line, attributes, effect, kind, slots, name))
    return dict(found)


def _matches(page: Page, clause: Clause, frame: Frame) -> Iterator[Match]:
    discourse = page.discourse
    undergoes = clause.is_passive and "object" in frame.slots and frame.closes
    if undergoes or "subject" in frame.slots or "agent" in frame.slots:
        for phrase in clause.subjects:
            if value := kinds.value(frame.kind, Slot(phrase, "subject", clause, discourse)):
                yield Match(
                    _affected(page, clause) if "agent" in frame.slots else owners(page, phrase),
                    value,
                    phrase,
                )
    for each in _listed(clause, frame):
        if value := kinds.value(frame.kind, Slot(each.phrase, each.slot, clause, discourse)):
            is_owned = frame.kind == "referent" and each.phrase.owner is not None
            who = owners(page, each.phrase) if is_owned else _concerned(page, clause, frame)
            yield Match(who, value, each.phrase, each.is_denied)
    if frame.kind == "thing" and "object" in frame.slots and (deed := deeds.governed(clause)):
        yield Match(_concerned(page, clause, frame), deed)
    if frame.kind == "-" and not _has_thing(clause):
        people = _concerned(page, clause, frame)
        others = [e.name for e in people if e.name != discourse.speaker and not e.is_unnamed]
        is_couple = frame.attributes == ["partner"] and len(people) == 2 and len(others) == 1
        yield Match(people, others[0] if is_couple else ANY)


def _has_thing(clause: Clause) -> bool:
    return clause.lemma != "be" and any(each.tag != "adjective" for each in clause.objects)


def _listed(clause: Clause, frame: Frame) -> Iterator[Argument]:
    """The arguments in the frame's slots. What follows a comma must be part of a true list."""
    for position, argument in enumerate(clause.arguments):
        is_here = argument.phrase.pronoun in ("here", "there") and not _PLACING.isdisjoint(
            frame.slots
        )
        if argument.slot not in frame.slots and not is_here:
            continue
        is_the_predicate = frame.predicate == f"be_{words.singular(argument.phrase.head)}"
        if is_the_predicate or (frame.predicate == "be" and not _is_predicated(clause, position)):
            continue
        is_open = frame.kind in kinds.OPEN or not default_attribute(frame.attributes[0]).several
        if not ((is_open or clause.is_negated) and _is_stray(clause.arguments[position:])):
            yield argument


def _is_stray(rest: Sequence[Argument]) -> bool:
    """Whether the first of them follows a comma, in a list that no "and" closes."""
    is_loose = rest[0].joint in (",", "but", "then") and not rest[0].is_denied
    return is_loose and all(each.joint not in ("and", "or") for each in rest)


def _is_predicated(clause: Clause, position: int) -> bool:
    """True of Leeds in "I'm a nurse from Leeds", and not in "I'm keen on stamps from Leeds"."""
    *before, argument = clause.arguments[: position + 1]
    others = (each for each in before if each.slot not in ("front", argument.slot))
    between = [each.phrase for each in others if each.phrase.tag != "time"]
    if len(between) != 1 or argument.joint:
        return not between or (bool(argument.joint) and _is_predicated(clause, position - 1))
    [noun] = between
    is_self = (
        noun.is_a("job", "studies") or noun.tag == "number" or (noun.is_name and clause.subjects)
    )
    return bool(is_self) and argument.slot in ("from", "at")


def _concerned(page: Page, clause: Clause, frame: Frame) -> list[Referent]:
    """In talk of tools, "we" and "the service" are the project, and "my scripts" are mine."""
    subjects = page.discourse.subjects(clause)
    if frame.attributes == ["job"] and clause.is_a("conferring") and _acts_on_someone(clause):
        return _appointed(page, clause)
    for phrase in clause.subjects if "uses" in frame.attributes and page.discourse.speaker else ():
        is_ours = (phrase.possessive or phrase.pronoun) in words.of("speakers")
        if is_ours or (phrase.determiner in ("the", "this") and phrase.is_a("project")):
            return [Referent(PROJECT), *subjects * (is_ours and frame.closes)]
        if phrase.owner and any(each.kind == "thing" for each in subjects):
            return owners(page, phrase)
    can_move = frame.attributes == ["lives_in"] and frame.effect == "begins"
    return [each for each in subjects if each.kind != "thing" or can_move]


def _acts_on_someone(clause: Clause) -> bool:
    is_named = any(each.pronoun or each.is_name or each.relation for each in clause.objects[:1])
    return is_named and not clause.is_passive and len(clause.arguments) > 1


def _appointed(page: Page, clause: Clause) -> list[Referent]:
    """The me of "they took me on as a guide", and not of "they took me as a guide"."""
    who = page.discourse[clause.objects[0]]
    is_hired = clause.lemma != "take" or "on" in clause.adverbs
    return [who] if who and who.kind == "person" and is_hired else []


def owners(page: Page, phrase: Phrase) -> list[Referent]:
    """Whose a thing is: its owner's, or else the speaker's or the project's."""
    referent = page.discourse[phrase]
    if phrase.owner or (referent and referent.owner):
        ours = [Referent(PROJECT)] * (phrase.possessive == "our")
        return [referent.called(referent.owner), *ours] if referent else []
    return [page.speaker, Referent(PROJECT)] if page.discourse.speaker else []


def _affected(page: Page, clause: Clause) -> list[Referent]:
    """The me of "Acme let me go", and not of "Tom left me a note"."""
    objects = [each for each in clause.arguments if each.slot == "object" and not each.joint]
    is_only = len(objects) == 1 or clause.lemma in ("let", "make", "give")
    found = (page.discourse[each] for each in clause.objects[:1] if is_only)
    return [each for each in found if each and each.kind == "person"]


def _turned(frame: Frame, clause: Clause, stance: Stance, told: Told) -> tuple[Frame, Told]:
    """ "I don't like olives" says more than that a liking is absent."""
    is_denial = (
        frame.attributes == ["likes"] and stance.is_negated and told.kind == ClaimKind.ENDING
    )
    if is_denial and clause.is_a("liking") and clause.lemma != "love" and not clause.is_inverted:
        return frame._replace(attributes=["dislikes"]), Told(certainty=min(told.certainty, IMPLIED))
    return frame, told


def _is_a_version(phrase: Phrase, frame: Frame) -> bool:
    """To move to Python 3.12 is to leave the Python before it, and to install it is not."""
    is_numbered = phrase.tag == "number" and len(phrase.tokens) > 1
    is_a_move = frame.effect == "state" or "to" in frame.slots
    return is_numbered and is_a_move and frame.attributes == ["uses"] and frame.kind == "software"


def _note(page: Page, match: Match, frame: Frame, told: Told) -> bool:
    phrase = match.phrase and Slot(match.phrase, "", Clause(), page.discourse).meant
    if told.kind == ClaimKind.CHANGE and phrase and _is_a_version(phrase, frame):
        product, over = Phrase(phrase.tokens[:-1]).text, told._replace(kind=ClaimKind.ENDING)
        for who in match.people:
            page.claim(who, "uses", product, over, match.phrase)
    noted = [
        page.claim(who, attribute, match.value, told, match.phrase)
        for who in match.people
        for attribute in homes(phrase, frame.attributes)
        if who.name != match.value and (who.name != PROJECT or attribute == "uses")
    ]
    return any(noted)
