"""Measure Claude Code's prompt hook: its time as a whole process, or what it adds and withholds.

The scope holds 20,000 messages from BEAM and LongMemEval_S, of about 190 words each, and the
prompts are BEAM's questions. A run takes the median of 25 prompts, and the docs give the median of
three runs.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from statistics import mean, median

from benchmarks import datasets, workspace
from benchmarks.datasets import History
from bethink import Memory
from bethink.integrations.claude_code import context, failures, install
from bethink.memory.internal import do_local_work
from bethink.nlp.embeddings.encoder import OnnxEncoder
from bethink.settings import DEFAULT_ENCODER, PERSONAL_SCOPE

MESSAGES = 20_000
SCOPE = "benchmark"
BARE = (sys.executable, "-c", "import numpy, onnxruntime, sqlalchemy")
CASES = ("A question", "With the last prompt yet to settle", "One of the shortest questions")
SHORT = (
    "yes|go on|ok do it|no thanks|that did the trick|merge it|revert that|how so?|the latter|"
    "do the rest|tell me more|forget it|all good, carry on|same error|the third|shorter|you decide"
)
CODING = (
    "Split the invoice module into smaller files|Why is the docker image so large?|"
    "Add retries to the webhook sender|Update the readme|Find where the session cookie is set|"
    "Rebase this branch onto main|The nightly job timed out again, can you look at the logs?|"
    "Turn these callbacks into coroutines|Which tests cover the importer?|Check the types|"
    "Add an index on the email column|Make the sidebar collapse on small screens"
)


def prepare(memory: Memory, histories: Sequence[History]) -> None:
    """Whole chats, with long replies and code, until the scope is full."""
    said = (
        replace(each, id=f"{history.scope}/{each.id}", session=f"{history.scope}/{each.session}")
        for history in histories
        for each in history.messages
    )
    if memory.status().messages < MESSAGES:
        print(f"Adding {MESSAGES:,} messages. This takes some minutes, once.", file=sys.stderr)
        memory.add_many(islice(said, MESSAGES))
    memory.scoped(PERSONAL_SCOPE).add(
        "I prefer short answers, with the code first.", id="preference"
    )
    if memory.settle().pending or memory.scoped(PERSONAL_SCOPE).settle().pending:
        raise SystemExit("The encoder is needed, and could not be loaded.")


def timed(command: Sequence[str], sent: str = "") -> tuple[float, str]:
    start = time.perf_counter()
    done = subprocess.run(command, input=sent, text=True, capture_output=True)
    done.check_returncode()
    return time.perf_counter() - start, done.stdout


def speed(data: Path, store: Path, runs: int) -> None:
    """Each prompt is checked to have been stored, and one that gets no context is named."""
    histories = datasets.load(data, ["beam", "longmemeval"])
    chats = [history for history in histories if history.suite == "beam"]
    asked = [each.text for history in chats for each in history.questions if each.evidence]
    asked.sort(key=len)
    short, usual = cycle(asked[: runs + 1]), cycle(random.Random(1).sample(asked, len(asked)))
    hook = install.hook_command(store=str(store), encoder=DEFAULT_ENCODER)
    with Memory(store, scope=SCOPE, encoder=DEFAULT_ENCODER) as memory:
        prepare(memory, histories)
        before, session = memory.status().messages, str(uuid.uuid4())

        def prompted(prompts: Iterator[str], *, settled: bool = True) -> float:
            if settled:
                memory.settle()
            payload = {"hook_event_name": "UserPromptSubmit", "session_id": session, "cwd": "."}
            payload |= {"prompt_id": str(uuid.uuid4()), "prompt": next(prompts)}
            seconds, printed = timed(hook, json.dumps(payload))
            if failures.latest():
                raise SystemExit(f"The hook failed: {failures.latest()}")
            if "<memory>" not in printed:  # An empty answer may be quicker, so it must be seen.
                print(f"No context for: {payload['prompt']:.60}")
            return seconds

        rounds = [
            (timed(BARE)[0], prompted(usual), prompted(usual, settled=False), prompted(short))
            for _ in range(runs + 1)
        ]
        stored = memory.messages(session=session, limit=MESSAGES).items
        memory.forget([each.id for each in stored])
    if len(stored) != 3 * len(rounds):
        raise SystemExit("The hook did not store every prompt.")
    bare, *times = map(median, zip(*rounds[1:], strict=True))  # the first compiles
    print(f"{before:,} messages, medians of {runs}. The bare import: {bare:.3f} s")
    for case, seconds in zip(CASES, times, strict=True):
        print(f"{case}: {seconds:.3f} s, {seconds / bare:.2f} times")


def cases(memory: Memory, histories: Sequence[History]) -> Iterator[tuple[str, str, str]]:
    """Each as its row in the table, a scope and a prompt."""
    choose = random.Random(1)
    talk = [each for each in histories if each.suite == "locomo"]
    work = [each for each in histories if each.suite == "beam"]
    for number, history in enumerate(histories):
        unrelated = work if history in talk else talk
        questions = [each for each in history.questions if each.evidence]
        for at, question in enumerate(choose.sample(questions, min(len(questions), 30))):
            yield f"a question, on its own history ({history.suite})", history.scope, question.text
            yield (
                "a question, on an unrelated history",
                choose.choice(unrelated).scope,
                question.text,
            )
            if at < 6:
                evidence = [each for each in history.messages if each.id in question.evidence]
                own, other = (memory.scoped(f"{name}/{number}/{at}") for name in ("own", "other"))
                own.add_many(evidence[:3])
                other.add_many(choose.sample(choose.choice(unrelated).messages, 3))
                yield (
                    "a question, on up to three messages of its evidence",
                    own.scope,
                    question.text,
                )
                yield "a question, on three unrelated messages", other.scope, question.text
    for history in talk:
        yield from (
            ("a coding task, on small talk", history.scope, each) for each in CODING.split("|")
        )
    for history in (*talk, *work):
        yield from (
            ("a short reply, on any history", history.scope, each) for each in SHORT.split("|")
        )


def relevance(data: Path, store: Path) -> None:
    histories = datasets.load(data, ["locomo", "beam"]) + datasets.load(data, ["longmemeval"])[::5]
    workspace.filled(store, histories, with_vectors=True).close()
    minilm, added = OnnxEncoder.from_hub(DEFAULT_ENCODER), dict[str, list[list[bool]]]()
    with (
        Memory(store, encoder=minilm, count_tokens=context.count_tokens) as full,
        Memory(store, encoder=None, count_tokens=context.count_tokens) as plain,
    ):
        for row, scope, prompt in cases(full, histories):
            do_local_work(full.scoped(scope), MESSAGES)
            given = [
                context.for_prompt(memory.scoped(scope), prompt, encoder)
                for memory, encoder in ((full, minilm), (plain, None))
            ]
            added.setdefault(row, []).append(list(map(bool, given)))
    print("| Prompt | Cases | Given memory | By keywords only |\n|---|---|---|---|")
    for row, results in sorted(added.items()):
        shares = " | ".join(f"{mean(column):.0%}" for column in zip(*results, strict=True))
        print(f"| {row} | {len(results)} | {shares} |")


def main() -> None:
    parser = workspace.parser(__doc__)
    parser.set_defaults(store=None)
    parser.add_argument("--runs", type=int, default=25)
    parser.add_argument("--relevance", action="store_true", help="in place of the time")
    arguments = parser.parse_args()
    if arguments.relevance:
        relevance(arguments.data, arguments.store or Path(".cache/hook-relevance.db"))
        return
    with tempfile.TemporaryDirectory() as folder:
        # Both commands run from bytecode, as they do after an install.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ.update(PYTHONPYCACHEPREFIX=folder, XDG_STATE_HOME=folder, BETHINK_SCOPE=SCOPE)
        speed(arguments.data, arguments.store or Path(".cache/hook.db"), arguments.runs)


if __name__ == "__main__":
    main()
