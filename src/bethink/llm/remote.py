"""What the providers share: one request through an SDK, and what its failures mean.

No error quotes the server. Errors are stored, and servers repeat prompts and parts of keys.
"""

import importlib
import json
import os
import re
import threading
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from operator import attrgetter
from typing import Any
from urllib.parse import urlsplit

from bethink import errors
from bethink.errors import Failure, LLMError

# MERGED llm/bounded: An HTTP client that stops reading a reply which is too long. The SDKs would read any.

MAX_REPLY_BYTES = 4_000_000


def client(sdk: Any, **options: Any) -> Any:
    import httpx2  # comes with either SDK

    class Bounded(sdk.DefaultHttpxClient):  # type: ignore[misc]
        def send(self, request: httpx2.Request, **given: Any) -> httpx2.Response:
            body = bytearray()
            with closing(super().send(request, **given | {"stream": True})) as reply:
                for chunk in reply.iter_bytes():
                    if len(body) + len(chunk) > MAX_REPLY_BYTES:
                        raise LLMError(
                            f"The server's reply is over {MAX_REPLY_BYTES // 10**6} MB. Check "
                            "that its address is that of a model.",
                            "malformed",
                        )
                    body += chunk
            headers = reply.headers.copy()
            headers.pop("content-encoding", None)  # it is unpacked now
            return httpx2.Response(
                reply.status_code, headers=headers, content=bytes(body), request=request
            )

    return Bounded(**options)


# MERGED llm/outages: Tell a failure of the model as a whole, an outage, from a failure of one request.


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
    if status := errors.http_status(error):
        kind = kind_of_status(status)
        remedy = "Try again later" if kind == "busy" else "Check its key, address and model"
        return HttpError(f"{cause} (HTTP {status}). {remedy}.", kind, status=status)
    if errors.is_network_failure(error):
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


# MERGED llm/remote: What the providers share: one request through an SDK, and what its failures mean.
#
# No error quotes the server. Errors are stored, and servers repeat prompts and parts of keys.

# A local model on a CPU is slow. And with a timeout of the caller's own, Anthropic's SDK does not
# refuse a large `max_tokens` for want of streaming.
REPLY_SECONDS = 1200.0
CONNECT_SECONDS = 10.0

_NO_CREDIT = re.compile(
    r"insufficient_quota|credit.balance.(is.too.low|exhausted)|(spend|usage)_limit_"
    r"|billing_hard_limit|reached your [\w ]*usage limits"
    r"|credits are depleted"  # Gemini
)
# Gemini answers a bad key with 400, and not 401, in several wordings.
_BAD_KEY = re.compile(r"api.?key|authenticat|authori[sz]ation|unauthori[sz]ed|credentials")
_NOT_AVAILABLE = re.compile(r"failed_precondition|location is not supported")  # Gemini
_FILTERED = re.compile(
    r"content.filter|content management policy|responsibleaipolicyviolation"  # Azure, Anthropic
    r"|content_policy_violation|invalid_prompt"  # OpenAI, OpenRouter
)
_TOO_LONG = re.compile(
    r"context_length_exceeded|exceeds? the context window|string_above_max_length"  # OpenAI
    r"|request too large for"  # more than a whole minute's allowance, so waiting cannot help
    r"|prompt is too long|exceed context limit"  # Anthropic
    r"|maximum context length|maximum model length|max_model_len|context length is only"  # vLLM
    r"|max_tokens must be at least 1, got"  # vLLM, of what the prompt leaves for the reply
    r"|exceed_context_size|exceeds the available context size"  # llama.cpp
    r"|exceeds the context length"  # Ollama
    r"|exceeds the maximum number of tokens"  # Gemini
)
_LONGEST_REPLY = re.compile(
    r"(?:supports at most|max_tokens: \d+ >) ([1-9]\d{0,8})(?: completion|, which is the maximum)"
)
_NUMBER = re.compile(r"\d{1,9}(\.\d+)?")
_RETRY_IN = re.compile(r"retry (?:in|after) (\d{1,9}(?:\.\d+)?) ?(ms|s)")


@dataclass(frozen=True, kw_only=True)
class Api:
    name: str
    """Of the SDK's client. The SDK, the extra and the variables are named after it."""
    url: str
    method: str
    optional: Mapping[str, str]
    """Parameters that a request can do without, each with a pattern for a complaint about it."""
    local_key: str = ""
    """Sent to the user's own server when no key is set, since the SDK insists on one."""

    @property
    def key_variable(self) -> str:
        return f"{self.name.upper()}_API_KEY"

    @property
    def url_variable(self) -> str:
        return f"{self.name.upper()}_BASE_URL"

    @property
    def given_url(self) -> str:
        return os.environ.get(self.url_variable, "").strip()

    def failure(self, status: int, body: object, retry_after: float | None = None) -> LLMError:
        kind, cause, remedy = self._diagnose(status, _complaint(body))
        wait = _wait_in_body(body) if retry_after is None else retry_after
        return HttpError(
            f"{cause} (HTTP {status}). {remedy}.",
            kind,
            retry_after=wait if kind == "busy" else None,
            status=status,
        )

    def no_completion(self, body: object = None) -> LLMError:
        """Return the error for a success without a completion. A gateway may put one inside."""
        match body:
            case {"error": {"code": int(status)}} if 400 <= status < 600:
                return self.failure(status, body)
        return HttpError(
            f"The server's reply was not a completion. Check {self.url_variable} if it is set, "
            "or try again later.",
            "malformed",
            status=200,
        )

    def _diagnose(self, status: int, said: str) -> tuple[Failure, str, str]:
        """Return the kind of an HTTP error, its cause and its remedy."""
        if status in (400, 403) and _FILTERED.search(said):
            remedy = "Relax the filter for this model, or use another"
            return "refused", "The provider's content filter blocked the request", remedy
        if status in (401, 403) or (status == 400 and _BAD_KEY.search(said)):
            remedy = f"Check {self.key_variable}, and that it may use this model"
            return "setup", "The server did not accept the key", remedy
        if status == 402 or _NO_CREDIT.search(said):
            remedy = "Add credit, or raise its spending limit"
            return "setup", "The account can spend no more", remedy
        if (kind := kind_of_status(status)) == "setup":
            remedy = f"Check the model's name, and {self.url_variable} if it is set"
            return kind, "The model was not found at that address", remedy
        if status == 400 and _NOT_AVAILABLE.search(said):
            remedy = "Check the account's billing, and the provider's regions"
            return "setup", "The model is not offered to this account or region", remedy
        if status == 413 or _TOO_LONG.search(said):
            remedy = "Use a model with a longer context, or raise the server's or account's limit"
            return "overflow", "The prompt is too long", remedy
        if status == 429:
            return kind, "A rate limit was reached", "Try again later"
        if kind == "busy":
            return kind, "The server is overloaded or failing", "Try again later"
        remedy = "Check that the model is a chat model, or try another"
        return kind, "The server rejected the request", remedy


class Server:
    """An API's server, and what it has turned down. Threads may share it."""

    def __init__(self, api: Api) -> None:
        self._rejected: set[str] = set()
        self._longest_reply: int | None = None
        self._api = api
        self._client: Any = None
        self._lock = threading.Lock()

    def takes(self, parameter: str) -> bool:
        return parameter not in self._rejected

    def reply_limit(self, wanted: int) -> int:
        return min(wanted, self._longest_reply or wanted)

    def post(self, request: Mapping[str, Any]) -> Any:
        """The JSON of the reply, taken raw since the SDKs' own objects are not validated."""
        sdk = self._sdk()
        create = attrgetter(self._api.method)(self._connected(sdk))
        try:
            reply = create(**request).http_response
        except sdk.APIStatusError as error:
            failure = self._failure(request, error)
            # Where we cannot name the cause, a traceback shows the server's own words.
            raise failure from (error if failure.kind == "failed" else None)
        except sdk.APIConnectionError as error:
            if isinstance(error.__cause__, LLMError):
                raise error.__cause__ from None
            late = isinstance(error, sdk.APITimeoutError)
            raise LLMError(
                f"{'The request timed out' if late else 'The connection failed'}. Check the "
                f"network, and that a server is running at {self._api.url_variable} if it is set.",
                "busy",
            ) from None
        except UnicodeEncodeError:
            raise LLMError("The request is not valid Unicode. Remove its surrogates.") from None
        try:
            return json.loads(reply.content.decode(errors="replace"))
        except (ValueError, RecursionError):
            raise self._api.no_completion() from None

    def close(self) -> None:
        with self._lock:
            client, self._client = self._client, None
        if client is not None:
            client.close()

    def _sdk(self) -> Any:
        extra = self._api.name.lower()
        try:
            return importlib.import_module(extra)
        except ImportError as error:
            raise LLMError(
                f"{self._api.name} needs its SDK. Install bethink with its extra `{extra}`.",
                "setup",
            ) from error

    def _connected(self, sdk: Any) -> Any:
        with self._lock:
            if self._client is None:
                self._client = _client(self._api, sdk)
            return self._client

    def _failure(self, request: Mapping[str, Any], error: Any) -> LLMError:
        failure = self._api.failure(error.status_code, error.body, _wait(error.response.headers))
        # llama-cpp-python answers 500 to a parameter that it does not know.
        if error.status_code not in (400, 422, 500) or failure.kind not in ("failed", "busy"):
            return failure
        said = _complaint(error.body)
        if longest := _LONGEST_REPLY.search(said):
            self._longest_reply = int(longest[1])
            return _ask_again("The model cannot write so long a reply", "it will ask for less")
        for name, pattern in self._api.optional.items():
            if name in request and re.search(pattern, said):
                self._rejected.add(name)
                return _ask_again(f"The server does not take `{name}`", "it will be left out")
        return failure


def text_of(blocks: list[Any]) -> str:
    """Without the blocks of reasoning."""
    texts = (b.get("text") for b in blocks if isinstance(b, Mapping) and b.get("type") == "text")
    return "".join(text for text in texts if isinstance(text, str))


def tokens_of(usage: object, *names: str) -> int:
    counts = [usage.get(name) for name in names] if isinstance(usage, Mapping) else []
    return sum(count for count in counts if isinstance(count, int) and 0 < count < 2**31)


def _client(api: Api, sdk: Any) -> Any:
    import httpx2  # comes with either SDK

    key = os.environ.get(api.key_variable, "").strip() or (api.given_url and api.local_key)
    if not re.fullmatch(r"[ -~]+", key):
        raise LLMError(f"There is no usable key. Set {api.key_variable} to your key.", "setup")
    try:
        return getattr(sdk, api.name)(
            api_key=key,
            base_url=_checked(api.given_url or api.url),
            max_retries=0,
            timeout=httpx2.Timeout(REPLY_SECONDS, connect=CONNECT_SECONDS),
            # A redirect would be a second request, and could take the prompt to another host.
            http_client=client(sdk, follow_redirects=False),
        )
    except (ValueError, ImportError, OSError, httpx2.InvalidURL):
        # Without the cause, which may repeat a password.
        raise LLMError(
            f"No connection can be set up. Write {api.url_variable} like {api.url}, and check "
            "any variables for a proxy or for certificates.",
            "setup",
        ) from None


def _checked(url: str) -> str:
    """The SDKs take any text, and later report a mistake in it as a connection that failed."""
    parts = urlsplit(url)
    host = (parts.hostname or "").encode("idna")
    if parts.scheme not in ("http", "https") or not host or parts.port == 0:
        raise ValueError("not an HTTP address")
    return url


def _ask_again(cause: str, change: str) -> LLMError:
    return LLMError(f"{cause}. Try again: {change}.", "busy", retry_after=0)


def _complaint(body: object) -> str:
    """What an error's body says, less the fields in which a server repeats its input."""
    if isinstance(body, list):
        return " ".join(map(_complaint, body))
    if isinstance(body, Mapping):
        fields = "error message type code param status details reason error_code detail loc msg"
        return _complaint([body[field] for field in fields.split() if field in body])
    return str(body).lower()


def _wait_in_body(body: object) -> float | None:
    """Return the seconds that Google's `RetryInfo` gives, or else that the message names."""
    if isinstance(body, list):
        return next((wait for wait in map(_wait_in_body, body) if wait is not None), None)
    if isinstance(body, Mapping):
        if _NUMBER.fullmatch(delay := str(body.get("retryDelay")).removesuffix("s")):
            return float(delay)
        return _wait_in_body([body.get(field) for field in ("error", "details", "message")])
    if named := _RETRY_IN.search(str(body).lower()):
        return float(named[1]) / (1000 if named[2] == "ms" else 1)
    return None


def _wait(headers: Mapping[str, str]) -> float | None:
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        if _NUMBER.fullmatch(value := headers.get(name, "")):
            return float(value) / per_second
    try:
        when = parsedate_to_datetime(headers.get("retry-after", ""))
    except (ValueError, OverflowError):  # only a hint: the caller has waits of its own
        return None
    return max(0.0, (when.replace(tzinfo=when.tzinfo or UTC) - datetime.now(UTC)).total_seconds())
