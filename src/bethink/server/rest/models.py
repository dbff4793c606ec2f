"""The request bodies and query strings of the REST routes.

A model's fields are the parameters of the `Memory` method that its route calls, and a test keeps
the two in step. The models check JSON types and sizes, and the library checks everything else.
Docstrings in this module are published in the OpenAPI document.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import ConfigDict, Field, Json, Strict
from pydantic.json_schema import SkipJsonSchema

from bethink import Context, ContextLine, Page
from bethink.server.access import MAX_ALSO_SCOPES, MAX_ARGUMENT_ITEMS
from bethink.server.validation import Arguments
from bethink.storage.ledger.records import slice_page

DEFAULT_PAGE_SIZE = 100
MAX_PAGE_SIZE = 1000
MAX_BUDGET = 1_000_000
REPEATABLE_FILTERS = ("speaker", "role", "actor", "session", "kind")
"""The parameters that a query string may have more than once."""

T = TypeVar("T")
JsonObject = dict[str, Any]
MessageRef = str | int
Names = str | list[str]
ObservedValue = str | bool | int | float | None
Budget = Annotated[int, Field(ge=0, le=MAX_BUDGET)]
ResultCount = Annotated[int, Field(ge=0, le=MAX_PAGE_SIZE)]
PartWithArguments = Annotated[tuple[str, JsonObject], Strict(False)]  # JSON sends it as an array.


class RouteArguments(Arguments):
    """Arguments from a request. Unknown ones are refused, so a misspelt filter is never ignored."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)

    server_fields: ClassVar[tuple[str, ...]] = ()
    """The fields that the server acts on itself, and does not pass to the library."""

    def kwargs(self) -> dict[str, Any]:
        """Return the arguments that the caller sent. The rest keep the library's defaults."""
        sent = self.model_fields_set.difference(self.server_fields)
        return {name: value for name, value in self if name in sent}


# Query strings


class ScopeQuery(RouteArguments):
    """The query string of a route that acts on one scope."""

    server_fields: ClassVar[tuple[str, ...]] = ("scope",)

    scope: str | None = None
    """The scope to use. It defaults to the key's only scope, or else the server's."""


class PageQuery(RouteArguments):
    """The parameters that select one page of a list."""

    limit: int = Field(DEFAULT_PAGE_SIZE, ge=1, le=MAX_PAGE_SIZE)
    """The maximum number of items in the page."""
    cursor: str | None = None
    """The `cursor` of the previous page."""


class ListQuery(PageQuery, ScopeQuery):
    """The query string of a route whose method returns a whole list, which the server pages."""

    server_fields = ("scope", "limit", "cursor")

    def page(self, items: Sequence[T]) -> Page[T]:
        """Return the requested page of the list."""
        return paginate(items, self.limit, self.cursor)


class QueryFilters(RouteArguments):
    """The message filters in a query string. Repeat a name to match any of several values."""

    since: str | None = None
    until: str | None = None
    speaker: list[str] | None = None
    role: list[str] | None = None
    actor: list[str] | None = None
    session: list[str] | None = None
    kind: list[str] | None = None
    metadata: Json[JsonObject] | None = None


class MessagesQuery(QueryFilters, PageQuery, ScopeQuery):
    """The arguments of `messages`."""


class BeliefsQuery(ListQuery):
    """The arguments of `beliefs`."""

    entity: str | None = None
    as_of: str | None = None
    known_at: str | None = None
    min_probability: float = 0.5
    about: str | None = None
    """A query. Only the beliefs that are relevant to it are returned, best first."""


class BeliefQuery(ScopeQuery):
    """The arguments of `belief`."""

    entity: str
    attribute: str
    as_of: str | None = None
    """Return what was true at this time, according to everything that is known now."""
    known_at: str | None = None
    """Return what the store believed at this time, according to what it had recorded."""


class HistoryQuery(ListQuery):
    """The arguments of `history`."""

    entity: str
    attribute: str


class ConflictsQuery(ListQuery):
    """The arguments of `conflicts`."""

    as_of: str | None = None
    resolved: bool = False
    """Include the conflicts that have been resolved."""


class EventsQuery(QueryFilters, ListQuery):
    """The arguments of `events`."""

    entity: str | None = None


class NotesQuery(QueryFilters, ListQuery):
    """The arguments of `notes`."""


class EntitiesQuery(ListQuery):
    """The arguments of `entities`."""

    name: str | None = None
    """Return only the entities that this name may refer to."""


class RejectionsQuery(ListQuery):
    """The arguments of `rejections`."""

    id: str | None = None
    """Return only the rejections of this message."""


class JournalQuery(QueryFilters, PageQuery, ScopeQuery):
    """The arguments of `journal.entries`."""

    when: str | None = None
    """A period in words, such as "yesterday" or "last week", counted from `now`."""
    now: str | None = None
    except_actor: str | None = None
    """Leave out this actor's entries."""


class GroundsQuery(ListQuery):
    """The arguments of `journal.grounds`."""

    entry: str


class ProceduresQuery(PageQuery, ScopeQuery):
    """The arguments of `procedures.all`."""

    retired: bool = False


class UsageQuery(ListQuery):
    """The arguments of `usage`."""

    since: str | None = None


class VerifyQuery(ScopeQuery):
    """The arguments of `verify`."""

    head: str | None = None
    """The `head` of an earlier check, which the chain must still contain."""


# Request bodies, and the groups of fields that several of them share


class RequestBody(RouteArguments):
    """A JSON body. It is validated strictly, or `{"id": true}` would name message 1."""

    model_config = ConfigDict(strict=True)


class BodyFilters(RequestBody):
    """The message filters in a body. All must match, and a list matches any of its values."""

    since: str | None = None
    until: str | None = None
    speaker: Names | None = None
    role: Names | None = None
    actor: Names | None = None
    session: Names | None = None
    kind: Names | None = None
    metadata: JsonObject | None = None


class ReadFields(RequestBody):
    """The fields of every read that can span several scopes."""

    now: str | None = None
    """The time that phrases such as "last week" are counted from. It hides nothing."""
    also: list[str] = Field([], max_length=MAX_ALSO_SCOPES)
    """Further scopes to read. The key must allow each of them."""


class RetrievalFields(BodyFilters, ReadFields):
    """The fields that `recall`, `search` and `ask` share."""

    as_of: str | None = None
    """Quote nothing later than this time, and report what was true then."""


class SourceFields(RequestBody):
    """Who did something, and when. These are as in `add`, but the role defaults to assistant."""

    actor: str | None = None
    role: str | None = None
    session: str | None = None
    at: str | None = None
    id: str | None = None
    metadata: JsonObject | None = None


class ProcedureFields(SourceFields):
    """The fields that define a procedure, apart from its steps or parts."""

    name: str
    description: str
    parameters: dict[str, str] | list[str] = Field(default_factory=list)
    defaults: JsonObject = Field(default_factory=dict)
    preconditions: list[str] = Field(default_factory=list)
    failure_modes: list[str] = Field(default_factory=list)
    outcome: str = "success"
    notes: str = ""


# Messages


class AddRequest(RequestBody):
    """The arguments of `add`."""

    text: str
    id: str | None = None
    """Adding the same id again does nothing. With different text it is a conflict."""
    speaker: str | None = None
    """Who said it. It defaults to the role."""
    role: str | None = None
    """One of "user" (the default), "assistant", "tool" or "system"."""
    actor: str | None = None
    """The agent or person on whose behalf it is recorded. It defaults to the speaker."""
    session: str | None = None
    """The conversation. It defaults to the last unnamed one, if that is within an hour."""
    at: str | None = None
    """When it was said. It defaults to now."""
    metadata: JsonObject | None = None
    """JSON values to filter by."""
    claims: list[JsonObject] | None = None
    """Facts that an agent has read in the text, each with `entity`, `attribute` and `value`.
    Those that the text does not support are stored as rejections.
    """


class AddManyRequest(RequestBody):
    """The arguments of `add_many`."""

    messages: list[JsonObject] = Field(max_length=MAX_ARGUMENT_ITEMS)
    """Objects with the fields of `add`, or OpenAI or Anthropic chat messages."""


class CorrectRequest(RequestBody):
    """The arguments of `correct`."""

    text: str


class RetractRequest(RequestBody):
    """The arguments of `retract`."""

    id: MessageRef


class ForgetRequest(RequestBody):
    """The arguments of `forget`. Names must match exactly, and a filter must not be null."""

    id: MessageRef | list[str] | list[int] | None = None
    """One message or several. If any is not found, none is forgotten."""
    all_scopes: bool = False
    """Apply the filters to every scope of the store."""
    dry_run: bool = False
    """Return the receipt without changing anything."""

    # The schema does not offer null. If one is sent, the library refuses it and explains why.
    since: str | SkipJsonSchema[None] = None
    until: str | SkipJsonSchema[None] = None
    speaker: Names | SkipJsonSchema[None] = None
    role: Names | SkipJsonSchema[None] = None
    actor: Names | SkipJsonSchema[None] = None
    session: Names | SkipJsonSchema[None] = None
    kind: Names | SkipJsonSchema[None] = None
    metadata: JsonObject | SkipJsonSchema[None] = None
    older_than: str | SkipJsonSchema[None] = None
    """An age such as "36h", "90d", "6w" or "2y". It matches older messages not used since."""


# Recall


class RecallRequest(RetrievalFields):
    """The arguments of `recall`."""

    query: str
    budget: Budget = 2000
    """The maximum size of the context, in tokens."""


class SearchRequest(RetrievalFields):
    """The arguments of `search`."""

    query: str
    k: ResultCount = 10


class ResumeRequest(ReadFields):
    """The arguments of `resume`."""

    budget: Budget = 1000
    """The maximum size of the context, in tokens."""
    actor: str | None = None
    """Include only this actor's open work and decisions, and the user's decisions."""


class AskRequest(RetrievalFields):
    """The arguments of `ask`."""

    question: str
    max_rung: int = 3
    """1 keeps each prompt within 4,000 tokens, and 2 within 12,000."""


@dataclass(frozen=True)
class ContextResponse(Context):
    """Text for a prompt, in which every line cites its message."""

    # A context's JSON leaves out its lines, which would repeat the whole text.
    lines: SkipJsonSchema[list[ContextLine]] = field(default_factory=list)


# Beliefs


class ObserveRequest(RequestBody):
    """The arguments of `observe`."""

    entity: str
    attribute: str
    value: ObservedValue
    """For an ending it may be null, which ends whatever was believed."""
    at: str | None = None
    """When it was true. It defaults to now."""
    role: str | None = None
    speaker: str | None = None
    session: str | None = None
    certainty: float = 1.0
    """The claim counts for the lesser of this and the trust in its source."""
    kind: str = "statement"
    """One of "statement", "change", "ending", "correction" or "resolution"."""
    replaces: ObservedValue = None
    """The value that a correction says was never true. It defaults to the last one."""


class DeclareRequest(RequestBody):
    """The arguments of `declare`."""

    attribute: str
    several: bool | None = None
    """Whether the attribute can have several values at once."""
    half_life: float | None = None
    """How fast a value fades, in days. It is a starting point for learning."""
    about: str | None = None
    """What the attribute means, ideally as a question in the first person."""
    changes_with: dict[str, float] | None = None
    """For other attributes, the probability that they change when this one does."""
    identifying: bool | None = None
    """Whether two entities that share a value are the same entity."""


class TrustRequest(RequestBody):
    """The arguments of `trust`."""

    source: str
    level: float


class EntityPairRequest(RequestBody):
    """The arguments of `merge` and `split`."""

    first: str
    second: str


# Journal


class ActRequest(SourceFields):
    """The arguments of `journal.act`."""

    text: str
    tool: str | None = None
    arguments: JsonObject | None = None
    outcome: str | None = None
    based_on: MessageRef | list[MessageRef] | None = None


class ResultRequest(SourceFields):
    """The arguments of `journal.result`."""

    action: MessageRef
    text: str
    outcome: str = "success"


class DecideRequest(SourceFields):
    """The arguments of `journal.decide`."""

    text: str
    based_on: MessageRef | list[MessageRef] | None = None
    replaces: MessageRef | None = None
    """An earlier decision, which is shown as outdated from then on."""


# Procedures


class SaveRequest(ProcedureFields):
    """The arguments of `procedures.save`."""

    steps: list[str | JsonObject]


class ComposeRequest(ProcedureFields):
    """The arguments of `procedures.compose`."""

    parts: list[str | PartWithArguments]
    """Each is a procedure's name, or a pair of a name and its arguments."""
    combine: str = "sequence"
    """With "sequence" all parts run in turn, and with "fallback" they run until one works."""


class LearnRequest(BodyFilters):
    """The arguments of `procedures.learn`."""

    name: str
    description: str | None = None
    actions: MessageRef | list[MessageRef] | None = None
    parameters: JsonObject | None = None
    """The value that each parameter had in those actions. An LLM, if there is one, finds more."""


class FindRequest(RequestBody):
    """The arguments of `procedures.find`."""

    query: str
    k: ResultCount = 5


class CheckRequest(RequestBody):
    """The arguments of `procedures.check`."""

    arguments: JsonObject | None = None
    facts: JsonObject | None = None


class ReportRequest(SourceFields):
    """The arguments of `procedures.report`."""

    outcome: str = "success"
    failed_part: str | None = None
    failed_step: int | None = None
    detail: str = ""


class RulingRequest(SourceFields):
    """The arguments of `procedures.approve` and `procedures.retire`."""

    reason: str = ""


# Upkeep


class SettleRequest(RequestBody):
    """The arguments of `settle`."""

    local: bool = False
    """Leave the work that needs an LLM pending."""


def paginate(items: Sequence[T], limit: int, cursor: str | None) -> Page[T]:
    """Return one page of a list that is already in memory."""
    return Page(*slice_page(items, limit, cursor))
