"""Every error that bethink raises on purpose. Each message names a cause and a remedy."""


class BethinkError(Exception):
    """The root of bethink's errors."""


class InputError(BethinkError, ValueError):
    """An argument, a message or a file cannot be used. Nothing was changed."""


class ConflictError(InputError):
    """An id is already taken by a message with other text. Nothing was changed."""


class NotFoundError(BethinkError, LookupError):
    """The scope holds no such message."""


class StoreError(BethinkError):
    """The store cannot be opened, read or written."""


class EncoderError(BethinkError):
    """The encoder cannot be loaded, or did not give usable vectors."""
