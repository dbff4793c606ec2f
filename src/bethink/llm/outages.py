"""Tell a failure of the model as a whole, an outage, from a failure of one request."""

from bethink import causes
from bethink.errors import Failure, LLMError


class HttpError(LLMError):
    """An `LLMError` that came with an HTTP status."""

    def __init__(
        self,
        message: str,
        kind: Failure = "failed",
        *,
        retry_after: float | None = None,
        status: int = 0,
    ) -> None:
        super().__init__(message, kind, retry_after=retry_after)
        self.status = status


def kind_of_status(status: int) -> Failure:
    """Return what an HTTP error means when its body says no more."""
    if status in (401, 402, 403, 404, 405) or 300 <= status < 400:
        return "setup"
    return "busy" if status in (408, 409, 429) or status >= 500 else "failed"


def from_exception(error: Exception) -> LLMError:
    """Classify what a caller's own LLM raised. Its text is left out: it may quote the prompt."""
    cause = f"The LLM failed with {type(error).__name__}"
    if status := causes.http_status(error):
        kind = kind_of_status(status)
        remedy = "Try again later" if kind == "busy" else "Check its key, address and model"
        return HttpError(f"{cause} (HTTP {status}). {remedy}.", kind, status=status)
    if causes.is_network_failure(error):
        return LLMError(f"{cause}. Check the network, and that its server is running.", "busy")
    return LLMError(f"{cause}. Check its `complete` method.")


def is_outage(error: LLMError) -> bool:
    """Return whether any other request would probably have failed in the same way.

    A success that holds no completion is an outage too: a proxy's page for signing in, say.
    """
    return error.kind in ("busy", "setup") or _status(error) == 200


def may_be_due_to_prompt(outage: LLMError) -> bool:
    """Return whether one prompt could cause what looks like an outage.

    A prompt can crash a server, take it too long, or be blocked by a firewall. It cannot cause a
    rate limit, a request to come back later, or an unknown key.
    """
    if outage.kind == "busy":
        return outage.retry_after is None and _status(outage) != 429
    return _status(outage) in (200, 400, 403)


def _status(error: LLMError) -> int | None:
    return error.status if isinstance(error, HttpError) else None
