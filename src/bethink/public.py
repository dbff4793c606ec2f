"""The names that `bethink` exports."""

from bethink.answering.ladder import Answer
from bethink.asynchronous import AsyncMemory
from bethink.auditing.records import Audit, Breach
from bethink.episodic.events import Event
from bethink.episodic.journal import JournalEntry
from bethink.errors import (
    BethinkError,
    ConflictError,
    EncoderError,
    InputError,
    LLMError,
    NotFoundError,
    ReplayError,
    StoreError,
)
from bethink.exporting.exporter import ExportSummary
from bethink.exporting.moving import MoveSummary
from bethink.extraction.llm.jobs import Estimate
from bethink.extraction.rejections import Rejection
from bethink.forgetting.receipts import Receipt
from bethink.importers.summary import ImportSummary
from bethink.language.encoder import Encoder
from bethink.ledger.records import Message, Page, StoredMessage, Verification
from bethink.llm.protocol import LLM, Completion, Prompt
from bethink.llm.scripted import ScriptedLLM
from bethink.llm.usage import Usage
from bethink.memory import Memory
from bethink.memory.keys import Key
from bethink.procedural.definition import Part, Step
from bethink.procedural.preconditions import Check
from bethink.procedural.records import Procedure, Run
from bethink.procedural.trust import Trust
from bethink.semantic.records import Belief, Conflict, Delta, Entity, Evidence, Proposal
from bethink.storage.backlog import Backlog
from bethink.working.records import Citation, Context, Hit, Status

__all__ = [
    "LLM",
    "Answer",
    "AsyncMemory",
    "Audit",
    "Backlog",
    "Belief",
    "BethinkError",
    "Breach",
    "Check",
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
    "ExportSummary",
    "Hit",
    "ImportSummary",
    "InputError",
    "JournalEntry",
    "Key",
    "LLMError",
    "Memory",
    "Message",
    "MoveSummary",
    "NotFoundError",
    "Page",
    "Part",
    "Procedure",
    "Prompt",
    "Proposal",
    "Receipt",
    "Rejection",
    "ReplayError",
    "Run",
    "ScriptedLLM",
    "Status",
    "Step",
    "StoreError",
    "StoredMessage",
    "Trust",
    "Usage",
    "Verification",
]
