"""The Typer application and what its commands share: options, opening a memory, and errors."""

import inspect
import json
import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option
from typer.core import TyperGroup

from bethink import BethinkError, InputError, Memory, __version__
from bethink.cli.output import CommandResult, ProgressDisplay, print_note, print_result
from bethink.progress import Progress
from bethink.settings import DEFAULT_SCOPE, DEFAULT_WINDOW
from bethink.transfer.agent_logs.projects import project_scope

_HELP = """Long-term memory for LLM agents.

bethink stores messages, extracts facts from them, and recalls the relevant ones as a short context
for a prompt. Data lives in a store (a SQLite file or a PostgreSQL database), which is divided into
scopes, such as one for each user or project.

To see it work on sample data, run `bethink demo`.
"""
_EPILOG = (
    "Run `bethink COMMAND --help` to see a command's options. Options such as --store and --scope "
    "go after the command's name."
)

# `bethink --help` lists the commands in this order, so what a new user needs comes first.
_COMMANDS_BY_TOPIC = {
    "Remember and recall": "demo add import recall search ask show",
    "Beliefs, events and entities": (
        "beliefs why conflicts observe declare events notes entities merge split"
    ),
    "Journal and procedures": "resume journal procedure",
    "Change and remove": "correct retract forget erase",
    "Servers and integrations": "mcp hooks serve key worker",
    "Export and copy": "export backup move",
    "Pending jobs and the LLM": "status settle retry enrich usage rejections",
    "Check and repair": "verify audit rebuild reembed reextract eval",
}


class _TopicGroup(TyperGroup):
    """A command group whose help page lists the commands by topic."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        """Write a section of the help page for each topic."""
        width = max(map(len, self.commands))
        for topic, names in _COMMANDS_BY_TOPIC.items():
            rows = [
                (name.ljust(width), self.commands[name].get_short_help_str(limit=200))
                for name in names.split()
            ]
            with formatter.section(topic):
                formatter.write_dl(rows)


app = typer.Typer(
    cls=_TopicGroup,
    help=_HELP,
    epilog=_EPILOG,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
procedure_group = typer.Typer(
    help="Manage procedures, which are saved instructions for tasks.", no_args_is_help=True
)
key_group = typer.Typer(help="Manage the API keys that servers accept.", no_args_is_help=True)
hooks_group = typer.Typer(
    help="Install or remove the hooks that give Claude Code a memory.", no_args_is_help=True
)
app.add_typer(procedure_group, name="procedure")
app.add_typer(key_group, name="key")
app.add_typer(hooks_group, name="hooks")

ENCODER_HELP = (
    "The embedding model for searching by meaning: a Hugging Face model name, a folder, 'auto' for "
    "the default model, or 'none' to search by keyword only."
)

EncoderOption = Annotated[str, Option(envvar="BETHINK_ENCODER", help=ENCODER_HELP)]
JsonOption = Annotated[bool, Option("--json", help="Print the result as JSON.")]
YesOption = Annotated[bool, Option("--yes", "-y", help="Do not ask for confirmation.")]
BudgetOption = Annotated[int, Option(help="The maximum size of the context, in tokens.")]
LimitOption = Annotated[int, Option(help="The maximum number of items on a page.")]
CursorOption = Annotated[
    str | None, Option(help="Show the next page. Pass the cursor that the previous page printed.")
]
AlsoOption = Annotated[
    list[str] | None, Option(metavar="<str>", help="Read this scope as well. Can be repeated.")
]
AsOfOption = Annotated[
    str | None, Option(metavar="<time>", help="Show what was true at this date or time.")
]
NowOption = Annotated[
    str | None,
    Option(
        metavar="<time>",
        help="Treat this as the current time, for phrases such as 'last week' and for the age of "
        "beliefs.",
    ),
]


@dataclass(frozen=True)
class SharedOptions:
    """The options that most commands share: which memory to open, and how to print the result."""

    store: Annotated[
        str | None,
        Option(
            "--store",
            envvar="BETHINK_STORE",
            help="The SQLite file or postgresql:// URL that holds the data. Defaults to "
            "bethink/memory.db in your user data folder.",
        ),
    ] = None
    scope: Annotated[
        str | None,
        Option(
            envvar="BETHINK_SCOPE",
            help="The scope to use. A scope is a separate memory within the store, such as one "
            f"user's. Defaults to '{DEFAULT_SCOPE}'.",
        ),
    ] = None
    project: Annotated[
        Path | None,
        Option(
            exists=True,
            file_okay=False,
            help="Use the scope that the Claude Code hooks use for this folder, unless --scope is "
            "set.",
        ),
    ] = None
    encoder: EncoderOption = "auto"
    timezone: Annotated[
        str,
        Option(help="The time zone, such as Europe/Paris, for times that have none or are in UTC."),
    ] = "UTC"
    llm: Annotated[
        str | None,
        Option(
            envvar="BETHINK_LLM",
            help="The LLM that answers questions and extracts more facts: openai:MODEL, "
            "anthropic:MODEL or 'none'. Most commands do not need one.",
        ),
    ] = None
    llm_window: Annotated[
        int, Option(envvar="BETHINK_LLM_WINDOW", help="The LLM's context window, in tokens.")
    ] = DEFAULT_WINDOW
    token_cap: Annotated[
        int | None,
        Option(
            envvar="BETHINK_TOKEN_CAP",
            help="The maximum number of LLM tokens that a scope may ever spend.",
        ),
    ] = None
    as_json: JsonOption = False

    @property
    def has_explicit_scope(self) -> bool:
        """Whether the user chose a scope, by name or by project."""
        return self.scope is not None or self.project is not None

    @property
    def scope_name(self) -> str:
        """The scope to open. A named scope overrides the project's, as it does in the hooks."""
        if self.scope is not None:
            return self.scope
        return DEFAULT_SCOPE if self.project is None else project_scope(self.project)


def _repeatable_filter(condition: str) -> Any:
    return Option(metavar="<str>", help=f"Only messages {condition}. Can be repeated.")


@dataclass(frozen=True)
class FilterOptions:
    """The options that select messages. They match the library's filters."""

    since: Annotated[
        str | None,
        Option(metavar="<time>", help="Only messages from this date or time on, as in 2025-03-01."),
    ] = None
    until: Annotated[
        str | None,
        Option(metavar="<time>", help="Only messages up to and including this date or time."),
    ] = None
    speaker: Annotated[list[str] | None, _repeatable_filter("from this speaker")] = None
    role: Annotated[
        list[str] | None, _repeatable_filter("with this role: user, assistant, tool or system")
    ] = None
    actor: Annotated[
        list[str] | None, _repeatable_filter("recorded on behalf of this agent or person")
    ] = None
    session: Annotated[list[str] | None, _repeatable_filter("from this conversation")] = None
    kind: Annotated[
        list[str] | None,
        _repeatable_filter("of this kind: message, action, result, decision, run or procedure"),
    ] = None
    metadata: Annotated[
        str | None,
        Option(
            metavar="<json>",
            help="""Only messages whose metadata matches, as in '{"topic": "rent"}' or """
            """'{"priority": {"gte": 5}}'.""",
        ),
    ] = None

    def to_kwargs(self) -> dict[str, Any]:
        """Return the options as keyword arguments for a method of `Memory`."""
        return {**vars(self), "metadata": parse_metadata_option(self.metadata)}


@dataclass(frozen=True)
class QueryOptions(FilterOptions):
    """The options that `recall`, `search` and `ask` share."""

    also: AlsoOption = None
    as_of: AsOfOption = None
    now: NowOption = None


def add_command(
    name: str,
    function: Callable[..., CommandResult],
    *,
    create: bool = True,
    show_progress: bool = True,
    group: typer.Typer = app,
) -> None:
    """Register a function as a command that also takes the shared options.

    The function's first parameter receives an open `Memory`. If it is annotated as `SharedOptions`,
    it receives those instead, and the function opens the memory itself. Any other parameter whose
    type is a dataclass becomes one option for each field. The docstring is the command's help.

    Args:
        create: Whether to create the store if it does not exist.
        show_progress: Whether to show the progress of slow work.
        group: The command group to add it to.
    """
    first, *others = inspect.signature(function).parameters.values()
    option_classes: dict[str, Any] = {
        each.name: each.annotation for each in others if is_dataclass(each.annotation)
    }

    def run_command(**values: Any) -> None:
        shared = _pop_options(SharedOptions, values)
        values |= {name: _pop_options(cls, values) for name, cls in option_classes.items()}
        if first.annotation is SharedOptions:
            result = function(shared, **values)
        else:
            with open_memory(shared, create=create, show_progress=show_progress) as memory:
                result = function(memory, **values)
        print_result(result, as_json=shared.as_json)

    # Typer builds a command from a signature, so give it one with the dataclasses flattened.
    parameters = [each for each in others if each.name not in option_classes]
    for option_class in (*option_classes.values(), SharedOptions):
        parameters += inspect.signature(option_class).parameters.values()
    vars(run_command)["__signature__"] = inspect.Signature(parameters)
    run_command.__annotations__ = {each.name: each.annotation for each in parameters}
    group.command(name, help=function.__doc__)(run_command)


@contextmanager
def open_memory(
    shared: SharedOptions, *, create: bool = True, show_progress: bool = True
) -> Iterator[Memory]:
    """Open the memory that the options select, and report errors as `report_to_stderr` does."""
    with (
        report_to_stderr() as progress,
        Memory(
            shared.store,
            scope=shared.scope_name,
            encoder=shared.encoder,
            timezone=shared.timezone,
            progress=progress if show_progress else None,
            create=create,
            llm=None if shared.llm in ("", "none") else shared.llm,
            llm_window=shared.llm_window,
            token_cap=shared.token_cap,
        ) as memory,
    ):
        yield memory


@contextmanager
def report_to_stderr() -> Iterator[Progress]:
    """Print log messages and errors to standard error, and yield a callback for progress.

    A `BethinkError` ends the command with status 1, and Ctrl-C ends it with status 130.
    """
    handler = _StderrHandler()
    logging.getLogger("bethink").addHandler(handler)
    try:
        with ProgressDisplay() as display:
            yield display.update
    except BethinkError as error:
        print_note(f"error: {error}")
        raise typer.Exit(1) from error
    except KeyboardInterrupt as interrupt:
        print_note("Interrupted. Finished work is saved, so run the same command to continue.")
        raise typer.Exit(130) from interrupt
    finally:
        logging.getLogger("bethink").removeHandler(handler)


def parse_metadata_option(text: str | None) -> Any:
    """Parse the JSON value of `--metadata`. Return None if the option was not passed."""
    try:
        return None if text is None else json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"""--metadata is not JSON ({error}). Pass an object such as '{{"priority": 2}}'."""
        ) from error


class _StderrHandler(logging.Handler):
    """A log handler that prints bare messages, without a level or a traceback."""

    def emit(self, record: logging.LogRecord) -> None:
        """Print the record's message to standard error."""
        print_note(record.getMessage())


def _pop_options(option_class: Any, values: dict[str, Any]) -> Any:
    """Remove a dataclass's fields from `values`, and return an instance built from them."""
    return option_class(**{field.name: values.pop(field.name) for field in fields(option_class)})


def _print_version(requested: bool) -> None:
    if requested:
        sys.stdout.write(f"bethink {__version__}\n")
        raise typer.Exit


@app.callback()
def _declare_top_level_options(
    version: Annotated[
        bool,
        Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version and exit."
        ),
    ] = False,
) -> None:
    pass
