"""A message's text as parsed sentences, without those in which its speaker plays a part."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bethink.extraction.english import hedging, prose, words
from bethink.extraction.english.chunking import chunk
from bethink.extraction.english.clauses import Clause
from bethink.extraction.english.parsing import parse
from bethink.extraction.english.phrases import Phrase
from bethink.extraction.english.stance import UNREAL, Stance, is_order, stances
from bethink.extraction.english.tagging import tag
from bethink.extraction.english.tokens import Token, tokenize
from bethink.extraction.turns import message_date_order
from bethink.storage.ledger.findings import HEDGED_CERTAINTY
from bethink.storage.ledger.records import StoredMessage

_MOST_CHARACTERS = {"user": 40_000, "tool": 4000, "assistant": 600}
_OPENING = 4  # tokens


@dataclass(eq=False)
class Sentence:
    start: int
    end: int
    tokens: list[Token]
    clauses: list[Clause]
    stances: dict[Clause, Stance]
    asks: bool

    def __post_init__(self) -> None:
        self.words = {token.word for token in self.tokens}
        self.single_words = "_".join(self.words).split("_")
        """With the set phrases taken apart."""

    def has(self, kind: str) -> bool:
        return not words.of(kind).isdisjoint(self.words)

    def opens_with(self, kind: str) -> bool:
        return _opens_with(self.tokens, kind)

    def phrases(self) -> Iterator[tuple[Clause, Phrase]]:
        """Each once, in the order of the text."""
        found: dict[Phrase, Clause] = {}
        for clause in self.clauses:
            for phrase in clause.phrases:
                found.setdefault(phrase, clause)
        return ((found[each], each) for each in sorted(found, key=lambda p: p.tokens[0].start))

    def weaken(self, certainty: float) -> None:
        self.stances = {
            clause: stance.at_most(certainty) for clause, stance in self.stances.items()
        }


def own_sentences(
    message: StoredMessage, earlier: Sequence[StoredMessage] = ()
) -> tuple[list[Sentence], bool]:
    """What the speaker says in their own voice, and whether most of the text was beyond us."""
    text = prose.own_words(message.text)
    today, order = message.at.date(), message_date_order(message, earlier)
    found, balance, is_borrowed = list[Sentence](), 0, False
    for span, is_english in prose.readable(text, _MOST_CHARACTERS[message.role]):
        balance += span.words if is_english else -span.words
        tokens = tokenize(text, span.start, span.end, today, order) if is_english else []
        if not tokens or (is_borrowed and not _opens_with(tokens, "reality")):
            continue
        tag(tokens)
        cut = _end_of_own_voice(tokens)
        is_borrowed = cut < len(tokens) and _goes_on(tokens[cut:])
        asks = "?" in text[max(span.start, span.end - 4) : span.end]
        clauses = parse(chunk(tokens[:cut]), asks=asks)
        found.append(
            Sentence(span.start, span.end, tokens[:cut], clauses, stances(clauses, asks=asks), asks)
        )
        _take_back(found)
    return found, balance < 0


def _opens_with(tokens: Sequence[Token], kind: str) -> bool:
    return not words.of(kind).isdisjoint([token.word for token in tokens[:_OPENING]])


def _end_of_own_voice(tokens: Sequence[Token]) -> int:
    cues = words.of("fiction", "stories")
    for at, token in enumerate(tokens):
        if (token.word in cues or token.word == ":") and _borrows_a_voice(tokens, at):
            return at
    return len(tokens)


def _borrows_a_voice(tokens: Sequence[Token], at: int) -> bool:
    """After "pretend…", "in my novel" or "translate this:", the words are not the speaker's own."""
    token, before = tokens[at], tokens[:at]
    if token.word in words.of("fiction"):  # but not in "I can imagine" or "I suppose"
        return not (token.tag == "verb" and any(each.word == "i" for each in before[-4:]))
    if token.word in words.of("stories") and 1 < at < _OPENING:
        is_mine = token.word in ("life", "world") and before[-1].word in ("my", "this")
        return before[0].word in ("in", "for") and not is_mine
    return token.word == ":" and _announces_a_text(before)


def _announces_a_text(tokens: Sequence[Token]) -> bool:
    verbs = {each.lemma for each in tokens if each.tag != "noun" or each is tokens[0]}
    said = {words.singular(each.word) for each in tokens}
    verbs |= {each.word for each in tokens[:1]}
    is_handed_over = "this" in said and not words.of("checking").isdisjoint(verbs)
    is_named = any(words.is_a(each.word, "texts") for each in tokens[-_OPENING:])
    is_purpose = bool(tokens) and tokens[0].word == "for"
    is_own = not said.isdisjoint(words.of("slips") | words.of("errors") | {"short", "meant"})
    is_text = is_handed_over or is_named or not words.of("rendering").isdisjoint(verbs)
    return is_text and not is_purpose and not is_own


def _goes_on(borrowed: Sequence[Token]) -> bool:
    """Sarcasm ends with its sentence, and a quotation with its marks."""
    return borrowed[0].word != "yeah_right" and all(each.word != prose.BLANK for each in borrowed)


def _take_back(sentences: Sequence[Sentence]) -> None:
    """ "Just kidding" and "Not sure, though" reach back to the sentence before."""
    *before, last = sentences[-2:]
    if last.has("joking") and "you" not in last.words:
        for sentence in before if last.opens_with("joking") else [last]:
            sentence.weaken(UNREAL)
    elif before and last.clauses and _says_no_more(last) and hedging.is_aside(last.clauses, 0):
        before[0].weaken(HEDGED_CERTAINTY)


def _says_no_more(sentence: Sentence) -> bool:
    """Of its own, that is, for its doubt to be about."""
    others = (each for each in sentence.clauses[1:] if each.verb and not is_order(each))
    return all(each.opener in words.of("asking") or each.is_inverted for each in others)
