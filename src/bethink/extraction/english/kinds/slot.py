"""A phrase where it stands, and the register of the kinds that can be asked of it."""

from collections.abc import Callable
from typing import NamedTuple

from bethink.extraction.english.clauses import Clause
from bethink.extraction.english.discourse import Discourse, Referent
from bethink.extraction.english.phrases import Phrase

ANY = "*"
"""As a value, whatever was believed: "I quit my job", "I have no pets"."""


class Slot(NamedTuple):
    phrase: Phrase
    preposition: str
    clause: Clause
    discourse: Discourse

    @property
    def referent(self) -> Referent | None:
        return self.discourse[self.phrase]

    @property
    def meant(self) -> Phrase:
        """The phrase, or the one that its pronoun stands for."""
        referent = self.referent if self.phrase.pronoun else None
        return referent.phrase if referent and referent.phrase else self.phrase

    @property
    def objects(self) -> list[Phrase]:
        """The clause's other objects, apart from adjectives, "myself" and the rest of a list."""
        found = (e.phrase for e in self.clause.arguments if e.slot == "object" and not e.joint)
        others = (each for each in found if each is not self.phrase and each.tag != "adjective")
        return [each for each in others if not each.pronoun.endswith(("self", "selves"))]

    @property
    def is_the_subjects(self) -> bool:
        """False in "I moved the sofa to Leeds", where the object is what moved."""
        others = [each for each in self.objects if not each.is_a("home")]
        return not others or self.clause.is_a("located") or self.preposition == "for"

    @property
    def is_anothers(self) -> bool:
        """True of "her car" and "Tom's dog", unless that is the subject."""
        owner = self.discourse[self.phrase.owner]
        subjects = {each.name for each in self.discourse.subjects(self.clause)}
        return self.phrase.owner is not None and (owner is None or owner.name not in subjects)

    @property
    def is_a_gift(self) -> bool:
        given = (
            self.discourse[e] for e in self.clause.after("for", "object") if e is not self.phrase
        )
        return any(e and e.kind == "person" and e.name != self.discourse.speaker for e in given)

    def after(self, *prepositions: str) -> "Slot | None":
        """The next argument, if one of these prepositions leads to it."""
        end = (self.phrase.name or self.phrase.tokens)[-1].end
        later = (each for each in self.clause.arguments if each.phrase.tokens[0].start >= end)
        following, verb = next(later, None), self.clause.verb
        if following is None or following.slot not in prepositions or following.joint:
            return None
        is_parted = verb and end <= verb.tokens[0].start < following.phrase.tokens[0].start
        return (
            None if is_parted else Slot(following.phrase, following.slot, Clause(), self.discourse)
        )

    def alone(self, phrase: Phrase | None = None) -> "Slot":
        """Out of its clause."""
        return Slot(phrase or self.phrase, self.preposition, Clause(), self.discourse)


Kind = Callable[[Slot], str | None]
KINDS: dict[str, Kind] = {}


def kind(function: Kind) -> Kind:
    KINDS[function.__name__] = function
    return function
