"""Long-term memory for LLM agents: an append-only ledger, and small contexts that cite it."""

from bethink.answering.ladder import Answer
from bethink.episodic.events import Event
from bethink.errors import (
    BethinkError,
    ConflictError,
    EncoderError,
    InputError,
    LLMError,
    NotFoundError,
    StoreError,
)
from bethink.extraction.llm.jobs import Estimate
from bethink.extraction.rejections import Rejection
from bethink.importers.importing import ImportSummary
from bethink.language.encoder import Encoder
from bethink.ledger.records import Message, Page, Receipt, StoredMessage, Verification
from bethink.llm.protocol import LLM, Completion, Prompt
from bethink.llm.scripted import ScriptedLLM
from bethink.llm.usage import Usage
from bethink.memory import Memory
from bethink.semantic.records import Belief, Conflict, Delta, Entity, Evidence, Proposal
from bethink.working.records import Citation, Context, Hit, Status

__version__ = "0.1.0"

__all__ = [
    "LLM",
    "Answer",
    "Belief",
    "BethinkError",
    "Citation",
    "Completion",
    "Conflict",
    "ConflictError",
    "Context",
    "Delta",
    "Encoder",
    "EncoderError",
    "Entity",
    "Estimate",
    "Event",
    "Evidence",
    "Hit",
    "ImportSummary",
    "InputError",
    "LLMError",
    "Memory",
    "Message",
    "NotFoundError",
    "Page",
    "Prompt",
    "Proposal",
    "Receipt",
    "Rejection",
    "ScriptedLLM",
    "Status",
    "StoreError",
    "StoredMessage",
    "Usage",
    "Verification",
]
