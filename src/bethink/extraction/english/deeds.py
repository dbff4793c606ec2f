"""A verb with its arguments, as a value: "run a marathon", "hiking in the Alps"."""

from bethink.extraction.english import words
from bethink.extraction.english.clauses import Argument, Clause
from bethink.extraction.english.phrases import text_of

_LONGEST = 6  # words


def governed(clause: Clause) -> str | None:
    """The deed that stands for the clause's object."""
    child = clause.child if clause.opener not in ("that", "which", "relative") else None
    return (
        deed(child)
        if child and child.is_dependent and not (clause.objects or child.link or child.is_negated)
        else None
    )


def deed(clause: Clause) -> str | None:
    """With as many arguments as fit. None if the first of them leans on the conversation."""
    if clause.verb is None or clause.is_a("mental"):
        return None
    said = [text_of(clause.verb.chain[-1:]), *clause.true_particles]
    arguments = [
        each for each in clause.arguments if each.slot != "front" and each.phrase.tag != "time"
    ]
    for position, argument in enumerate(arguments):
        more = _words(argument, after_go=clause.lemma == "go")
        if not more or len(said + more) > _LONGEST or (argument.slot == "of" and not position):
            return " ".join(said) if position else None
        said += more
    return " ".join(said) if arguments or words.pastime(clause.lemma) else None


def _words(argument: Argument, *, after_go: bool) -> list[str]:
    phrase = argument.phrase
    is_anothers = phrase.owner is not None and phrase.possessive in ("", "your")
    is_pointed = phrase.pronoun or phrase.determiner in ("this", "that", "these", "those")
    leads_a_verb = argument.slot == "to" or (after_go and not phrase.is_a("activity"))
    is_verb = leads_a_verb and phrase.is_bare and phrase.tokens[0].tag == "noun"
    is_purpose = is_verb and words.as_verb(phrase.words[0]) and not phrase.is_a("destinations")
    leans = (
        is_anothers
        or is_pointed
        or phrase.is_a("vague")
        or (phrase.determiner and phrase.tag == "adjective")
    )
    if argument.joint not in ("", "and") or leans or is_purpose:
        return []
    preposition = argument.joint or ("" if argument.slot in ("object", "when") else argument.slot)
    said = f"{preposition} {phrase.determiner} {phrase.possessive} {phrase.text}"
    return said.replace("_", " ").split()
