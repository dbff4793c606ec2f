"""The REST routes. Each one checks the caller's key and calls one method of `Memory`.

A route's function name is its OpenAPI operation id, unless it sets one. Its summary names the
method that it calls, and its docstring is published as its description. Searches are posted, so
that no proxy logs a user's words in a URL. Methods that take a path on the server or a callback
have no route, and neither have those that are meant for the store's operator.
"""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Body, Depends, Query, Request, Response
from fastapi.security import HTTPBearer

from bethink import (
    Answer,
    Belief,
    Delta,
    Entity,
    Event,
    Hit,
    InputError,
    JournalEntry,
    Memory,
    Note,
    Page,
    Procedure,
    Receipt,
    Run,
    Status,
    StoredMessage,
)
from bethink.extraction.grounding import Rejection
from bethink.extraction.llm.jobs import Estimate
from bethink.knowledge.beliefs.records import Conflict, Proposal
from bethink.knowledge.procedures.definition import Check
from bethink.memory.reports import Audit
from bethink.server.access import Access
from bethink.server.guard import get_access, refuse_repeated_parameters
from bethink.server.responses import json_response
from bethink.server.rest import models
from bethink.storage.ledger.records import Verification
from bethink.storage.usage import Usage

# Every route declares one of these. It is both published in the OpenAPI document and enforced.
READ = {"x-access": "read"}
WRITE = {"x-access": "write"}


@dataclass(frozen=True)
class ScopeCheck:
    """Checks the caller's key against the scopes that a validated request names."""

    access: Access
    write: bool
    """Whether the route changes the store."""

    def open(self, query: models.ScopeQuery, body: models.RequestBody | None = None) -> Memory:
        """Return the request's memory, if the key allows its `scope`, `also` and `all_scopes`."""
        arguments = {} if body is None else body.kwargs()
        if arguments.get("all_scopes"):
            self.access.require_all_scopes(query.scope)
        return self.access.open(query.scope, write=self.write, also=arguments.get("also", ()))


async def get_scope_check(request: Request) -> ScopeCheck:
    """Return the dependency through which every route reaches the store."""
    declared = request.scope["route"].openapi_extra
    return ScopeCheck(get_access(request), write=declared != READ)


async def refuse_ignored_input(request: Request) -> None:
    """Refuse what FastAPI would silently drop: repeated parameters, and an unexpected body."""
    refuse_repeated_parameters(request, repeatable=models.REPEATABLE_FILTERS)
    takes_body = request.scope["route"].body_field is not None
    if not takes_body and (await request.body()).strip() not in (b"", b"{}", b"null"):
        raise InputError("This route takes no body. Put its arguments in the query string.")


Caller = Annotated[ScopeCheck, Depends(get_scope_check)]
Scoped = Annotated[models.ScopeQuery, Query()]
ScopedList = Annotated[models.ListQuery, Query()]


def _create_router(tag: str) -> APIRouter:
    bearer = HTTPBearer(auto_error=False)  # This only documents the key. `Guard` checks it.
    dependencies = [Depends(bearer), Depends(refuse_ignored_input)]
    return APIRouter(prefix="/v1", tags=[tag], dependencies=dependencies)


messages = _create_router("messages")
recall = _create_router("recall")
beliefs = _create_router("beliefs")
journal = _create_router("journal")
procedures = _create_router("procedures")
upkeep = _create_router("upkeep")
scopes = _create_router("scopes")
ROUTERS = (messages, recall, beliefs, journal, procedures, upkeep, scopes)


# Messages


@messages.post("/messages", summary="add", response_model=StoredMessage, openapi_extra=WRITE)
def post_messages(caller: Caller, query: Scoped, body: models.AddRequest) -> Response:
    """Store one message, with its secrets redacted. It is durable and searchable on return."""
    return json_response(caller.open(query, body).add(**body.kwargs()))


@messages.post(
    "/batches", summary="add_many", response_model=list[StoredMessage], openapi_extra=WRITE
)
def post_batches(caller: Caller, query: Scoped, body: models.AddManyRequest) -> Response:
    """Store several messages, either all of them or none."""
    return json_response(caller.open(query, body).add_many(**body.kwargs()))


@messages.get(
    "/messages", summary="messages", response_model=Page[StoredMessage], openapi_extra=READ
)
def get_messages(caller: Caller, query: Annotated[models.MessagesQuery, Query()]) -> Response:
    """List the messages in the order in which they were added."""
    return json_response(caller.open(query).messages(**query.kwargs()))


@messages.get(
    "/messages/{id:path}", summary="get", response_model=StoredMessage, openapi_extra=READ
)
def get_messages_by_id(caller: Caller, id: str, query: Scoped) -> Response:
    """Return a message in full, by its id or by a citation such as `[2]`."""
    return json_response(caller.open(query).get(id))


@messages.patch(
    "/messages/{id:path}", summary="correct", response_model=StoredMessage, openapi_extra=WRITE
)
def patch_messages_by_id(
    caller: Caller, id: str, query: Scoped, body: models.CorrectRequest
) -> Response:
    """Replace a message's text. It keeps its id and time, and the ledger keeps the old text."""
    return json_response(caller.open(query, body).correct(id, **body.kwargs()))


@messages.post("/retract", summary="retract", response_model=StoredMessage, openapi_extra=WRITE)
def post_retract(caller: Caller, query: Scoped, body: models.RetractRequest) -> Response:
    """Take a message out of search, recall and beliefs. The ledger keeps it."""
    return json_response(caller.open(query, body).retract(**body.kwargs()))


@messages.post("/forget", summary="forget", response_model=Receipt, openapi_extra=WRITE)
def post_forget(
    caller: Caller,
    query: Scoped,
    body: Annotated[models.ForgetRequest, Body(default_factory=models.ForgetRequest)],
) -> Response:
    """Destroy messages, by id or by filters, with everything that was derived from them.

    A direct reply that repeats their words is retracted. Adding their ids again restores nothing.
    """
    return json_response(caller.open(query, body).forget(**body.kwargs()))


# Recall


@recall.post("/recall", summary="recall", response_model=models.ContextResponse, openapi_extra=READ)
def post_recall(caller: Caller, query: Scoped, body: models.RecallRequest) -> Response:
    """Return what is relevant to a query, as dated and cited text within a token budget."""
    return json_response(caller.open(query, body).recall(**body.kwargs()))


@recall.post("/search", summary="search", response_model=list[Hit], openapi_extra=READ)
def post_search(caller: Caller, query: Scoped, body: models.SearchRequest) -> Response:
    """Return the `k` messages that best match a query, best first."""
    return json_response(caller.open(query, body).search(**body.kwargs()))


@recall.post("/resume", summary="resume", response_model=models.ContextResponse, openapi_extra=READ)
def post_resume(
    caller: Caller,
    query: Scoped,
    body: Annotated[models.ResumeRequest, Body(default_factory=models.ResumeRequest)],
) -> Response:
    """Return what a new conversation needs first.

    That is standing instructions, open work, recent decisions, firm beliefs and trusted procedures.
    """
    return json_response(caller.open(query, body).resume(**body.kwargs()))


@recall.post("/ask", summary="ask", response_model=Answer, openapi_extra=READ)
def post_ask(caller: Caller, query: Scoped, body: models.AskRequest) -> Response:
    """Have the server's LLM answer a question from memory, with citations."""
    return json_response(caller.open(query, body).ask(**body.kwargs()))


# Beliefs


@beliefs.get("/beliefs", summary="beliefs", response_model=Page[Belief], openapi_extra=READ)
def get_beliefs(caller: Caller, query: Annotated[models.BeliefsQuery, Query()]) -> Response:
    """List the values that are believed, with their probabilities."""
    return json_response(query.page(caller.open(query).beliefs(**query.kwargs())))


@beliefs.get("/belief", summary="belief", response_model=Belief | None, openapi_extra=READ)
def get_belief(caller: Caller, query: Annotated[models.BeliefQuery, Query()]) -> Response:
    """Return an attribute's likeliest value, or null if none was stated or all have ended."""
    return json_response(caller.open(query).belief(**query.kwargs()))


@beliefs.get("/history", summary="history", response_model=Page[Delta], openapi_extra=READ)
def get_history(caller: Caller, query: Annotated[models.HistoryQuery, Query()]) -> Response:
    """List the updates that led to a belief, oldest first."""
    return json_response(query.page(caller.open(query).history(**query.kwargs())))


@beliefs.get("/conflicts", summary="conflicts", response_model=Page[Conflict], openapi_extra=READ)
def get_conflicts(caller: Caller, query: Annotated[models.ConflictsQuery, Query()]) -> Response:
    """List the open conflicts, oldest first."""
    return json_response(query.page(caller.open(query).conflicts(**query.kwargs())))


@beliefs.get("/events", summary="events", response_model=Page[Event], openapi_extra=READ)
def get_events(caller: Caller, query: Annotated[models.EventsQuery, Query()]) -> Response:
    """List events by when they happened, which is also what `since` and `until` filter on."""
    return json_response(query.page(caller.open(query).events(**query.kwargs())))


@beliefs.get("/notes", summary="notes", response_model=Page[Note], openapi_extra=READ)
def get_notes(caller: Caller, query: Annotated[models.NotesQuery, Query()]) -> Response:
    """List the sentences that were kept as notes."""
    return json_response(query.page(caller.open(query).notes(**query.kwargs())))


@beliefs.get("/entities", summary="entities", response_model=Page[Entity], openapi_extra=READ)
def get_entities(caller: Caller, query: Annotated[models.EntitiesQuery, Query()]) -> Response:
    """List the entities, the most often mentioned first."""
    return json_response(query.page(caller.open(query).entities(**query.kwargs())))


@beliefs.get("/proposals", summary="proposals", response_model=Page[Proposal], openapi_extra=READ)
def get_proposals(caller: Caller, query: ScopedList) -> Response:
    """List the pairs of entities that may be the same, likeliest first."""
    return json_response(query.page(caller.open(query).proposals()))


@beliefs.get(
    "/rejections", summary="rejections", response_model=Page[Rejection], openapi_extra=READ
)
def get_rejections(caller: Caller, query: Annotated[models.RejectionsQuery, Query()]) -> Response:
    """List the claims and events that their quotes did not support."""
    return json_response(query.page(caller.open(query).rejections(**query.kwargs())))


@beliefs.post("/observe", summary="observe", response_model=Delta, openapi_extra=WRITE)
def post_observe(caller: Caller, query: Scoped, body: models.ObserveRequest) -> Response:
    """Record a claim, as a message that can be cited, retracted and forgotten like any other."""
    return json_response(caller.open(query, body).observe(**body.kwargs()))


@beliefs.post("/declare", summary="declare", response_model=None, openapi_extra=WRITE)
def post_declare(caller: Caller, query: Scoped, body: models.DeclareRequest) -> Response:
    """Describe a new attribute, or override a built-in one, in this scope."""
    caller.open(query, body).declare(**body.kwargs())
    return json_response(None)


@beliefs.post("/trust", summary="trust", response_model=None, openapi_extra=WRITE)
def post_trust(caller: Caller, query: Scoped, body: models.TrustRequest) -> Response:
    """Set how often a role or a speaker is right. This applies to past claims too."""
    caller.open(query, body).trust(**body.kwargs())
    return json_response(None)


@beliefs.post("/merge", summary="merge", response_model=Entity, openapi_extra=WRITE)
def post_merge(caller: Caller, query: Scoped, body: models.EntityPairRequest) -> Response:
    """Record that two names refer to the same entity."""
    return json_response(caller.open(query, body).merge(**body.kwargs()))


@beliefs.post("/split", summary="split", response_model=None, openapi_extra=WRITE)
def post_split(caller: Caller, query: Scoped, body: models.EntityPairRequest) -> Response:
    """Record that two names are different entities. Each keeps what was said under it."""
    caller.open(query, body).split(**body.kwargs())
    return json_response(None)


# Journal


@journal.get(
    "/journal", summary="journal.entries", response_model=Page[JournalEntry], openapi_extra=READ
)
def get_journal(caller: Caller, query: Annotated[models.JournalQuery, Query()]) -> Response:
    """List actions, results, decisions and runs in the order in which they were recorded."""
    return json_response(caller.open(query).journal.entries(**query.kwargs()))


@journal.get(
    "/journal/grounds",
    summary="journal.grounds",
    response_model=Page[JournalEntry],
    openapi_extra=READ,
)
def get_journal_grounds(caller: Caller, query: Annotated[models.GroundsQuery, Query()]) -> Response:
    """List everything that an entry is based on, directly or indirectly, nearest first."""
    return json_response(query.page(caller.open(query).journal.grounds(**query.kwargs())))


@journal.post(
    "/journal/actions", summary="journal.act", response_model=JournalEntry, openapi_extra=WRITE
)
def post_journal_actions(caller: Caller, query: Scoped, body: models.ActRequest) -> Response:
    """Record an action. Without an `outcome` it is open work until it has a result."""
    return json_response(caller.open(query, body).journal.act(**body.kwargs()))


@journal.post(
    "/journal/results", summary="journal.result", response_model=JournalEntry, openapi_extra=WRITE
)
def post_journal_results(caller: Caller, query: Scoped, body: models.ResultRequest) -> Response:
    """Record the result of an action. Its role defaults to "tool"."""
    return json_response(caller.open(query, body).journal.result(**body.kwargs()))


@journal.post(
    "/journal/decisions", summary="journal.decide", response_model=JournalEntry, openapi_extra=WRITE
)
def post_journal_decisions(caller: Caller, query: Scoped, body: models.DecideRequest) -> Response:
    """Record a decision."""
    return json_response(caller.open(query, body).journal.decide(**body.kwargs()))


# Procedures


@procedures.get(
    "/procedures", summary="procedures.all", response_model=Page[Procedure], openapi_extra=READ
)
def get_procedures(caller: Caller, query: Annotated[models.ProceduresQuery, Query()]) -> Response:
    """List the current version of each procedure, by name."""
    return json_response(caller.open(query).procedures.all(**query.kwargs()))


@procedures.post(
    "/procedures", summary="procedures.save", response_model=Procedure, openapi_extra=WRITE
)
def post_procedures(caller: Caller, query: Scoped, body: models.SaveRequest) -> Response:
    """Save a new version of a procedure, unless the current or the newest one is identical."""
    return json_response(caller.open(query, body).procedures.save(**body.kwargs()))


@procedures.post(
    "/procedures/compose",
    summary="procedures.compose",
    response_model=Procedure,
    openapi_extra=WRITE,
)
def post_procedures_compose(caller: Caller, query: Scoped, body: models.ComposeRequest) -> Response:
    """Save a procedure that is made of pinned versions of other procedures."""
    return json_response(caller.open(query, body).procedures.compose(**body.kwargs()))


@procedures.post(
    "/procedures/learn", summary="procedures.learn", response_model=Procedure, openapi_extra=WRITE
)
def post_procedures_learn(caller: Caller, query: Scoped, body: models.LearnRequest) -> Response:
    """Draft a procedure from the successful steps of the named or filtered actions."""
    return json_response(caller.open(query, body).procedures.learn(**body.kwargs()))


@procedures.post(
    "/procedures/find",
    summary="procedures.find",
    response_model=list[Procedure],
    openapi_extra=READ,
)
def post_procedures_find(caller: Caller, query: Scoped, body: models.FindRequest) -> Response:
    """Return the procedures that match a task, best first. The list may be empty."""
    return json_response(caller.open(query, body).procedures.find(**body.kwargs()))


@procedures.get(
    "/procedures/{procedure}",
    summary="procedures.get",
    response_model=Procedure,
    openapi_extra=READ,
)
def get_procedures_by_procedure(caller: Caller, procedure: str, query: Scoped) -> Response:
    """Return a procedure by its name, by a version such as `name@2`, or by its hash."""
    return json_response(caller.open(query).procedures.get(procedure))


@procedures.get(
    "/procedures/{name}/versions",
    summary="procedures.versions",
    response_model=Page[Procedure],
    openapi_extra=READ,
)
def get_procedures_versions_by_name(caller: Caller, name: str, query: ScopedList) -> Response:
    """List a procedure's versions, oldest first."""
    return json_response(query.page(caller.open(query).procedures.versions(name)))


@procedures.post(
    "/procedures/{procedure}/check",
    summary="procedures.check",
    response_model=list[Check],
    openapi_extra=READ,
)
def post_procedures_check_by_procedure(
    caller: Caller,
    procedure: str,
    query: Scoped,
    body: Annotated[models.CheckRequest, Body(default_factory=models.CheckRequest)],
) -> Response:
    """Check the preconditions of a procedure and its parts against `facts`, or else beliefs."""
    return json_response(caller.open(query, body).procedures.check(procedure, **body.kwargs()))


@procedures.get(
    "/procedures/{procedure}/runs",
    summary="procedures.runs",
    response_model=Page[Run],
    openapi_extra=READ,
)
def get_procedures_runs_by_procedure(caller: Caller, procedure: str, query: ScopedList) -> Response:
    """List a procedure's runs, oldest first. A name without a version covers all versions."""
    return json_response(query.page(caller.open(query).procedures.runs(procedure)))


@procedures.post(
    "/procedures/{procedure}/runs",
    summary="procedures.report",
    response_model=Run,
    openapi_extra=WRITE,
)
def post_procedures_runs_by_procedure(
    caller: Caller,
    procedure: str,
    query: Scoped,
    body: Annotated[models.ReportRequest, Body(default_factory=models.ReportRequest)],
) -> Response:
    """Record a run that the caller carried out."""
    return json_response(caller.open(query, body).procedures.report(procedure, **body.kwargs()))


@procedures.post(
    "/procedures/{procedure}/approve",
    summary="procedures.approve",
    response_model=Procedure,
    openapi_extra=WRITE,
)
def post_procedures_approve_by_procedure(
    caller: Caller,
    procedure: str,
    query: Scoped,
    body: Annotated[models.RulingRequest, Body(default_factory=models.RulingRequest)],
) -> Response:
    """Make a version active, so that it can be trusted, and make it the one that is offered."""
    return json_response(caller.open(query, body).procedures.approve(procedure, **body.kwargs()))


@procedures.post(
    "/procedures/{procedure}/retire",
    summary="procedures.retire",
    response_model=Procedure,
    openapi_extra=WRITE,
)
def post_procedures_retire_by_procedure(
    caller: Caller,
    procedure: str,
    query: Scoped,
    body: Annotated[models.RulingRequest, Body(default_factory=models.RulingRequest)],
) -> Response:
    """Stop offering and replaying a version. A name without a version retires them all."""
    return json_response(caller.open(query, body).procedures.retire(procedure, **body.kwargs()))


# Upkeep


@upkeep.get("/status", summary="status", response_model=Status, openapi_extra=READ)
def get_status(caller: Caller, query: Scoped) -> Response:
    """Return the scope's counts of messages and of pending and failed work."""
    return json_response(caller.open(query).status())


@upkeep.get("/usage", summary="usage", response_model=Page[Usage], openapi_extra=READ)
def get_usage(caller: Caller, query: Annotated[models.UsageQuery, Query()]) -> Response:
    """List the scope's LLM requests and tokens by purpose and model. Days are in UTC."""
    return json_response(query.page(caller.open(query).usage(**query.kwargs())))


@upkeep.get("/estimate", summary="estimate", response_model=Estimate, openapi_extra=READ)
def get_estimate(caller: Caller, query: Scoped) -> Response:
    """Estimate what `/enrich` would cost. This needs no LLM."""
    return json_response(caller.open(query).estimate())


@upkeep.get("/verify", summary="verify", response_model=Verification, openapi_extra=READ)
def get_verify(caller: Caller, query: Annotated[models.VerifyQuery, Query()]) -> Response:
    """Check the ledger's hash chain."""
    return json_response(caller.open(query).verify(**query.kwargs()))


@upkeep.get("/audit", summary="audit", response_model=Audit, openapi_extra=READ)
def get_audit(caller: Caller, query: Scoped) -> Response:
    """Check the scope's invariants without changing anything."""
    return json_response(caller.open(query).audit())


@upkeep.post("/repair", summary="audit", response_model=Audit, openapi_extra=WRITE)
def post_repair(caller: Caller, query: Scoped) -> Response:
    """Check the scope's invariants, and repair what can be restored from the ledger."""
    return json_response(caller.open(query).audit(repair=True))


@upkeep.post("/settle", summary="settle", response_model=Status, openapi_extra=WRITE)
def post_settle(
    caller: Caller,
    query: Scoped,
    body: Annotated[models.SettleRequest, Body(default_factory=models.SettleRequest)],
) -> Response:
    """Finish pending work. Whatever cannot be done stays queued."""
    return json_response(caller.open(query, body).settle(**body.kwargs()))


@upkeep.post("/retry", summary="retry", response_model=Status, openapi_extra=WRITE)
def post_retry(caller: Caller, query: Scoped) -> Response:
    """Reset the attempts of failed work, and then finish pending work."""
    return json_response(caller.open(query).retry())


@upkeep.post("/enrich", summary="enrich", response_model=Status, openapi_extra=WRITE)
def post_enrich(caller: Caller, query: Scoped) -> Response:
    """Have the LLM read every message that no LLM has read yet."""
    return json_response(caller.open(query).enrich())


@upkeep.post("/rebuild", summary="rebuild", response_model=Status, openapi_extra=WRITE)
def post_rebuild(caller: Caller, query: Scoped) -> Response:
    """Recreate the index, events and beliefs from the ledger, with the server's encoder."""
    return json_response(caller.open(query).rebuild())


@upkeep.post("/reextract", summary="reextract", response_model=int, openapi_extra=WRITE)
def post_reextract(caller: Caller, query: Scoped) -> Response:
    """Extract from every message again, and return how many now have a different result."""
    return json_response(caller.open(query).reextract())


# Scopes


@scopes.get(
    "/scopes", summary="scopes", response_model=Page[str], openapi_extra=READ, operation_id="scopes"
)
def get_scopes(caller: Caller, query: Annotated[models.PageQuery, Query()]) -> Response:
    """List the names of the scopes that the key allows."""
    return json_response(list_scopes(caller.access, query.limit, query.cursor))


@scopes.delete("/scopes/{scope:path}", summary="erase", response_model=Receipt, openapi_extra=WRITE)
def erase(caller: Caller, scope: str, query: Annotated[models.RouteArguments, Query()]) -> Response:
    """Destroy a whole scope. It must be named, because no default applies here."""
    return json_response(caller.open(models.ScopeQuery(scope=scope)).erase())


def list_scopes(access: Access, limit: int, cursor: str | None) -> Page[str]:
    """Return a page of the store's scopes, or of the key's if it is limited to some."""
    if access.scopes is None:
        return access.memory.scopes(limit=limit, cursor=cursor)
    return models.paginate(sorted(access.scopes), limit, cursor)
