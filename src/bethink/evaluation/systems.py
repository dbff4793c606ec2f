"""The door through which every memory system is tested, ours too."""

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
from typing import Any

from bethink.errors import BethinkError, InputError, LLMError
from bethink.llm.protocol import LLM
from bethink.llm.requests import encodable
from bethink.nlp.embeddings.encoder import Encoder
from bethink.nlp.embeddings.tokens import CountTokens
from bethink.storage.ledger.records import Message

ARMS = {
    "full-context": "bethink.evaluation.builtin_systems:FullContext",
    "chunk-rag": "bethink.evaluation.builtin_systems:ChunkRag",
    "bethink": "bethink.evaluation.builtin_systems:whole",
    "no-beliefs": "bethink.evaluation.builtin_systems:no_beliefs",
    "no-decay": "bethink.evaluation.builtin_systems:no_decay",
    "no-coupling": "bethink.evaluation.builtin_systems:no_coupling",
    "first-rung": "bethink.evaluation.builtin_systems:first_rung",
}


@dataclass(frozen=True, kw_only=True)
class Setting:
    """What a factory is given, to make an empty memory for one history. It holds no label."""

    history: str
    """A name for it that is safe in a path, and the same in every run."""
    folder: Path
    """For files that outlast the process. The factories of one module share it."""
    count_tokens: CountTokens
    encoder: Encoder | None
    llm: LLM | None
    """The reader, with its replies kept. None where only retrieval is measured."""
    window: int
    llm_extraction: bool


@dataclass(frozen=True)
class Recalled:
    text: str
    message_ids: list[str] | None = None
    notices: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Answered:
    text: str | None
    tokens: int | None
    rung: int | None = None
    notices: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Factory:
    name: str
    module: str
    make: Callable[[Setting], Any]

    @classmethod
    def named(cls, name: str) -> "Factory":
        """One of our arms, or "module:factory"."""
        module, _, path = ARMS.get(name, name).partition(":")
        if not all(part.isidentifier() for part in f"{module}.{path}".split(".")):
            raise InputError(f"{name!r} names no system. Write it like my_memory:make.")
        if (here := str(Path.cwd())) not in sys.path:
            sys.path.append(here)  # last, so that no file there stands in for an installed module
        try:
            make: Any = reduce(getattr, path.split("."), importlib.import_module(module))
        except Exception as error:  # it is the user's code, and may raise anything
            raise InputError(
                f"The system {name} cannot be loaded: {error!r:.200}. Check its name, and that it "
                "imports from this folder."
            ) from error
        return cls(name, module, make)


class System:
    """Whatever a factory made, with its optional parts filled in and its failures named."""

    def __init__(self, factory: Factory, setting: Setting) -> None:
        self._name = factory.name
        self.extraction_tokens: int | None = None
        with self._blaming("its factory"):
            self._inner = factory.make(setting)
        for method in ("add_many", "recall"):
            if not self.can(method):
                raise InputError(f"The system {self._name} has no method `{method}`. Add one.")
        for method in ("add_many", "settle", "recall", "ask", "usage", "close"):
            if inspect.iscoroutinefunction(getattr(self._inner, method, None)):
                raise InputError(
                    f"The system {self._name} has an async `{method}`, which nothing would await. "
                    "Wrap it in a plain method."
                )

    def can(self, method: str) -> bool:
        return callable(getattr(self._inner, method, None))

    def learn(self, messages: list[Message]) -> None:
        with self._blaming("add_many"):
            self._inner.add_many(messages)
        if self.can("settle"):
            with self._blaming("settle"):
                self._inner.settle()
        if self.can("usage"):
            with self._blaming("usage"):
                spent = (each.tokens for each in self._inner.usage() if each.purpose != "ask")
                self.extraction_tokens = int(sum(spent))

    def budget(self, usual: int) -> int:
        """A system that is meant to fill the window says so."""
        with self._blaming("wanted_budget"):
            return int(getattr(self._inner, "wanted_budget", usual))

    def recall(self, query: str, budget: int, now: datetime) -> Recalled:
        with self._blaming("recall"):
            found = self._inner.recall(query, budget=budget, now=now)
            text, ids = getattr(found, "text", found), getattr(found, "message_ids", None)
            if not isinstance(text, str):
                raise TypeError(f"gave a {type(text).__name__}, where text was expected")
            cited = None if ids is None else list(map(str, ids))
            return Recalled(encodable(text), cited, _notices(found))

    def ask(self, question: str, now: datetime) -> Answered:
        with self._blaming("ask"):
            found = self._inner.ask(question, now=now)
            text = getattr(found, "text", found)
            if not isinstance(text, str | None):
                raise TypeError(f"gave a {type(text).__name__}, where text or None was expected")
            text = text and encodable(text)
            return Answered(text, _number(found, "tokens"), _number(found, "rung"), _notices(found))

    def close(self) -> None:
        if self.can("close"):
            with self._blaming("close"):
                self._inner.close()

    @contextmanager
    def _blaming(self, part: str) -> Iterator[None]:
        try:
            yield
        except LLMError:
            raise
        except BethinkError as error:
            raise type(error)(f"The system {self._name} failed in {part}. {error}") from error
        except Exception as error:  # it is the user's code, and may raise anything
            frame = traceback.extract_tb(error.__traceback__)[-1]
            place = f" ({frame.filename}, line {frame.lineno})" * (frame.filename != __file__)
            raise BethinkError(
                f"The system {self._name} failed in {part}: {error!r:.300}{place}. "
                "Mend it, and run the same command to go on."
            ) from error


def _number(result: object, name: str) -> int | None:
    value = getattr(result, name, None)
    return None if value is None else int(value)


def _notices(result: object) -> list[str]:
    return [encodable(str(notice)) for notice in getattr(result, "notices", ())]
