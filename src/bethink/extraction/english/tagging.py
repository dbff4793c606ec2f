"""Give each token its part of speech, from the word lists and the tokens beside it."""

from collections.abc import Sequence

from bethink.extraction.english import words
from bethink.extraction.english.tokens import Token
from bethink.extraction.english.verbhood import (
    BREAKS,
    OPEN,
    Around,
    forms_of,
    is_listed_name,
    is_verb,
)
from bethink.nlp.text.caches import cached
from bethink.nlp.text.lexicon import relations_by_word

NOMINAL = ("noun", "name", "number", "adjective")
VERBAL = ("verb", "auxiliary", "modal")

_TAKE_CLAUSES = ("factive", "opining", "reporting", "imagining")
_ORDERING = ("always", "never", "please", "just")
_EDGE = Token("", "", 0, 0, "edge")

# `_settle_closed` is asked only about these.
_UNSURE_TAGS = ("subordinator", "auxiliary")
_UNSURE_WORDS = {
    *("'s", "done", "over", "like", "used_to", "would", "this", "that", "these", "those", "her"),
    *("one", "both", "all", "no", "so", "as", "back", "up", "to"),
}


def tag(tokens: Sequence[Token]) -> None:
    _tag_each(tokens)
    previous, has_verb = _EDGE, False
    for position, token in enumerate(tokens):
        is_unsure = token.word in _UNSURE_WORDS or token.tag in _UNSURE_TAGS
        if is_unsure or token.tag == OPEN:
            after_adverb = position > 0 and tokens[position - 1].word in _ORDERING
            around = Around(previous, *_next_two(tokens, position), after_adverb, has_verb)
            if is_unsure:
                _settle_closed(token, around)
            if token.tag == OPEN:
                _settle_open(token, around)
        if token.tag in VERBAL:
            takes_clause = token.lemma in words.of(*_TAKE_CLAUSES)
            is_subject = token.form == "ing" and previous.tag in BREAKS
            has_verb = (token.lemma == "be" or not takes_clause) and not is_subject
        elif token.tag in BREAKS or token.tag == "question":
            has_verb = False
        if token.tag not in ("adverb", "negation") and (token.tag != "time" or has_verb):
            previous = token


def _tag_each(tokens: Sequence[Token]) -> None:
    is_cased = any(token.text.islower() for token in tokens)
    for before, token in zip([_EDGE, *tokens], tokens, strict=False):
        if before.word == "of" and token.text.istitle() and is_cased and token.word != "i":
            token.tag = token.tag or ("name" if token.word not in ("the", "a") else "")  # of Us
        if not token.tag:
            opens = before is _EDGE or before.word in (":", "-", "*", "¤")
            token.tag, token.lemma = _by_itself(token.word, token.text, is_cased and not opens)


def _next_two(tokens: Sequence[Token], position: int) -> tuple[Token, Token]:
    following = _EDGE
    for token in tokens[position + 1 : position + 6]:
        if token.tag != "adverb":
            if following is not _EDGE:
                return following, token
            following = token
    return following, _EDGE


@cached(1 << 15)
def _by_itself(word: str, text: str, capital_counts: bool) -> tuple[str, str]:
    """The tag that needs no neighbours, if there is one, and the lemma of what may be a verb."""
    closed = words.inverted("tags").get(word)
    if not any(map(str.isalnum, word)):
        return closed or "mark", ""
    if word[0].isdigit() or word[0] in "$€£" or word.partition("-")[0] in words.of("numbers"):
        return "number", ""
    lemma = verb.lemma if (verb := words.as_verb(word)) else ""
    if lemma in words.grammar()["auxiliaries"]:
        return "auxiliary", lemma
    is_stressed = text.isupper() and len(word) > 3 and words.is_ordinary(word)
    if capital_counts and text != text.lower() and not is_stressed and word != "'s":
        is_will_or_may = closed == "modal" and text.istitle()
        if not closed or text in ("US", "IT") or is_will_or_may:
            return "name", ""
    is_adverb = word.endswith("ly") and len(word) > 4 and not words.is_ordinary(word)
    is_adverb &= len(word) > 5 or words.is_adjective(word[:-2])  # not Kelly
    return closed or ("adverb" if is_adverb and not words.is_a(word, "place") else OPEN), lemma


def _settle_closed(token: Token, around: Around) -> None:
    """The little words that belong to two classes."""
    word, (previous, following, *_) = token.word, around
    before_noun = following.tag in (OPEN, *NOMINAL)
    if word == "'s":
        _settle_s(token, around)
    elif token.tag == "subordinator" and token.lemma and previous.tag == "auxiliary":
        token.tag = OPEN  # given, provided, considering
    elif word == "done" and previous.lemma == "be":
        token.tag, token.lemma = "adjective", ""
    elif word == "over" and previous.lemma == "be" and following.word in ("for", "between"):
        token.tag = "particle"
    elif word == "like" and _expects_verb(previous):
        token.tag = OPEN
    elif word == "used_to" and previous.lemma in ("be", "get") and previous.tag in VERBAL:
        token.tag = "preposition"
    elif word == "would" and forms_of(following) & {"participle", "base"} == {"participle"}:
        token.word, token.lemma, token.tag = "had", "have", "auxiliary"
    elif word == "that" and (_opens_subject(following) or previous.tag in NOMINAL):
        token.tag = "subordinator"
    elif word == "her" and following.tag == "name" and previous.lemma in ("call", "name"):
        token.tag = "pronoun"
    elif word in ("this", "that", "these", "those", "her", "one") and not before_noun:
        token.tag = "pronoun" if previous.tag not in NOMINAL else token.tag
    elif word in ("both", "all") and previous.tag in ("pronoun", "auxiliary", "name"):
        token.tag = "adverb" if following.tag in (OPEN, "auxiliary") else token.tag
    elif word == "no" and not before_noun:
        token.tag = "interjection"
    elif word == "so" and previous.tag not in BREAKS and words.is_adjective(following.word):
        token.tag = "adverb"
    elif word == "as" and following.word not in (*words.of("subjects"), "it", "my", "our"):
        token.tag = "preposition"
    elif word in ("back", "up") and previous.tag in ("possessive", "determiner", "adjective"):
        token.tag = "noun"
    elif word == "to" and _is_infinitive(around):
        token.tag = "to"
    if token.tag == "auxiliary":
        token.form = _form(token, previous)


def _settle_s(token: Token, around: Around) -> None:
    """It is "is" or "has" unless a noun follows."""
    previous, following, then, *_ = around
    forms, is_adjective = forms_of(following), words.is_adjective(following.word)
    modifies = then.tag in (OPEN, "name")
    predicates = bool(forms & {"participle", "ing"}) or is_adjective or following.tag == "number"
    is_auxiliary = (
        previous.tag in ("pronoun", "question", "subordinator")
        or previous.word in ("name", "birthday")
        or following.tag not in (OPEN, *NOMINAL, "mark", "edge", "conjunction")
        or (predicates and not modifies and not words.is_noun(following.word))
    )
    if not is_auxiliary:
        token.tag = "genitive"
        return
    is_state = is_adjective or following.word in words.of("standing_participles")
    is_perfect = "participle" in forms and "base" not in forms and not is_state
    token.word, token.lemma = ("has", "have") if is_perfect else ("is", "be")
    token.tag = "auxiliary"


def _is_infinitive(around: Around) -> bool:
    previous, following, then, *_ = around
    if "base" not in forms_of(following) or following.tag == "name":
        return False
    if not words.is_noun(following.word) or then.tag in ("determiner", "possessive"):
        return following.word not in words.of("destinations")
    if previous.lemma in ("go", "get", "come"):
        return previous.form == "ing" and following.word not in words.of("destinations")
    if previous.tag == "verb":
        wanting = (
            "learning",
            "succeeding",
            "planning",
            "imagining",
            "starting",
            "mental",
            "continuing",
        )
        return any(previous.lemma in words.of(name) for name in wanting) or previous.lemma == "try"
    return previous.tag in ("auxiliary", "adjective", "question") and previous.word != "allergic"


def _settle_open(token: Token, around: Around) -> None:
    word, following, forms = token.word, around.following, forms_of(token)
    if forms and is_verb(token, around):
        token.tag, token.form = "verb", _form(token, around.previous)
        return
    token.lemma, is_participle = "", "participle" in forms and "base" not in forms
    opens_name = following.tag == "name" and not _is_a_title(word)
    if token.is_capital and (not words.is_ordinary(word) or opens_name or is_listed_name(token)):
        token.tag = "name"
    elif words.is_adjective(word) or is_participle:
        stands_alone = following.tag != OPEN and around.previous.tag != "auxiliary"
        token.tag = "noun" if words.is_noun(word) and stands_alone else "adjective"
    else:
        token.tag = "noun"


def _is_a_title(word: str) -> bool:
    return words.is_a(word, "job") or word in relations_by_word() or word in words.of("praise")


def _opens_subject(token: Token) -> bool:
    return token.tag in ("determiner", "possessive", "pronoun", "name")


def _expects_verb(previous: Token) -> bool:
    is_helper = previous.tag in ("modal", "to") or previous.lemma == "do"
    return (
        is_helper or previous.word in words.of("subjects") or previous.word in ("and", "but", "who")
    )


def _form(token: Token, previous: Token) -> str:
    """Of "quit" and "put", which may be any of three."""
    if len(forms := forms_of(token)) == 1:
        return min(forms)
    if previous.tag in ("modal", "to") or previous.lemma == "do":
        order = ("base", "participle")
    elif previous.lemma in ("have", "be", "get"):
        order = ("participle", "ing")
    elif previous.tag in BREAKS and token.lemma not in words.of("stopping"):
        order = ("base", "past")
    else:
        order = ("past", "base")
    return next(filter(forms.__contains__, order), None) or min(forms, default="")
