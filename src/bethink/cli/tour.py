"""The verb that shows bethink at work on a sample history."""

from typing import Annotated

import typer

from bethink import demo
from bethink.cli import beliefs, output
from bethink.cli.app import AsJson, Encoder, Place, opened
from bethink.cli.output import Reply, counted


def tour(
    store: Annotated[
        str | None, typer.Option(help="Keep the sample here. By default it is thrown away.")
    ] = None,
    scope: Annotated[str, typer.Option(help="The scope to put it in.")] = "demo",
    encoder: Encoder = "auto",
    as_json: AsJson = False,
) -> None:
    """Import a sample history, recall from it, and show how one belief changed."""
    with opened(Place(store or ":memory:", scope, encoder=encoder)) as memory:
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
    output.send(Reply(answers, "\n\n".join(parts)), as_json=as_json)
