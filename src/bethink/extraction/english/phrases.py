"""The units of a clause: noun phrases and verb groups."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from bethink.extraction.english import words
from bethink.extraction.english.tagging import NOMINAL, VERBAL
from bethink.extraction.english.tokens import Token
from bethink.nlp.text.lexicon import Relation, relations_by_word


@dataclass(eq=False)
class Phrase:
    """A noun with what comes before it, or a pronoun, an adjective or a date."""

    tokens: list[Token]
    determiner: str = ""
    owner: "Phrase | None" = None
    name: list[Token] = field(default_factory=list)
    """What it is called: the Ines of "my sister Ines"."""

    @property
    def head(self) -> str:
        return self.tokens[-1].word

    @property
    def tag(self) -> str:
        return self.tokens[-1].tag

    @property
    def words(self) -> list[str]:
        return [token.word for token in self.tokens]

    @property
    def text(self) -> str:
        return text_of(self.tokens)

    @property
    def pronoun(self) -> str:
        last = self.tokens[-1]
        return last.word if last.tag in ("pronoun", "possessive") else ""

    @property
    def possessive(self) -> str:
        return self.owner.pronoun if self.owner else ""

    @property
    def relation(self) -> Relation | None:
        found = relations_by_word().get(self.head) or relations_by_word().get(
            words.singular(self.head)
        )
        if self.head == "partner" and (pursuit := self._pursuit):  # a lab partner is no spouse
            return Relation(f"{pursuit}_partner", "", is_exclusive=False, identifies_person=True)
        return found

    @property
    def _pursuit(self) -> str | None:
        named = (t.word for t in self.tokens[-2:-1] if t.tag == "noun" or t.word.endswith("ing"))
        return next((word for word in named if word not in words.of("devoted")), None)

    @property
    def is_bare(self) -> bool:
        return not self.determiner and self.owner is None

    @property
    def is_indefinite(self) -> bool:
        return self.determiner in ("a", "an")

    @property
    def is_plural(self) -> bool:
        return words.is_plural(self.head)

    @property
    def is_name(self) -> bool:
        """True of "Quillon Labs" and "quillon labs", and not of "Quillon staff"."""
        first, last = self.tokens[0], self.tokens[-1]
        if not self.is_bare or not first.is_namelike:
            return False
        goes_on_in_lower_case = first.is_capital and not last.is_namelike and last.tag != "number"
        is_nominal = all(
            token.tag in NOMINAL or token.word in ("of", "&", ".") for token in self.tokens
        )
        return is_nominal and not goes_on_in_lower_case

    def is_a(self, *kinds: str) -> bool:
        return words.is_a(self.tokens[-1].word, *kinds)

    def has(self, *kinds: str) -> bool:
        return any(words.is_a(token.word, *kinds) for token in self.tokens)

    def in_the_singular(self) -> "Phrase":
        word = words.singular(self.head)
        head = replace(self.tokens[-1], text=word, word=word)
        return replace(self, tokens=[*self.tokens[:-1], head])

    def without(self, *kinds: str) -> "Phrase":
        """Without such words before its head."""
        kept = (t for t in self.tokens[:-1] if t.word not in words.of(*kinds))
        return Phrase([*kept, self.tokens[-1]], self.determiner, self.owner, self.name)


class Verb:
    """A verb with its auxiliaries, and the adverbs among them."""

    def __init__(self, tokens: Sequence[Token], *, is_infinitive: bool = False) -> None:
        self.tokens = list(tokens)
        self.chain = [token for token in tokens if token.tag in VERBAL]
        *helpers, main = self.chain
        has_got = main.word == "got" and [each.lemma for each in helpers[-1:]] == ["have"]
        self.lemma = "have" if has_got else main.lemma
        self.form = self.chain[0].form
        self.modal = self.chain[0].word if self.chain[0].tag == "modal" else ""
        self.is_infinitive = is_infinitive
        self.is_finite = not is_infinitive and self.form != "ing"
        is_helped = helpers[-1].lemma in ("be", "get") if helpers else True
        is_reduced = not helpers and main.word in words.of("standing_participles")
        self.is_passive = (main.form == "participle" and is_helped) or is_reduced
        self.tense = "present" if is_reduced or (has_got and not self.modal) else self._tense()
        """One of present, progressive, perfect, past and future."""

    @classmethod
    def be(cls, at: int) -> "Verb":
        """The one that a fragment leaves out."""
        return cls([Token("", "am", at, at, "auxiliary", "be", "base")])

    def _tense(self) -> str:
        first, last = self.chain[0], self.chain[-1]
        if first.word in ("will", "shall"):
            return "future"
        if first.form == "past" or first.word == "used_to":
            return "past"
        if last.form == "ing":
            return "progressive"
        is_perfect = first.lemma == "have" and last.form == "participle"
        return "perfect" if is_perfect or first.form == "participle" else "present"


Item = Phrase | Verb | Token


def text_of(tokens: Sequence[Token]) -> str:
    """As it was written."""
    text, end = "", -1
    for token in tokens:
        if token.end > end:  # the parts of "gonna" share its place
            text += " " * (0 <= end < token.start) + token.text
            end = token.end
    return text


def proper(tokens: Sequence[Token]) -> str:
    """A name, with the capitals that its writer left out."""
    text = text_of(tokens)
    return text.title() if text.islower() and text.replace(" ", "").isalpha() else text


def word_of(item: Item | None) -> str:
    return item.word if isinstance(item, Token) else ""


def tag_of(item: Item | None) -> str:
    return item.tag if isinstance(item, Token) else ""
