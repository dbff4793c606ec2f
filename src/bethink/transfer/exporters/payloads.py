"""Check that an entry's payload is one that bethink could have written.

The hash chain has no secret key, so correct hashes do not prove that bethink wrote an entry. An
unreadable entry would stay in the ledger for good, and break every read that reached it.

Where the ledger has a dataclass for a payload, the model here is derived from it, so a field that
is added to the dataclass is accepted without a change here.
"""

import dataclasses
from datetime import date, datetime
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    Strict,
    ValidationError,
    create_model,
)

from bethink.knowledge.procedures.definition import (
    COMBINATIONS,
    Definition,
    Part,
    Step,
    hash_content,
)
from bethink.nlp.dates import timestamps
from bethink.storage.ledger import records, validation
from bethink.storage.ledger.chain import EntryKind
from bethink.storage.ledger.findings import (
    Alias,
    AliasKind,
    Claim,
    ClaimKind,
    ExtractedEvent,
    ExtractedNote,
    Findings,
    NoteKind,
)
from bethink.storage.ledger.links import LinkRelation

_PROBLEMS = {"missing": "is missing", "extra_forbidden": "is unknown"}


def find_payload_problem(kind: str, payload: object) -> str | None:
    """Return what is wrong with the payload of an entry of this kind, or None if it is valid.

    The description names the first invalid field. It never quotes a value, which may be private.
    """
    if not isinstance(payload, dict):
        return "its payload is not a JSON object"
    model = _choose_model(kind, payload)
    try:
        model.model_validate(payload)
    except ValidationError as error:
        first = error.errors()[0]
        path = ".".join(map(str, first["loc"]))
        return f"the field {path[:100]!r} {_PROBLEMS.get(first['type'], 'has an invalid value')}"
    if model is _ProcedureMessage:
        details = payload["details"]
        # With a false hash, a composition could be a part of itself.
        if hash_content(details["content"]) != details["hash"]:
            return "the field 'details.hash' does not match the procedure's content"
    return None


def _choose_model(kind: str, payload: dict[str, Any]) -> type[BaseModel]:
    if kind == EntryKind.MESSAGE and payload.get("kind") == records.PROCEDURE:
        return _ProcedureMessage
    if kind == EntryKind.MESSAGE and payload.get("kind") == records.RUN:
        return _RunMessage
    if kind == EntryKind.DECLARATION:
        return _TrustDeclaration if "source" in payload else _AttributeDeclaration
    return _MODELS[kind]


class _StrictModel(BaseModel):
    """A JSON object that allows no unknown keys and no conversion between types."""

    model_config = ConfigDict(strict=True, extra="forbid")


_OPTIONAL: Any = None
"""The default of a field that may be left out. It does not allow the field to be null."""


def _model_from(cls: type[Any], **stored_types: Any) -> Any:
    """Build the model of a dataclass as the ledger stores it in JSON.

    A field is optional if the dataclass gives it a default. It has the dataclass's type, unless
    `stored_types` gives a narrower one or the form that it takes in JSON.
    """
    fields: dict[str, Any] = {}
    for field in dataclasses.fields(cls):
        is_required = field.default is field.default_factory is dataclasses.MISSING
        annotation = stored_types.get(field.name, field.type)
        fields[field.name] = (annotation, ... if is_required else _OPTIONAL)
    return create_model(cls.__name__, __base__=_StrictModel, **fields)


def _parse_timestamp(text: str) -> date:
    """Parse an ISO 8601 time, which must have an offset and be in a year that `add` accepts."""
    moment = datetime.fromisoformat(text)
    if moment.tzinfo is None:
        raise ValueError("the time has no offset")
    return timestamps.parse_timestamp(moment)


_Seq = Annotated[int, Field(gt=0, lt=2**63)]
_Probability = Annotated[float, Field(ge=0, le=1)]
_Timestamp = Annotated[str, AfterValidator(_parse_timestamp)]
_Day = Annotated[str, AfterValidator(date.fromisoformat)]
_DayRange = Annotated[list[_Day], Field(min_length=2, max_length=2)]
# In strict mode an enum would accept only its members, and JSON holds their values.
_Links = dict[Annotated[LinkRelation, Strict(False)], list[_Seq]]


class _Rejection(_StrictModel, extra="allow"):
    """A record that an extractor produced and that was rejected. It may have any other keys."""

    reason: str


_Claim = _model_from(
    Claim,
    kind=Annotated[ClaimKind, Strict(False)],
    certainty=_Probability,
    confidence=Annotated[float, Field(gt=0, le=1)],
    days=_DayRange,
    due=_DayRange,
)
_Event = _model_from(ExtractedEvent, certainty=_Probability, days=_DayRange)
_Alias = _model_from(Alias, kind=Annotated[AliasKind, Strict(False)])
_Note = _model_from(ExtractedNote, kind=Annotated[NoteKind, Strict(False)], confidence=_Probability)
_Extraction = _model_from(
    Findings,
    claims=list[_Claim],  # type: ignore[valid-type]
    events=list[_Event],  # type: ignore[valid-type]
    aliases=list[_Alias],  # type: ignore[valid-type]
    notes=list[_Note],  # type: ignore[valid-type]
    premises=list[_Seq],
    rejected=list[_Rejection],
)
_Definition = _model_from(
    Definition,
    steps=list[_model_from(Step, tool=str)],  # type: ignore[misc]
    parts=list[_model_from(Part)],  # type: ignore[misc]
    combine=Literal[COMBINATIONS],
)


class _ProcedureContent(_Definition):  # type: ignore[misc,valid-type]
    """A procedure's definition, which always lists its preconditions, even if there are none."""

    preconditions: list[str]


class _ProcedureDetails(_StrictModel):
    """One version of a procedure."""

    content: _ProcedureContent
    hash: str
    version: _Seq
    draft: bool = _OPTIONAL
    links: _Links = _OPTIONAL


class _RunDetails(_StrictModel):
    """The report of one run of a procedure."""

    procedure: str
    hash: str
    version: _Seq
    outcome: str
    failed_step: int = _OPTIONAL
    failed_part: str = _OPTIONAL
    detail: str = _OPTIONAL
    checks: dict[str, str] = _OPTIONAL
    replayed: bool = _OPTIONAL
    links: _Links = _OPTIONAL


class _MessageDetails(_StrictModel):
    """The details of an ordinary message, an action, a result or a decision."""

    tool: str = _OPTIONAL
    arguments: dict[str, Any] = _OPTIONAL
    outcome: str = _OPTIONAL
    date_order: Literal["dmy", "mdy"] = _OPTIONAL
    links: _Links = _OPTIONAL


class _MessageFields(_StrictModel):
    """The fields that every kind of message has."""

    text: str
    id: str
    speaker: str
    role: Literal[*validation.ROLES]  # type: ignore[valid-type]
    actor: str
    session: str
    at: _Timestamp
    metadata: dict[str, Any]
    kind: Literal[*records.MESSAGE_KINDS] = _OPTIONAL  # type: ignore[valid-type]


class _PlainMessage(_MessageFields):
    """A message that is neither a procedure nor a run."""

    details: _MessageDetails = _OPTIONAL


class _ProcedureMessage(_MessageFields):
    """A message that saves a version of a procedure."""

    details: _ProcedureDetails


class _RunMessage(_MessageFields):
    """A message that reports a run of a procedure."""

    details: _RunDetails


class _Correction(_StrictModel):
    """New text for an earlier message."""

    text: str
    edited_at: _Timestamp = _OPTIONAL


class _Retraction(_StrictModel):
    """The withdrawal or expiry of an earlier message."""

    expired: bool = _OPTIONAL


class _Forgetting(_StrictModel):
    """The entries that `forget` destroyed, and the tombstones of their ids."""

    destroyed: list[_Seq]
    tombstones: dict[str, _Seq]


class _TrustDeclaration(_StrictModel):
    """How far a source of claims is trusted."""

    source: str
    trust: Annotated[float, Field(gt=0, lt=1)]


class _AttributeDeclaration(_StrictModel):
    """How an attribute behaves. A null half-life means that it never changes."""

    name: str
    half_life: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None
    several: bool = _OPTIONAL
    identifying: bool = _OPTIONAL
    about: str = _OPTIONAL
    changes_with: dict[str, _Probability] = _OPTIONAL


_MODELS: dict[str, type[BaseModel]] = {
    EntryKind.MESSAGE: _PlainMessage,
    EntryKind.CORRECTION: _Correction,
    EntryKind.RETRACTION: _Retraction,
    EntryKind.EXTRACTION: _Extraction,
    EntryKind.FORGETTING: _Forgetting,
}
