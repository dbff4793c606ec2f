"""The verb that shows bethink at work on a sample history."""

import sys
from typing import Annotated

import typer

from bethink import InputError, demo
from bethink.cli import beliefs, output
from bethink.cli.app import AsJson, Encoder, Place, opened
from bethink.cli.output import Reply, counted
from bethink.cli.serving import Listening, serve_all
from bethink.server.policy import DEFAULT_PORT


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
        serve_all(place, Listening(port=port), prepare=demo.furnish, announce=_open)
        return
    with opened(place) as memory:
        if port != DEFAULT_PORT:
            raise InputError("A port is for the inspector. Add --serve.")
        answers = demo.run(memory)
        history = beliefs.why(memory, *demo.CHANGING)
        messages = memory.status().messages
    parts = [f"Imported {counted(messages, 'message')}: nine months of Ilka and her assistant."]
    parts += [
        f'$ bethink recall "{question}" --budget {demo.BUDGET}\n{context.text}'
        for question, context in answers.items()
    ]
    parts.append(f"$ bethink why {' '.join(demo.CHANGING)}\n{history.text}")
    parts.append('Now with your own: bethink import FILE, then bethink recall "QUESTION"')
    parts.append("Or, with the extra `server`, look into this one: bethink demo --serve")
    output.send(Reply(answers, "\n\n".join(parts)), as_json=as_json)


def _open(url: str) -> None:
    """Only for a person at a terminal, and not for a script."""
    if sys.stdout.isatty():
        typer.launch(url)
