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
from bethink.language.relations import relations

NOMINAL = ("noun", "name", "number", "adjective")
VERBAL = ("verb", "auxiliary", "modal")

_TAKE_CLAUSES = ("factive", "opining", "reporting", "imagining")
_EDGE = Token("", "", 0, 0, "edge")


def tag(tokens: Sequence[Token]) -> None:
    is_cased = any(token.text.islower() for token in tokens)
    for before, token in zip([_EDGE, *tokens], tokens, strict=False):
        opens = before is _EDGE or before.word in (":", "-", "*", "¤")
        if before.word == "of" and token.text.istitle() and is_cased and token.word != "i":
            token.tag = token.tag or ("name" if token.word not in ("the", "a") else "")  # of Us
        token.tag = token.tag or _by_itself(token, capital_counts=is_cased and not opens)
    previous, has_verb = _EDGE, False
    for position, token in enumerate(tokens):
        rest = [each for each in tokens[position + 1 : position + 6] if each.tag != "adverb"]
        following, then = [*rest, _EDGE, _EDGE][:2]
        after_adverb = position > 0 and tokens[position - 1].word in _ORDERING
        around = Around(previous, following, then, after_adverb, has_verb)
        _settle_closed(token, around)
        if token.tag == OPEN:
            _settle_open(token, around)
        if token.tag in VERBAL:
            takes_clause = token.lemma in words.of(*_TAKE_CLAUSES)
            is_subject = token.form == "ing" and previous.tag in BREAKS
            has_verb = (token.lemma == "be" or not takes_clause) and not is_subject
        elif token.tag in (*BREAKS, "question"):
            has_verb = False
        if token.tag not in ("adverb", "negation") and (token.tag != "time" or has_verb):
            previous = token


_ORDERING = ("always", "never", "please", "just")


def _by_itself(token: Token, *, capital_counts: bool) -> str:
    """The tag that needs no neighbours, if there is one."""
    word, closed = token.word, words.inverted("tags").get(token.word)
    if not word.isalnum() and not any(map(str.isalnum, word)):
        return closed or "mark"
    if word[0].isdigit() or word[0] in "$€£" or word.partition("-")[0] in words.of("numbers"):
        return "number"
    if verb := words.as_verb(word):
        token.lemma = verb.lemma
    if token.lemma in words.grammar()["auxiliaries"]:
        return "auxiliary"
    is_stressed = token.text.isupper() and len(word) > 3 and words.is_ordinary(word)
    if capital_counts and token.is_capital and not is_stressed and word != "'s":
        is_will_or_may = closed == "modal" and token.text.istitle()
        if not closed or token.text in ("US", "IT") or is_will_or_may:
            token.lemma = ""
            return "name"
    is_adverb = word.endswith("ly") and len(word) > 4 and not words.is_ordinary(word)
    is_adverb &= len(word) > 5 or words.is_adjective(word[:-2])  # not Kelly
    return closed or ("adverb" if is_adverb and not words.is_a(word, "place") else OPEN)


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
    word, following = token.word, around.following
    if forms_of(token) and is_verb(token, around):
        token.tag, token.form = "verb", _form(token, around.previous)
        return
    is_participle, token.lemma = (
        "participle" in forms_of(token) and "base" not in forms_of(token),
        "",
    )
    is_title = words.is_a(word, "job") or word in relations() or word in words.of("praise")
    opens_name = following.tag == "name" and not is_title
    if token.is_capital and (not words.is_ordinary(word) or opens_name or is_listed_name(token)):
        token.tag = "name"
    elif words.is_adjective(word) or is_participle:
        stands_alone = following.tag != OPEN and around.previous.tag != "auxiliary"
        token.tag = "noun" if words.is_noun(word) and stands_alone else "adjective"
    else:
        token.tag = "noun"


def _opens_subject(token: Token) -> bool:
    return token.tag in ("determiner", "possessive", "pronoun", "name")


def _expects_verb(previous: Token) -> bool:
    is_helper = previous.tag in ("modal", "to") or previous.lemma == "do"
    return (
        is_helper or previous.word in words.of("subjects") or previous.word in ("and", "but", "who")
    )


def _form(token: Token, previous: Token) -> str:
    """Of "quit" and "put", which may be any of three."""
    if previous.tag in ("modal", "to") or previous.lemma == "do":
        order = ("base", "participle")
    elif previous.lemma in ("have", "be", "get"):
        order = ("participle", "ing")
    elif previous.tag in BREAKS and token.lemma not in words.of("stopping"):
        order = ("base", "past")
    else:
        order = ("past", "base")
    return next(
        (form for form in order if form in forms_of(token)), min(forms_of(token), default="")
    )
