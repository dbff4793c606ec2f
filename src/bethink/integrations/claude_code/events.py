"""What is done at each event. A handler yields its context, and may later yield a better one.

What a prompt does not need is imported where it is used.
"""

import math
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass

from bethink import Encoder, Hit, Memory, Status
from bethink.agents import projects, prompts
from bethink.integrations.claude_code import encoding, recalling, recording, views
from bethink.integrations.claude_code.payloads import Payload
from bethink.memory import work
from bethink.settings import PERSONAL_SCOPE

_SLICE = 8  # messages that are read and embedded while the agent waits
_BATCH, _BATCHES = 32, 30  # and in the background, where every reply starts another such run
_FOR_THE_PROMPT = 1.5  # seconds for which recall waits for the prompt to be stored
_FOR_A_SLICE, _FOR_A_BATCH, _FOR_A_DOWNLOAD = 1, 30, 600  # seconds


@dataclass(frozen=True)
class Hook:
    payload: Payload
    store: str | None
    encoder: str | None
    allow: Callable[[float], None]
    """Has the watchdog wait so many seconds from now."""
    on_stored: Callable[[], None] = lambda: None
    """Tells the watchdog that the prompt is in the store."""

    def run(self) -> Iterator[str]:
        match self.payload.event:
            case "SessionStart":
                yield from self._resume()
            case "UserPromptSubmit":
                yield from self._answer_prompt()
            case _:
                self.record()

    def record(self) -> None:
        """Store what the event brings, and recall nothing."""
        match self.payload.event:
            case "UserPromptSubmit" if prompt := self._prompt():
                with self._open() as memory:
                    self._record_prompt(memory, prompt)
            case "PostToolUse" | "PostToolUseFailure":
                self._record_use()
            case "Stop":
                self._record_reply()

    def settle(self) -> None:
        """In the background: fetch the encoder if it is missing, and work off a backlog."""
        self.allow(_FOR_A_DOWNLOAD)
        with self._open(encoding.chosen(self.encoder)) as memory:
            for _ in range(_BATCHES):
                if not _catch_up(memory, _statuses(memory), _BATCH):
                    break
                self.allow(_FOR_A_BATCH)

    def _resume(self) -> Iterator[str]:
        if self.payload.optional("source") != "resume":
            views.begin(self.payload.session)
        with self._open() as memory:
            yield recalling.at_the_start(memory)
            if _catch_up(memory, _statuses(memory), _BATCH):
                yield recalling.at_the_start(memory)

    def _prompt(self) -> prompts.Prompt | None:
        prompt = prompts.read(self.payload.required("prompt"), self.payload.optional("source"))
        return None if self.payload.optional("agent_id") else prompt

    def _record_prompt(self, memory: Memory, prompt: prompts.Prompt) -> None:
        kept_in = memory.scoped(PERSONAL_SCOPE) if prompt.is_personal else memory
        recording.message(kept_in, self.payload, "user", prompt.text)
        self.on_stored()

    def _answer_prompt(self) -> Iterator[str]:
        """Store the prompt first, since recall is what may run out of time.

        What writes is done in a thread, so that a locked store still gives a context.
        """
        if (prompt := self._prompt()) is None or not recalling.has_a_subject(prompt.text):
            self.record()
            return
        encoder, pool = encoding.without_download(self.encoder), ThreadPoolExecutor(1)
        with self._open(encoder) as memory:
            stored, slices = pool.submit(self._record_prompt, memory, prompt), []
            try:
                wait([stored], _FOR_THE_PROMPT)
                statuses = [work.advance(each, 0) for each in _scopes(memory)]  # takes it up
                # The prompt's own jobs, to extract it and to embed it, come last and can wait.
                jobs_each = 2 if encoder else 1
                earlier = math.ceil(sum(status.pending for status in statuses) / jobs_each) - 1
                if stored.done() and earlier > 0:
                    slices.append(pool.submit(_catch_up, memory, statuses, min(earlier, _SLICE)))
                    wait(slices, _FOR_A_SLICE)
                sound = encoder.sound() if encoder else None
                yield recalling.for_prompt(
                    memory, prompt.text, sound, self._is_in_view, said_at=self.payload.at
                )
            finally:
                stored.result()
            for done in wait(slices, 0).done:
                done.result()

    def _is_in_view(self, hit: Hit) -> bool:
        session = self.payload.session
        return hit.session == session and hit.at.timestamp() > views.began(session)

    def _record_use(self) -> None:
        from bethink.agents import tools

        payload, fields = self.payload, self.payload.fields
        answer = tools.Answer(
            fields.get("tool_response"),
            payload.optional("error"),
            has_failed=payload.event == "PostToolUseFailure",
            is_interrupted=bool(fields.get("is_interrupt")),
        )
        top = projects.top(payload.folder, payload.project)
        if use := tools.read(payload.required("tool_name"), fields.get("tool_input"), answer, top):
            with self._open() as memory:
                recording.use(memory, payload, use)

    def _record_reply(self) -> None:
        if "last_assistant_message" in self.payload.fields:
            reply = self.payload.optional("last_assistant_message").strip()
        else:
            from bethink.integrations.claude_code import transcripts

            reply = transcripts.last_reply(self.payload.optional("transcript_path"))
        if reply:
            with self._open() as memory:
                recording.message(memory, self.payload, "assistant", reply)

    def _open(self, encoder: Encoder | str | None = None) -> Memory:
        return Memory(
            self.store,
            scope=os.environ.get("BETHINK_SCOPE") or projects.keep_scope(self.payload.project),
            encoder=encoder,
            count_tokens=recalling.count_tokens,
            timezone=self.payload.at.tzinfo or "UTC",
        )


def _scopes(memory: Memory) -> tuple[Memory, Memory]:
    return memory.scoped(PERSONAL_SCOPE), memory


def _statuses(memory: Memory) -> list[Status]:
    return [each.status() for each in _scopes(memory)]


def _catch_up(memory: Memory, statuses: Iterable[Status], limit: int) -> bool:
    """Do a slice of the pending work. Says whether that got anything done."""
    behind = [(memory.scoped(each.scope), each.pending) for each in statuses if each.pending]
    return sum(pending - work.advance(each, limit).pending for each, pending in behind) > 0
