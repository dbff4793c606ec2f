"""Parse a query into its words, the speakers and days that it names, and the answer it wants."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from bethink.nlp.dates import Days, find_dates
from bethink.nlp.dates.tense import is_past_tense
from bethink.nlp.dates.timestamps import DateOrder
from bethink.nlp.text import terms
from bethink.nlp.text.decoding import replace_surrogates
from bethink.nlp.text.lexicon import word_set
from bethink.nlp.text.terms import WORD, fold, split_words, stem

_MAX_QUERY_CHARS = 8000

_ASKS_WHEN = re.compile(r"\b(when|how long|(how many|what|which) (day|date|week|month|year)s?)\b")
_ASKS_NUMBER = re.compile(r"\bhow (many|much|long|old|often|far)\b")
_ASKS_NAME = re.compile(r"\b(where|who|which|name)\b")
_ASKS_ABOUT_YOU = re.compile(r"\b(did you|have you|your|assistant|our (previous|last|earlier))\b")
_ASKS_HELP = re.compile(
    r"\b(suggest\w*|recommend\w*|advi[cs]e|tips?|ideas?|help me|should (i|we)|please"
    r"|(can|could|would) you|how (do|can|could|would) (i|we))\b"
)
_YEAR = re.compile(r"\d{4}")
_RELATIVE_TIME_WORDS = {"yesterday", "today", "tomorrow", "ago", "last", "this", "past", "next"}
_REQUEST_VERBS = {"can", "could", "would", "will", "do", "should"}
_SPEECH_STEMS = {stem(word) for word in word_set("speech")}


@dataclass(frozen=True)
class Query:
    """A query as the ranker and the choice of beliefs understand it."""

    words: list[str]
    weights: dict[str, float]
    """The words to search for. Each weighs 1, or 0.1 if it only says who spoke or when."""
    speakers: list[str]
    """The speakers whom it names, in the order of mention."""
    things: set[str]
    """The words that name something. An answer often lacks the query's verbs and adverbs."""
    categories: frozenset[str]
    """The kinds of thing that it asks for, such as sports, as `terms.members` takes them."""
    text_to_embed: str
    days: list[Days]
    dates: list[list[str]]
    """The words of each date. They match only together: "March" alone is not 18 March."""
    now: datetime
    asks_present: bool
    """Whether it asks how things are now, and not what happened or how they were."""
    asks_when: bool
    asks_number: bool
    asks_name: bool
    asks_help: bool
    """Whether it is a request for help, which the user's tastes and instructions should shape."""
    asks_assistant: bool
    """Whether it asks what the assistant said or did."""
    is_personal: bool


def parse_query(
    text: str, now: datetime, speakers: Collection[str], order: DateOrder | None = None
) -> Query:
    """Parse a query, given the scope's named speakers and the time at which it is asked.

    `order` is the order of day and month in a date that does not show it.
    """
    if len(text) > _MAX_QUERY_CHARS:  # A question about a long paste is at its start or end.
        text = f"{text[: _MAX_QUERY_CHARS // 2]} {text[-_MAX_QUERY_CHARS // 2 :]}"
    text = replace_surrogates(text)
    found = split_words(text)
    plain = " ".join(found)
    named = _named_speakers(found, speakers)
    names = {word for speaker in named for word in split_words(speaker)}
    content = [word for word in found if word not in word_set("function")] or found
    dates = find_dates(text, now.date(), order)
    days, date_words = (
        [each.past for each in dates],
        [split_words(text[e.start : e.end]) for e in dates],
    )
    asks_assistant = bool(_ASKS_ABOUT_YOU.search(plain)) or _asks_what_you_said(found)
    about_source = names | {
        word for word in content if asks_assistant and stem(word) in _SPEECH_STEMS
    }
    about_time = {word for each in date_words for word in each if _says_only_when(word, each)}
    is_first_person = not word_set("first_person").isdisjoint(found)
    return Query(
        words=found,
        weights={word: 0.1 if word in about_source | about_time else 1.0 for word in content},
        speakers=named,
        things={word for word in set(content) - about_source - about_time if _is_a_thing(word)},
        categories=terms.find_categories(set(found) - names),
        text_to_embed=_in_first_person(text, names) if set(content) - names else text,
        days=days,
        dates=[[word for word in each if word not in about_time] for each in date_words],
        now=now,
        asks_present=not (days or asks_assistant or is_past_tense(found)),
        asks_when=bool(days or _ASKS_WHEN.search(plain)),
        asks_number=bool(_ASKS_NUMBER.search(plain)),
        asks_name=bool(_ASKS_NAME.search(plain)),
        asks_help=bool(_ASKS_HELP.search(plain)) and not asks_assistant,
        asks_assistant=asks_assistant,
        is_personal=bool(named) or "user" in found or is_first_person,
    )


def _named_speakers(found: list[str], speakers: Collection[str]) -> list[str]:
    """Return the speakers that the words name, by their whole name or by its first word."""
    first_at = {word: position for position, word in reversed(list(enumerate(found)))}
    whole, partly = {}, {}
    for speaker in speakers:
        name = [word for word in split_words(speaker) if word not in word_set("abbreviations")]
        if name and name[0] in first_at and name[0] not in word_set("function"):
            if all(word in first_at for word in name):
                whole[speaker] = first_at[name[0]]
            elif name[0] in speaker.split():  # Part of an unspaced name identifies nobody.
                partly[speaker] = first_at[name[0]]
    named = whole | {name: at for name, at in partly.items() if at not in whole.values()}
    return sorted(named, key=lambda speaker: (named[speaker], speaker))


def _is_a_thing(word: str) -> bool:
    """Return whether a word is probably a noun, going by the word lists and its ending."""
    if word in word_set("time") or word in word_set("everyday"):
        return False
    if not word_set("nouns").isdisjoint((word, word.removesuffix("s"))):
        return True
    is_listed = any(word in word_set(name) for name in ("verbs", "adjectives", "numbers"))
    return not (is_listed or word.endswith(("ed", "ing", "ly", "er", "est")))


def _says_only_when(word: str, date: list[str]) -> bool:
    """Return whether a word of a date is useless as a keyword.

    A message may also say "18 March". But it seldom gives the year, and its "today" is another day.
    """
    return bool(_YEAR.fullmatch(word) and date[1:]) or not _RELATIVE_TIME_WORDS.isdisjoint(date)


def _in_first_person(text: str, names: set[str]) -> str:
    """Replace the names of speakers with "I" or "my", as they would refer to themselves.

    The answer to "What is Sefa's job?" is closer in meaning to "What is my job?".
    """
    if not names:
        return text

    def pronoun(match: re.Match[str]) -> str:
        if fold(match["word"]) not in names or not match["word"][1:]:
            return match[0]
        return "my" if match["owns"] else "I"

    spoken = re.sub(rf"(?P<word>{WORD.pattern})(?P<owns>['’]s\b)?", pronoun, text)
    return re.sub(r"\b(?:I )+(I|my)\b", r"\1", spoken)


def _asks_what_you_said(found: list[str]) -> bool:
    """Return true for "the hotel you mentioned", and false for "can you suggest a hotel?"."""
    return any(
        word == "you"
        and _REQUEST_VERBS.isdisjoint(found[max(0, at - 1) : at])
        and any(stem(following) in _SPEECH_STEMS for following in found[at + 1 : at + 4])
        for at, word in enumerate(found)
    )
