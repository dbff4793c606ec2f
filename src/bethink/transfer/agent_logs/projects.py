"""Work out the scope of a project from its folder.

Git's files are read directly, because a hook has no time to start git.
"""

import hashlib
import os
import re
from pathlib import Path
from typing import NamedTuple

_PINNED_SCOPE_FILE = "bethink-scope"
_MAX_NAME_CHARS = 180  # This leaves room for a digest within the limit on a scope's name.
_PATH_SCOPE = re.compile(rf"[\w.-]{{1,{_MAX_NAME_CHARS}}}@[0-9a-f]{{8}}")
_ORIGIN_URL = re.compile(
    r'^\s*\[remote "origin"\](?:(?!^\s*\[).)*?^\s*url\s*=\s*"?([^\s"]+)', re.MULTILINE | re.DOTALL
)
# Matches scheme://login@host:port/path and login@host:path. One letter and a colon is a drive.
_REMOTE = re.compile(
    r"(?:[\w+]+://(?:.*@)?(?P<url>[\w.-]+)(?::\d*)?/|(?:.*@)?(?P<scp>[\w.-]{2,}):(?!//))"
    r"/*(?P<path>[^?#@]+?)(?:\.git)?/*(?:[?#].*)?"
)


class Repository(NamedTuple):
    """The location of a git repository."""

    checkout: Path
    """The root of the working tree, which may be a linked worktree."""
    common_dir: Path
    """The git folder that all the repository's worktrees share."""


def project_scope(folder: str | os.PathLike[str]) -> str:
    """Return the folder's scope, which is the same in every subfolder and worktree of a repository.

    The scope is the repository's origin, such as "github.com/acme/shop". Without an origin, or
    outside any repository, it is the folder's name with a digest of its path, such as
    "shop@1f0c9a2e".
    """
    found = find_repository(folder)
    if found is None:
        return _scope_from_path(_real_path(folder))
    if _PATH_SCOPE.fullmatch(pinned := _read_text(found.common_dir / _PINNED_SCOPE_FILE)):
        return pinned
    # It is .git, or the .bare folder beside some worktrees.
    is_hidden = found.common_dir.name.startswith(".")
    return _scope_from_origin(found.common_dir) or _scope_from_path(
        found.common_dir.parent if is_hidden else found.common_dir
    )


def pin_project_scope(folder: str | os.PathLike[str]) -> str:
    """Return the project's scope, and save it in the git folder if it was made from a path.

    The saved scope stays in use when the repository is moved, or gets its first remote.
    """
    found, scope = find_repository(folder), project_scope(folder)
    if found and _PATH_SCOPE.fullmatch(scope) and os.access(found.common_dir, os.W_OK):
        pin_file = found.common_dir / _PINNED_SCOPE_FILE
        if _read_text(pin_file) != scope:
            pin_file.write_text(f"{scope}\n", encoding="utf-8")
    return scope


def path_prefix(folder: str, project: str) -> str:
    """Return the prefix to remove from file paths while the agent is working in `folder`.

    It is the root of the checkout, so that a file has the same path in every worktree.
    """
    found = find_repository(folder)
    return f"{found.checkout if found else project}{os.sep}"


def find_repository(folder: str | os.PathLike[str]) -> Repository | None:
    """Return the git repository that contains the folder, or None if there is none."""
    start, home = _real_path(folder), _real_path("~")
    for path in (start, *start.parents):
        # A repository of dotfiles in the home folder does not own everything below it.
        if path == home != start:
            break
        git = path / ".git"
        if (pointer := _read_text(git)).startswith("gitdir:"):
            git = path / pointer.removeprefix("gitdir:").strip()
        elif os.path.isdir(path / "objects") and os.path.isdir(path / "refs"):  # noqa: PTH112
            git = path
        if _read_text(git / "HEAD"):
            return Repository(path, _real_path(git / _read_text(git / "commondir")))
    return None


def _scope_from_origin(common_dir: Path) -> str | None:
    origin = _ORIGIN_URL.search(_read_text(common_dir / "config"))
    if not (remote := origin and _REMOTE.fullmatch(origin[1])):
        return None
    name = re.sub(r"[^\w.~/-]", "-", f"{remote['url'] or remote['scp']}/{remote['path']}".lower())
    return name if len(name) <= _MAX_NAME_CHARS else f"{name[:_MAX_NAME_CHARS]}-{_digest(name)}"


def _scope_from_path(path: Path) -> str:
    name = re.sub(r"[^\w.-]+", "-", path.name.removesuffix(".git"))[:_MAX_NAME_CHARS] or "root"
    return f"{name}@{_digest(os.path.normcase(path))}"


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:8]


def _real_path(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.realpath(os.path.expanduser(path)))  # noqa: PTH111 - Path's can raise


def _read_text(path: Path) -> str:
    """Return a file's stripped text, or "" if it is not a readable file.

    Git also treats an unreadable file as a sign that there is no repository.
    """
    is_readable = os.path.isfile(path) and os.access(path, os.R_OK)  # noqa: PTH113
    return os.fsdecode(path.read_bytes()).strip() if is_readable else ""
