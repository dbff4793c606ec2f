"""The files that a run is given, and those that it keeps."""

import hashlib
import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NoReturn, Protocol

from bethink.errors import Failure, InputError, LLMError, StoreError, at_place, writing_to
from bethink.llm.protocol import Completion, Prompt
from bethink.llm.providers import completion_of, failure, request_body
from bethink.nlp.text import decoding
from bethink.storage import atomic
from bethink.transfer.importers import files
from bethink.transfer.importers.sources import Source

# MERGED evaluation/files: The files that a run is given, and those that it keeps.


def values(path: Path) -> Iterator[tuple[Any, str]]:
    """The items of a JSON array or of JSON Lines, however saved, each with where it stands."""
    with Source(path).open() as stream, at_place(str(path), ", "), decoding.opened(stream) as text:
        for value, place in files.read(text):
            yield value, f"{path}, {place}"


def sha256(path: Path) -> str:
    """Of the content, so that compressing a file does not make it another."""
    digest = hashlib.sha256()
    with Source(path).open() as stream:
        while chunk := stream.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest()


def replace(path: Path, text: str) -> None:
    """An interruption leaves the old file or the new one, never a part."""
    with writing(path):
        atomic.replace(path, text.encode(errors="replace"))


def append(path: Path, line: str) -> None:
    with writing(path), path.open("a", encoding="utf-8", newline="\n") as file:
        file.write(line)


def line_of(value: Mapping[str, Any]) -> str:
    return json.dumps(value) + "\n"


def journal(path: Path) -> Iterable[tuple[Any, str]]:
    """The values that were appended to a file. A line that was left half-written is removed."""
    if not path.exists():
        return []
    with writing(path):
        os.truncate(path, path.read_bytes().rfind(b"\n") + 1)
    return values(path)


@contextmanager
def own_format(place: str) -> Iterator[None]:
    """For reading back what a run wrote, which someone may have edited since."""
    try:
        yield
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{place}: this is not as `bethink eval` wrote it. Remove it.") from error


@contextmanager
def writing(path: Path) -> Iterator[None]:
    with writing_to(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        yield


# MERGED evaluation/records: What happened to each question in each system.


@dataclass(frozen=True, kw_only=True)
class Record:
    question_id: str
    system: str
    budget: int
    history: str
    category: str
    answerable: bool
    question: str
    reference: str

    answered: bool = False
    answer: str | None = None
    """None, if it was answered, is an abstention."""
    rung: int | None = None
    tokens: int | None = None
    """Of every request and reply for the answer. Where only retrieval is measured, of the text."""
    extraction_tokens: int | None = None
    """For the whole history."""
    notices: list[str] = field(default_factory=list)

    judged_correct: bool | None = None
    judge_reason: str | None = None
    judge_tokens: int = 0
    token_f1: float | None = None
    evidence_complete: bool | None = None
    error: str | None = None

    @property
    def key(self) -> tuple[str, str, int]:
        return self.question_id, self.system, self.budget

    @property
    def finished(self) -> bool:
        return self.judged_correct is not None or self.evidence_complete is not None

    @property
    def abstained(self) -> bool:
        return self.answered and self.answer is None


class Records:
    """Each step is appended as it ends, so an interruption loses only the one under way."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._latest: dict[tuple[str, str, int], Record] = {}
        for line, place in journal(path):
            with own_format(place):
                record = Record(**line)
                self._latest[record.key] = record

    def __iter__(self) -> Iterator[Record]:
        return iter(self._latest.values())

    def latest(self, record: Record) -> Record:
        return self._latest.get(record.key, record)

    def put(self, record: Record) -> Record:
        append(self._path, line_of(asdict(record)))
        self._latest[record.key] = record
        return record

    def compact(self) -> None:
        """Leave one line for each record."""
        replace(self._path, "".join(line_of(asdict(record)) for record in self))


# MERGED evaluation/replies: Every reply that a run has had, so that none is paid for twice.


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
        for line, place in journal(path):
            with own_format(place):
                reply = line["reply"]
                kind = Rejection if reply and "kind" in reply else Completion
                self._known[line["id"]] = kind(**reply) if reply else None

    def __contains__(self, id: str) -> bool:
        return id in self._known

    def get(self, id: str) -> Reply:
        return self._known.get(id)

    def put(self, id: str, reply: Reply) -> None:
        if id not in self or self.get(id) != reply:
            append(self._path, line_of({"id": id, "reply": reply and asdict(reply)}))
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


# MERGED evaluation/batches: A run with no API: prompts go out, and replies come back, in OpenAI's batch files.

MAX_REQUESTS = 50_000
MAX_BYTES = 100_000_000  # OpenAI takes twice this, and some services that copy it no more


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
        with writing(folder):
            for stale in folder.glob("[0-9]*.requests.jsonl"):
                stale.unlink()

    def defer(self, model: str, id: str, prompt: Prompt) -> NoReturn:
        self.deferrals += 1
        if id not in self._written:
            self._written.add(id)
            self._replies.put(id, None)
            request = {"custom_id": id, "method": "POST", "url": "/v1/chat/completions"}
            self._write(model, line_of({**request, "body": request_body(model, prompt)}))
        raise LLMError("The request awaits its reply from a batch.", "deferred")

    def _write(self, model: str, line: str) -> None:
        file = next((each for each in reversed(self.files) if each.model == model), None)
        if not file or file.requests == MAX_REQUESTS or file.size + len(line) > MAX_BYTES:
            name = f"{len(self.files) + 1}-{re.sub(r'[^A-Za-z0-9.]+', '-', model):.60}"
            file = RequestFile(str(self._folder / f"{name}.requests.jsonl"), model)
            self.files.append(file)
        append(Path(file.path), line)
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
    for line, place in values(path):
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
