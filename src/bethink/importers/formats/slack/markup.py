"""A Slack message's text, blocks and attachments as a reader saw them."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from bethink.importers import enclosures
from bethink.importers.formats.slack.workspace import Workspace
from bethink.importers.turns import optional

_DEEPEST = 12
_LINK = re.compile(r"<([^<>|\s]++)(?:\|([^<>]*+))?>")
_SCHEME = re.compile(r"[a-z][a-z+.-]{1,20}:/{0,2}")
_INLINE = {
    "user": ("<@{}>", "user_id"),
    "channel": ("<#{}>", "channel_id"),
    "usergroup": ("<!subteam^{}>", "usergroup_id"),
    "broadcast": ("<!{}>", "range"),
    "emoji": (":{}:", "name"),
    "date": ("{}", "fallback"),
}
_LINES = {"rich_text_section", "rich_text_quote", "rich_text_preformatted"}


def text(message: Mapping[str, Any], workspace: Workspace, *, is_bot: bool) -> str:
    said, blocks = optional(message, "text", str), optional(message, "blocks", list)
    # A person's blocks repeat the text. An app's text may be only what its notification says.
    if not said.strip() or any(optional(each, "type", str) != "rich_text" for each in blocks):
        shown = _blocks(blocks, _DEEPEST)
        said = shown if said in shown else enclosures.joined(said, shown)
    attachments = optional(message, "attachments", list)
    shared = [each for each in attachments if _has(each, "is_share", "is_msg_unfurl")]
    own = (
        _attachment(each)
        for each in attachments
        if not _has(each, "is_share", "is_msg_unfurl", "from_url", "original_url")  # previews
    )
    whole = enclosures.joined(
        said,
        *_files(message),
        *(own if is_bot else map(enclosures.quoted, own)),
        *(enclosures.forwarded(optional(e, "author_name", str), _attachment(e)) for e in shared),
    )
    return _resolved(whole, workspace)


def _has(record: object, *keys: str) -> bool:
    return isinstance(record, Mapping) and any(map(record.get, keys))


def _files(message: Mapping[str, Any]) -> Iterator[str]:
    for file in optional(message, "files", list):
        yield enclosures.label("file", optional(file, "name", str) or optional(file, "title", str))


def _attachment(attachment: object) -> str:
    parts = [optional(attachment, key, str) for key in ("pretext", "title", "text")]
    for field in optional(attachment, "fields", list):
        parts.append(": ".join(filter(None, (optional(field, k, str) for k in ("title", "value")))))
    blocks = _blocks(optional(attachment, "blocks", list), _DEEPEST)
    return enclosures.joined(*parts, blocks) or str(optional(attachment, "fallback", str))


def _blocks(blocks: list[Any], depth: int) -> str:
    return enclosures.joined(*(_block(each, depth) for each in blocks))


def _block(block: object, depth: int) -> str:
    """In the markup that `text` has."""
    kind = optional(block, "type", str)
    if not isinstance(block, Mapping) or not depth or kind == "actions":
        return ""
    words, elements = optional(block, "text", str), optional(block, "elements", list)
    if kind in _INLINE:
        form, key = _INLINE[kind]
        return form.format(optional(block, key, str))
    if kind == "link":
        return f"<{optional(block, 'url', str)}|{_escaped(words)}>"
    if kind in _LINES:
        line = "".join(_block(each, depth - 1) for each in elements)
        if kind == "rich_text_preformatted":
            return f"```{line}```"
        return enclosures.quoted(line) if kind == "rich_text_quote" else line
    if words:
        return _escaped(words) if kind == "text" else str(words)
    return _blocks([block.get("text"), *optional(block, "fields", list), *elements], depth - 1)


def _escaped(words: str) -> str:
    return words.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _resolved(marked: str, workspace: Workspace) -> str:
    linked = _LINK.sub(lambda found: _link(found[1], found[2] or "", workspace) or found[0], marked)
    return linked.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def _link(target: str, label: str, workspace: Workspace) -> str | None:
    sign, id = target[0], target[1:]
    if sign in "@#":
        known = workspace.people.get(id) if sign == "@" else workspace.channels.get(id)
        return sign + (known.name if known else label or id)
    if sign == "!":  # @here, a team or a date
        return label or f"@{id.removeprefix('subteam^')}"
    if not (scheme := _SCHEME.match(target)):
        return None
    if label and label not in (target, target[scheme.end() :]):
        return f"{label} ({target})"
    return label or target
