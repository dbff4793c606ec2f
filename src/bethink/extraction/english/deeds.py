"""A verb with its arguments, as a value: "run a marathon", "hiking in the Alps"."""

from bethink.extraction.english import words
from bethink.extraction.english.clauses import Argument, Clause
from bethink.extraction.english.phrases import text_of

_LONGEST = 6  # words


def governed(clause: Clause) -> str | None:
    """The deed that stands for the clause's object."""
    child = clause.child
    return (
        deed(child) if child and child.is_dependent and not (clause.objects or child.link) else None
    )


def deed(clause: Clause) -> str | None:
    """With as many arguments as fit. None if the first of them leans on the conversation."""
    if clause.verb is None or clause.is_a("mental"):
        return None
    said = [text_of(clause.verb.chain[-1:]), *clause.particles]
    arguments = [
        each for each in clause.arguments if each.slot != "front" and each.phrase.tag != "time"
    ]
    for position, argument in enumerate(arguments):
        more = _words(argument)
        if not more or len(said + more) > _LONGEST or (argument.slot == "of" and not position):
            return " ".join(said) if position else None
        said += more
    return " ".join(said) if arguments or words.pastime(clause.lemma) else None


def _words(argument: Argument) -> list[str]:
    phrase = argument.phrase
    is_anothers = phrase.owner is not None and phrase.possessive in ("", "your")
    is_pointed = phrase.pronoun or phrase.determiner in ("this", "that", "these", "those")
    if argument.joint or is_anothers or is_pointed or phrase.is_a("vague"):
        return []
    preposition = "" if argument.slot in ("object", "when") else argument.slot
    return f"{preposition} {phrase.determiner} {phrase.possessive} {phrase.text}".replace(
        "_", " "
    ).split()
