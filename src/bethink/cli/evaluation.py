"""The `bethink eval` command.

It imports `bethink.evaluation` only when it runs, so that no other command loads the code that
reads a benchmark's labels.
"""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from bethink.cli.app import EncoderOption, JsonOption, report_to_stderr
from bethink.cli.output import CommandResult, format_count, print_result
from bethink.settings import DEFAULT_WINDOW

if TYPE_CHECKING:
    from bethink.evaluation.runner import EvalOutcome


def run_eval(
    file: Annotated[
        Path, Argument(help="An official LoCoMo or LongMemEval file, such as locomo10.json.")
    ],
    out: Annotated[
        Path,
        Option(
            help="The folder for the report and the run's files. Repeat the same command to resume "
            "an interrupted run."
        ),
    ],
    llm: Annotated[
        str | None,
        Option(help="The model that answers the questions: openai:MODEL or anthropic:MODEL."),
    ] = None,
    judge: Annotated[
        str | None, Option(help="The model that grades the answers, in the same form as --llm.")
    ] = None,
    retrieval_only: Annotated[
        bool,
        Option(
            "--retrieval-only",
            help="Use no LLM, and measure how often the recalled text holds all the evidence.",
        ),
    ] = False,
    arm: Annotated[
        list[str] | None,
        Option(
            metavar="<str>",
            help="A built-in system to test: full-context, chunk-rag, bethink, no-beliefs, "
            "no-decay, no-coupling or first-rung; or 'all' or 'none'. Defaults to the first three, "
            "or to chunk-rag and bethink with --retrieval-only. Can be repeated.",
        ),
    ] = None,
    system: Annotated[
        list[str] | None,
        Option(
            metavar="<str>",
            help="Your own memory system to test, as module:factory. Can be repeated.",
        ),
    ] = None,
    budget: Annotated[
        list[int] | None,
        Option(
            min=1,
            metavar="<int>",
            help="The maximum tokens that a system may recall for a question. Defaults to 6000. "
            "With --retrieval-only it can be repeated, and defaults to 1000 and 4000.",
        ),
    ] = None,
    window: Annotated[
        int, Option(min=1, metavar="<int>", help="The answering model's context window, in tokens.")
    ] = DEFAULT_WINDOW,
    no_llm_extraction: Annotated[
        bool,
        Option(
            "--no-llm-extraction", help="Have bethink extract facts with its built-in reader only."
        ),
    ] = False,
    sample: Annotated[
        int | None, Option(min=1, metavar="<int>", help="Ask only this many random questions.")
    ] = None,
    seed: Annotated[int, Option(help="The random seed for --sample.")] = 0,
    exclude: Annotated[
        list[Path] | None,
        Option(
            metavar="<path>",
            help="Skip the questions that the earlier run in this folder asked. Can be repeated.",
        ),
    ] = None,
    exclude_fitted: Annotated[
        bool,
        Option("--exclude-fitted", help="Skip the histories that bethink's ranker was trained on."),
    ] = False,
    claims: Annotated[
        Path | None,
        Option(help="A TOML file of expected results, which the report confirms or refutes."),
    ] = None,
    batch: Annotated[
        bool,
        Option(
            "--batch", help="Write the requests to OpenAI batch files instead of calling an API."
        ),
    ] = False,
    replies: Annotated[
        list[Path] | None,
        Option(
            metavar="<path>",
            help="An output or error file from a finished batch. Implies --batch. Can be repeated.",
        ),
    ] = None,
    encoder: EncoderOption = "auto",
    as_json: JsonOption = False,
) -> None:
    """Compare memory systems on the LoCoMo or LongMemEval benchmark.

    Download the benchmark's file yourself. Then pass either --llm and --judge to measure the
    accuracy of answers, or --retrieval-only, which needs no LLM. Histories can be very long, so
    start with a small --sample.
    """
    from bethink.evaluation import runner
    from bethink.evaluation.plan import EvalOptions

    # A user's own system may print, which must not end up in the result.
    with report_to_stderr() as progress, redirect_stdout(sys.stderr):
        options = EvalOptions(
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
    print_result(_describe_outcome(outcome, out), as_json=as_json)


def _describe_outcome(outcome: "EvalOutcome", out: Path) -> CommandResult:
    """Return the results of a finished run, or the next steps of one that waits for a batch."""
    from bethink.evaluation.report import render_results

    if outcome.report is None:
        lines = [
            *outcome.notes,
            "The run is waiting for the replies to these requests:",
            *(f"  {f.path}  ({format_count(f.requests, 'request')})" for f in outcome.requests),
            "Submit each file as a batch for /v1/chat/completions. Then run the same command, with",
            "--replies FILE for each output file and error file that comes back.",
        ]
        return CommandResult(outcome, "\n".join(lines))
    failure = None
    if errors := sum(scores.errors for scores in outcome.report.scores):
        failure = f"{format_count(errors, 'record')} ended in an error. See the report's warnings."
    location = f"The full report is in {out / 'report.md'}, with report.json beside it."
    text = render_results(outcome.report)
    return CommandResult(outcome, text, [*outcome.notes, location], failure)
