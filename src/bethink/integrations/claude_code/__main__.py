"""The process that Claude Code starts for each hook.

Whatever happens, it ends soon, exits with status 0, and prints either JSON or nothing. The work
runs in a thread, while the main thread acts as its watchdog. Anything that is slow to import, or
may fail to import, must be imported in that thread and not at the top of this module.

A prompt or a reply that is not stored in time is handed to a second process, which Claude Code does
not wait for.

The options are written into users' settings, so they must stay compatible: `--store=STORE`,
`--encoder=ENCODER`, and `--settle`, which does pending jobs instead of handling the event.
"""

import gc
import json
import logging
import os
import sys
import threading
import time
from datetime import datetime

from bethink.integrations.claude_code import failures
from bethink.integrations.claude_code.payloads import MAX_PAYLOAD_BYTES, HookPayload

_TIMEOUT_SECONDS = 5
_BACKGROUND_TIMEOUT_SECONDS = 30  # Nobody is waiting, and a build may be using every core.
_RECORD_AS_OF = "--record-as-of"  # Tells the second process when the first one started.
_TIMEOUT_REMEDY = "Check that the store is reachable, and that no other process keeps it locked."


class HookWatchdog(logging.Handler):
    """A watchdog that runs one hook under a deadline, and holds its results so far.

    It is also a log handler, because a warning counts as a failure.

    Attributes:
        hook_name: The name under which a success or a failure is recorded.
        context: The latest context for Claude, or an empty string.
        cause: What went wrong, or None.
    """

    def __init__(self, arguments: list[str]) -> None:
        super().__init__(logging.WARNING)
        # argparse exits with status 2 on a bad argument, and that status blocks the user's prompt.
        self._options = {name: value for name, _, value in (a.partition("=") for a in arguments)}
        self._deadline = time.monotonic() + _TIMEOUT_SECONDS
        self._started_at = datetime.now().astimezone()
        self._input = b""
        self._prompt_is_stored = threading.Event()
        self.hook_name = failures.UNKNOWN_HOOK
        self.context = ""
        self.cause: str | None = None

    def emit(self, record: logging.LogRecord) -> None:
        """Take a logged warning as the cause of a failure."""
        self.cause = record.getMessage()

    def watch(self) -> None:
        """Start the work in a thread, and return when it finishes or runs out of time."""
        worker = threading.Thread(target=self._work, daemon=True)
        worker.start()
        # The worker may move the deadline in either direction, so check it regularly.
        while worker.is_alive() and (remaining := self._deadline - time.monotonic()) > 0:
            worker.join(min(remaining, _TIMEOUT_SECONDS))
        if worker.is_alive():
            self.cause = self._handle_timeout()

    def _handle_timeout(self) -> str:
        """Hand an unsaved prompt or reply to a second process, and return the failure's cause."""
        if self.hook_name == failures.UNKNOWN_HOOK:
            return "The hook's input did not end in time. Check the program that runs the hook."
        if self._prompt_is_stored.is_set():
            problem = "The hook stored the prompt, but ran out of time to recall."
        elif self.hook_name in ("UserPromptSubmit", "Stop") and self._start_second_process():
            problem = "The hook ran out of time, and is recording in the background."
        else:
            problem = "The hook ran out of time, so the event may not have been recorded."
        return f"{problem} {_TIMEOUT_REMEDY}"

    def _start_second_process(self) -> bool:
        """Start a detached process that records the same input, and return whether it started.

        Both processes derive the same message id, so it is harmless if both succeed.
        """
        import subprocess

        options = self._options | {_RECORD_AS_OF: self._started_at.isoformat()}
        arguments = [f"{name}={value}" for name, value in options.items()]
        try:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", __package__, *arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            assert process.stdin
            with process.stdin:
                process.stdin.write(self._input)
        except OSError:
            return False
        return True

    def _set_timeout(self, seconds: float) -> None:
        self._deadline = time.monotonic() + seconds

    def _work(self) -> None:
        try:
            self._handle_input()
        except BaseException as error:  # noqa: BLE001 - `bethink status` reports it.
            self.cause = failures.describe_error(error)

    def _handle_input(self) -> None:
        self._input = sys.stdin.buffer.read(MAX_PAYLOAD_BYTES + 1)
        as_of = self._options.get(_RECORD_AS_OF)
        started_at = datetime.fromisoformat(as_of) if as_of else self._started_at
        payload = HookPayload.parse(self._input, started_at)
        is_settling = "--settle" in self._options
        if is_settling:
            self.hook_name = "settling"
        elif as_of:
            self.hook_name = "recording"
        else:
            self.hook_name = payload.event[:40]

        store, encoder = self._options.get("--store"), self._options.get("--encoder")
        if is_settling or as_of or payload.event in ("PostToolUse", "PostToolUseFailure"):
            self._set_timeout(_BACKGROUND_TIMEOUT_SECONDS)
        elif payload.event == "UserPromptSubmit":
            from bethink.integrations.claude_code.encoder import preload_encoder

            preload_encoder(encoder)  # The model loads while the rest is being imported.
        from bethink.integrations.claude_code.events import HookEventHandler

        handler = HookEventHandler(
            payload, store, encoder, self._set_timeout, self._prompt_is_stored.set
        )
        if is_settling:
            gc.enable()  # This may run for minutes.
            handler.settle()
        elif as_of:
            handler.record()
        else:
            for context in handler.run():
                self.context = context


def main() -> None:
    """Run the hook, print its context for Claude Code, and record whether it worked."""
    gc.disable()  # In so short a process, looking for cycles would take a tenth of the time.
    # Anything on standard output reaches the model, so send libraries' output to standard error.
    stdout = os.fdopen(os.dup(1), "w", encoding="ascii")
    os.dup2(2, 1)
    watchdog = HookWatchdog(sys.argv[1:])
    logging.getLogger("bethink").addHandler(watchdog)
    watchdog.watch()
    try:
        if watchdog.context:
            output = {"hookEventName": watchdog.hook_name, "additionalContext": watchdog.context}
            print(json.dumps({"hookSpecificOutput": output}), file=stdout, flush=True)
    finally:
        if watchdog.cause:
            failures.record(watchdog.hook_name, watchdog.cause)
        else:
            failures.record_success(watchdog.hook_name)


if __name__ == "__main__":
    try:
        main()
    except OSError as error:  # Claude Code's own log is the only place left to report it.
        print(f"bethink: {error}", file=sys.stderr, flush=True)
    finally:
        os._exit(0)  # A normal exit could wait forever for a thread that is stuck.
