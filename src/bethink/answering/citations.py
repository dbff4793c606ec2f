"""Which of the lines that it was shown a model has cited, in whatever style."""

import re
from collections.abc import Collection, Iterator, Sequence

from bethink.language import code
from bethink.llm.replies import as_text
from bethink.working import lines
from bethink.working.records import Citation, Context

_BRACKETED = re.compile(r"[\[【]([^\[\]【】]{1,300})[\]】]")
_NOUNS = ("citation", "line", "message", "source", "number", "ref", "seq", "id")
_NOUN = re.compile(rf"\b(?:{'|'.join(_NOUNS)})s?(?=[ #]*\d)|[#^()]", re.IGNORECASE)
_NUMBERS = re.compile(r"(\d{1,12})(?:\.0|[-–](\d{1,12}))?")
_JOINT = re.compile(r"(?:[\s,;]|\band\b)+")
_INLINE = re.compile(
    r"(\s?\()?\s?(?:(?<![\w)])\[|【)"
    r"(?P<inner>(?:[^\[\]【】]{1,200}:)?[#^]?\d+(?P<more>(?:[,;] ?\d+)*))[\]】](?(1)\))"
)
_CODE = re.compile(r"(`{1,3}+).+?\1", re.DOTALL)


class Shown:
    """The lines of one prompt. Nothing else can be cited."""

    def __init__(self, context: Context, home: str) -> None:
        self._own = {each.seq: each for each in context.citations if each.scope == home}
        self._by_scope = {
            lines.cite(each.scope, each.seq, "")[1:-1]: each for each in context.citations
        }

    def listed(self, given: object) -> list[Citation]:
        """Models write 41, "[41][7]", "41, 7", "line 41", "41-43" and {"id": 41}."""
        found: list[Citation] = []
        for item in given if isinstance(given, list) else [given]:
            named = [item.get(noun) for noun in _NOUNS] if isinstance(item, dict) else item
            text = as_text(named)
            for label in _BRACKETED.findall(text) or [text]:
                found += filter(None, self._named(label))
        return found

    def taken_from(self, answer: str, listed: Collection[Citation]) -> tuple[str, list[Citation]]:
        """The answer without the citations in it, and those.

        What is none must not pass for a source, and may be part of the answer, as in "[2, 3]".
        The subscripts and lists of code are left as they are.
        """
        found: list[Citation] = []
        spans = [each.span() for each in _CODE.finditer(answer)]

        def taken(match: re.Match[str]) -> str:
            if _is_code(match, spans):
                return match[0]
            named = list(self._named(match["inner"]))
            if not named or not all(e and (e in listed or not match["more"]) for e in named):
                return match[0].translate(str.maketrans("[]【】", "⟦⟧⟦⟧"))
            found.extend(filter(None, named))
            return ""

        return _INLINE.sub(taken, answer).strip(), found

    def _named(self, label: str) -> Iterator[Citation | None]:
        """None for a line that was not shown. Prose names none: "2 cats" is not line 2."""
        if whole := self._by_scope.get(label.strip()):  # a scope's name may have spaces
            yield whole
            return
        parts = [part for part in _JOINT.split(_NOUN.sub(" ", label)) if part]
        if not all(_NUMBERS.fullmatch(part) or part in self._by_scope for part in parts):
            return
        for part in parts:
            if not (numbers := _NUMBERS.fullmatch(part)):
                yield self._by_scope[part]
            elif numbers[2]:
                span = range(int(numbers[1]), int(numbers[2]) + 1)
                if span.start in self._own and span.stop - 1 in self._own:
                    yield from (each for seq, each in self._own.items() if seq in span)
            else:
                yield self._own.get(int(numbers[1]))


def _is_code(match: re.Match[str], code_spans: Sequence[tuple[int, int]]) -> bool:
    start, end = match.start("inner") - 1, match.end("inner") + 1
    in_code = any(first < start < last for first, last in code_spans)
    return match.string[start] == "[" and code.is_syntax(match.string, start, end, in_code=in_code)
