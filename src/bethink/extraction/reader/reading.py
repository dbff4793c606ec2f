"""One message as the model marked it: the words, dates and entities that its marks point at."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from bethink.extraction.reader.marks import NEGATIVE_KINDS, Kind, Mark, Words
from bethink.extraction.reader.model import Marking
from bethink.extraction.reader.voice import quoted_by_layout
from bethink.extraction.turns import Turn, message_date_order
from bethink.knowledge.beliefs.attributes import attribute_key, relative_name, role_name
from bethink.knowledge.beliefs.claims import MIN_FIRM_CONFIDENCE
from bethink.knowledge.beliefs.entities import PROJECT
from bethink.nlp.dates import DateMention, find_dates
from bethink.nlp.text.lexicon import relations_by_word, word_set
from bethink.nlp.text.passages import split_sentences
from bethink.storage.ledger.records import StoredMessage

_MAX_QUOTED_CHANCE = 0.3  # Below a half, because words in doubt are not the speaker's.
_DETERMINER = re.compile(r"^(?:an?|the|my|our|some) +(?=\S)", re.IGNORECASE)
_POSSESSED = re.compile(r"(?i:(?:one of )?(my|our|your|his|her|their)) (.+)|(.+?)['’]s (.+)")
_WORD_START, _WORD_END = re.compile(r"[^\W_]{0,40}\Z"), re.compile(r"[^\W_]{0,40}")
_PLACE_GAP = re.compile(r"[,\s]{0,3}")
_POSTCODE = re.compile(r",? [A-Z]{0,2}\d")
_SURNAME = re.compile(r"\w*(?: (?![A-Z][a-z]+day\b)[A-Z][\w-]+){1,2}")
KIN = re.compile(
    r"parent|family|grand|in-laws|folks|relative|girl|boy|babies|oldest|youngest", re.I
)
"""Words for people in someone's life that `relations.txt` has no role for."""
_PLURALS = {"children": "child", "wives": "wife"}
_MAX_DATE_GAP_CHARS = 12  # A date's words may begin with "since" or "as of".


@dataclass
class Reading:
    """A message, the earlier one that the model saw with it, and what the model marked."""

    message: StoredMessage
    earlier: Sequence[Turn]
    context: StoredMessage | None
    marking: Marking
    premises: set[int] = field(default_factory=set)
    """The earlier messages whose words have been used so far."""

    @cached_property
    def marks(self) -> list[Mark]:
        """Return the marks that are in the speaker's own words, in the order of the text."""
        whole = _join_places(self.marking.marks, self.message.text)
        placed = (each for each in whole if self.sentences_with(self.anchor(each)))
        return [e for e in placed if self.is_own(self.anchor(e)) and self.is_own(e.value)]

    @cached_property
    def sentences(self) -> list[Words]:
        """Return the places of the sentences that the model has read."""
        every = (Words(each.start, each.end) for each in split_sentences(self.message.text))
        return list(filter(self.marking.covers, every))

    def sentences_with(self, words: Words) -> list[Words]:
        """Return the sentences that some words of the message are in."""
        first = bisect_right(self.sentences, words.start, key=lambda each: each.end)
        return self.sentences[first : bisect_left(self.sentences, words.end, key=lambda e: e.start)]

    def is_own(self, words: Words) -> bool:
        """Return whether some words are their writer's, and not pasted, quoted or acted."""
        if self.message.role == "tool":  # Its text is read only for what it says of others.
            return True
        is_within = any(e.start <= words.start and words.end <= e.end for e in self._quoted)
        return not is_within and self.marking.flag("quoted", words) <= _MAX_QUOTED_CHANCE

    def anchor(self, mark: Mark) -> Words:
        """Return a mark's value, or the message's first sentence if that only confirms it."""
        return mark.value if mark.value.start >= 0 or not self.sentences else self.sentences[0]

    def text(self, words: Words | None) -> str:
        """Return some words whole, on one line. Words of the context make it a premise."""
        if words is None:
            return ""
        source, shift = self.message.text, 0
        if words.start < 0 and self.context:
            self.premises.add(self.context.seq)
            source, shift = self.context.text, len(self.context.text) + 1
        start, end = words.start + shift, words.end + shift
        if source[start].isalnum() and (
            before := _WORD_START.search(source, max(start - 40, 0), start)
        ):
            start = before.start()
        if source[end - 1].isalnum() and (after := _WORD_END.match(source, end)):
            end = after.end()
        return " ".join(source[start:end].split()).strip(' ,;:"“”`')

    def phrase(self, words: Words | None) -> str:
        """Return some words without a leading article or "my". A title keeps its "The"."""
        text = self.text(words)
        is_title = text.startswith("The ") and text[4:5].isupper() and words and words.start > 0
        return text if is_title else _DETERMINER.sub("", text)

    def quote(self, mark: Mark) -> str:
        """Return the sentences from the first to the last that a mark has words in."""
        parts = (self.anchor(mark), mark.subject, mark.qualifier, mark.date)
        used = sorted(
            e for part in parts if isinstance(part, Words) for e in self.sentences_with(part)
        )
        return self.message.text[used[0].start : used[-1].end]

    def date(self, mark: Mark) -> DateMention | None:
        """Return the date that a mark points at, if our resolver understands it."""
        if mark.date is None or mark.date.start < 0:
            return None
        reach = Words(mark.date.start, mark.date.end + _MAX_DATE_GAP_CHARS)
        return next((e for e in self._dates if reach.overlaps(Words(e.start, e.end))), None)

    def subject(self, mark: Mark) -> str:
        """Return the entity that a mark is about, or "" if it is nobody who can be named."""
        if isinstance(mark.subject, Words):
            return self.entity(mark.subject)
        if self.message.role == "tool":  # Its "I" and "we" may be anyone.
            return ""
        return PROJECT if mark.subject == "project" else self.message.speaker

    def entity(self, words: Words) -> str:
        """Return the entity that some words name, such as "Ada's sister" for "my sister"."""
        text = self.text(words)
        if text.lower() in word_set("function"):
            return ""
        if possessed := _POSSESSED.fullmatch(text):
            owner = self._owner(possessed[1], words) if possessed[1] else self._name(possessed[3])
            return self._role_holder(owner, possessed[2] or possessed[4])
        if relation_of(bare := _DETERMINER.sub("", text)) and (bare == text or bare.islower()):
            is_titled = len(bare.split()) > 1 and bare.split()[-1].istitle()
            if not is_titled:
                return self._role_holder(self._owner("my", words), bare)
        if KIN.search(bare) and bare.islower():
            return self._role_holder(self._owner("my", words), bare)
        is_person = self.marking.flag("person", words) > 0.5 or bare == text
        return self._name(bare) if is_person else bare

    @cached_property
    def names(self) -> list[Words]:
        """Return the places of people's names, each with any surname that follows it."""
        found: list[Words] = []
        for start, end in self.marking.flagged("person"):
            surname = _SURNAME.match(self.message.text, end)
            if not found or found[-1].end <= start:
                found.append(Words(start, surname.end() if surname else end))
        return found

    def people(self) -> list[str]:
        """Return the people whom the speaker names. In lower case, a name is too often a slip."""
        own = filter(self.is_own, self.names)
        return list(dict.fromkeys(name for name in map(self.text, own) if name[:1].isupper()))

    def relative(self, mark: Mark) -> tuple[str, str]:
        """Return the role and the name that a mark of a relation gives. Either may be empty."""
        value = self.phrase(mark.value)
        is_name = self.marking.flag("person", mark.value) > 0.5 or value.istitle()
        if mark.attribute != "relation":
            return mark.attribute, "" if relation_of(value) else proper_name(value)
        if mark.qualifier and not mark.qualifier.overlaps(mark.value) and not relation_of(value):
            return role_of(self.phrase(mark.qualifier)), proper_name(value)
        *role, last = value.split() or [""]
        if relation_of(" ".join(role)) and is_name and not relation_of(last):
            return role_of(" ".join(role)), proper_name(last)
        return role_of(value), ""

    @cached_property
    def relatives(self) -> list[tuple[str, str, str]]:
        """Return the owner, the role and the name of each person whom the message introduces."""
        relations = ("relation", "partner", "manager")
        found = []
        for mark in self.marks:
            if (
                mark.attribute in relations
                and mark.kind not in NEGATIVE_KINDS
                and mark.chance >= MIN_FIRM_CONFIDENCE
            ):
                role, name = self.relative(mark)
                is_speakers = mark.subject == "speaker" and self.message.role != "tool"
                if name and is_speakers:
                    found.append((self.message.speaker, role, name))
        return found

    def _owner(self, pronoun: str, words: Words) -> str:
        """Return whom a word such as "my" means. "His" is the last person named before it."""
        if pronoun.lower() in ("his", "her", "their"):
            named = [each for each in self.names if each.end <= words.start]
            return self._name(self.text(named[-1])) if named else ""
        said_by = self.context if words.start < 0 and self.context else self.message
        if pronoun.lower() == "your":
            return self.message.speaker if said_by.speaker != self.message.speaker else ""
        return said_by.speaker if said_by.role == "user" else ""

    def _role_holder(self, owner: str, words: str) -> str:
        """Return the person or thing that has a role for an owner, by name if one is given."""
        if not owner:
            return ""
        if further := _POSSESSED.fullmatch(words):
            return self._role_holder(self._role_holder(owner, further[3] or ""), further[4] or "")
        *role, last = words.split() or [""]
        if role and last.istitle() and not relation_of(last):
            return self._name(last)
        kind = role_of(words)
        named = [each for each in self.relatives if each[:2] == (owner, kind)]
        return relative_name(*named[0]) if len(named) == 1 else role_name(owner, kind)

    def _name(self, text: str) -> str:
        """Return a person's name. One who is introduced here is named with their role."""
        name = proper_name(text)
        if relation_of(text) and len(text.split()) == 1:
            return self._role_holder(self.message.speaker, text)
        introduced = [each for each in self.relatives if each[2] == name]
        return relative_name(*introduced[0]) if len(introduced) == 1 else name

    @cached_property
    def _quoted(self) -> list[Words]:
        before = self.context.text if self.context else ""
        shift, writer = len(before) + 1, self.context.speaker if self.context else ""
        earlier = (
            Words(start - shift, end - shift) for start, end in quoted_by_layout(before, writer)
        )
        return [*earlier, *quoted_by_layout(self.message.text, self.message.speaker)]

    @cached_property
    def _dates(self) -> list[DateMention]:
        order = message_date_order(self.message, [each.message for each in self.earlier])
        dated = [each.date for each in self.marking.marks if each.date]
        found = []
        for start, end in sorted({each for words in dated for each in self.sentences_with(words)}):
            mentions = find_dates(self.message.text[start:end], self.message.at.date(), order)
            found += [e._replace(start=e.start + start, end=e.end + start) for e in mentions]
        return found


def _join_places(marks: Sequence[Mark], text: str) -> Iterator[Mark]:
    """Yield the marks with each address whole, and each town without its state or postcode."""
    places = [e for e in marks if e.attribute in ("address", "lives_in") and e.value.start >= 0]

    def continues(end: int, mark: Mark) -> bool:
        return _PLACE_GAP.fullmatch(text, end, max(end, mark.value.start)) is not None

    ends: dict[str, tuple[int, Kind]] = {}
    for mark in marks:
        if mark not in places:
            yield mark
            continue
        (start, end), last = mark.value, ends.get(mark.attribute)
        is_part = last is not None and last[1] == mark.kind and continues(last[0], mark)
        if mark.attribute == "address":
            for later in places[places.index(mark) :]:
                end = max(end, later.value.end) if continues(end, later) else end
        elif postcode := _POSTCODE.search(text, start + 1, end):
            end = postcode.start()
        ends[mark.attribute] = (max(end, mark.value.end), mark.kind)
        if not is_part:
            yield replace(mark, value=Words(start, end))


def relation_of(words: str) -> str:
    """Return the relation that some words end with, such as "child" for "two kids", or ""."""
    parts = words.lower().split()
    for phrase in ("_".join(parts[start:]) for start in range(len(parts))):
        for form in (phrase, _PLURALS.get(phrase, phrase.removesuffix("s"))):
            if relation := relations_by_word().get(form):
                return relation.name
    return ""


def role_of(words: str) -> str:
    """Return the attribute for a role. "My bank manager" is not the one manager that I have."""
    relation, (*before, _) = relation_of(words), words.lower().split() or [""]
    is_exclusive = relation and relations_by_word()[relation].is_exclusive
    is_compound = bool(before) and before[-1] in word_set("nouns") | word_set("activities")
    is_listed = "_".join(words.lower().split()) in relations_by_word()
    is_another_role = is_exclusive and is_compound and not is_listed
    return relation if relation and not is_another_role else attribute_key(words)


def proper_name(text: str) -> str:
    """Return a name with capitals, if it was typed in lower case."""
    if not text.islower():
        return text
    return " ".join(
        w if n and w in word_set("function") else w.capitalize() for n, w in enumerate(text.split())
    )
