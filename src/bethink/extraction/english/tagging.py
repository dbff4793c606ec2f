"""Give each token its part of speech, from the word lists and the tokens beside it."""

from collections.abc import Sequence
from typing import NamedTuple

from bethink.extraction.english import words
from bethink.extraction.english.tokens import Token
from bethink.language.relations import relations

NOMINAL = ("noun", "name", "number", "adjective")
VERBAL = ("verb", "auxiliary", "modal")

_OPEN = ""  # the tag of a word that is yet to be settled as a noun, a verb or an adjective
_BREAKS = ("edge", "mark", "conjunction", "subordinator", "interjection")
_TAKE_CLAUSES = ("factive", "opining", "reporting", "imagining")
_EDGE = Token("", "", 0, 0, "edge")


class Around(NamedTuple):
    """A token's neighbours, apart from adverbs."""

    previous: Token
    following: Token
    then: Token
    after_adverb: bool
    has_verb: bool
    """Whether the clause has its verb already."""

    @property
    def takes_object(self) -> bool:
        starts = ("determiner", "possessive", "pronoun", "name", "number", "particle")
        return self.following.tag in starts and self.following.word not in words.of("subjects")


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
        if token.tag == _OPEN:
            _settle_open(token, around)
        if token.tag in VERBAL:
            takes_clause = any(token.lemma in words.of(name) for name in _TAKE_CLAUSES)
            is_subject = token.form == "ing" and previous.tag in _BREAKS
            has_verb = (token.lemma == "be" or not takes_clause) and not is_subject
        elif token.tag in (*_BREAKS, "question"):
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
    return closed or ("adverb" if is_adverb and not words.is_a(word, "place") else _OPEN)


def _settle_closed(token: Token, around: Around) -> None:
    """The little words that belong to two classes."""
    word, (previous, following, *_) = token.word, around
    before_noun = following.tag in (_OPEN, *NOMINAL)
    if word == "'s":
        _settle_s(token, around)
    elif token.tag == "subordinator" and token.lemma and previous.tag == "auxiliary":
        token.tag = _OPEN  # given, provided, considering
    elif word == "done" and previous.lemma == "be":
        token.tag, token.lemma = "adjective", ""
    elif word == "over" and previous.lemma == "be" and following.word in ("for", "between"):
        token.tag = "particle"
    elif word == "like" and _expects_verb(previous):
        token.tag = _OPEN
    elif word == "used_to" and previous.lemma in ("be", "get") and previous.tag in VERBAL:
        token.tag = "preposition"
    elif word == "would" and _forms(following) & {"participle", "base"} == {"participle"}:
        token.word, token.lemma, token.tag = "had", "have", "auxiliary"
    elif word == "that" and (_opens_subject(following) or previous.tag in NOMINAL):
        token.tag = "subordinator"
    elif word == "her" and following.tag == "name" and previous.lemma in ("call", "name"):
        token.tag = "pronoun"
    elif word in ("this", "that", "these", "those", "her", "one") and not before_noun:
        token.tag = "pronoun" if previous.tag not in NOMINAL else token.tag
    elif word in ("both", "all") and previous.tag in ("pronoun", "auxiliary", "name"):
        token.tag = "adverb" if following.tag in (_OPEN, "auxiliary") else token.tag
    elif word == "no" and not before_noun:
        token.tag = "interjection"
    elif word == "so" and previous.tag not in _BREAKS and words.is_adjective(following.word):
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
    forms, is_adjective = _forms(following), words.is_adjective(following.word)
    modifies = then.tag in (_OPEN, "name")
    predicates = bool(forms & {"participle", "ing"}) or is_adjective or following.tag == "number"
    is_verb = (
        previous.tag in ("pronoun", "question", "subordinator")
        or previous.word in ("name", "birthday")
        or following.tag not in (_OPEN, *NOMINAL, "mark", "edge", "conjunction")
        or (predicates and not modifies and not words.is_noun(following.word))
    )
    if not is_verb:
        token.tag = "genitive"
        return
    is_state = is_adjective or following.word in words.of("standing_participles")
    is_perfect = "participle" in forms and "base" not in forms and not is_state
    token.word, token.lemma = ("has", "have") if is_perfect else ("is", "be")
    token.tag = "auxiliary"


def _is_infinitive(around: Around) -> bool:
    previous, following, then, *_ = around
    if "base" not in _forms(following) or following.tag == "name":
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
    if _forms(token) and _is_verb(token, around):
        token.tag, token.form = "verb", _form(token, around.previous)
        return
    is_participle, token.lemma = "participle" in _forms(token) and "base" not in _forms(token), ""
    is_title = words.is_a(word, "job") or word in relations() or word in words.of("praise")
    opens_name = following.tag == "name" and not is_title
    if token.is_capital and (not words.is_ordinary(word) or opens_name or _is_listed_name(token)):
        token.tag = "name"
    elif words.is_adjective(word) or is_participle:
        stands_alone = following.tag != _OPEN and around.previous.tag != "auxiliary"
        token.tag = "noun" if words.is_noun(word) and stands_alone else "adjective"
    else:
        token.tag = "noun"


def _is_listed_name(token: Token) -> bool:
    return token.is_capital and any(
        token.word in words.of(kind) for kind in ("language", "software")
    )


def _is_verb(token: Token, around: Around) -> bool:
    forms, previous = _forms(token), around.previous
    if previous.tag in ("modal", "to"):
        return "base" in forms or previous.tag == "modal"
    if previous.tag == "auxiliary":
        return _follows_auxiliary(token, around)
    if previous.word in words.of("subjects") or previous.tag == "question":
        return previous.word not in ("what", "which", "how", "whose") or not words.is_noun(
            token.word
        )
    if previous.tag in ("verb", "preposition", "particle"):
        return _follows_verb(token, around)
    if previous.tag in _BREAKS:
        return _opens_clause(token, around)
    return previous.tag in ("noun", "name", "pronoun", "number", "time") and _follows_noun(
        token, around
    )


def _follows_auxiliary(token: Token, around: Around) -> bool:
    forms, is_adjective = _forms(token), words.is_adjective(token.word)
    if around.previous.lemma == "do":  # "I do dance" is a pastime, and "I don't dance" a verb
        return "base" in forms
    if around.previous.lemma == "have":
        return "participle" in forms and (not is_adjective or around.following.tag != _OPEN)
    if words.is_a(token.word, "activity") and around.following.word in (",", "and"):
        return around.previous.word not in ("are", "is")
    is_verbal = "ing" in forms or ("participle" in forms and "base" not in forms)
    return is_verbal and (not is_adjective or around.takes_object)


def _follows_verb(token: Token, around: Around) -> bool:
    forms, before_noun = _forms(token), around.following.tag == _OPEN
    if around.previous.lemma == "get" and "participle" in forms and "base" not in forms:
        return not before_noun and token.word != "used"
    if "s" in forms and around.previous.tag == "verb":
        return not words.is_noun(token.word) and around.following.tag != "mark"
    if around.previous.word == "for" and around.following.tag in _BREAKS:
        return False  # "Redis for caching"
    modifies = before_noun and words.is_adjective(token.word)
    return (
        "ing" in forms
        and not modifies
        and (not words.is_noun(token.word) or _governs(token, around))
    )


def _follows_noun(token: Token, around: Around) -> bool:
    forms, is_noun, (previous, following, *_) = _forms(token), words.is_noun(token.word), around
    before_preposition = following.tag == "preposition"
    if following.tag in ("auxiliary", "modal") and is_noun:
        return False
    if "ing" in forms or forms == {"participle"}:
        is_human = token.lemma in words.of("human") and before_preposition
        return is_human or (before_preposition and not is_noun) or around.takes_object
    if "past" in forms and "base" not in forms:
        return not around.has_verb or before_preposition or around.takes_object or not is_noun
    if previous.tag == "name" and "s" in forms and token.lemma in words.of("human"):
        return following.tag not in ("mark", "edge")
    if around.has_verb:
        is_its = previous.word == "it" and "s" in forms and not is_noun
        return is_its or (previous.word == "me" and around.takes_object)
    agrees = bool(forms & {"s", "past"}) or words.is_plural(previous.word) or previous.tag != "noun"
    goes_on = following.tag not in ("mark", "conjunction", "edge")
    return not (is_noun or words.is_adjective(token.word)) or (
        agrees and (goes_on or previous.tag != "noun")
    )


def _opens_clause(token: Token, around: Around) -> bool:
    """At the start of a clause, a verb has lost its subject, or shares the last one."""
    forms, following = _forms(token), around.following
    is_noun, is_adjective = words.is_noun(token.word), words.is_adjective(token.word)
    if following.tag in ("auxiliary", "modal") or following.word == "'s":
        return False
    if _is_listed_name(token) and not around.takes_object and following.tag != "preposition":
        return False
    if is_adjective and following.tag == _OPEN and not around.after_adverb:
        return False
    if "ing" in forms:
        return not is_noun or _governs(token, around)
    if not forms & {"base", "s"} or around.after_adverb or not (is_noun or is_adjective):
        return True
    if around.takes_object or token.lemma in words.of("subjectless"):
        return following.tag not in ("mark", "edge")
    has_value = any(words.is_a(following.word, kind) for kind in ("activity", "software"))
    is_human = token.lemma in words.of("human") and following.tag == "preposition"
    return around.previous.word in ("and", "but", ",") and (has_value or is_human)


def _governs(token: Token, around: Around) -> bool:
    """Tells "playing chess" and "living in Leeds" from "running shoes" and "running twice"."""
    following, is_pastime = around.following, words.is_a(token.word, "activity")
    if following.tag == "preposition":
        return token.lemma in words.of("human")
    if following.tag in (_OPEN, "number"):
        return not is_pastime
    return around.takes_object and not (is_pastime and words.is_a(around.then.word, "timing"))


def _opens_subject(token: Token) -> bool:
    return token.tag in ("determiner", "possessive", "pronoun", "name")


def _expects_verb(previous: Token) -> bool:
    is_helper = previous.tag in ("modal", "to") or previous.lemma == "do"
    return (
        is_helper or previous.word in words.of("subjects") or previous.word in ("and", "but", "who")
    )


def _forms(token: Token) -> frozenset[str]:
    verb = words.as_verb(token.word)
    return verb.forms if verb else frozenset()


def _form(token: Token, previous: Token) -> str:
    """Of "quit" and "put", which may be any of three."""
    if previous.tag in ("modal", "to") or previous.lemma == "do":
        order = ("base", "participle")
    elif previous.lemma in ("have", "be", "get"):
        order = ("participle", "ing")
    elif previous.tag in _BREAKS and token.lemma not in words.of("stopping"):
        order = ("base", "past")
    else:
        order = ("past", "base")
    return next((form for form in order if form in _forms(token)), min(_forms(token), default=""))
