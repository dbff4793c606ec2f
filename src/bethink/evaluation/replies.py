"""Every reply that a run has had, so that none is paid for twice."""

import hashlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Protocol

from bethink.errors import Failure, LLMError, StoreError
from bethink.evaluation import files
from bethink.llm.protocol import Completion, Prompt


@dataclass(frozen=True)
class Rejection:
    """A batch's word that a request failed for good."""

    message: str
    kind: Failure


Reply = Completion | Rejection | None
"""None is for a request that was written to a batch file, and awaits its reply."""


class Replies:
    """By the id of the request. Of several lines for one id, the last holds."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._known: dict[str, Reply] = {}
        for line, place in files.journal(path):
            with files.own_format(place):
                reply = line["reply"]
                kind = Rejection if reply and "kind" in reply else Completion
                self._known[line["id"]] = kind(**reply) if reply else None

    def __contains__(self, id: str) -> bool:
        return id in self._known

    def get(self, id: str) -> Reply:
        return self._known.get(id)

    def put(self, id: str, reply: Reply) -> None:
        if id not in self or self.get(id) != reply:
            files.append(self._path, files.line_of({"id": id, "reply": reply and asdict(reply)}))
            self._known[id] = reply

    def drop_rejections(self) -> None:
        """For a run with an API, which may take what a batch would not."""
        for id in [id for id, reply in self._known.items() if isinstance(reply, Rejection)]:
            self.put(id, None)


class Fetch(Protocol):
    def __call__(self, id: str, prompt: Prompt, /) -> Completion:
        """Make the request, or raise that it is deferred."""


@dataclass(frozen=True)
class CachedLLM:
    name: str
    replies: Replies
    fetch: Fetch

    def complete(self, prompt: Prompt) -> Completion:
        id = request_id(self.name, prompt)
        reply = self.replies.get(id)
        if isinstance(reply, Rejection):
            raise LLMError(reply.message, reply.kind)
        if reply is None:
            try:
                reply = self.fetch(id, prompt)
                self.replies.put(id, reply)
            except StoreError as error:  # a full disk must stop the run, not fail one question
                raise LLMError(str(error), "setup") from error
        return reply


def request_id(model: str, prompt: Prompt) -> str:
    content = json.dumps([model, prompt.system, prompt.user, prompt.schema, prompt.max_tokens])
    return f"{prompt.purpose[:20]}-{hashlib.sha256(content.encode()).hexdigest()[:32]}"
