"""Project talk: "the API is on port 8080", "we moved it to port 8443", "the deadline is 3 May"."""

from itertools import product

from bethink.extraction.english import aspect, words
from bethink.extraction.english.clauses import Argument, Clause
from bethink.extraction.english.discourse import Referent
from bethink.extraction.english.kinds import Slot
from bethink.extraction.english.notes import Page
from bethink.extraction.english.phrases import Phrase, text_of
from bethink.extraction.english.stance import Stance
from bethink.knowledge.beliefs.attributes import attribute_key
from bethink.knowledge.beliefs.entities import PROJECT


def read(page: Page, clause: Clause, stance: Stance) -> bool:
    is_change = clause.is_a("adjusting") and stance.tense != "present"
    if not (is_change or clause.is_a("holding")) or not page.discourse.speaker:
        return False
    told = aspect.told("begins" if is_change else "state", clause, stance)
    holders = (clause.objects * is_change or clause.subjects)[:1]
    slots = ("to",) if is_change else ("object", "when", "on", "at", "in", "to")
    values = [each for each in clause.arguments if each.slot in slots and not each.joint]
    for phrase, argument in product(holders, values):
        found = _setting(Slot(phrase, "", clause, page.discourse).meant, argument)
        if told and found:
            name, attribute, value = found
            if argument.phrase.tag == "time":  # the value, then, and not the day of the change
                told = told._replace(days=None)
            source = page.discourse[phrase] or Referent("")
            return page.claim(source.called(name), attribute, value, told)
    return False


def _setting(holder: Phrase, argument: Argument) -> tuple[str, str, str] | None:
    """The entity, the attribute and the value."""
    value = argument.phrase
    is_ours = holder.determiner in ("", "the") and holder.possessive in ("", "our", "my")
    if holder.pronoun or value.pronoun or not is_ours or (holder.owner and not holder.possessive):
        return None
    label, *rest = value.tokens
    is_labelled = rest and label.word in words.of("setting") and not value.is_indefinite
    if is_labelled and rest[0].tag in ("number", "name"):
        return holder.without("novelty").text, label.word, text_of(rest)
    is_name = value.is_name and not value.is_a("software") and argument.slot not in ("in", "at")
    is_exact = label.tag in ("number", "time") or is_name
    if not is_exact or holder.head not in words.of("setting") or holder.possessive == "my":
        return None
    named = [each for each in holder.without("novelty").tokens if each.word != PROJECT]
    part = Phrase(named[:-1])
    if part.tokens and (part.is_a("project") or part.tag == "name"):
        return part.text, attribute_key(holder.head), value.text
    return PROJECT, attribute_key("_".join(each.word for each in named)), value.text
