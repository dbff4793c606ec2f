"""Read and write the files of a run: its records, its cached replies and its batch files.

Records and replies are appended one line at a time, so that an interrupted run can resume without
paying for any request twice.
"""

import hashlib
import json
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NoReturn

from bethink.errors import (
    InputError,
    LLMError,
    LLMFailureKind,
    StoreError,
    prefix_errors,
    writing_to,
)
from bethink.llm.protocol import Completion, Prompt
from bethink.llm.providers import build_openai_request, classify_openai_error, parse_openai_response
from bethink.nlp.text import decoding
from bethink.storage import atomic
from bethink.transfer.importers import files
from bethink.transfer.importers.sources import SourceFile

MAX_BATCH_REQUESTS = 50_000
MAX_BATCH_BYTES = 100_000_000  # OpenAI accepts twice this, but some compatible services do not.


@dataclass(frozen=True, kw_only=True)
class QuestionRecord:
    """What happened to one question in one system at one budget. It is a line of records.jsonl."""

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
    """The system's answer. If `answered` is true, None means that it abstained."""
    rung: int | None = None
    tokens: int | None = None
    """The tokens of all requests and replies for the answer, or in retrieval, of the text."""
    extraction_tokens: int | None = None
    """The tokens that the system spent on the whole history."""
    notices: list[str] = field(default_factory=list)

    judged_correct: bool | None = None
    judge_reason: str | None = None
    judge_tokens: int = 0
    token_f1: float | None = None
    evidence_complete: bool | None = None
    error: str | None = None

    @property
    def key(self) -> tuple[str, str, int]:
        """The fields that identify the record within a run."""
        return self.question_id, self.system, self.budget

    @property
    def finished(self) -> bool:
        """Whether the question has its final score."""
        return self.judged_correct is not None or self.evidence_complete is not None

    @property
    def abstained(self) -> bool:
        """Whether the system declined to answer."""
        return self.answered and self.answer is None


class RecordLog:
    """The latest version of each record, backed by a file.

    A record is appended after every step, so an interruption loses only the step in progress.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._latest: dict[tuple[str, str, int], QuestionRecord] = {}
        for line, place in read_appended_lines(path):
            with parsing_run_file(place):
                record = QuestionRecord(**line)
                self._latest[record.key] = record

    def __iter__(self) -> Iterator[QuestionRecord]:
        return iter(self._latest.values())

    def latest(self, record: QuestionRecord) -> QuestionRecord:
        """Return the stored version of a record, or the record itself if there is none."""
        return self._latest.get(record.key, record)

    def put(self, record: QuestionRecord) -> QuestionRecord:
        """Store a new version of a record, and return it."""
        append_text(self._path, to_json_line(asdict(record)))
        self._latest[record.key] = record
        return record

    def compact(self) -> None:
        """Rewrite the file with only the latest version of each record."""
        replace_text(self._path, "".join(to_json_line(asdict(record)) for record in self))


@dataclass(frozen=True)
class BatchRejection:
    """A batch's report that a request failed, and that sending it again would not help."""

    message: str
    kind: LLMFailureKind


CachedReply = Completion | BatchRejection | None
"""The outcome of a request. None means that it is in a batch file, and has no reply yet."""


class ReplyCache:
    """The replies of a run by request id, backed by a file in which an id's last line counts."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._replies: dict[str, CachedReply] = {}
        for line, place in read_appended_lines(path):
            with parsing_run_file(place):
                reply = line["reply"]
                reply_type = BatchRejection if reply and "kind" in reply else Completion
                self._replies[line["id"]] = reply_type(**reply) if reply else None

    def __contains__(self, id: str) -> bool:
        return id in self._replies

    def get(self, id: str) -> CachedReply:
        """Return a request's reply, or None if it has none yet."""
        return self._replies.get(id)

    def put(self, id: str, reply: CachedReply) -> None:
        """Store a request's reply, unless the same one is stored already."""
        if id not in self or self.get(id) != reply:
            line = {"id": id, "reply": asdict(reply) if reply else None}
            append_text(self._path, to_json_line(line))
            self._replies[id] = reply

    def drop_rejections(self) -> None:
        """Mark rejected requests as unanswered, since an API may accept what a batch did not."""
        for id, reply in list(self._replies.items()):
            if isinstance(reply, BatchRejection):
                self.put(id, None)


@dataclass(frozen=True)
class CachedLLM:
    """An LLM that answers from the cache, and fetches only the replies that are missing."""

    name: str
    cache: ReplyCache
    fetch: Callable[[str, Prompt], Completion]
    """Takes a request's id and prompt. It makes the request, or raises a "deferred" `LLMError`."""

    def complete(self, prompt: Prompt) -> Completion:
        """Return the reply to a prompt. Raise `LLMError` if it failed or must wait for a batch."""
        id = _request_id(self.name, prompt)
        reply = self.cache.get(id)
        if isinstance(reply, BatchRejection):
            raise LLMError(reply.message, reply.kind)
        if reply is None:
            try:
                reply = self.fetch(id, prompt)
                self.cache.put(id, reply)
            except StoreError as error:  # A full disk must stop the run, not fail one question.
                raise LLMError(str(error), "setup") from error
        return reply


@dataclass
class RequestFile:
    """A file of requests in OpenAI's batch format."""

    path: str
    model: str
    requests: int = 0
    size: int = 0


class BatchOutbox:
    """The requests that one round writes to batch files, instead of sending them to an API.

    Each file is for one model, and each request is written once. Creating an outbox deletes the
    previous round's files.
    """

    def __init__(self, folder: Path, cache: ReplyCache) -> None:
        self.files: list[RequestFile] = []
        self.deferrals = 0
        self._folder = folder
        self._cache = cache
        self._written_ids: set[str] = set()
        with writing_run_file(folder):
            for stale in folder.glob("[0-9]*.requests.jsonl"):
                stale.unlink()

    def defer(self, model: str, id: str, prompt: Prompt) -> NoReturn:
        """Write a request to a batch file, and raise a "deferred" `LLMError`."""
        self.deferrals += 1
        if id not in self._written_ids:
            self._written_ids.add(id)
            self._cache.put(id, None)
            request = {"custom_id": id, "method": "POST", "url": "/v1/chat/completions"}
            self._write(
                model, to_json_line({**request, "body": build_openai_request(model, prompt)})
            )
        raise LLMError("The request is waiting for its reply from a batch.", "deferred")

    def _write(self, model: str, line: str) -> None:
        """Append a line to the model's latest file, or to a new one if that is full."""
        size = len(line)  # The line is ASCII, so this is also its size in bytes.
        file = next((each for each in reversed(self.files) if each.model == model), None)
        if not file or file.requests == MAX_BATCH_REQUESTS or file.size + size > MAX_BATCH_BYTES:
            name = f"{len(self.files) + 1}-{re.sub(r'[^A-Za-z0-9.]+', '-', model):.60}"
            file = RequestFile(str(self._folder / f"{name}.requests.jsonl"), model)
            self.files.append(file)
        append_text(Path(file.path), line)
        file.requests += 1
        file.size += size


def import_batch_replies(paths: Iterable[Path], cache: ReplyCache) -> list[str]:
    """Cache the replies in a batch's output and error files, and return notes for the user.

    Nothing is cached unless every line can be read. A successful reply is never replaced, and it
    takes priority over an error for the same request.
    """
    lines = [line for path in paths for line in _read_batch_output(path, cache)]
    problems: Counter[str] = Counter()
    imported = 0
    for id, outcome in sorted(lines, key=lambda line: isinstance(line[1], LLMError)):
        if id not in cache:
            problems["ignored. This run made no such request."] += 1
        elif isinstance(cache.get(id), Completion):
            continue
        elif isinstance(outcome, Completion):
            cache.put(id, outcome)
            imported += 1
        elif outcome.kind in ("busy", "setup"):
            problems[f"to be sent again. {outcome}"] += 1
        else:
            cache.put(id, BatchRejection(str(outcome), outcome.kind))
            problems[f"failed. {outcome}"] += 1
    return [f"New replies: {imported:,}.", *(f"{n:,} {text}" for text, n in problems.items())]


def read_json_items(path: Path) -> Iterator[tuple[Any, str]]:
    """Yield each item of a JSON array or JSON Lines file, with its location for error messages.

    The file may be compressed, and its encoding is detected.
    """
    with (
        SourceFile(path).open() as stream,
        prefix_errors(str(path), ", "),
        decoding.open_text(stream) as text,
    ):
        for value, place in files.read_json_records(text):
            yield value, f"{path}, {place}"


def read_appended_lines(path: Path) -> Iterable[tuple[Any, str]]:
    """Read a JSON Lines file that a run appends to, after cutting off a half-written last line."""
    if not path.exists():
        return []
    with writing_run_file(path):
        os.truncate(path, path.read_bytes().rfind(b"\n") + 1)
    return read_json_items(path)


def content_sha256(path: Path) -> str:
    """Return the SHA-256 of a file's uncompressed content, so that compression does not matter."""
    digest = hashlib.sha256()
    with SourceFile(path).open() as stream:
        while chunk := stream.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest()


def to_json_line(value: Mapping[str, Any]) -> str:
    """Return a value as a line of ASCII JSON, with its newline."""
    return json.dumps(value) + "\n"


def replace_text(path: Path, text: str) -> None:
    """Write a file atomically, so that an interruption leaves either the old text or the new."""
    with writing_run_file(path):
        atomic.write_bytes(path, text.encode(errors="replace"))


def append_text(path: Path, text: str) -> None:
    """Append text to a file, creating it if necessary."""
    with writing_run_file(path), path.open("a", encoding="utf-8", newline="\n") as file:
        file.write(text)


@contextmanager
def writing_run_file(path: Path) -> Iterator[None]:
    """Create the path's parent folder, and turn a failure to write into a `StoreError`."""
    with writing_to(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        yield


@contextmanager
def parsing_run_file(place: str) -> Iterator[None]:
    """Raise `InputError` if a file that a run wrote has the wrong shape, as after an edit."""
    try:
        yield
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{place}: this is not in the format that `bethink eval` writes. Remove it."
        ) from error


def _request_id(model: str, prompt: Prompt) -> str:
    content = json.dumps([model, prompt.system, prompt.user, prompt.schema, prompt.max_tokens])
    return f"{prompt.purpose[:20]}-{hashlib.sha256(content.encode()).hexdigest()[:32]}"


def _read_batch_output(
    path: Path, cache: ReplyCache
) -> Iterator[tuple[str, Completion | LLMError]]:
    """Yield the id and outcome on each line. Raise `InputError` if no id is from this run."""
    has_known_id = False
    for line, place in read_json_items(path):
        with prefix_errors(place):
            id, outcome = _parse_output_line(line)
        has_known_id = has_known_id or id in cache
        yield id, outcome
    if not has_known_id:
        raise InputError(
            f"{path} has no reply to any request of this run. Check the file and the --out folder."
        )


def _parse_output_line(line: object) -> tuple[str, Completion | LLMError]:
    match line:
        case {"custom_id": str(id), "response": {"status_code": 200, "body": {**body}}}:
            try:
                return id, parse_openai_response({str(key): value for key, value in body.items()})
            except LLMError as error:
                return id, error
        case {"custom_id": str(id), "response": {"status_code": int(status), **rest}, **outer} if (
            status != 200
        ):
            return id, classify_openai_error(status, rest.get("body") or outer.get("error"))
        case {"custom_id": str(id), "error": {**cause}} if (
            cause
        ):  # Expired, cancelled or timed out.
            return id, LLMError(f"The batch made no request ({cause.get('code')!s:.60}).", "busy")
        case {"custom_id": str(), "body": _}:
            raise InputError(
                "this is a request, not a reply. Pass the file that came back from the batch."
            )
    raise InputError(
        'this is not a batch\'s output, which has a "custom_id", and either an "error" or a '
        '"response" with a "status_code" and a "body". Download the file again.'
    )
