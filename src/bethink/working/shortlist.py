"""From a request to its candidates in every scope: prepare, then match."""

from collections.abc import Callable
from dataclasses import dataclass, field

from bethink.errors import EncoderError
from bethink.language.encoder import ReadyEncoder, Vectors
from bethink.working import offers, query, vectors
from bethink.working.arrays import Ints
from bethink.working.cache import IndexCache
from bethink.working.embedder import Embedder
from bethink.working.overtaking import Near
from bethink.working.requests import Request
from bethink.working.scan import Scan
from bethink.working.signals import Signals, gather

_LEAST = 800  # passages of a scope that are ranked in full, unless more could be shown


@dataclass(frozen=True)
class Matched:
    """What was found in one scope, beside its passages."""

    epoch: str
    encoded: tuple[ReadyEncoder, Vectors] | None
    """The query as the scope's encoder has it."""
    procedures: dict[int, float]
    """How well each fits."""
    links: Ints
    """As `Index.links`."""


@dataclass
class Shortlist:
    query: query.Query
    signals: Signals | None = None
    scopes: dict[str, Matched] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)

    def near(self, scope: str) -> Near | None:
        if (signals := self.signals) is None:
            return None
        own = signals.has_vector & (signals.scope == scope)
        return Near(signals.position[own], signals.closeness[own]) if own.any() else None


@dataclass(frozen=True)
class Shortlister:
    indexes: IndexCache
    embedder: Embedder
    extract: Callable[[str], object]
    """Finishes a scope's pending extraction."""

    def __call__(self, request: Request, at_least: int = 0) -> Shortlist:
        parts, queries, scopes, notices = [], [], {}, []
        for scope in request.scopes:
            if request.wait:
                self.extract(scope)
            encoder, notice = self.embedder.prepare(scope, wait=request.wait)
            with self.indexes.open(scope) as (tx, index):
                speakers, encoded = index.named_speakers, None
                asked = query.read(request.text, request.now, speakers, request.date_order)
                if encoder and len(index.vectors):
                    try:
                        vectors.require_match(tx.head, encoder)
                        encoded = (encoder, encoder.encode_query(asked.text_to_embed))
                    except EncoderError as error:
                        notice = self.embedder.warn(error)
                vector, allowed = encoded and encoded[1], request.allowed(tx, index)
                signals = None
                if allowed.any():
                    scan = Scan(index, asked, vector)
                    signals = gather(scope, scan, allowed, max(at_least, _LEAST))
                fits = offers.fits(signals) if signals else {}
                scopes[scope] = Matched(tx.head.epoch, encoded, fits, index.links.values)
            if signals and not request.filter.names_kinds:  # they are offered, and not quoted
                signals = signals.where(~signals.is_procedure)
            queries.append(asked)
            parts += [signals] if signals else []
            notices += [notice] if notice and notice not in notices else []
        return Shortlist(queries[0], Signals.join(parts) if parts else None, scopes, notices)
