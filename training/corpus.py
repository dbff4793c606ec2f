"""Load the labelled messages: our own, the public ones that we labelled, and the first 5,000.

`LABELS.md` describes the format. A file in `public/` has a digest in place of each message, and
offsets in place of words, so the text itself must come from the data folder.
"""

import hashlib
import json
import lzma
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from bethink.extraction.reader.marks import FLAGS, Kind, Mark, Words
from bethink.extraction.reader.windows import Context, choose_context
from bethink.nlp.text.passages import split_sentences

FOLDER = Path(__file__).parent
DATA_FILES = ("facts-train.jsonl", "facts-dev.jsonl", "talk-unlabelled.jsonl.xz")
OPTIONAL_CHANCE = 0.45
"""The target for a fact that a careful reader could as well leave out."""

_TURN = re.compile(r"([A-Z]|bot)> ")
_OFFSETS = re.compile(r"@(-?\d+)\.\.(-?\d+)")
_SUBJECTS = {"I": "speaker", "project": "project"}
_OLD_KINDS = {"statement": "s", "change": "c", "ending": "e", "hedged": "h"}
_NAMED = re.compile(r"([a-z -]+?),? (?:(?:named|called|name is) (.+)|([A-Z].*))")


@dataclass
class Example:
    """A message with its labels. A mark's `chance` is the target that the model is trained to."""

    source: str
    text: str
    context: Context
    marks: list[Mark] = field(default_factory=list)
    flags: dict[str, list[Words]] = field(default_factory=lambda: {name: [] for name in FLAGS})
    has_only_facts: bool = False
    """Whether its events, dates and flags were never labelled, and so are not trained on."""

    def words(self, place: Words) -> str:
        """Return the words at a place in the message or its context."""
        shift = len(self.context.text) + 1
        return f"{self.context.text}\n{self.text}"[place.start + shift : place.end + shift]


def load_examples(data: Path) -> list[Example]:
    """Return all the labelled messages. `data` is the folder with the public text."""
    own = [each for path in sorted(FOLDER.glob("messages/*.txt")) for each in read_messages(path)]
    return [*own, *_read_public(data), *read_fact_rows(data / "facts-train.jsonl")]


def load_calibration_examples(data: Path) -> list[Example]:
    """Return the labelled messages whose terms allow calibrating on them, but not training."""
    return list(read_fact_rows(data / "facts-dev.jsonl"))


def read_messages(path: Path) -> Iterator[Example]:
    """Yield the messages of a file that has their text."""
    before: tuple[str, str] | None = None
    for line in path.read_text(encoding="utf-8").split("\n"):
        if not line.strip() or line.startswith("# "):
            before = None
            continue
        text, _, labels = line.rpartition(" => ") if " => " in line else (line, "", "")
        turn = _TURN.match(text)
        text, quoted = _remove_brackets(text[turn.end() if turn else 0 :].replace("\\n", "\n"))
        if not turn or turn[1] != "bot":
            previous = Context(before[1], before[0] == turn[1]) if turn and before else Context()
            yield _label(path.stem.rstrip("-0123456789"), text, previous, labels, quoted)
        before = (turn[1], text) if turn else None


def read_fact_rows(path: Path) -> Iterator[Example]:
    """Yield the messages of a JSON Lines file that labels only facts."""
    for row in map(json.loads, path.read_text(encoding="utf-8").rstrip("\n").split("\n")):
        labels = " ;; ".join(map(_fact_label, row["facts"]))
        yield replace(label_row(row, labels), has_only_facts=True)


def read_unlabelled(data: Path) -> dict[str, dict[str, str]]:
    """Return the public messages by their digests."""
    with lzma.open(data / "talk-unlabelled.jsonl.xz", "rt", encoding="utf-8") as file:
        return {digest(row): row for row in map(json.loads, file)}


def digest(row: Mapping[str, str]) -> str:
    """Return the name by which a public message is labelled."""
    return hashlib.sha256(f"{row['before']}\n{row['text']}".encode()).hexdigest()[:12]


def label_row(row: Mapping[str, str], labels: str) -> Example:
    """Return a public message with the given labels."""
    return _label(row["source"], row["text"], Context(row["before"]), labels, [])


def _read_public(data: Path) -> Iterator[Example]:
    rows = read_unlabelled(data)
    for path in sorted(FOLDER.glob("public/*.txt")):
        for line in path.read_text(encoding="utf-8").splitlines():
            name, _, labels = line.partition(" => ")
            yield label_row(rows[name], labels)


def _fact_label(fact: Mapping[str, Any]) -> str:
    """Return a fact as a label. The JSON has a role and a name in one value: "sister Ines"."""
    attribute, value = fact["attribute"], fact["value"]
    if attribute in ("relation", "pets") and (named := _NAMED.fullmatch(value)):
        attribute, value = f"{attribute}:{named[1]}", named[2] or named[3]
    kind = _OLD_KINDS[fact["kind"]] + "?" * fact["optional"]
    return f"{fact['subject']}|{attribute}|{value}|{kind}"


def _remove_brackets(text: str) -> tuple[str, list[Words]]:
    """Return a text without the brackets around quoted words, and the places of those words."""
    matches = enumerate(re.finditer("⟦.*?⟧", text, re.DOTALL))
    quoted = [Words(each.start() - 2 * n, each.end() - 2 * n - 2) for n, each in matches]
    return re.sub("[⟦⟧]", "", text), quoted


def _label(source: str, text: str, previous: Context, labels: str, quoted: list[Words]) -> Example:
    example = Example(source, text, choose_context(text, previous))
    example.flags["quoted"] = quoted
    for label in filter(str.strip, labels.split(";;")):
        name, *fields = (each.strip() for each in label.split("|"))
        if name == "people":
            names = fields[0].split(",")
            example.flags["person"] += [w for each in names for w in _find(example, each.strip())]
        elif name == "quoted":
            quoted += _find(example, fields[0])
        elif len(fields) == 1:
            places = _find(example, fields[0])[:1]
            sentences = (Words(each.start, each.end) for each in split_sentences(text))
            example.flags[name] += [e for e in sentences if any(map(e.overlaps, places))]
        elif mark := _parse_mark(example, name, *fields):
            _add_mark(example, mark)
    return example


def _add_mark(example: Example, mark: Mark) -> None:
    """Add a mark. One that repeats the last for the next subject, as in "Ana and Bo", joins it."""
    last = example.marks[-1] if example.marks else None
    if last and isinstance(last.subject, Words) and isinstance(mark.subject, Words):
        is_joined = example.text[last.subject.end : mark.subject.start] == " and "
        if is_joined and last.value == mark.value:
            mark = replace(example.marks.pop(), subject=Words(last.subject.start, mark.subject.end))
    example.marks.append(mark)


def _parse_mark(
    example: Example, subject: str, attribute: str, value: str, kind: str, when: str = ""
) -> Mark | None:
    """Return the mark that a label describes, or None if the model cannot see its value."""
    attribute, _, qualifier = attribute.partition(":")
    places = _find(example, value)
    taken = [each.value for each in example.marks if each.attribute == attribute]
    if not places:
        return None
    place = next((each for each in places if each not in taken), places[0])

    def nearest(words: str) -> Words | None:
        return min(_find(example, words), key=lambda e: abs(e.end - place.start), default=None)

    who = "speaker" if attribute == "instructions" else _SUBJECTS.get(subject)
    return Mark(
        attribute,
        place,
        Kind(kind[0]),
        who or nearest(subject) or nearest(subject.split()[-1]) or "named",
        qualifier=nearest(qualifier),
        date=nearest(when.lstrip("> ")),
        is_future=when.startswith(">") or attribute == "plans",
        chance=OPTIONAL_CHANCE if kind.endswith("?") else 1.0,
    )


def _find(example: Example, words: str) -> list[Words]:
    """Return the places of some words in the speaker's own text, or else in the context."""
    if offsets := _OFFSETS.fullmatch(words):
        return [Words(int(offsets[1]), int(offsets[2]))]
    if not words:
        return []
    start = r"(?<![^\W_])" if words[0].isalnum() else ""
    for end in (r"(?![^\W_])", ""):
        pattern = re.compile(start + re.escape(words) + end, re.IGNORECASE)
        for text, shift in (
            (example.text, 0),
            (example.context.text, -len(example.context.text) - 1),
        ):
            places = (Words(m.start() + shift, m.end() + shift) for m in pattern.finditer(text))
            if own := [e for e in places if not any(map(e.overlaps, example.flags["quoted"]))]:
                return own
    return []
