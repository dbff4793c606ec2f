"""Which files of an export are only attached to it.

Beside its conversations an export holds any file that was ever sent in them. Such a file may be
anyone's, and must not pass for the user's notes.
"""

import posixpath
import re
from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple


class _Layout(NamedTuple):
    own: str
    """The export's own files, within its folder."""
    sign: str
    """Another file, by which the folder is known to be that export and nothing else."""
    needs_sign_in_zip: bool = False
    attached: str = ".*"
    """Where in the folder the program puts what was sent."""


_TELEGRAM = r"(chats|files|photos|stickers|video_files|voice_messages|round_video_messages)/.*"
_BESIDE = r"(?!.*WhatsApp.*\.zip$)[^/]*"  # other chats may have been saved to the same folder
_LAYOUTS = (
    _Layout(r"conversations(-\d+)?\.json", r"chat\.html|users?\.json"),  # ChatGPT, Claude.ai
    _Layout(r"result\.json", _TELEGRAM, needs_sign_in_zip=True, attached=_TELEGRAM),
    _Layout(r"_chat\.txt", r"\d{8}-.*", attached=_BESIDE),  # WhatsApp on iOS
    _Layout(r"[^/]*WhatsApp[^/]*\.txt", r"\w{3}-\d{8}-WA\d+\..*", attached=_BESIDE),  # on Android
)
_NEVER = re.compile(r"(.*/)?(tool-results|__uploads)/.*")  # of Claude Code, and of Slack
_SLACK_LISTS = (
    *("channels", "groups", "dms", "mpims", "users", "org_users", "integration_logs"),
    *("canvases", "lists", "file_conversations", "huddle_transcripts", "content_flags"),
)


def attachments(names: Sequence[str], *, is_packed: bool) -> set[str]:
    names = sorted(names)
    found = {name for name in names if _NEVER.fullmatch(name)}
    for layout in _LAYOUTS:
        own = {n for n in names if re.fullmatch(layout.own, posixpath.basename(n), re.IGNORECASE)}
        for folder in {posixpath.dirname(name) for name in own}:
            inside = _inside(folder, names)
            is_whole_zip = is_packed and len(inside) == len(names) and not layout.needs_sign_in_zip
            if is_whole_zip or any(re.fullmatch(layout.sign, each) for each in inside.values()):
                found |= {n for n, e in inside.items() if re.fullmatch(layout.attached, e)} - own
    return found | _slack_lists(names)


def _slack_lists(names: Sequence[str]) -> set[str]:
    """They are read for the names in them, and are not to be reported as unknown files."""
    tops = (posixpath.dirname(n) for n in names if posixpath.basename(n) == "channels.json")
    lists = {posixpath.join(top, f"{each}.json") for top in tops for each in _SLACK_LISTS}
    return lists.intersection(names)


def _inside(folder: str, names: Sequence[str]) -> dict[str, str]:
    if folder:  # "0" comes next after "/"
        names = names[bisect_left(names, f"{folder}/") : bisect_left(names, f"{folder}0")]
    return {name: name.removeprefix(f"{folder}/") for name in names}
