"""The verb that tests memory systems on a benchmark's file."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from bethink.cli import output
from bethink.cli.app import AsJson, Encoder, reporting
from bethink.cli.output import Reply, counted
from bethink.settings import DEFAULT_WINDOW

if TYPE_CHECKING:
    from bethink.evaluation.runner import Outcome


def evaluate(
    file: Annotated[Path, typer.Argument(help="An official LoCoMo or LongMemEval file.")],
    out: Annotated[Path, Option(help="The run's folder. The same command goes on with it.")],
    llm: Annotated[str | None, Option(help="The model that answers, as openai:MODEL.")] = None,
    judge: Annotated[str | None, Option(help="The model that grades the answers.")] = None,
    retrieval_only: Annotated[
        bool, Option("--retrieval-only", help="Use no model: measure what is recalled.")
    ] = False,
    arm: Annotated[
        list[str] | None, Option(help="One of our arms, such as no-beliefs; or all, or none.")
    ] = None,
    system: Annotated[list[str] | None, Option(help="Add a system, as module:factory.")] = None,
    budget: Annotated[list[int] | None, Option(min=1, help="Tokens for each recall.")] = None,
    window: Annotated[
        int, Option(min=1, help="The most tokens that the answering model takes.")
    ] = DEFAULT_WINDOW,
    no_llm_extraction: Annotated[
        bool, Option("--no-llm-extraction", help="Use only the built-in extractor.")
    ] = False,
    sample: Annotated[int | None, Option(min=1, help="Ask only so many questions.")] = None,
    seed: Annotated[int, Option(help="Decides which they are.")] = 0,
    exclude: Annotated[
        list[Path] | None, Option(help="Leave out the questions of the run in this folder.")
    ] = None,
    exclude_fitted: Annotated[
        bool, Option("--exclude-fitted", help="Leave out what the ranker was fitted on.")
    ] = False,
    claims: Annotated[Path | None, Option(help="A TOML file of claims to test.")] = None,
    batch: Annotated[
        bool, Option("--batch", help="Call no API: write the requests to batch files.")
    ] = False,
    replies: Annotated[
        list[Path] | None, Option(help="A batch's output or error file. Implies --batch.")
    ] = None,
    encoder: Encoder = "auto",
    as_json: AsJson = False,
) -> None:
    """Compare memory systems on LoCoMo or LongMemEval, and write a report."""
    from bethink.evaluation import runner
    from bethink.evaluation.plan import Options

    with reporting() as progress, redirect_stdout(sys.stderr):  # a guest system may print
        options = Options(
            file=file,
            out=out,
            llm=llm,
            judge=judge,
            retrieval_only=retrieval_only,
            arms=arm or (),
            systems=system or (),
            budgets=budget or (),
            window=window,
            llm_extraction=not no_llm_extraction,
            encoder=encoder,
            sample=sample,
            seed=seed,
            exclude=exclude or (),
            exclude_fitted=exclude_fitted,
            claims=claims,
            batch=batch,
            replies=replies or (),
        )
        outcome = runner.evaluate(options, progress)
    output.send(_reply(outcome, out), as_json=as_json)


def _reply(outcome: "Outcome", out: Path) -> Reply:
    from bethink.evaluation import report

    if outcome.report is None:
        lines = [
            *outcome.notes,
            "The run waits for the replies to these:",
            *(f"  {each.path}  ({counted(each.requests, 'request')})" for each in outcome.requests),
            "Submit each file as a batch for /v1/chat/completions. Then run the same command, with",
            "--replies FILE for each output file and error file that comes back.",
        ]
        return Reply(outcome, "\n".join(lines))
    errors = sum(each.errors for each in outcome.report.scores)
    failure = f"{counted(errors, 'record')} ended in an error. The report's warnings say why."
    notes = [*outcome.notes, f"The whole report is {out / 'report.md'}, and report.json beside it."]
    return Reply(outcome, report.results(outcome.report), notes, failure if errors else None)
