"""What the rules have found in one message so far, each record with its quote."""

from dataclasses import dataclass, field

from bethink.extraction.english.aspect import Told
from bethink.extraction.english.discourse import Discourse, Referent
from bethink.extraction.english.kinds import ANY
from bethink.extraction.english.phrases import Phrase
from bethink.extraction.english.sentences import Sentence
from bethink.storage.ledger.findings import Alias, Claim, ClaimKind, ExtractedEvent


@dataclass
class Notes:
    discourse: Discourse
    is_about_travel: bool
    """If so, where the speaker is says little of where they live."""
    claims: list[Claim] = field(default_factory=list)
    presumed: list[Claim] = field(default_factory=list)
    """What is only taken for granted, as a rabbit is by "my rabbit". Other claims overrule it."""
    events: list[ExtractedEvent] = field(default_factory=list)
    aliases: list[Alias] = field(default_factory=list)
    premises: set[int] = field(default_factory=set)
    is_parse_intact: bool = True
    """Until a rule takes words out of a phrase."""


class Page:
    """The notes, open at one sentence."""

    def __init__(self, notes: Notes, sentence: Sentence) -> None:
        self.notes = notes
        self.sentence = sentence
        self.discourse = notes.discourse

    @property
    def speaker(self) -> Referent:
        return Referent(self.discourse.speaker)

    def quote(self, *referents: Referent | None) -> str:
        """The sentence, from where its pronouns were explained."""
        known = [each for each in referents if each]
        self.notes.premises.update(each.premise for each in known if each.premise)
        starts = (each.start for each in known if each.start is not None and not each.premise)
        return self.discourse.message.text[min([self.sentence.start, *starts]) : self.sentence.end]

    def claim(
        self,
        about: Referent,
        attribute: str,
        value: str | None,
        told: Told,
        phrase: Phrase | None = None,
    ) -> bool:
        """False if there is nothing to note, as when nobody knows whom it is about."""
        if not about.name or not value or (value == ANY and told.kind != ClaimKind.ENDING):
            return False
        if told.due and told.due.last <= self.discourse.message.at.date():  # then, of the booking
            told = told._replace(due=None)
        quote, said = self.quote(about, self.discourse[phrase]), "" if value == ANY else value
        claim = Claim(
            about.name, attribute, said, quote, told.kind, told.certainty, told.days, told.due
        )
        (self.notes.presumed if told.is_presumed else self.notes.claims).append(claim)
        return True
