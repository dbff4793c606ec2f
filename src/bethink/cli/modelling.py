"""The verbs that use a language model, and account for it."""

import json
from typing import Annotated

import typer

from bethink import Memory
from bethink.cli import output
from bethink.cli.maintenance import work_done
from bethink.cli.options import ReadOptions
from bethink.cli.output import Reply, counted


def ask(
    memory: Memory,
    question: Annotated[str, typer.Argument(help="What to find out.")],
    options: ReadOptions,
    max_rung: Annotated[int, typer.Option(help="1 or 2 spares the whole history.")] = 3,
) -> Reply:
    """Have the LLM answer a question from memory, and print the messages that it cites."""
    answer = memory.ask(question, max_rung=max_rung, **options.keywords())
    lines = [answer.text or "Not in memory."]
    for each in answer.citations:
        said = memory.scoped(each.scope).get(each.seq)
        cited = output.cited(each.scope, each.seq, memory.scope)
        lines.append(f"    {output.summary(cited, said.at, said.speaker, said.text, most=200)}")
    cost = f"Rung {answer.rung}, {counted(answer.tokens, 'token')}."
    return Reply(answer, "\n".join(lines), [*answer.notices, cost])


def enrich(
    memory: Memory,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only estimate the cost.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
) -> Reply:
    """Have the LLM read the messages that none has read, after an estimate of the tokens."""
    estimate = memory.estimate()
    cost = (
        f"{counted(estimate.messages, 'message')} to read, in "
        f"{counted(estimate.requests, 'request')}: about {estimate.input_tokens:,} tokens in and "
        f"{estimate.output_tokens:,} out."
    )
    if dry_run:
        return Reply(estimate, cost)
    output.tell(cost)
    if estimate.messages:
        output.confirm("have the LLM read them", given=yes)
    return work_done(memory.enrich())


def usage(
    memory: Memory,
    since: Annotated[str | None, typer.Option(help="Only from this day on.")] = None,
) -> Reply:
    """Print the requests and tokens that the scope has spent, by purpose and model."""
    spent = memory.usage(since=since)
    rows = [
        (
            *(each.purpose, each.model, counted(each.requests, "request")),
            *(f"{each.input_tokens:,} in", f"{each.output_tokens:,} out"),
        )
        for each in spent
    ]
    return Reply(spent, output.columns(rows), [] if spent else ["No LLM has been used."])


def rejections(memory: Memory) -> Reply:
    """List the claims and events that were dropped because their quotes do not support them."""
    found = memory.rejections()
    lines = (
        f"[{each.seq}] {each.extractor}: {each.reason}\n"
        f"    {json.dumps(each.record, ensure_ascii=False)}"
        for each in found
    )
    return Reply(found, "\n".join(lines), [] if found else ["Nothing was rejected."])
