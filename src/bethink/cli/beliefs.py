"""The commands that show and change beliefs, events and entities."""

from typing import Annotated

from typer import Argument, Option

from bethink import Belief, Delta, Entity, Event, Memory
from bethink.cli.app import AsOfOption, FilterOptions
from bethink.cli.messages import finish_local_jobs
from bethink.cli.output import CommandResult, format_columns, format_count, format_message_line

_MAX_CITATIONS = 5

_EntityArgument = Annotated[
    str, Argument(help="The name of a person or thing, or 'user' for an unnamed user.")
]
_AttributeArgument = Annotated[str, Argument(help="The attribute, such as employer or lives_in.")]
_FirstNameArgument = Annotated[str, Argument(help="A name, as `bethink entities` lists it.")]
_SecondNameArgument = Annotated[str, Argument(help="The other name.")]


def list_beliefs(
    memory: Memory,
    entity: Annotated[str | None, Argument(help="Only beliefs about this person or thing.")] = None,
    about: Annotated[
        str | None, Option(help="Only beliefs that are relevant to this question or topic.")
    ] = None,
    as_of: AsOfOption = None,
    known_at: Annotated[
        str | None,
        Option(
            metavar="<time>",
            help="Show what the store believed at this date or time, from what it knew then.",
        ),
    ] = None,
    min_probability: Annotated[
        float, Option(help="Hide beliefs with a lower probability than this, from 0 to 1.")
    ] = 0.5,
) -> CommandResult:
    """List the facts that bethink believes, with their probabilities.

    A belief is the likely value of one attribute of a person or thing, such as where Ada lives.
    Each line cites the messages that it came from.
    """
    beliefs = memory.beliefs(
        entity, about=about, as_of=as_of, known_at=known_at, min_probability=min_probability
    )
    hint = (
        "No beliefs found. Run `bethink entities` to list the known names, or pass "
        "--min-probability 0 to include unlikely beliefs."
    )
    text = format_columns(map(_belief_row, beliefs))
    return CommandResult(beliefs, text, [] if beliefs else [hint])


def explain_belief(
    memory: Memory, entity: _EntityArgument, attribute: _AttributeArgument
) -> CommandResult:
    """Show how a belief changed over time, with quotes.

    Each step gives the probability before and after, how surprising the claim was, and the words
    that it came from. For example: bethink why Ada lives_in
    """
    deltas = memory.history(entity, attribute)
    hint = f"No claims found. Run `bethink beliefs` to list {entity}'s attributes."
    return CommandResult(deltas, "\n".join(map(_format_delta, deltas)), [] if deltas else [hint])


def list_conflicts(
    memory: Memory,
    as_of: AsOfOption = None,
    resolved: Annotated[bool, Option("--resolved", help="Include resolved conflicts.")] = False,
) -> CommandResult:
    """List the beliefs that have conflicting values.

    A conflict is open while two values are both plausible. To resolve it, run `bethink observe`
    with the right value and --kind resolution.
    """
    conflicts = memory.conflicts(as_of=as_of, resolved=resolved)
    rows = []
    for conflict in conflicts:
        values = " or ".join(
            f"{belief.value} ({belief.probability:.0%}) {_cite_evidence(belief)}"
            for belief in conflict.beliefs
        )
        delta = conflict.resolved_by
        state = f"resolved {delta.at:%Y-%m-%d} [{delta.evidence.seq}]" if delta else "open"
        since = f"{conflict.since:%Y-%m-%d}"
        rows.append([conflict.entity, conflict.attribute, since, state, values])
    hint = "To resolve one: bethink observe ENTITY ATTRIBUTE VALUE --kind resolution"
    return CommandResult(conflicts, format_columns(rows), [hint if conflicts else "No conflicts."])


def observe(
    memory: Memory,
    entity: _EntityArgument,
    attribute: _AttributeArgument,
    value: Annotated[
        str | None, Argument(help="The value. With --kind ending, omit it to end every value.")
    ] = None,
    kind: Annotated[
        str,
        Option(
            help="What you are claiming: 'statement' (the value holds), 'change' (it holds from "
            "now on), 'ending' (it no longer holds), 'correction' (an earlier value was never "
            "true) or 'resolution' (it wins a conflict)."
        ),
    ] = "statement",
    replaces: Annotated[
        str | None,
        Option(help="With --kind correction, the wrong value. Defaults to the last value."),
    ] = None,
    certainty: Annotated[float, Option(help="How sure you are, from 0 to 1.")] = 1.0,
    at: Annotated[
        str | None, Option(metavar="<time>", help="When the fact was true. Defaults to now.")
    ] = None,
    role: Annotated[
        str | None, Option(help="The source's role: user (the default), assistant or tool.")
    ] = None,
    speaker: Annotated[str | None, Option(help="The name of the source.")] = None,
    session: Annotated[
        str | None, Option(help="A name for the conversation that it belongs to.")
    ] = None,
) -> CommandResult:
    """Record a fact directly, as an entity, attribute and value.

    For example: bethink observe Ada lives_in Leeds
    """
    source = {"at": at, "role": role, "speaker": speaker, "session": session}
    delta = memory.observe(
        entity, attribute, value, kind=kind, replaces=replaces, certainty=certainty, **source
    )
    return CommandResult(delta, _format_delta(delta), finish_local_jobs(memory))


def declare(
    memory: Memory,
    attribute: _AttributeArgument,
    several: Annotated[
        bool | None,
        Option(
            "--several/--single",
            help="Whether the attribute holds several values at once, or each new value replaces "
            "the last.",
        ),
    ] = None,
    half_life: Annotated[
        float | None,
        Option(
            help="The number of days in which an unconfirmed belief fades by half, or 'inf' if it "
            "never fades."
        ),
    ] = None,
    about: Annotated[
        str | None,
        Option(help="What the attribute means, as a question such as 'Where do I like to sit?'"),
    ] = None,
) -> CommandResult:
    """Define your own attribute, or override a built-in one."""
    memory.declare(attribute, several=several, half_life=half_life, about=about)
    return CommandResult({"attribute": attribute}, f"Declared {attribute}.")


def list_events(
    memory: Memory,
    filters: FilterOptions,
    entity: Annotated[
        str | None, Argument(help="Only events that involve this person or thing.")
    ] = None,
) -> CommandResult:
    """List the events that messages mention, in date order.

    Here, --since and --until apply to when an event happened. The other filters apply to the
    message that mentions it.
    """
    events = memory.events(entity, **filters.to_kwargs())
    text = format_columns(map(_event_row, events))
    return CommandResult(events, text, [] if events else ["No events found."])


def list_notes(memory: Memory, filters: FilterOptions) -> CommandResult:
    """List the sentences that were kept as notes: open work, reasons, and other facts."""
    notes = memory.notes(**filters.to_kwargs())
    text = format_columns([f"[{each.seq}]", each.kind, each.speaker, each.quote] for each in notes)
    return CommandResult(notes, text, [] if notes else ["No notes found."])


def list_entities(
    memory: Memory,
    name: Annotated[str | None, Argument(help="Only entities that this name may refer to.")] = None,
    proposals: Annotated[
        bool, Option("--proposals", help="List pairs of names that may be the same entity instead.")
    ] = False,
) -> CommandResult:
    """List the people and things that messages mention."""
    if proposals:
        pairs = memory.proposals()
        rows = ([pair.first, pair.second, f"{pair.bits:.1f} bits"] for pair in pairs)
        hint = "Accept one with `bethink merge`, or reject it with `bethink split`."
        return CommandResult(pairs, format_columns(rows), [hint if pairs else "No proposals."])
    entities = memory.entities(name)
    text = format_columns(map(_entity_row, entities))
    return CommandResult(entities, text, [] if entities else ["No entities found."])


def merge(memory: Memory, first: _FirstNameArgument, second: _SecondNameArgument) -> CommandResult:
    """Record that two names refer to the same person or thing."""
    entity = memory.merge(first, second)
    return CommandResult(entity, f"{entity.name} is also {', '.join(entity.aliases)}.")


def split(memory: Memory, first: _FirstNameArgument, second: _SecondNameArgument) -> CommandResult:
    """Record that two names refer to different people or things.

    This undoes a merge, or rejects a proposed one.
    """
    memory.split(first, second)
    entities = [*memory.entities(first), *memory.entities(second)]
    return CommandResult(entities, f"{first} is not {second}.")


def _belief_row(belief: Belief) -> list[str]:
    since = f"since {belief.since:%Y-%m-%d} {_cite_evidence(belief)}"
    if belief.rivals:
        since += f" in conflict with {', '.join(belief.rivals)}"
    return [belief.entity, belief.attribute, belief.value, f"{belief.probability:.0%}", since]


def _cite_evidence(belief: Belief) -> str:
    return "".join(f"[{evidence.seq}]" for evidence in belief.evidence[-_MAX_CITATIONS:])


def _format_delta(delta: Delta) -> str:
    # A coupled delta's own value belongs to another attribute, so show the value that it weakened.
    value = next(iter(delta.prior)) if delta.kind == "coupled" else delta.value
    before, after = delta.prior.get(value, 0.0), delta.posterior.get(value, 0.0)
    change = f"{value}: {before:.0%} -> {after:.0%}, surprise {delta.surprise:.1f} bits"
    evidence = delta.evidence
    if evidence.extractor == "agent":
        change += ", as an agent reports"
    quote = format_message_line(evidence.seq, evidence.at, evidence.speaker, evidence.quote)
    return f"{delta.at:%Y-%m-%d} {delta.kind} {change}\n    {quote}"


def _event_row(event: Event) -> list[str]:
    if event.first_day is None:
        when = f"mentioned {event.said_at:%Y-%m-%d}"
    elif event.first_day == event.last_day:
        when = str(event.first_day)
    else:
        when = f"{event.first_day} to {event.last_day}"
    description = f"{event.agent} {event.action} {event.patient}"
    if event.ambiguous:
        description += f" (may be {' or '.join(event.ambiguous)})"
    return [when, f"[{event.seq}]", description]


def _entity_row(entity: Entity) -> list[str]:
    notes = []
    if entity.aliases:
        notes.append(f"also {', '.join(entity.aliases)}")
    if entity.candidates:
        notes.append(f"may be {' or '.join(entity.candidates)}")
    return [entity.name, format_count(entity.mentions, "message"), "; ".join(notes)]
