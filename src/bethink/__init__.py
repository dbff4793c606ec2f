"""Long-term memory for LLM agents: an append-only ledger, and small contexts that cite it."""

from bethink.episodic.events import Event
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
from bethink.semantic.records import Belief, Conflict, Delta, Entity, Evidence, Proposal
from bethink.working.records import Citation, Context, Hit, Status

__version__ = "0.1.0"

__all__ = [
    "Belief",
    "BethinkError",
    "Citation",
    "Conflict",
    "ConflictError",
    "Context",
    "Delta",
    "Encoder",
    "EncoderError",
    "Entity",
    "Event",
    "Evidence",
    "Hit",
    "ImportSummary",
    "InputError",
    "Memory",
    "Message",
    "NotFoundError",
    "Page",
    "Proposal",
    "Receipt",
    "Status",
    "StoreError",
    "StoredMessage",
    "Verification",
]
