"""What the word lists say of a word: its classes, and the verb that it may be a form of."""

import re
import tomllib
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

from bethink.nlp.text.caches import cached
from bethink.nlp.text.lexicon import relations_by_word, word_rows, word_set
from bethink.nlp.text.terms import stem

LISTS = {
    "job": "jobs",
    "animal": "animals",
    "language": "languages",
    "condition": "conditions",
    "activity": "activities",
    "goods": "goods",
    "software": "software",
    "place": "places",
}
_PLURALS = {
    "children": "child",
    "mice": "mouse",
    "geese": "goose",
    "wives": "wife",
    "people": "person",
}


class VerbForm(NamedTuple):
    lemma: str
    forms: frozenset[str]
    """Of base, s, past, participle and ing."""


@cache
def grammar() -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath("grammar.toml").read_text("utf-8"))


@cache
def of(name: str, *others: str) -> frozenset[str]:
    """The words of some classes in grammar.toml, or of the long lists."""
    if others:
        return of(name) | of(*others)
    if name in LISTS:
        return word_set(LISTS[name]) | (of("habit") if name == "activity" else set())
    return frozenset(grammar()["classes"][name].split())


@cached(1 << 15)
def is_a(word: str, *names: str) -> bool:
    listed = of(*names)
    return word in listed or singular(word) in listed


@cache
def inverted(section: str) -> dict[str, str]:
    """A section of grammar.toml, by word."""
    return {word: key for key, listed in grammar()[section].items() for word in listed.split()}


@cache
def nouns() -> frozenset[str]:
    """The common nouns. Places, languages and software are names."""
    kinds = (of(name) for name in ("job", "animal", "condition", "activity", "goods", "diet"))
    return word_set("nouns").union(relations_by_word(), inverted("attributes"), *kinds)


@cache
def table(name: str) -> list[list[list[str]]]:
    """The rows of a file beside this one: cells between bars, and the words in each."""
    lines = files(__package__).joinpath(name).read_text("utf-8").splitlines()
    return [
        [cell.split() for cell in line.split("|")] for line in lines if line[:1] not in ("", "#")
    ]


@cache
def phrases() -> dict[str, dict[str, list[list[str]]]]:
    """The listed entries of several words, by their first and their second, longest first."""
    listed = nouns().union(
        inverted("tags"), *map(of, LISTS), of("fiction"), of("passion"), of("slips")
    )
    found: dict[str, dict[str, list[list[str]]]] = {}
    for parts in sorted((e.split("_") for e in listed if "_" in e), key=len, reverse=True):
        found.setdefault(parts[0], {}).setdefault(parts[1], []).append(parts)
    return found


@cached(1 << 15)
def singular(word: str) -> str:
    if word in _PLURALS or not word.endswith("s") or word.endswith("ss"):
        return _PLURALS.get(word, word)
    guesses = (word[:-1], word[:-2], f"{word[:-3]}y") if word.endswith("es") else (word[:-1],)
    return next((guess for guess in guesses if guess in nouns()), word)


def is_plural(word: str) -> bool:
    return singular(word) != word


@cached(1 << 15)
def is_noun(word: str) -> bool:
    return word in nouns() or singular(word) in nouns()


@cached(1 << 15)
def is_adjective(word: str) -> bool:
    listed = word_set("adjectives")
    if word in listed or word in of("colour"):
        return True
    bare = re.sub("(?:er|est)$", "", word)
    graded = bare != word and not listed.isdisjoint((bare, f"{bare}e", f"{bare[:-1]}y", bare[:-1]))
    return graded and not is_noun(word)


@cached(1 << 15)
def is_ordinary(word: str) -> bool:
    """False for what can only be a name, a rare word or a slip of the keys."""
    verb = as_verb(word)
    is_verb = verb is not None and verb.lemma in _verbs()
    return is_verb or is_noun(word) or is_adjective(word) or word in inverted("tags")


@cached(1 << 15)
def as_verb(word: str) -> VerbForm | None:
    if word in _irregular():
        return _irregular()[word]
    if word in _verbs():
        return VerbForm(word, frozenset({"base"}))
    for ending, forms in (("ing", {"ing"}), ("ed", {"past", "participle"}), ("s", {"s"})):
        if word.endswith(ending) and len(bare := word.removesuffix(ending)) > 1:
            listed = next((each for each in _lemmas(bare, ending) if each in _verbs()), None)
            if listed or (ending != "s" and len(bare) > 3 and not is_noun(word)):
                return VerbForm(listed or bare, frozenset(forms))
    return None


@cached(1 << 12)
def pastime(word: str) -> str | None:
    """The one that a verb or its doer names: "swim", "swimmer" and "guitarist"."""
    bare = word.removesuffix("ist").removesuffix("er")
    guesses = (word, bare, bare[:-1], f"{bare}e", f"{bare}o") if bare != word else (word,)
    return next(filter(None, (_activities().get(stem(each)) for each in guesses)), None)


@cache
def _activities() -> dict[str, str]:
    return {stem(word): word for word in sorted(of("activity"), key=lambda word: (len(word), word))}


def _lemmas(bare: str, ending: str) -> tuple[str, ...]:
    if ending == "s":
        return bare, bare.removesuffix("e"), re.sub("ie$", "y", bare)
    doubled = bare[:-1] if bare[-1] == bare[-2] else bare
    spelled = re.sub("i$", "y", bare) if ending == "ed" else re.sub("y$", "ie", bare)
    is_short = re.fullmatch("[^aeiou]*[aeiou][^aeiouwxy]", bare)  # "hoping" is not of "hop"
    return (f"{bare}e", bare) if is_short else (bare, f"{bare}e", doubled, spelled)


@cache
def _verbs() -> frozenset[str]:
    return word_set("verbs").union(
        grammar()["auxiliaries"], (row[0] for row in word_rows("conjugations"))
    )


@cache
def _irregular() -> dict[str, VerbForm]:
    listed = [
        (base, {"base": base, "past": past, "participle": participle})
        for base, past, participle in word_rows("conjugations")
    ]
    listed += [("bear", {"participle": "born"}), ("have", {"participle": "had"})]
    found: dict[str, VerbForm] = {}
    for lemma, table in (*listed, *grammar()["auxiliaries"].items()):
        for form, spellings in table.items():
            for word in spellings.replace("/", " ").split():
                known = found.get(word)
                if known is None or known.lemma == lemma:
                    found[word] = VerbForm(
                        lemma, frozenset({form, *(known.forms if known else ())})
                    )
    return found
