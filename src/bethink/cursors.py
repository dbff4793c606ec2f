"""The cursor of a page that begins after some number."""

from bethink.errors import InputError


def number(cursor: str | None) -> int:
    """0 for the first page."""
    if cursor is not None and not (str(cursor).isdecimal() and len(str(cursor)) < 19):
        raise InputError(f"{cursor!r:.40} is no cursor. Pass the last page's, or none.")
    return int(cursor or 0)
