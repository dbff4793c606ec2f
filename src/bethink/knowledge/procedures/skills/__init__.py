"""Procedures to and from Markdown in the Agent Skills format (SKILL.md)."""

import logging
import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from bethink.errors import InputError, at_place, reading_from
from bethink.knowledge.procedures import drafts
from bethink.knowledge.procedures.definition import Definition, address, content
from bethink.knowledge.procedures.skills import parser, writer
from bethink.nlp.text import decoding

# MERGED skills/folders: Skills on disk: FOLDER/NAME/SKILL.md.

logger = logging.getLogger("bethink")

_FILE = "SKILL.md"
_VERSIONS = ".versions"  # hidden, so that an agent is offered one skill of each name
_OF_OTHER_PROGRAMS = {".git", ".venv", "venv", "node_modules", "site-packages", "__MACOSX"}


def read(path: str | os.PathLike[str]) -> list[Definition]:
    """From a Markdown file, a skill's folder or a folder of skills. Parts come first."""
    with _translated(path, "read", "Check the path, and that you may read it."):
        return _parts_first([_read(file) for file in _files(Path(path))])


def write(
    definitions: Iterable[Definition], folder: str | os.PathLike[str], *, overwrite: bool
) -> list[Path]:
    """Of several versions of a name, the last is the skill, and the rest go in its .versions."""
    versions = _by_hash(definitions)
    last = {definition.name: hash for hash, definition in versions.items()}
    with _translated(folder, "written", "Choose a folder that you may write to, with free space."):
        planned = {}
        for hash, definition in versions.items():
            home = Path(folder, definition.name)
            if last[definition.name] != hash:  # the format wants a folder of the skill's name
                home = home / _VERSIONS / hash[:12] / definition.name
            planned[_skill_in(home) or home / _FILE] = writer.render(definition).encode()
        changed = {file: data for file, data in planned.items() if _held(file) != data}
        if not overwrite and (taken := next(filter(Path.exists, changed), None)):
            raise InputError(
                f"{taken} exists, and says something else. Overwrite it, or choose another folder."
            )
        for file, data in changed.items():
            _replace(file, data)
    return list(planned)


def _files(path: Path) -> list[Path]:
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    if not path.is_dir():
        if not path.is_file() or path.suffix.lower() not in (".md", ".markdown"):
            raise InputError(f"{path} is not a Markdown file. Give a {_FILE}, or its folder.")
        return [path]
    found, seen, waiting = [], set(), [path]
    while waiting:
        folder = waiting.pop()
        if (real := folder.resolve()) in seen:  # skills are often installed as links
            continue
        seen.add(real)
        if skill := _skill_in(folder):
            found += [*sorted(folder.glob(f"{_VERSIONS}/*/*/{_FILE}")), skill]
        else:
            children = sorted(folder.iterdir(), reverse=True)
            waiting += [c for c in children if c.name not in _OF_OTHER_PROGRAMS and c.is_dir()]
    if not found:
        raise InputError(f"{path} holds no {_FILE}. Give a folder of skills, or a Markdown file.")
    return found


def _skill_in(folder: Path) -> Path | None:
    children = sorted(folder.iterdir()) if folder.is_dir() else []
    return next((child for child in children if _is_skill(child) and child.is_file()), None)


def _is_skill(file: Path) -> bool:
    return file.name.lower() == _FILE.lower()


def _read(file: Path) -> Definition:
    with reading_from(file), file.open("rb") as stream, at_place(str(file)):
        if decoding.is_binary(stream):
            raise InputError("This is not text. Save the skill as Markdown, in UTF-8.")
        with decoding.opened(stream) as decoded:
            text = decoded.read(drafts.MAX_UNTIDY_CHARS + 1)
        name = file.parent.resolve().name if _is_skill(file) else file.stem
        definition = parser.parse(text, name)
    if _is_skill(file) and (bundled := _bundled(file)):
        logger.warning(
            "%s: only this file is stored, and not %s. Keep those where the steps can find them.",
            file,
            ", ".join(bundled),
        )
    return definition


def _bundled(file: Path) -> list[str]:
    return [
        child.name + "/" * child.is_dir()
        for child in sorted(file.parent.iterdir())
        if not _is_skill(child) and not child.name.lower().startswith((".", "licen", "readme"))
    ]


def _parts_first(definitions: list[Definition]) -> list[Definition]:
    """Older versions lead, so that saving in this order leaves the last of a name current.

    A part whose file was edited is known by its name.
    """
    versions = _by_hash(definitions)
    last = {definition.name: hash for hash, definition in versions.items()}
    ordered: dict[str, Definition] = {}
    older = [hash for hash, definition in versions.items() if last[definition.name] != hash]
    older.sort(key=lambda hash: bool(versions[hash].parts))
    opened, waiting = set(), [*older, *versions][::-1]
    while waiting:
        hash = waiting.pop()
        if hash in opened:
            ordered.setdefault(hash, versions[hash])
            continue
        opened.add(hash)
        parts = [p.hash if p.hash in versions else last.get(p.name) for p in versions[hash].parts]
        waiting += [hash, *(part for part in reversed(parts) if part and part not in opened)]
    return list(ordered.values())


def _by_hash(definitions: Iterable[Definition]) -> dict[str, Definition]:
    """One that is given twice takes the later place."""
    found: dict[str, Definition] = {}
    for definition in definitions:
        hash = address(content(definition))
        found.pop(hash, None)
        found[hash] = definition
    return found


def _held(file: Path) -> bytes | None:
    """Git may have changed the ends of lines, which changes nothing."""
    return file.read_bytes().replace(b"\r\n", b"\n") if file.is_file() else None


def _replace(file: Path, data: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as stream:
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def _translated(path: str | os.PathLike[str], verb: str, remedy: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = error.strerror or error
        raise InputError(
            f"{error.filename or path} cannot be {verb} ({cause}). {remedy}"
        ) from error
