"""A clause: its subject, its verb and its arguments, and what governs it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from bethink.extraction.english import words
from bethink.extraction.english.phrases import Item, Phrase, Verb, tag_of, word_of
from bethink.nlp.dates import DateMention

EXCLUDING = {"instead_of", "rather_than", "in_place_of", "except", "nor"}


@dataclass(eq=False)
class Argument:
    slot: str
    """Its preposition; or "object", "when" for a time, or "front" for what precedes the subject."""
    phrase: Phrase
    is_denied: bool = False
    """As in "Korean but not Mandarin"."""
    joint: str = ""
    """What joins it to the one before, in a list."""


@dataclass(eq=False)
class Clause:
    openers: list[str] = field(default_factory=list)
    """The marks and conjunctions before it."""
    subjects: list[Phrase] = field(default_factory=list)
    verb: Verb | None = None
    arguments: list[Argument] = field(default_factory=list)
    particles: list[str] = field(default_factory=list)
    """With any preposition that has no object."""
    adverbs: set[str] = field(default_factory=set)
    """With its prepositions and interjections."""
    parent: "Clause | None" = None
    child: "Clause | None" = None
    link: str = ""
    """The preposition before a gerund."""
    shares_subject: bool = False
    is_inverted: bool = False
    is_negated: bool = False

    def __post_init__(self) -> None:
        self._predicates: list[str] = []
        self.set_verb(self.verb)

    def set_verb(self, verb: Verb | None) -> None:
        """With what every rule asks of it."""
        self.verb = verb
        self.lemma = verb.lemma if verb else ""
        self.tense = verb.tense if verb else "present"
        self.is_passive = verb is not None and verb.is_passive
        self.is_dependent = verb is not None and not verb.is_finite
        """Its verb is an infinitive or a gerund."""

    @property
    def has_been_going_on(self) -> bool:
        """As in "I've been cycling", which is a habit where "I'm cycling" is an occasion."""
        chain = self.verb.chain if self.verb else []
        return self.tense == "progressive" and any(each.word == "been" for each in chain)

    @property
    def opener(self) -> str:
        return self.openers[-1] if self.openers else ""

    @property
    def predicates(self) -> list[str]:
        """The names by which the word lists may know it, the most exact first."""
        if not self._predicates:
            is_copula = self.lemma == "be"
            said = [p for p in self.objects if is_copula or p.tag == "adjective"]
            after = self.particles + [words.singular(each.head) for each in said]
            self._predicates = [f"{self.lemma}_{word}" for word in after] + [self.lemma]
        return self._predicates

    @property
    def true_particles(self) -> list[str]:
        return [each for each in self.particles if words.inverted("tags").get(each) == "particle"]

    @property
    def objects(self) -> list[Phrase]:
        return [each.phrase for each in self.arguments if each.slot == "object"]

    @property
    def phrases(self) -> list[Phrase]:
        return self.subjects + [each.phrase for each in self.arguments]

    @property
    def date(self) -> DateMention | None:
        """Its own, or that of an infinitive which it governs."""
        for each in self.arguments:
            if own := each.phrase.tokens[0].date:
                return own
        return self.child.date if self.child and self.child.is_dependent else None

    def after(self, *slots: str) -> list[Phrase]:
        return [each.phrase for each in self.arguments if each.slot in slots]

    def is_a(self, *kinds: str) -> bool:
        return not words.of(*kinds).isdisjoint(self._predicates or self.predicates)

    def has(self, kind: str) -> bool:
        """An adverb or a preposition of this class."""
        return not words.of(kind).isdisjoint(self.adverbs)

    def has_subject(self, *pronouns: str) -> bool:
        return any(each.pronoun in pronouns for each in self.subjects)

    def extend(self, items: Sequence[Item], joints: Sequence[str] = ()) -> None:
        """Take what follows the verb. After `joints`, the items go on with a list."""
        self._predicates = []
        slot = self._listed_slot(items) if joints else "object"
        joint, is_denied = "".join(joints[-1:]), not EXCLUDING.isdisjoint(joints)
        for item in items:
            if isinstance(item, Phrase):
                is_time = slot == "object" and _is_a_time(item, self.lemma)
                is_denied |= item.determiner in ("no", "neither")
                self.arguments.append(Argument("when" if is_time else slot, item, is_denied, joint))
                slot, joint, is_denied = "object", "", False
            elif (tag := tag_of(item)) == "particle":
                self.particles += [word_of(item)] * (not joints and len(self.arguments) < 2)
            elif tag == "negation" and (joints or self.objects):
                is_denied = True
                self.adverbs.add(word_of(item))
            else:
                slot = word_of(item) if tag == "preposition" else slot
                self.is_negated |= tag == "negation"
                if not joints or word_of(item) not in words.of("occasional"):
                    self.adverbs.add(word_of(item))
        if items and tag_of(items[-1]) == "preposition" and not joints:
            self.particles.append(word_of(items[-1]))

    def _listed_slot(self, items: Sequence[Item]) -> str:
        """That of the argument which a further one in a list runs parallel to."""
        slots = [each.slot for each in self.arguments if each.phrase.tag != "time"]
        for item, following in pairwise([*items, None]):
            if isinstance(item, Phrase):
                if slots[1:] and word_of(following) == slots[-1]:
                    return slots[-2]  # "Jenkins for CI and Terraform for infra"
                is_predicate = item.tag in ("adjective", "number") or item.is_a(
                    "job", "diet", "condition"
                )
                if self.lemma in ("be", "") and is_predicate:
                    return "object"
                break
        return slots[-1] if slots and slots[-1] != "when" else "object"


def _is_a_time(phrase: Phrase, lemma: str) -> bool:
    """True of "on Friday" and "three times", and not of the object in "I love Sundays"."""
    if lemma in ("be", "") or phrase.tag == "time" or not phrase.is_a("timing"):
        return phrase.tag == "time"
    return not phrase.is_bare or phrase.tokens[0].tag == "number" or lemma not in words.of("liking")
