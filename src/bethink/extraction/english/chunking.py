"""Gather tagged tokens into noun phrases and verb groups. The other tokens stand between them."""

from collections.abc import Sequence
from dataclasses import replace

from bethink.extraction.english.phrases import Item, Phrase, Verb, word_of
from bethink.extraction.english.tagging import NOMINAL, VERBAL
from bethink.extraction.english.tokens import Token


def chunk(tokens: Sequence[Token]) -> list[Item]:
    items: list[Item] = []
    position = 0
    while position < len(tokens):
        item, position = _READERS.get(tokens[position].tag, _token)(tokens, position)
        items.append(item)
        if isinstance(item, Phrase) and len(items) > 2:
            _attach_name(items, item, tokens[position] if position < len(tokens) else None)
    return items


def _token(tokens: Sequence[Token], start: int) -> tuple[Item, int]:
    return tokens[start], start + 1


def _alone(tokens: Sequence[Token], start: int) -> tuple[Item, int]:
    return Phrase([tokens[start]]), start + 1


def _verb(tokens: Sequence[Token], start: int) -> tuple[Item, int]:
    is_infinitive = tokens[start].tag == "to"
    end, last = start + 1, tokens[start]
    for position in range(start + 1, len(tokens)):
        token = tokens[position]
        helps = last.tag != "verb" or (last.lemma == "get" and token.form == "participle")
        if helps and token.tag in ("verb", "auxiliary") and token.form not in ("s", "past"):
            end, last = position + 1, token
        elif not helps or token.tag not in ("adverb", "negation"):
            break
    if last.tag == "to":
        return last, start + 1
    return Verb(tokens[start + is_infinitive : end], is_infinitive=is_infinitive), end


def _phrase(tokens: Sequence[Token], start: int) -> tuple[Item, int]:
    phrase, position = Phrase([]), start
    while position < len(tokens):
        token = tokens[position]
        following = tokens[position + 1].tag if position + 1 < len(tokens) else ""
        if token.tag == "determiner" and not phrase.tokens:
            phrase.determiner = token.word
        elif token.tag == "possessive" and not phrase.tokens:
            phrase = Phrase(
                [], phrase.determiner * (phrase.determiner == "one_of"), Phrase([token])
            )
        elif token.tag == "genitive" and phrase.tokens:
            phrase = Phrase([], owner=_with_name(phrase))
        elif _continues(phrase, token, following):
            phrase.tokens.append(token)
        elif token.tag != "adverb" or phrase.tokens or position == start:
            break
        position += 1
    if phrase.tokens:
        return _with_name(phrase), position
    return (phrase.owner or tokens[start]), max(position, start + 1)


_READERS = {
    **dict.fromkeys((*VERBAL, "to"), _verb),
    **dict.fromkeys((*NOMINAL, "determiner", "possessive"), _phrase),
    **dict.fromkeys(("pronoun", "time"), _alone),
}


def _continues(phrase: Phrase, token: Token, following: str) -> bool:
    if not phrase.tokens:
        is_attribute = token.tag == "time" and not phrase.is_bare and following == "noun"
        return is_attribute or token.tag in NOMINAL
    if token.word in ("of", "&"):  # inside a name: the University of Leeds
        return (phrase.tag == "name" or phrase.is_a("academy")) and following == "name"
    if token.word == ".":
        return phrase.is_a("titles")
    if token.tag not in NOMINAL:
        return False
    opens_clause = token.tag == "name" and phrase.is_a("sureness", "surmise")
    if opens_clause or (phrase.tag == "name" and token.word == "home"):
        return False
    if phrase.tag == "adjective":
        return True
    if token.tag == "adjective" and phrase.tag != "number":
        return token.word == "old" or following in NOMINAL
    counts_something_else = token.tag == "number" and token.word.isalpha() and following in NOMINAL
    return not (counts_something_else and phrase.tag == "noun")


def _with_name(phrase: Phrase) -> Phrase:
    """Part "sister Ines" into the noun and the name."""
    if len(phrase.tokens) == 1 or phrase.is_a("animal"):
        return phrase
    for cut in range(1, len(phrase.tokens)):
        if phrase.tokens[cut - 1].tag != "noun":
            continue
        noun, rest = Phrase(phrase.tokens[:cut]), phrase.tokens[cut:]
        is_name = all(token.is_namelike or token.word == "." for token in rest)
        is_sure = rest[0].tag == "name" or not noun.is_a("job") or noun.relation is not None
        if _can_be_named(noun) and is_name and is_sure:
            return Phrase(noun.tokens, phrase.determiner, phrase.owner, rest)
    return phrase


def _can_be_named(phrase: Phrase) -> bool:
    return phrase.relation is not None or phrase.is_a("animal", "job")


def _is_introduced(phrase: Phrase) -> bool:
    """After "a new firm", "another school" and "a new favourite film", the name is awaited."""
    is_other = phrase.has("other") or phrase.determiner == "another"
    return is_other and (phrase.is_a("firm", "academy") or "favorite" in phrase.words)


def _attach_name(items: list[Item], last: Phrase, following: Token | None) -> None:
    """Join "my sister, Ines", "Ines, my sister" and "a firm called Norvane" into one phrase."""
    link = items[-2]
    at = -4 if isinstance(link, Verb) and word_of(items[-3]) == "," and len(items) > 3 else -3
    first = items[at]
    if not isinstance(first, Phrase) or first.pronoun or last.pronoun:
        return
    if isinstance(link, Verb):
        is_naming = [each.word for each in link.chain] in (["called"], ["named"])
        is_noun = first.tag == "noun" and (first.owner is None or first.is_a("animal"))
        if is_naming and is_noun and last.is_bare:
            first.name, items[at:] = last.tokens, [first]
    elif word_of(link) in (",", "and") and first.name and first.is_plural and last.is_name:
        items[-1] = replace(first, name=last.tokens)  # "my sons Theo and Max"
    elif word_of(link) in (",", "(", "-", "—", ":"):
        noun, name = (last, first) if first.is_name else (first, last)
        is_closed = following is None or following.tag in ("mark", "conjunction", "preposition")
        is_someones = noun.owner is not None or (
            noun is first and (noun.determiner or noun.is_plural)
        )
        is_introduced = noun is first and _is_introduced(noun)
        is_nameable = (is_someones and _can_be_named(noun)) or is_introduced
        if is_closed and is_nameable and not noun.name and name.is_name:
            noun.name, items[at:] = name.tokens, [noun]
