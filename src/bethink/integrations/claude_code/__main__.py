"""The hook's process. Whatever happens it ends soon, with the status 0, and prints JSON or nothing.

The work is done in a thread, and this one is its watchdog. What is slow to import, or may fail
to, is imported there. A prompt or a reply that is not stored in time is handed to a second
process, for which Claude Code does not wait.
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
from bethink.integrations.claude_code.payloads import MAX_BYTES, Payload

_PATIENCE = 5  # seconds
_IN_THE_BACKGROUND = 30  # where nobody waits, and a build may be keeping every core busy
_LATE = "--record-as-of"  # gives the second process the time at which the first began
_REMEDY = "Check that the store answers, and that no other process keeps it locked."


class Run(logging.Handler):
    """One hook's work, and what has come of it so far. A warning counts as a failure."""

    def __init__(self, arguments: list[str]) -> None:
        super().__init__(logging.WARNING)
        # Not argparse, whose status for a wrong argument is the one that blocks a prompt.
        self._options = {name: value for name, _, value in (a.partition("=") for a in arguments)}
        self._deadline = time.monotonic() + _PATIENCE
        self._began = datetime.now().astimezone()
        self._sent = b""
        self._prompt_is_stored = threading.Event()
        self.hook = failures.ANY_HOOK
        self.context = ""
        self.cause: str | None = None

    def emit(self, record: logging.LogRecord) -> None:
        self.cause = record.getMessage()

    def watch(self) -> None:
        worker = threading.Thread(target=self._work, daemon=True)
        worker.start()
        while worker.is_alive() and (left := self._deadline - time.monotonic()) > 0:
            worker.join(min(left, _PATIENCE))
        if not worker.is_alive():
            return
        if self.hook == failures.ANY_HOOK:
            self.cause = "The hook's input did not end in time. Check what runs it."
        elif self._prompt_is_stored.is_set():
            self.cause = f"The hook stored the prompt, but ran out of time to recall. {_REMEDY}"
        elif self.hook in ("UserPromptSubmit", "Stop") and self._hand_over():
            self.cause = f"The hook ran out of time, and records in the background. {_REMEDY}"
        else:
            self.cause = (
                f"The hook ran out of time, and what it was to record may be missing. {_REMEDY}"
            )

    def _hand_over(self) -> bool:
        """Start the second process, and return whether that worked. Both use the same id."""
        import subprocess

        options = self._options | {_LATE: self._began.isoformat()}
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
                process.stdin.write(self._sent)
        except OSError:
            return False
        return True

    def _allow(self, seconds: float) -> None:
        self._deadline = time.monotonic() + seconds

    def _work(self) -> None:
        try:
            self._sent, late = sys.stdin.buffer.read(MAX_BYTES + 1), self._options.get(_LATE)
            payload = Payload.read(
                self._sent, datetime.fromisoformat(late) if late else self._began
            )
            is_settling = "--settle" in self._options
            self.hook = "settling" if is_settling else "recording" if late else payload.event[:40]
            store, encoder = self._options.get("--store"), self._options.get("--encoder")
            if is_settling or late or payload.event in ("PostToolUse", "PostToolUseFailure"):
                self._allow(_IN_THE_BACKGROUND)
            elif payload.event == "UserPromptSubmit":
                from bethink.integrations.claude_code.encoder import without_download

                without_download(encoder)  # it loads while the rest is imported
            from bethink.integrations.claude_code.events import Hook

            hook = Hook(payload, store, encoder, self._allow, self._prompt_is_stored.set)
            if is_settling:
                gc.enable()
                hook.settle()
            elif late:
                hook.record()
            else:
                for context in hook.run():
                    self.context = context
        except BaseException as error:  # noqa: BLE001 - it is shown by `bethink status`
            self.cause = failures.cause_of(error)


def main() -> None:
    gc.disable()  # looking for cycles would take a tenth of so short a life
    answers = os.fdopen(os.dup(1), "w", encoding="ascii")
    os.dup2(2, 1)  # whatever a library prints would reach the model
    run = Run(sys.argv[1:])
    logging.getLogger("bethink").addHandler(run)
    run.watch()
    try:
        if run.context:
            given = {"hookEventName": run.hook, "additionalContext": run.context}
            print(json.dumps({"hookSpecificOutput": given}), file=answers, flush=True)
    finally:
        if run.cause:
            failures.record(run.hook, run.cause)
        else:
            failures.note_success(run.hook)


if __name__ == "__main__":
    try:
        main()
    except OSError as error:  # nowhere is left to tell of it but Claude Code's own log
        print(f"bethink: {error}", file=sys.stderr, flush=True)
    finally:
        os._exit(0)  # the worker may be stuck for good
