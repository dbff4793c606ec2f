"""Put arguments in the places of parameters, and the other way round."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

from bethink import limits
from bethink.errors import InputError
from bethink.procedural.definition import Definition, Part, Step

PARAMETER = r"[^\W\d]\w{0,63}"
MOST_CHARACTERS = 1_000_000

_PLACE = re.compile(rf"(?<!\$)\{{({PARAMETER})\}}")  # ${HOME} is a shell's


def complete(definition: Definition, given: object, *, strictly: bool = True) -> dict[str, Any]:
    """The arguments with their defaults. Unless `strictly`, some may still be missing."""
    if not isinstance(given, Mapping | None):
        raise InputError(f"The arguments must be a dict, not {given!r:.40}.")
    limits.check("dict of arguments", given, MOST_CHARACTERS)
    arguments, known = {**definition.defaults, **(given or {})}, definition.parameters
    if stray := [name for name in arguments if name not in known]:
        raise InputError(
            f"{definition.name} has no parameter {stray[0]!r}. "
            f"It has: {', '.join(known) or 'none'}."
        )
    if strictly and (missing := [name for name in known if name not in arguments]):
        raise InputError(f"{definition.name} needs arguments for: {', '.join(missing)}.")
    return arguments


def check_filling(definition: Definition, arguments: Mapping[str, Any]) -> None:
    """Before any is put in: parts that each hand on `{x}{x}` would double it at every level."""
    templates = [*definition.preconditions, *(str(part.arguments) for part in definition.parts)]
    templates += (f"{step.text} {step.arguments}" for step in definition.steps)
    used = Counter(name for text in templates for name in places(text) if name in arguments)
    if sum(len(str(arguments[name])) * times for name, times in used.items()) > MOST_CHARACTERS:
        raise InputError(
            f"The arguments would add over {MOST_CHARACTERS:,} characters to {definition.name}. "
            "Pass a path or a name in the place of long content."
        )


def for_part(
    part: Part, pinned: Definition, whole: Definition, outer: Mapping[str, Any]
) -> dict[str, Any]:
    """An argument that is made of one that the composition lacks is lacking too."""
    lacking = whole.parameters.keys() - outer.keys()
    own = {n: v for n, v in part.arguments.items() if lacking.isdisjoint(places(str(v)))}
    inherited = (pinned.parameters.keys() & outer.keys()) - part.arguments.keys()
    return {name: outer[name] for name in inherited} | dict(filled(own, outer))


def bound(step: Step, arguments: Mapping[str, Any]) -> Step:
    return Step(in_text(step.text, arguments), step.tool, filled(step.arguments, arguments))


def filled(value: Any, arguments: Mapping[str, Any]) -> Any:
    """A string that is one parameter and no more takes its argument as it is, of any type."""
    if isinstance(value, Mapping):
        return {key: filled(item, arguments) for key, item in value.items()}
    if isinstance(value, list):
        return [filled(item, arguments) for item in value]
    if not isinstance(value, str):
        return value
    whole = _PLACE.fullmatch(value)
    return arguments[whole[1]] if whole and whole[1] in arguments else in_text(value, arguments)


def in_text(text: str, arguments: Mapping[str, Any]) -> str:
    """In one pass, so that an argument is never searched for parameters. Other braces stay."""
    return _PLACE.sub(lambda found: str(arguments.get(found[1], found[0])), text)


def places(text: str) -> list[str]:
    return _PLACE.findall(text)


def abstracted(value: Any, examples: Mapping[str, Any]) -> Any:
    """With a parameter wherever its example stands whole."""
    for name, example in examples.items():
        if type(value) is type(example) and value == example:
            return f"{{{name}}}"
    if isinstance(value, Mapping):
        return {key: abstracted(item, examples) for key, item in value.items()}
    if isinstance(value, list):
        return [abstracted(item, examples) for item in value]
    names = {str(example): name for name, example in examples.items() if str(example)}
    if not isinstance(value, str) or not names:
        return value
    longest_first = "|".join(map(_standing_whole, sorted(names, key=len, reverse=True)))
    return re.sub(longest_first, lambda found: f"{{{names[found[0]]}}}", value)


def _standing_whole(text: str) -> str:
    before = r"(?<![^\W_])(?<!\$)" if text[0].isalnum() else r"(?<!\$)"
    return before + re.escape(text) + (r"(?![^\W_])" if text[-1].isalnum() else "")
