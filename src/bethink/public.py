"""The names that `bethink` exports: what callers construct, catch, or store and pass on.

A report that is only read where it is returned, such as that of `audit`, is not exported.
"""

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
from bethink.knowledge.beliefs.records import Belief, Delta, Entity
from bethink.knowledge.events import Event
from bethink.knowledge.events.journal import JournalEntry
from bethink.knowledge.notes import Note
from bethink.knowledge.procedures.definition import Step
from bethink.knowledge.procedures.records import Procedure, Run
from bethink.llm.protocol import LLM, Completion, Prompt, ScriptedLLM
from bethink.memory import Memory
from bethink.memory.asynchronous import AsyncMemory
from bethink.memory.keys import Key
from bethink.memory.reports import Receipt, Status
from bethink.nlp.embeddings.encoder import Encoder
from bethink.retrieval.ask import Answer
from bethink.retrieval.records import Citation, Context, ContextLine, Hit
from bethink.storage.ledger.records import Message, Page, StoredMessage

__all__ = [
    "LLM",
    "Answer",
    "AsyncMemory",
    "Belief",
    "BethinkError",
    "Citation",
    "Completion",
    "ConflictError",
    "Context",
    "ContextLine",
    "Delta",
    "Encoder",
    "EncoderError",
    "Entity",
    "Event",
    "Hit",
    "InputError",
    "JournalEntry",
    "Key",
    "LLMError",
    "Memory",
    "Message",
    "NotFoundError",
    "Note",
    "Page",
    "Procedure",
    "Prompt",
    "Receipt",
    "ReplayError",
    "Run",
    "ScriptedLLM",
    "Status",
    "Step",
    "StoreError",
    "StoredMessage",
]
