"""Whether a word that could be a verb is one, by the tokens beside it."""

from typing import NamedTuple

from bethink.extraction.english import words
from bethink.extraction.english.tokens import Token

OPEN = ""  # the tag of a word that is yet to be settled as a noun, a verb or an adjective
BREAKS = ("edge", "mark", "conjunction", "subordinator", "interjection")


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


def forms_of(token: Token) -> frozenset[str]:
    verb = words.as_verb(token.word)
    return verb.forms if verb else frozenset()


def is_listed_name(token: Token) -> bool:
    return token.is_capital and any(
        token.word in words.of(kind) for kind in ("language", "software")
    )


def is_verb(token: Token, around: Around) -> bool:
    forms, previous = forms_of(token), around.previous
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
    if previous.tag in BREAKS:
        return _opens_clause(token, around)
    return previous.tag in ("noun", "name", "pronoun", "number", "time") and _follows_noun(
        token, around
    )


def _follows_auxiliary(token: Token, around: Around) -> bool:
    forms, is_adjective = forms_of(token), words.is_adjective(token.word)
    if around.previous.lemma == "do":  # "I do dance" is a pastime, and "I don't dance" a verb
        return "base" in forms
    if around.previous.lemma == "have":
        return "participle" in forms and (not is_adjective or around.following.tag != OPEN)
    if words.is_a(token.word, "activity") and around.following.word in (",", "and"):
        return around.previous.word not in ("are", "is")
    is_verbal = "ing" in forms or ("participle" in forms and "base" not in forms)
    return is_verbal and (not is_adjective or around.takes_object)


def _follows_verb(token: Token, around: Around) -> bool:
    forms, before_noun = forms_of(token), around.following.tag == OPEN
    if around.previous.lemma == "get" and "participle" in forms and "base" not in forms:
        return not before_noun and token.word != "used"
    if "s" in forms and around.previous.tag == "verb":
        return not words.is_noun(token.word) and around.following.tag != "mark"
    if around.previous.word == "for" and around.following.tag in BREAKS:
        return False  # "Redis for caching"
    modifies = before_noun and words.is_adjective(token.word)
    return (
        "ing" in forms
        and not modifies
        and (not words.is_noun(token.word) or _governs(token, around))
    )


def _follows_noun(token: Token, around: Around) -> bool:
    forms, is_noun, (previous, following, *_) = forms_of(token), words.is_noun(token.word), around
    before_preposition = following.tag == "preposition"
    if following.tag in ("auxiliary", "modal") and is_noun:
        return False
    if is_noun and following.word in words.of("holding") and around.then.tag == "name":
        return following.tag != OPEN  # "the unit tests use Jest"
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
    forms, following = forms_of(token), around.following
    is_noun, is_adjective = words.is_noun(token.word), words.is_adjective(token.word)
    if following.tag in ("auxiliary", "modal") or following.word == "'s":
        return False
    is_a_deed = forms_of(following) == {"past", "participle"} and following.tag == OPEN
    if is_noun and is_a_deed and around.then.tag in ("possessive", "pronoun"):
        return False  # "Work swapped my laptop"
    if is_listed_name(token) and not around.takes_object and following.tag != "preposition":
        return False
    if is_adjective and following.tag == OPEN and not around.after_adverb:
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
    if following.tag in (OPEN, "number"):
        return not is_pastime
    return around.takes_object and not (is_pastime and words.is_a(around.then.word, "timing"))
