"""The `bethink demo` command, and the sample data that it loads.

The sample was invented for this project. Its conversations are in `demo_history.jsonl`.
"""

import sys
from importlib.resources import as_file, files
from typing import Annotated

import typer
from typer import Option

from bethink import Context, InputError, Memory
from bethink.cli.app import EncoderOption, JsonOption, SharedOptions, open_memory
from bethink.cli.beliefs import explain_belief
from bethink.cli.output import CommandResult, format_count, print_result
from bethink.cli.servers import HttpOptions, run_http_server
from bethink.server.access import DEFAULT_PORT

QUESTIONS = (
    "Where does Ilka work now?",
    "Is there anything the dog must not eat?",
    "Which port does the staging API use?",
    "What did I do last weekend?",
    "What glue did you recommend for the canoe?",
)

CHANGED_BELIEF = ("Ilka", "employer")
"""The entity and attribute of a belief that changes during the sample history."""

LAST_DAY = "2025-09-30"
"""The day on which the sample history ends and the questions are asked."""

_BUDGET = 150


def show_demo(
    store: Annotated[
        str | None,
        Option(
            help="Keep the sample in this SQLite file or postgresql:// URL. By default it is "
            "discarded afterwards."
        ),
    ] = None,
    scope: Annotated[str, Option(help="The scope to put the sample in.")] = "demo",
    encoder: EncoderOption = "auto",
    serve: Annotated[
        bool,
        Option(
            "--serve",
            help="Open the sample in the web inspector instead. Requires bethink's `server` extra.",
        ),
    ] = False,
    port: Annotated[
        int, Option(help="With --serve, the port to listen on. 0 picks a free one.")
    ] = DEFAULT_PORT,
    as_json: JsonOption = False,
) -> None:
    """Try bethink on a sample chat history.

    Imports the sample, recalls a context for five questions, and shows how one belief changed. It
    needs no LLM, and leaves your own store alone.
    """
    shared = SharedOptions(store or ":memory:", scope, encoder=encoder)
    if serve:
        run_http_server(shared, HttpOptions(port=port), prepare=load_sample, announce=_open_browser)
        return
    with open_memory(shared) as memory:
        if port != DEFAULT_PORT:
            raise InputError("--port applies only to the inspector. Add --serve.")
        contexts = recall_sample_questions(memory)
        history = explain_belief(memory, *CHANGED_BELIEF)
        messages = format_count(memory.status().messages, "message")
    parts = [f"Imported {messages}: nine months of Ilka and her assistant."]
    for question, context in contexts.items():
        parts.append(f'$ bethink recall "{question}" --budget {_BUDGET}\n{context.text}')
    parts += [
        f"$ bethink why {' '.join(CHANGED_BELIEF)}\n{history.text}",
        'To try your own data: bethink import FILE, then bethink recall "QUESTION"',
        "To explore this sample in a browser, with the `server` extra: bethink demo --serve",
    ]
    print_result(CommandResult(contexts, "\n\n".join(parts)), as_json=as_json)


def recall_sample_questions(memory: Memory) -> dict[str, Context]:
    """Import the sample conversations, and return the context for each sample question."""
    _import_conversations(memory)
    return {
        question: memory.recall(question, budget=_BUDGET, now=LAST_DAY) for question in QUESTIONS
    }


def load_sample(memory: Memory) -> None:
    """Load the whole sample, so that every page of the inspector has something to show.

    Besides the conversations, it has sources that disagree, procedures and a journal.
    """
    _import_conversations(memory)
    if not memory.procedures.all(retired=True).items:  # A store from an earlier demo has the rest.
        _add_sources(memory)
        _add_procedures(memory)
        _add_journal(memory)
    memory.settle(local=True)


def _import_conversations(memory: Memory) -> None:
    with as_file(files(__package__) / "demo_history.jsonl") as path:
        memory.import_files(path)


def _add_sources(memory: Memory) -> None:
    """Add messages that confirm or contradict the conversations, and a claim that is rejected."""
    for at, text in (
        ("2025-03-21T21:26", "For now I still work at Brackwater Marine, so keep this quiet."),
        ("2025-09-09T08:15", "I work at Fernhollow Energy, so use that on the race form."),
    ):
        memory.add(text, speaker="Ilka", at=at, session=f"note-{at[:10]}")
    guess = "I think Pickle is six years old. The shelter was only guessing."
    memory.add(guess, speaker="Tobiah", at="2025-09-20T12:30", session="insurance")

    at = "2025-09-22T10:02"
    memory.add("Can you look up how to reach staging?", speaker="Ilka", at=at, session="wiki")
    page = "Onboarding wiki, last edited in 2023: the staging API is on port 9000."
    outdated = {"entity": "staging API", "attribute": "port", "value": "9000"}
    invented = {"entity": "Ilka", "attribute": "job", "value": "wiki editor"}
    memory.add(
        page, role="tool", speaker="wiki", at=at, session="wiki", claims=[outdated, invented]
    )


def _add_procedures(memory: Memory) -> None:
    """Add a procedure that fails and gets a second version, a composition, and their runs."""
    procedures, at = memory.procedures, "2025-07-14T11:00"
    checks = ["Run the unit tests", "Compare yesterday's forecast with the measured output"]
    procedures.save("check-forecast", "Check a build of the forecast service.", checks, at=at)
    description = "Deploy the forecast service to staging."
    procedures.save("deploy-staging", description, ["Roll out the image", "Probe port 8080"], at=at)
    for day, outcome in (("07-15", "success"), ("07-29", "success"), ("08-12", "timeout")):
        procedures.report("deploy-staging", outcome, at=f"2025-{day}T09:30")
    procedures.save(
        "deploy-staging",
        description,
        [
            "Connect to the VPN",
            {"text": "Roll out {tag}", "tool": "kubectl", "arguments": {"image": "{tag}"}},
            "Probe port 8443, over TLS",
        ],
        parameters={"tag": "the image to roll out"},
        defaults={"tag": "latest"},
        preconditions=["staging API.port == 8443"],
        failure_modes=["The nightly backfill still points at the old port"],
        at="2025-08-12T10:10",
    )
    parts = ["check-forecast", "deploy-staging"]
    procedures.compose("release", "Check a build, then deploy it.", parts, at="2025-08-13T09:00")
    for day in ("08-13", "08-19", "08-26", "09-03", "09-10", "09-17"):
        for name in parts:
            procedures.report(name, at=f"2025-{day}T09:30")
    procedures.report("release", at="2025-09-17T09:45")


def _add_journal(memory: Memory) -> None:
    """Add an action, its result, and a decision that is based on the result."""
    journal, session = memory.journal, "backfill"
    action = journal.act(
        "Rerun the nightly backfill for 23 September",
        tool="airflow",
        arguments={"day": "2025-09-23"},
        session=session,
        at="2025-09-24T08:20",
    )
    output = "The backfill finished: 14 wind farms, no gaps."
    result = journal.result(action, output, at="2025-09-24T08:34")
    decision = "Alert when a backfill takes over 30 minutes"
    journal.decide(decision, based_on=result, session=session, at="2025-09-24T08:40")


def _open_browser(url: str) -> None:
    """Open the URL for a person at a terminal, but not for a script."""
    if sys.stdout.isatty():
        typer.launch(url)
