"""What every verb shares: the options that open a memory, progress, and how errors are told."""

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
from typer.core import TyperGroup

from bethink import BethinkError, InputError, Memory, __version__
from bethink.cli import output
from bethink.cli.output import Bars
from bethink.progress import Progress
from bethink.settings import DEFAULT_SCOPE, DEFAULT_WINDOW
from bethink.transfer.agent_logs.projects import project_scope

# MERGED cli/contents: The verbs as `bethink --help` lists them: by topic, with the first that one needs on top.

TOPICS = {
    "Remember and recall": "demo add import recall search ask show",
    "Beliefs": "beliefs why conflicts observe declare events entities merge split",
    "An agent's work": "resume journal procedure",
    "Change and remove": "correct retract forget erase",
    "Serve": "mcp hooks serve key worker",
    "Copy": "export backup move",
    "Pending work and the LLM": "status settle retry enrich usage rejections",
    "Check and repair": "verify audit rebuild reembed reextract eval",
}


class ByTopic(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for topic, names in TOPICS.items():
            rows = [
                (name.ljust(width), self.commands[name].get_short_help_str(limit=200))
                for name in names.split()
            ]
            with formatter.section(topic):
                formatter.write_dl(rows)


# MERGED cli/app: What every verb shares: the options that open a memory, progress, and how errors are told.

app = typer.Typer(
    cls=ByTopic,
    help="Long-term memory for LLM agents.",
    epilog="Options such as --store and --scope follow the verb. Each verb has its own --help.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

procedure = typer.Typer(help="Save, find and export procedures.", no_args_is_help=True)
app.add_typer(procedure, name="procedure")
key = typer.Typer(help="Create, list and revoke the keys of servers.", no_args_is_help=True)
app.add_typer(key, name="key")

Store = Annotated[
    str | None,
    typer.Option(
        "--store",
        envvar="BETHINK_STORE",
        help="A SQLite file or a postgresql:// URL. By default, a file in your data folder.",
    ),
]
Scope = Annotated[str | None, typer.Option(envvar="BETHINK_SCOPE", help="Whose memory to use.")]
Project = Annotated[
    Path | None,
    typer.Option(exists=True, file_okay=False, help="Use the scope of this folder's repository."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Encoder = Annotated[
    str,
    typer.Option(envvar="BETHINK_ENCODER", help="A hub name, a folder, or none for keywords only."),
]


@dataclass(frozen=True)
class Place:
    store: Store = None
    scope: Scope = None
    project: Project = None
    encoder: Encoder = "auto"
    timezone: Annotated[
        str, typer.Option(help="The zone of times that name none or are in UTC.")
    ] = "UTC"
    llm: Annotated[
        str | None, typer.Option(envvar="BETHINK_LLM", help="openai:MODEL or anthropic:MODEL.")
    ] = None
    llm_window: Annotated[
        int,
        typer.Option(envvar="BETHINK_LLM_WINDOW", help="The most tokens that it takes at once."),
    ] = DEFAULT_WINDOW
    token_cap: Annotated[
        int | None,
        typer.Option(envvar="BETHINK_TOKEN_CAP", help="The most tokens that a scope may spend."),
    ] = None
    as_json: AsJson = False

    @property
    def names_a_scope(self) -> bool:
        return self.scope is not None or self.project is not None

    @property
    def chosen_scope(self) -> str:
        """A scope that is named overrules the project's, as it does in the hooks."""
        if self.scope is not None:
            return self.scope
        return DEFAULT_SCOPE if self.project is None else project_scope(self.project)


def add_verb(
    name: str,
    function: Callable[..., output.Reply],
    *,
    create: bool = True,
    bars: bool = True,
    under: typer.Typer = app,
) -> None:
    """Make a command of a function that takes a `Memory` first, or a `Place` to open itself.

    A parameter whose type is a dataclass stands for a group of options, one for each field.
    """
    first, *own = inspect.signature(function).parameters.values()
    groups: dict[str, Any] = {p.name: p.annotation for p in own if is_dataclass(p.annotation)}

    def command(**options: Any) -> None:
        place = _take(Place, options)
        options |= {name: _take(group, options) for name, group in groups.items()}
        if first.annotation is Place:
            reply = function(place, **options)
        else:
            with opened(place, create=create, bars=bars) as memory:
                reply = function(memory, **options)
        output.send(reply, as_json=place.as_json)

    parameters = [p for p in own if p.name not in groups]
    for group in (*groups.values(), Place):
        parameters += inspect.signature(group).parameters.values()
    vars(command)["__signature__"] = inspect.Signature(parameters)
    command.__annotations__ = {p.name: p.annotation for p in parameters}
    under.command(name, help=function.__doc__)(command)


@contextmanager
def opened(place: Place, *, create: bool = True, bars: bool = True) -> Iterator[Memory]:
    with (
        reporting() as progress,
        Memory(
            place.store,
            scope=place.chosen_scope,
            encoder=place.encoder,
            timezone=place.timezone,
            progress=progress if bars else None,
            create=create,
            llm=None if place.llm in ("", "none") else place.llm,
            llm_window=place.llm_window,
            token_cap=place.token_cap,
        ) as memory,
    ):
        yield memory


@contextmanager
def reporting() -> Iterator[Progress]:
    """Progress, warnings, errors and an interruption are all told on standard error."""
    warnings = _Warnings()
    logging.getLogger("bethink").addHandler(warnings)
    try:
        with Bars() as bars:
            yield bars.update
    except BethinkError as error:
        output.tell(f"error: {error}")
        raise typer.Exit(1) from error
    except KeyboardInterrupt as interrupt:
        output.tell("Interrupted. What was finished is kept; run the same command to go on.")
        raise typer.Exit(130) from interrupt
    finally:
        logging.getLogger("bethink").removeHandler(warnings)


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        output.tell(record.getMessage())


def _take(group: Any, options: dict[str, Any]) -> Any:
    return group(**{field.name: options.pop(field.name) for field in fields(group)})


def _print_version(asked: bool) -> None:
    if asked:
        sys.stdout.write(f"bethink {__version__}\n")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    pass


# MERGED cli/options: Options that several verbs take.

AsOf = Annotated[str | None, typer.Option(help="As things stood then.")]
Also = Annotated[list[str] | None, typer.Option(metavar="<str>", help="A further scope to read.")]
Limit = Annotated[int, typer.Option(help="The length of a page.")]
Cursor = Annotated[str | None, typer.Option(help="Where the last page ended.")]
Now = Annotated[str | None, typer.Option(help='What "last week" is counted from.')]


@dataclass(frozen=True)
class FilterOptions:
    since: Annotated[str | None, typer.Option(help="Only what was said then or later.")] = None
    until: Annotated[str | None, typer.Option(help="Only what was said then or earlier.")] = None
    speaker: Annotated[
        list[str] | None, typer.Option(metavar="<str>", help="Only this speaker.")
    ] = None
    role: Annotated[list[str] | None, typer.Option(metavar="<str>", help="Only this role.")] = None
    actor: Annotated[list[str] | None, typer.Option(metavar="<str>", help="Only this actor.")] = (
        None
    )
    session: Annotated[
        list[str] | None, typer.Option(metavar="<str>", help="Only this session.")
    ] = None
    kind: Annotated[
        list[str] | None, typer.Option(metavar="<str>", help="Only this kind, such as decision.")
    ] = None
    metadata: Annotated[
        str | None,
        typer.Option(help='Only where metadata matches, as in {"priority": {"gte": 5}}.'),
    ] = None

    def keywords(self) -> dict[str, Any]:
        return {**vars(self), "metadata": json_object(self.metadata)}


@dataclass(frozen=True)
class ReadOptions(FilterOptions):
    also: Also = None
    as_of: AsOf = None
    now: Now = None


def json_object(text: str | None) -> Any:
    try:
        return None if text is None else json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"""--metadata is not JSON ({error}). Write it as '{{"priority": 2}}'."""
        ) from error
