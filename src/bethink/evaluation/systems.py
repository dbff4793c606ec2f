"""The interface through which every memory system is tested, including bethink itself.

A system is any object with `add_many` and `recall` methods. docs/evaluation.md describes them, and
the optional members.
"""

import importlib
import inspect
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from functools import reduce
from pathlib import Path
from typing import Any, Self

from bethink.errors import BethinkError, InputError, LLMError
from bethink.llm.protocol import LLM
from bethink.nlp.embeddings.encoder import Encoder
from bethink.nlp.embeddings.tokens import TokenCounter
from bethink.nlp.text.decoding import replace_surrogates
from bethink.storage.ledger.records import Message

ARMS = {
    "full-context": "bethink.evaluation.builtin_systems:FullContext",
    "chunk-rag": "bethink.evaluation.builtin_systems:ChunkRag",
    "bethink": "bethink.evaluation.builtin_systems:BethinkSystem",
    "no-beliefs": "bethink.evaluation.builtin_systems:no_beliefs",
    "no-decay": "bethink.evaluation.builtin_systems:no_decay",
    "no-coupling": "bethink.evaluation.builtin_systems:no_coupling",
    "first-rung": "bethink.evaluation.builtin_systems:first_rung",
}
"""The factory of each built-in system. They are loaded in the same way as a user's."""


@dataclass(frozen=True, kw_only=True)
class SystemSetting:
    """What a factory receives to make an empty memory for one history. It holds no labels."""

    history: str
    """A name for the history that is safe in a path, and the same in every run."""
    folder: Path
    """A folder for files that must outlast the process. The factories of one module share it."""
    count_tokens: TokenCounter
    encoder: Encoder | None
    llm: LLM | None
    """The reader model, with its replies cached. It is None if only retrieval is measured."""
    window: int
    llm_extraction: bool


@dataclass(frozen=True)
class RecalledText:
    """What a system recalled for a question. It is also the format of a saved context."""

    text: str
    message_ids: list[str] | None = None
    notices: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class SystemAnswer:
    """A system's answer to a question. A `text` of None is an abstention."""

    text: str | None
    tokens: int | None
    rung: int | None = None
    notices: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class SystemFactory:
    """A callable that makes a system, with the name that reports use and its module's name."""

    name: str
    module: str
    make: Callable[[SystemSetting], Any]

    @classmethod
    def from_name(cls, name: str) -> Self:
        """Import the factory of a built-in arm, or one that is named as "module:factory"."""
        module, _, attribute_path = ARMS.get(name, name).partition(":")
        if not all(part.isidentifier() for part in f"{module}.{attribute_path}".split(".")):
            raise InputError(
                f"Expected a system as module:factory, such as my_memory:make, but got {name!r}."
            )
        if (working_folder := str(Path.cwd())) not in sys.path:
            sys.path.append(working_folder)  # Last, so that its files shadow no installed module.
        try:
            make: Any = reduce(getattr, attribute_path.split("."), importlib.import_module(module))
        except Exception as error:  # The user's code may raise anything.
            raise InputError(
                f"The system {name} cannot be loaded: {error!r:.200}. Check its name, and that it "
                "can be imported from this folder."
            ) from error
        return cls(name, module, make)


class SystemAdapter:
    """A wrapper that gives any system the same methods and result types.

    It supplies defaults for the optional members, and adds the system's name to its errors.
    """

    def __init__(self, factory: SystemFactory, setting: SystemSetting) -> None:
        self._name = factory.name
        self.extraction_tokens: int | None = None
        with self._naming_errors("its factory"):
            self._system = factory.make(setting)
        for method in ("add_many", "recall"):
            if not self.has_method(method):
                raise InputError(f"The system {self._name} has no method `{method}`. Add one.")
        for method in ("add_many", "settle", "recall", "ask", "usage", "close"):
            if inspect.iscoroutinefunction(getattr(self._system, method, None)):
                raise InputError(
                    f"The system {self._name} has an async `{method}`, which would never be "
                    "awaited. Wrap it in a synchronous method."
                )

    def has_method(self, name: str) -> bool:
        """Return whether the system has a method with this name."""
        return callable(getattr(self._system, name, None))

    def ingest(self, messages: list[Message]) -> None:
        """Add a history, let the system settle, and set `extraction_tokens` if it reports usage."""
        with self._naming_errors("add_many"):
            self._system.add_many(messages)
        if self.has_method("settle"):
            with self._naming_errors("settle"):
                self._system.settle()
        if self.has_method("usage"):
            with self._naming_errors("usage"):
                spent = (usage.tokens for usage in self._system.usage() if usage.purpose != "ask")
                self.extraction_tokens = int(sum(spent))

    def budget(self, default: int) -> int:
        """Return the system's `wanted_budget`, which lets it fill the window, or the default."""
        with self._naming_errors("wanted_budget"):
            return int(getattr(self._system, "wanted_budget", default))

    def recall(self, query: str, budget: int, now: datetime) -> RecalledText:
        """Call the system's `recall`, which may return a string or an object with `text`."""
        with self._naming_errors("recall"):
            result = self._system.recall(query, budget=budget, now=now)
            text, ids = getattr(result, "text", result), getattr(result, "message_ids", None)
            if not isinstance(text, str):
                raise TypeError(f"expected text, but got {type(text).__name__}")
            message_ids = None if ids is None else list(map(str, ids))
            return RecalledText(replace_surrogates(text), message_ids, _get_notices(result))

    def ask(self, question: str, now: datetime) -> SystemAnswer:
        """Call the system's `ask`, which may return a string, None or an object with `text`."""
        with self._naming_errors("ask"):
            result = self._system.ask(question, now=now)
            text = getattr(result, "text", result)
            if not isinstance(text, str | None):
                raise TypeError(f"expected text or None, but got {type(text).__name__}")
            return SystemAnswer(
                text=None if text is None else replace_surrogates(text),
                tokens=_get_int(result, "tokens"),
                rung=_get_int(result, "rung"),
                notices=_get_notices(result),
            )

    def close(self) -> None:
        """Close the system, if it has a `close` method."""
        if self.has_method("close"):
            with self._naming_errors("close"):
                self._system.close()

    @contextmanager
    def _naming_errors(self, member: str) -> Iterator[None]:
        """Say which system and member raised an error. An `LLMError` is left for the runner."""
        try:
            yield
        except LLMError:
            raise
        except BethinkError as error:
            raise type(error)(f"The system {self._name} failed in {member}. {error}") from error
        except Exception as error:  # The user's code may raise anything.
            frame = traceback.extract_tb(error.__traceback__)[-1]
            place = (
                "" if frame.filename == __file__ else f" ({frame.filename}, line {frame.lineno})"
            )
            raise BethinkError(
                f"The system {self._name} failed in {member}: {error!r:.300}{place}. "
                "Fix it, and run the same command to continue."
            ) from error


def _get_int(result: object, name: str) -> int | None:
    value = getattr(result, name, None)
    return None if value is None else int(value)


def _get_notices(result: object) -> list[str]:
    return [replace_surrogates(str(notice)) for notice in getattr(result, "notices", ())]
