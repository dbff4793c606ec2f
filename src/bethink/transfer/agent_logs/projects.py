"""The scope of a project. Git's files are read directly, as a hook has no time to start git."""

import hashlib
import os
import re
from pathlib import Path
from typing import NamedTuple

_KEPT = "bethink-scope"
_LONGEST = 180  # characters, which leaves room for a digest within the limit on a scope's name
_OF_A_PLACE = re.compile(rf"[\w.-]{{1,{_LONGEST}}}@[0-9a-f]{{8}}")
_ORIGIN = re.compile(
    r'^\s*\[remote "origin"\](?:(?!^\s*\[).)*?^\s*url\s*=\s*"?([^\s"]+)', re.MULTILINE | re.DOTALL
)
# scheme://login@host:port/path or login@host:path. A single letter before the colon is a drive.
_REMOTE = re.compile(
    r"(?:[\w+]+://(?:.*@)?(?P<url>[\w.-]+)(?::\d*)?/|(?:.*@)?(?P<scp>[\w.-]{2,}):(?!//))"
    r"/*(?P<path>[^?#@]+?)(?:\.git)?/*(?:[?#].*)?"
)


class Repository(NamedTuple):
    checkout: Path
    """The top of the working tree, which may be a worktree."""
    shared: Path
    """The git folder that all its worktrees have in common."""


def project_scope(folder: str | os.PathLike[str]) -> str:
    """The same for every subfolder and worktree of a repository.

    It is the origin, such as "github.com/acme/shop". Without one it is the name of the repository's
    folder with a digest of its path, such as "shop@1f0c9a2e". So it is for a folder outside any.
    """
    found = repository(folder)
    if found is None:
        return _of_a_place(_real(folder))
    if _OF_A_PLACE.fullmatch(kept := _text(found.shared / _KEPT)):
        return kept
    is_hidden = found.shared.name.startswith(".")  # .git, or the .bare beside some worktrees
    return _of_origin(found.shared) or _of_a_place(
        found.shared.parent if is_hidden else found.shared
    )


def keep_scope(folder: str | os.PathLike[str]) -> str:
    """The project's scope. One from a path is noted, to outlive a move or a first remote."""
    found, scope = repository(folder), project_scope(folder)
    if found and _OF_A_PLACE.fullmatch(scope) and os.access(found.shared, os.W_OK):
        note = found.shared / _KEPT
        if _text(note) != scope:
            note.write_text(f"{scope}\n", encoding="utf-8")
    return scope


def top(folder: str, project: str) -> str:
    """What paths begin with when the agent is in `folder`. A file is the same in every worktree."""
    found = repository(folder)
    return f"{found.checkout if found else project}{os.sep}"


def repository(folder: str | os.PathLike[str]) -> Repository | None:
    start, home = _real(folder), _real("~")
    for place in (start, *start.parents):
        if place == home != start:  # a repository of dotfiles does not own all that is below it
            break
        git = place / ".git"
        if (pointer := _text(git)).startswith("gitdir:"):
            git = place / pointer.removeprefix("gitdir:").strip()
        elif os.path.isdir(place / "objects") and os.path.isdir(place / "refs"):  # noqa: PTH112
            git = place
        if _text(git / "HEAD"):
            return Repository(place, _real(git / _text(git / "commondir")))
    return None


def _of_origin(shared: Path) -> str | None:
    origin = _ORIGIN.search(_text(shared / "config"))
    if not (remote := origin and _REMOTE.fullmatch(origin[1])):
        return None
    name = re.sub(r"[^\w.~/-]", "-", f"{remote['url'] or remote['scp']}/{remote['path']}".lower())
    return name if len(name) <= _LONGEST else f"{name[:_LONGEST]}-{_digest(name)}"


def _of_a_place(place: Path) -> str:
    name = re.sub(r"[^\w.-]+", "-", place.name.removesuffix(".git"))[:_LONGEST] or "root"
    return f"{name}@{_digest(os.path.normcase(place))}"


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:8]


def _real(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.realpath(os.path.expanduser(path)))  # noqa: PTH111 - which never raises


def _text(path: Path) -> str:
    """Empty unless it is a file that can be read: git too takes that for no repository."""
    is_readable = os.path.isfile(path) and os.access(path, os.R_OK)  # noqa: PTH113
    return os.fsdecode(path.read_bytes()).strip() if is_readable else ""
