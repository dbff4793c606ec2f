"""Long-term memory for LLM agents: an append-only ledger, and small contexts that cite it."""

from bethink.errors import (
    BethinkError,
    ConflictError,
    EncoderError,
    InputError,
    NotFoundError,
    StoreError,
)
from bethink.importers.importing import ImportSummary
from bethink.language.encoder import Encoder
from bethink.ledger.records import Message, Page, Receipt, StoredMessage, Verification
from bethink.memory import Memory
from bethink.working.records import Citation, Context, Hit, Status

__version__ = "0.1.0"

__all__ = [
    "BethinkError",
    "Citation",
    "ConflictError",
    "Context",
    "Encoder",
    "EncoderError",
    "Hit",
    "ImportSummary",
    "InputError",
    "Memory",
    "Message",
    "NotFoundError",
    "Page",
    "Receipt",
    "Status",
    "StoreError",
    "StoredMessage",
    "Verification",
]
