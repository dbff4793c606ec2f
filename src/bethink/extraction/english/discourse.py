"""Whom and what a message's phrases refer to."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

from bethink.extraction.english import words
from bethink.extraction.english.clauses import Clause
from bethink.extraction.english.phrases import Phrase, proper
from bethink.extraction.english.sentences import Sentence
from bethink.extraction.english.tokens import Token
from bethink.knowledge.beliefs.attributes import role_name
from bethink.nlp.text.lexicon import word_set
from bethink.storage.ledger.records import StoredMessage

_REACH = 600  # characters that a pronoun can look back
_MOST_REFERENTS = 30
_OF_WORDS = ("ers", "ors", "ion", "ions", "ment", "ness", "ity", "like", "ing", "ism", "ies")


class Referent(NamedTuple):
    name: str
    """The entity. It is empty for a thing, and for "a friend"."""
    kind: str = "person"
    """Or animal, or thing."""
    phrase: Phrase | None = None
    gender: str = ""
    owner: str = ""
    role: str = ""
    """What it is to its owner: sister, dog."""
    is_subject: bool = False
    start: int | None = None
    """Where the sentence that brought it up begins."""
    premise: int | None = None
    """The earlier message that did so, if it was not this one."""

    @property
    def is_unnamed(self) -> bool:
        return bool(self.role) and self.name in ("", role_name(self.owner, self.role))

    def called(self, name: str) -> "Referent":
        """Another entity, that the same words vouch for."""
        return Referent(name, start=self.start, premise=self.premise)


class Discourse:
    """`earlier` gives what the message before has brought up, and is called only at need."""

    def __init__(
        self,
        message: StoredMessage,
        sentences: Sequence[Sentence],
        earlier: Callable[[], Sequence[Referent]] = tuple,
        you: str = "",
    ) -> None:
        self.message = message
        self.speaker = "" if message.role == "tool" else message.speaker
        self.recent: list[Referent] = []
        self._look_back = earlier
        self._you = you
        self._referents: dict[Phrase, Referent | None] = {}
        self._topics: dict[Clause, Referent | None] = {}
        for sentence in sentences:
            topic = next((each for each in reversed(self.recent) if each.is_subject), None)
            self._topics |= dict.fromkeys(sentence.clauses, topic)
            for clause, phrase in sentence.phrases():
                self._meet(phrase, clause, sentence.start)

    def __getitem__(self, phrase: Phrase | None) -> Referent | None:
        return self._referents.get(phrase) if phrase else None

    def assume(self, phrase: Phrase, referent: Referent) -> None:
        self._referents[phrase] = referent

    def adopt(self, other: "Discourse") -> None:
        self._referents |= other._referents

    def subjects(self, clause: Clause) -> list[Referent]:
        """A clause with none is about its speaker, unless the talk has just been of another."""
        if clause.subjects:
            return [referent for phrase in clause.subjects if (referent := self[phrase])]
        topic = self._topics.get(clause)
        is_another = topic is not None and topic.kind != "thing" and topic.name != self.speaker
        return [Referent(self.speaker)] * (bool(self.speaker) and not is_another)

    @cached_property
    def _earlier(self) -> Sequence[Referent]:
        return self._look_back()

    def _meet(self, phrase: Phrase, clause: Clause, start: int) -> Referent | None:
        owner = self._meet(phrase.owner, clause, start) if phrase.owner else None
        if phrase.pronoun:
            referent = self._pronoun(phrase, clause, start)
        elif referent := self._noun(phrase, owner, clause):
            referent = referent._replace(start=start, phrase=phrase)
        self._referents[phrase] = referent
        if referent and not (phrase.is_name and _is_addressed(phrase, clause)):
            is_subject = clause.subjects == [phrase]
            is_marked = referent.is_subject == is_subject
            self.recent.append(referent if is_marked else referent._replace(is_subject=is_subject))
        return referent

    def _pronoun(self, phrase: Phrase, clause: Clause, start: int) -> Referent | None:
        word = phrase.pronoun
        if word in words.of("speaker") or word in words.of("speakers"):
            return Referent(self.speaker) if self.speaker else None
        if word in ("you", "your"):
            return Referent(self._you) if self._you else None
        if word == "someone" and phrase in clause.after("as") and self.speaker:
            return Referent(self.speaker)
        if word == "someone" and clause.lemma in ("date", "see"):
            return Referent("", phrase=phrase, owner=self.speaker, role="partner", start=start)
        if word in words.of("masculine", "feminine"):
            near = self._near(start)
            gender = "m" if word in words.of("masculine") else "f"
            found = self._person(near, gender) or self._person(self._earlier, gender)
            return found and found._replace(gender=gender)
        if word in ("it", "them", "here", "one") and phrase not in clause.subjects * (
            word == "one"
        ):
            near = self._near(start)
            return _thing(near, word) or (None if near else _thing(self._earlier, word))
        return None

    def _near(self, start: int) -> list[Referent]:
        recent = [each for each in self.recent[-_MOST_REFERENTS:] if each.phrase]
        return [each for each in recent if each.premise or start - (each.start or 0) < _REACH]

    def _person(self, recent: Sequence[Referent], gender: str) -> Referent | None:
        """The latest who is known to fit, or else the only one of their sentence who may."""
        others = [each for each in recent if each.kind != "thing" and each.name != self.speaker]
        genders = {each.name: each.gender for each in others if each.gender and each.name}
        known = [each._replace(gender=genders.get(each.name, each.gender)) for each in others]
        fitting = [each for each in known if each.gender in (gender, "")]
        latest = [each for each in fitting if each.start == fitting[-1].start]
        sure, subjects = [e for e in latest if e.gender], [e for e in latest if e.is_subject]
        animals = [each for each in latest if each.kind == "animal"]
        unique = (
            some for some in (sure, latest, subjects, animals) if len({e.name for e in some}) == 1
        )
        return next((some[-1] for some in unique), None)

    def _noun(self, phrase: Phrase, owner: Referent | None, clause: Clause) -> Referent | None:
        if phrase.tag in ("time", "adjective", "number") and not phrase.is_name:
            return None
        if owner is None and phrase in clause.objects and clause.is_a("acquiring"):
            owner = next(iter(self.subjects(clause)), None)
        owned_by = owner.name if owner and owner.kind != "thing" else ""
        if phrase.relation or phrase.name or (phrase.is_a("animal") and not phrase.is_name):
            return self._role(phrase, owned_by, clause)
        is_word = not phrase.tokens[0].is_capital and phrase.head.endswith(_OF_WORDS)
        if (phrase.is_name and len(phrase.text) > 1 and not is_word) or _may_be_a_name(
            phrase, clause
        ):
            name = proper(phrase.tokens)
            fuller = {
                e.name for e in self.recent[-_MOST_REFERENTS:] if e.name.startswith(f"{name} ")
            }
            kind = "thing" if _is_no_person(phrase, clause) else "person"
            return Referent(fuller.pop() if len(fuller) == 1 else name, kind)
        return Referent("", "thing", owner=owned_by)

    def _role(self, phrase: Phrase, owner: str, clause: Clause) -> Referent:
        relation, is_animal = phrase.relation, phrase.is_a("animal")
        role = relation.name if relation else words.singular(phrase.head)
        if phrase.is_bare and role in ("mother", "father"):
            owner = owner or self.speaker
        singles_out = relation.identifies_person if relation else is_animal
        is_known = owner and singles_out and not phrase.is_plural and not phrase.has("former")
        given = phrase.name or _predicated_name(phrase, clause)
        name = proper(given) if given else role_name(owner, role) if is_known else ""
        kind = "animal" if is_animal else "person" if relation or phrase.is_a("job") else "thing"
        return Referent(name, kind, None, relation.gender if relation else "", owner, role)


def is_organisation(phrase: Phrase) -> bool:
    return len(phrase.tokens) > 1 and not word_set("organisations").isdisjoint(phrase.words)


def is_personal_name(phrase: Phrase) -> bool:
    """Not "Italian", and not a plural in lower case."""
    is_word = not phrase.tokens[0].is_capital and phrase.head.endswith("s")
    return phrase.is_name and not is_word and not phrase.is_a("language", "identity")


def _is_addressed(name: Phrase, clause: Clause) -> bool:
    is_apart = any(each.phrase is name and each.joint == "," for each in clause.arguments[-1:])
    return is_apart or (not clause.verb and (clause.has("greetings") or clause.opener == ","))


def _predicated_name(phrase: Phrase, clause: Clause) -> list[Token]:
    """The Elspeth of "my daughter is Elspeth"."""
    is_naming = clause.lemma == "be" and not clause.is_negated and clause.subjects == [phrase]
    named = [each for each in clause.objects[:1] if is_naming and is_personal_name(each)]
    return named[0].tokens if named else []


def _may_be_a_name(phrase: Phrase, clause: Clause) -> bool:
    """Mark, Hope and Wren are words too. With no article, such a subject is seldom the word."""
    is_alone = phrase.is_bare and len(phrase.tokens) == 1 and not phrase.is_plural
    is_abstract = phrase.is_a("vague", "activity", "project")
    acts = phrase in clause.subjects and clause.is_a("human")
    return is_alone and phrase.tokens[0].is_capital and acts and not is_abstract


def _is_no_person(phrase: Phrase, clause: Clause) -> bool:
    if is_organisation(phrase) or phrase in clause.after("in", "at", "on", "near", "as"):
        return True
    if phrase in clause.subjects:
        return phrase.is_a("software", "language") and not clause.is_a("human")
    is_title = len(phrase.tokens) > 1 and all(map(words.is_ordinary, phrase.words))
    return is_title or phrase.is_a(
        "software", "language", "goods", "activity", "condition", "place"
    )


def _thing(recent: Sequence[Referent], word: str) -> Referent | None:
    """For "it", the subject of the latest sentence has the best claim, then its first noun."""
    things = [each for each in recent if each.kind != "person" or (word == "it" and not each.role)]
    things = [
        e for e in things if e.phrase and (e.name if word == "here" else not e.phrase.is_a("vague"))
    ]
    latest = [each for each in things if each.start == things[-1].start]
    return next((each for each in latest if each.is_subject), latest[0] if latest else None)
