"""The names that `bethink` exports: what callers make, catch, or keep and hand on.

A report that is read where it is returned, such as that of `audit`, needs no name here.
"""

from bethink.answering.ladder import Answer
from bethink.asynchronous import AsyncMemory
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
from bethink.forgetting.receipts import Receipt
from bethink.language.encoder import Encoder
from bethink.ledger.records import Message, Page, StoredMessage
from bethink.llm.protocol import LLM, Completion, Prompt
from bethink.llm.scripted import ScriptedLLM
from bethink.memory import Memory
from bethink.memory.keys import Key
from bethink.procedural.definition import Step
from bethink.procedural.records import Procedure, Run
from bethink.semantic.records import Belief, Delta, Entity
from bethink.working.records import Citation, Context, Hit, Status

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
