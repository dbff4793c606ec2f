"""What a user can do about each way in which PostgreSQL fails."""

from sqlalchemy import exc

from bethink.storage.backend import DAMAGED

_UNREACHED = "Check that the server is up, and the URL's host and port. Then try again."
_BY_STATE = {  # a SQLSTATE, or the two characters of its class
    "08": _UNREACHED,
    "25006": "The server is read-only, as a standby is. Give the URL of the primary.",
    "25P03": "This process stood still in the middle of a write, which was undone. Try again.",
    "3F000": "Create the schema that the search_path names, and let this user use it.",
    "40": "It clashed with another transaction, and was undone. Try again.",
    "42501": (
        "Grant this user SELECT, INSERT, UPDATE and DELETE on bethink's tables. To create or "
        "upgrade them, open the store once as their owner, who needs CREATE on the schema."
    ),
    "42703": DAMAGED,
    "42P01": DAMAGED,
    "53": "The server is short of memory or connections. Give it more, and try again.",
    "53100": "Free some disk space on the server and try again.",
    "54000": "A name or a value is too long for an index of PostgreSQL. Shorten it.",
    "55P03": "Another process has held the scope too long; try again when that is done.",
    "57": _UNREACHED,
    "57014": "The server stopped the statement. Raise this user's statement_timeout.",
    "58": "Check the server's disk and its log.",
    "XX001": DAMAGED,
    "XX002": DAMAGED,
}
_BY_WORDS = {  # libpq gives no SQLSTATE of its own, nor one for a connection turned away
    "password": "Check the user and the password. In a URL, write @ as %40 and % as %25.",
    "pg_hba.conf": "Have the server's pg_hba.conf admit this user, or check the URL's sslmode.",
    "does not exist": "Check the URL, or create what it names: bethink makes only its tables.",
    "too many": "Raise the server's limit of connections, or put PgBouncer before it.",
    "connection slots": "Raise the server's limit of connections, or put PgBouncer before it.",
    "number of parameters": "Give fewer names in one filter.",
    "invalid": "Check the URL's parameters.",
}


def remedy(error: BaseException) -> str:
    if isinstance(error, exc.TimeoutError):
        return "All of this process's connections stayed busy. Use fewer threads, or try again."
    if not hasattr(error, "sqlstate"):
        return "If it is damaged, restore it from a backup."
    if state := error.sqlstate:
        return _BY_STATE.get(state) or _BY_STATE.get(state[:2], "See the server's log.")
    return next((each for words, each in _BY_WORDS.items() if words in str(error)), _UNREACHED)
