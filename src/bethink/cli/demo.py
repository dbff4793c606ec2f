"""The verb that shows bethink at work on a sample history."""

import sys
from importlib.resources import as_file, files
from typing import Annotated

import typer

from bethink import Context, InputError, Memory
from bethink.cli import beliefs, output
from bethink.cli.app import AsJson, Encoder, Place, opened
from bethink.cli.output import Reply, counted
from bethink.cli.servers import Listening, serve_all
from bethink.server.access import DEFAULT_PORT

# MERGED demo/working: The sample's working life: procedures, a journal, and sources that disagree.

_OLD_WIKI = "Onboarding wiki, last edited in 2023: the staging API is on port 9000."


def record(memory: Memory) -> None:
    _hear(memory)
    _practise(memory)
    _act(memory)


def _hear(memory: Memory) -> None:
    for at, text in (
        ("2025-03-21T21:26", "For now I still work at Brackwater Marine, so keep this quiet."),
        ("2025-09-09T08:15", "I work at Fernhollow Energy, so use that on the race form."),
    ):
        memory.add(text, speaker="Ilka", at=at, session=f"note-{at[:10]}")
    guess = "I think Pickle is six years old. The shelter was only guessing."
    memory.add(guess, speaker="Tobiah", at="2025-09-20T12:30", session="insurance")
    at = "2025-09-22T10:02"
    memory.add("Can you look up how to reach staging?", speaker="Ilka", at=at, session="wiki")
    port = {"entity": "staging API", "attribute": "port", "value": "9000"}
    invented = {"entity": "Ilka", "attribute": "job", "value": "wiki editor"}
    memory.add(
        _OLD_WIKI, role="tool", speaker="wiki", at=at, session="wiki", claims=[port, invented]
    )


def _practise(memory: Memory) -> None:
    procedures, at = memory.procedures, "2025-07-14T11:00"
    checks = ["Run the unit tests", "Compare yesterday's forecast with the measured output"]
    procedures.save("check-forecast", "Check a build of the forecast service.", checks, at=at)
    about = "Deploy the forecast service to staging."
    procedures.save("deploy-staging", about, ["Roll out the image", "Probe port 8080"], at=at)
    for day, outcome in (("07-15", "success"), ("07-29", "success"), ("08-12", "timeout")):
        procedures.report("deploy-staging", outcome, at=f"2025-{day}T09:30")
    procedures.save(
        "deploy-staging",
        about,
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


def _act(memory: Memory) -> None:
    journal, session = memory.journal, "backfill"
    action = journal.act(
        "Rerun the nightly backfill for 23 September",
        tool="airflow",
        arguments={"day": "2025-09-23"},
        session=session,
        at="2025-09-24T08:20",
    )
    told = "The backfill finished: 14 wind farms, no gaps."
    result = journal.result(action, told, at="2025-09-24T08:34")
    decision = "Alert when a backfill takes over 30 minutes"
    journal.decide(decision, based_on=result, session=session, at="2025-09-24T08:40")


# MERGED demo: A sample history, invented for this project, and some questions to put to it.

BUDGET = 150
QUESTIONS = (
    "Where does Ilka work now?",
    "Is there anything the dog must not eat?",
    "Which port does the staging API use?",
    "What did I do last weekend?",
    "What glue did you recommend for the canoe?",
)

CHANGING = ("Ilka", "employer")
"""A fact that changes in the course of the history."""

LAST_DAY = "2025-09-30"


def run(memory: Memory) -> dict[str, Context]:
    _import(memory)
    return {
        question: memory.recall(question, budget=BUDGET, now=LAST_DAY) for question in QUESTIONS
    }


def furnish(memory: Memory) -> None:
    """The history, and what her assistant did besides, so that every view has something to show."""
    _import(memory)
    if not memory.procedures.all(retired=True).items:  # a store that is kept has it already
        record(memory)
    memory.settle(local=True)


def _import(memory: Memory) -> None:
    with as_file(files(__package__) / "demo_history.jsonl") as path:
        memory.import_files(path)


# MERGED cli/tour: The verb that shows bethink at work on a sample history.


def tour(
    store: Annotated[
        str | None, typer.Option(help="Keep the sample here. By default it is thrown away.")
    ] = None,
    scope: Annotated[str, typer.Option(help="The scope to put it in.")] = "demo",
    encoder: Encoder = "auto",
    serve: Annotated[bool, typer.Option("--serve", help="Open it in the inspector.")] = False,
    port: Annotated[int, typer.Option(help="For --serve. 0 takes a free one.")] = DEFAULT_PORT,
    as_json: AsJson = False,
) -> None:
    """Import a sample history, recall from it, and show how one belief changed."""
    place = Place(store or ":memory:", scope, encoder=encoder)
    if serve:
        serve_all(place, Listening(port=port), prepare=furnish, announce=_open)
        return
    with opened(place) as memory:
        if port != DEFAULT_PORT:
            raise InputError("A port is for the inspector. Add --serve.")
        answers = run(memory)
        history = beliefs.why(memory, *CHANGING)
        messages = memory.status().messages
    parts = [f"Imported {counted(messages, 'message')}: nine months of Ilka and her assistant."]
    parts += [
        f'$ bethink recall "{question}" --budget {BUDGET}\n{context.text}'
        for question, context in answers.items()
    ]
    parts.append(f"$ bethink why {' '.join(CHANGING)}\n{history.text}")
    parts.append('Now with your own: bethink import FILE, then bethink recall "QUESTION"')
    parts.append("Or, with the extra `server`, look into this one: bethink demo --serve")
    output.send(Reply(answers, "\n\n".join(parts)), as_json=as_json)


def _open(url: str) -> None:
    """Only for a person at a terminal, and not for a script."""
    if sys.stdout.isatty():
        typer.launch(url)
