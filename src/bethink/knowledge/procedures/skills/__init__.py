"""Reading and writing procedures in the Agent Skills format, as FOLDER/NAME/SKILL.md."""

import logging
import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from bethink.errors import InputError, prefix_errors, reading_from
from bethink.knowledge.procedures import drafts
from bethink.knowledge.procedures.definition import Definition, hash_content, to_content
from bethink.knowledge.procedures.skills import parser, writer
from bethink.nlp.text import decoding

logger = logging.getLogger("bethink")

_SKILL_FILE = "SKILL.md"
_VERSIONS_FOLDER = ".versions"  # It is hidden, so that an agent sees one skill of each name.
_IGNORED_FOLDERS = {".git", ".venv", "venv", "node_modules", "site-packages", "__MACOSX"}


def read_skills(path: str | os.PathLike[str]) -> list[Definition]:
    """Read a Markdown file, a skill's folder or a folder of skills, and return the definitions.

    A part comes before any composition that uses it.
    """
    with _explaining_os_errors(path, "read", "Check the path, and that you may read it."):
        return _parts_first([_read_skill(file) for file in _find_skill_files(Path(path))])


def write_skills(
    definitions: Iterable[Definition], folder: str | os.PathLike[str], *, overwrite: bool
) -> list[Path]:
    """Write the definitions as skills in a folder, and return the paths of their files.

    If a name has several versions, the last is the skill, and the others go in its `.versions`
    folder. Unless `overwrite` is true, nothing is written if any file exists with different
    content.
    """
    versions = _by_hash(definitions)
    last = {definition.name: hash for hash, definition in versions.items()}
    with _explaining_os_errors(
        folder, "written", "Choose a folder that you may write to, with free space."
    ):
        planned = {}
        for hash, definition in versions.items():
            skill_folder = Path(folder, definition.name)
            if last[definition.name] != hash:  # The format requires a folder with its name.
                skill_folder = skill_folder / _VERSIONS_FOLDER / hash[:12] / definition.name
            planned[_skill_file_in(skill_folder) or skill_folder / _SKILL_FILE] = (
                writer.render_skill(definition).encode()
            )
        changed = {file: data for file, data in planned.items() if _existing_content(file) != data}
        if not overwrite and (conflict := next(filter(Path.exists, changed), None)):
            raise InputError(
                f"{conflict} exists with different content. Overwrite it, or choose another folder."
            )
        for file, data in changed.items():
            _write_atomically(file, data)
    return list(planned)


def _find_skill_files(path: Path) -> list[Path]:
    """Return the skill files at or below a path, with a skill's older versions before it."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    if not path.is_dir():
        if not path.is_file() or path.suffix.lower() not in (".md", ".markdown"):
            raise InputError(f"{path} is not a Markdown file. Give a {_SKILL_FILE}, or its folder.")
        return [path]
    found, seen, pending = [], set(), [path]
    while pending:
        folder = pending.pop()
        if (real := folder.resolve()) in seen:  # Skills are often installed as links.
            continue
        seen.add(real)
        if skill := _skill_file_in(folder):
            found += [*sorted(folder.glob(f"{_VERSIONS_FOLDER}/*/*/{_SKILL_FILE}")), skill]
        else:
            children = sorted(folder.iterdir(), reverse=True)
            pending += [c for c in children if c.name not in _IGNORED_FOLDERS and c.is_dir()]
    if not found:
        raise InputError(
            f"{path} contains no {_SKILL_FILE}. Give a folder of skills, or a Markdown file."
        )
    return found


def _skill_file_in(folder: Path) -> Path | None:
    children = sorted(folder.iterdir()) if folder.is_dir() else []
    return next((child for child in children if _is_skill_file(child) and child.is_file()), None)


def _is_skill_file(file: Path) -> bool:
    return file.name.lower() == _SKILL_FILE.lower()


def _read_skill(file: Path) -> Definition:
    with reading_from(file), file.open("rb") as stream, prefix_errors(str(file)):
        if decoding.is_binary(stream):
            raise InputError("This is not text. Save the skill as Markdown, in UTF-8.")
        with decoding.open_text(stream) as decoded:
            text = decoded.read(drafts.MAX_INPUT_CHARS + 1)
        name = file.parent.resolve().name if _is_skill_file(file) else file.stem
        definition = parser.parse_skill(text, name)
    if _is_skill_file(file) and (bundled := _bundled_names(file)):
        logger.warning(
            "%s: only this file is stored, and not %s. Keep those where the steps can find them.",
            file,
            ", ".join(bundled),
        )
    return definition


def _bundled_names(file: Path) -> list[str]:
    """Return the names of the files and folders that come with a skill and are not imported."""
    return [
        f"{child.name}/" if child.is_dir() else child.name
        for child in sorted(file.parent.iterdir())
        if not _is_skill_file(child) and not child.name.lower().startswith((".", "licen", "readme"))
    ]


def _parts_first(definitions: list[Definition]) -> list[Definition]:
    """Order definitions so that each part comes before the compositions that use it.

    Older versions come first, so that saving in this order leaves the last version of a name
    current. A part whose file was edited has another hash, and is found by its name.
    """
    versions = _by_hash(definitions)
    last = {definition.name: hash for hash, definition in versions.items()}
    ordered: dict[str, Definition] = {}
    older = [hash for hash, definition in versions.items() if last[definition.name] != hash]
    older.sort(key=lambda hash: bool(versions[hash].parts))
    visited, pending = set(), [*older, *versions][::-1]
    while pending:
        hash = pending.pop()
        if hash in visited:
            ordered.setdefault(hash, versions[hash])
            continue
        visited.add(hash)
        parts = [p.hash if p.hash in versions else last.get(p.name) for p in versions[hash].parts]
        pending += [hash, *(part for part in reversed(parts) if part and part not in visited)]
    return list(ordered.values())


def _by_hash(definitions: Iterable[Definition]) -> dict[str, Definition]:
    """Return the definitions by hash. One that is given twice takes the later position."""
    found: dict[str, Definition] = {}
    for definition in definitions:
        hash = hash_content(to_content(definition))
        found.pop(hash, None)
        found[hash] = definition
    return found


def _existing_content(file: Path) -> bytes | None:
    """Return a file's content with LF line endings, which Git may have changed, or else None."""
    return file.read_bytes().replace(b"\r\n", b"\n") if file.is_file() else None


def _write_atomically(file: Path, data: bytes) -> None:
    """Write a file by way of a temporary one, so that a failure leaves the old file whole."""
    file.parent.mkdir(parents=True, exist_ok=True)
    temporary = file.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with temporary.open("xb") as stream:
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())
        temporary.replace(file)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def _explaining_os_errors(path: str | os.PathLike[str], verb: str, remedy: str) -> Iterator[None]:
    """Raise any `OSError` as an `InputError` that names the path and the remedy."""
    try:
        yield
    except OSError as error:
        cause = error.strerror or error
        raise InputError(
            f"{error.filename or path} cannot be {verb} ({cause}). {remedy}"
        ) from error
