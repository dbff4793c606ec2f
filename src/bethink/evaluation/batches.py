"""A run with no API: prompts go out, and replies come back, in OpenAI's batch files."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from bethink.errors import InputError, LLMError, at_place
from bethink.evaluation import files
from bethink.evaluation.replies import Rejection, Replies
from bethink.llm.openai import completion_of, failure, request_body
from bethink.llm.protocol import Completion, Prompt

MOST_REQUESTS = 50_000
MOST_BYTES = 100_000_000  # OpenAI takes twice this, and some services that copy it no more


@dataclass
class RequestFile:
    path: str
    model: str
    requests: int = 0
    size: int = 0


class Outbox:
    """One round's requests. A file is for one model, and is the only one that holds an id."""

    def __init__(self, folder: Path, replies: Replies) -> None:
        self.files: list[RequestFile] = []
        self.deferrals = 0
        self._folder = folder
        self._replies = replies
        self._written: set[str] = set()
        with files.writing(folder):
            for stale in folder.glob("[0-9]*.requests.jsonl"):
                stale.unlink()

    def defer(self, model: str, id: str, prompt: Prompt) -> NoReturn:
        self.deferrals += 1
        if id not in self._written:
            self._written.add(id)
            self._replies.put(id, None)
            request = {"custom_id": id, "method": "POST", "url": "/v1/chat/completions"}
            self._write(model, files.line_of({**request, "body": request_body(model, prompt)}))
        raise LLMError("The request awaits its reply from a batch.", "deferred")

    def _write(self, model: str, line: str) -> None:
        file = next((each for each in reversed(self.files) if each.model == model), None)
        if not file or file.requests == MOST_REQUESTS or file.size + len(line) > MOST_BYTES:
            name = f"{len(self.files) + 1}-{re.sub(r'[^A-Za-z0-9.]+', '-', model):.60}"
            file = RequestFile(str(self._folder / f"{name}.requests.jsonl"), model)
            self.files.append(file)
        files.append(Path(file.path), line)
        file.requests += 1
        file.size += len(line)  # it is ASCII


def take_in(paths: Iterable[Path], replies: Replies) -> list[str]:
    """Keep the replies in output and error files. Gives what the user should be told of them.

    Nothing is kept unless every line can be read, and a reply that was taken is never replaced.
    """
    lines = [line for path in paths for line in _read(path, replies)]
    troubles: Counter[str] = Counter()
    taken = 0
    for id, outcome in sorted(lines, key=lambda line: isinstance(line[1], LLMError)):
        if id not in replies:
            troubles["passed over. This run made no such request."] += 1
        elif isinstance(replies.get(id), Completion):
            continue
        elif isinstance(outcome, Completion):
            replies.put(id, outcome)
            taken += 1
        elif outcome.kind in ("busy", "setup"):
            troubles[f"to be sent again. {outcome}"] += 1
        else:
            replies.put(id, Rejection(str(outcome), outcome.kind))
            troubles[f"failed. {outcome}"] += 1
    return [f"New replies: {taken:,}.", *(f"{n:,} {trouble}" for trouble, n in troubles.items())]


def _read(path: Path, replies: Replies) -> Iterator[tuple[str, Completion | LLMError]]:
    is_ours = False
    for line, place in files.values(path):
        with at_place(place):
            id, outcome = _outcome(line)
        is_ours = is_ours or id in replies
        yield id, outcome
    if not is_ours:
        raise InputError(f"{path} answers no request of this run. Check it, and the --out folder.")


def _outcome(line: object) -> tuple[str, Completion | LLMError]:
    match line:
        case {"custom_id": str(id), "response": {"status_code": 200, "body": {**body}}}:
            try:
                return id, completion_of({str(key): value for key, value in body.items()})
            except LLMError as error:
                return id, error
        case {"custom_id": str(id), "response": {"status_code": int(status), **rest}, **more} if (
            status != 200
        ):
            return id, failure(status, rest.get("body") or more.get("error"))
        case {"custom_id": str(id), "error": {**cause}} if cause:  # expired, cancelled, timed out
            return id, LLMError(f"The batch made no request ({cause.get('code')!s:.60}).", "busy")
        case {"custom_id": str(), "body": _}:
            raise InputError("this is a request. Give the file that came back from the batch.")
    raise InputError(
        'this is not a batch\'s output, which has a "custom_id", and an "error" or a "response" '
        'with a "status_code" and a "body". Download the file again.'
    )
