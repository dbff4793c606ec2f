"""Send requests through a provider's SDK, and classify the ways in which they fail.

The main distinction is between an outage, in which the model as a whole is unavailable, and the
failure of one request. No error message quotes the server, because errors are stored, and servers
repeat prompts and parts of keys.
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
from bethink.errors import LLMError, LLMFailureKind

MAX_REPLY_BYTES = 4_000_000
# This is long because a local model on a CPU is slow. Setting a timeout also stops Anthropic's SDK
# from demanding a streamed request when `max_tokens` is large.
REPLY_TIMEOUT_SECONDS = 1200.0
CONNECT_TIMEOUT_SECONDS = 10.0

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
    r"|request too large for"  # over the whole allowance for a minute, so waiting cannot help
    r"|prompt is too long|exceed context limit"  # Anthropic
    r"|maximum context length|maximum model length|max_model_len|context length is only"  # vLLM
    r"|max_tokens must be at least 1, got"  # vLLM, when the prompt leaves no room for a reply
    r"|exceed_context_size|exceeds the available context size"  # llama.cpp
    r"|exceeds the context length"  # Ollama
    r"|exceeds the maximum number of tokens"  # Gemini
)
_REPLY_LIMIT = re.compile(
    r"(?:supports at most|max_tokens: \d+ >) ([1-9]\d{0,8})(?: completion|, which is the maximum)"
)
_NUMBER = re.compile(r"\d{1,9}(\.\d+)?")
_RETRY_IN = re.compile(r"retry (?:in|after) (\d{1,9}(?:\.\d+)?) ?(ms|s)")
# The fields of an error's body that describe the error. Others may repeat the request.
_ERROR_FIELDS = "error message type code param status details reason error_code detail loc msg"


class HttpError(LLMError):
    """An `LLMError` that came with an HTTP status."""

    def __init__(
        self,
        message: str,
        kind: LLMFailureKind = "failed",
        *,
        retry_after: float | None = None,
        status: int = 0,
    ) -> None:
        super().__init__(message, kind, retry_after=retry_after)
        self.status = status


@dataclass(frozen=True, kw_only=True)
class ProviderApi:
    """How to call one provider's API, and how to interpret its errors."""

    name: str
    """The SDK's client class. The package, the extra and the variables are named after it."""
    url: str
    """The provider's own base URL."""
    method: str
    """The dotted path of the client's method that makes a request."""
    optional_parameters: Mapping[str, str]
    """The parameters that may be left out, each with a pattern for the error that rejects it."""
    placeholder_key: str = ""
    """The key to send to a custom URL when none is set, because the SDK insists on one."""

    @property
    def key_variable(self) -> str:
        """The name of the environment variable that holds the API key."""
        return f"{self.name.upper()}_API_KEY"

    @property
    def url_variable(self) -> str:
        """The name of the environment variable that overrides the base URL."""
        return f"{self.name.upper()}_BASE_URL"

    @property
    def custom_url(self) -> str:
        """The base URL that the environment sets, or an empty string."""
        return os.environ.get(self.url_variable, "").strip()

    def classify_error(
        self, status: int, body: object, retry_after: float | None = None
    ) -> LLMError:
        """Return the `LLMError` for an HTTP error. `body` is parsed JSON, or else text."""
        kind, cause, remedy = self._diagnose(status, _error_text(body))
        wait = _retry_delay_in_body(body) if retry_after is None else retry_after
        return HttpError(
            f"{cause} (HTTP {status}). {remedy}.",
            kind,
            retry_after=wait if kind == "busy" else None,
            status=status,
        )

    def missing_completion_error(self, body: object = None) -> LLMError:
        """Return the `LLMError` for a successful response that contains no completion."""
        match body:
            # A gateway may wrap the provider's error in a successful response.
            case {"error": {"code": int(status)}} if 400 <= status < 600:
                return self.classify_error(status, body)
        return HttpError(
            f"The server's reply was not a completion. Check {self.url_variable} if it is set, "
            "or try again later.",
            "malformed",
            status=200,
        )

    def _diagnose(self, status: int, text: str) -> tuple[LLMFailureKind, str, str]:
        """Return the kind of an HTTP error, its cause and its remedy.

        The status is not enough, because Gemini and Azure report a bad key, an overflow and a
        content filter only in the body.
        """
        if status in (400, 403) and _FILTERED.search(text):
            remedy = "Relax the filter for this model, or use another"
            return "refused", "The provider's content filter blocked the request", remedy
        if status in (401, 403) or (status == 400 and _BAD_KEY.search(text)):
            remedy = f"Check {self.key_variable}, and that it may use this model"
            return "setup", "The server did not accept the key", remedy
        if status == 402 or _NO_CREDIT.search(text):
            remedy = "Add credit, or raise its spending limit"
            return "setup", "The account has run out of credit", remedy
        if (kind := _classify_status(status)) == "setup":
            remedy = f"Check the model's name, and {self.url_variable} if it is set"
            return kind, "The model was not found at that address", remedy
        if status == 400 and _NOT_AVAILABLE.search(text):
            remedy = "Check the account's billing, and the provider's regions"
            return "setup", "The model is not offered to this account or region", remedy
        if status == 413 or _TOO_LONG.search(text):
            remedy = "Use a model with a longer context, or raise the server's or account's limit"
            return "overflow", "The prompt is too long", remedy
        if status == 429:
            return kind, "A rate limit was reached", "Try again later"
        if kind == "busy":
            return kind, "The server is overloaded or failing", "Try again later"
        remedy = "Check that the model is a chat model, or try another"
        return kind, "The server rejected the request", remedy


class ProviderClient:
    """A connection to a provider that remembers what the server rejected. It is thread-safe."""

    def __init__(self, api: ProviderApi) -> None:
        self._rejected_parameters: set[str] = set()
        self._max_reply_tokens: int | None = None
        self._api = api
        self._sdk_client: Any = None
        self._lock = threading.Lock()

    def accepts(self, parameter: str) -> bool:
        """Return False if the server has rejected this optional parameter before."""
        return parameter not in self._rejected_parameters

    def cap_reply_tokens(self, wanted: int) -> int:
        """Return `wanted`, or the model's maximum if the server has reported a lower one."""
        return min(wanted, self._max_reply_tokens or wanted)

    def post(self, request: Mapping[str, Any]) -> Any:
        """Send one request and return the response's parsed JSON. Raise `LLMError` if it fails.

        The raw response is used because the SDKs do not validate the objects that they build.
        """
        sdk = self._import_sdk()
        create = attrgetter(self._api.method)(self._connect(sdk))
        try:
            response = create(**request).http_response
        except sdk.APIStatusError as error:
            failure = self._handle_status_error(request, error)
            # Only when the cause is unknown does the traceback include the server's own words.
            raise failure from (error if failure.kind == "failed" else None)
        except sdk.APIConnectionError as error:
            if isinstance(error.__cause__, LLMError):
                raise error.__cause__ from None
            timed_out = isinstance(error, sdk.APITimeoutError)
            raise LLMError(
                f"{'The request timed out' if timed_out else 'The connection failed'}. Check the "
                f"network, and that a server is running at {self._api.url_variable} if it is set.",
                "busy",
            ) from None
        except UnicodeEncodeError:
            raise LLMError("The request is not valid Unicode. Remove its surrogates.") from None
        try:
            return json.loads(response.content.decode(errors="replace"))
        except (ValueError, RecursionError):
            raise self._api.missing_completion_error() from None

    def close(self) -> None:
        """Close the connection. A later request opens a new one."""
        with self._lock:
            client, self._sdk_client = self._sdk_client, None
        if client is not None:
            client.close()

    def _import_sdk(self) -> Any:
        extra = self._api.name.lower()
        try:
            return importlib.import_module(extra)
        except ImportError as error:
            raise LLMError(
                f"{self._api.name} needs its SDK. Install bethink with its extra `{extra}`.",
                "setup",
            ) from error

    def _connect(self, sdk: Any) -> Any:
        with self._lock:
            if self._sdk_client is None:
                self._sdk_client = _create_sdk_client(self._api, sdk)
            return self._sdk_client

    def _handle_status_error(self, request: Mapping[str, Any], error: Any) -> LLMError:
        """Classify the SDK's error. If a changed request could succeed, remember the change."""
        retry_after = _retry_delay_in_headers(error.response.headers)
        failure = self._api.classify_error(error.status_code, error.body, retry_after)
        # llama-cpp-python answers 500 to a parameter that it does not know.
        if error.status_code not in (400, 422, 500) or failure.kind not in ("failed", "busy"):
            return failure
        text = _error_text(error.body)
        if limit := _REPLY_LIMIT.search(text):
            self._max_reply_tokens = int(limit[1])
            return _retry_now_error("The model cannot write a reply that long", "ask for less")
        for name, pattern in self._api.optional_parameters.items():
            if name in request and re.search(pattern, text):
                self._rejected_parameters.add(name)
                return _retry_now_error(f"The server does not accept `{name}`", "leave it out")
        return failure


def classify_exception(error: Exception) -> LLMError:
    """Return the `LLMError` for an exception that a caller's own LLM raised.

    The exception's text is left out, because it may quote the prompt.
    """
    cause = f"The LLM failed with {type(error).__name__}"
    if status := errors.http_status(error):
        kind = _classify_status(status)
        remedy = "Try again later" if kind == "busy" else "Check its key, address and model"
        return HttpError(f"{cause} (HTTP {status}). {remedy}.", kind, status=status)
    if errors.is_network_failure(error):
        return LLMError(f"{cause}. Check the network, and that its server is running.", "busy")
    return LLMError(f"{cause}. Check its `complete` method.")


def is_outage(error: LLMError) -> bool:
    """Return whether any other request would probably have failed in the same way.

    A successful response without a completion, such as a proxy's sign-in page, is an outage too.
    """
    return error.kind in ("busy", "setup") or _get_status(error) == 200


def may_be_caused_by_prompt(outage: LLMError) -> bool:
    """Return whether one prompt could cause what looks like an outage.

    A prompt can crash a server, make it time out, or be blocked by a firewall. It cannot cause a
    rate limit, a request to retry later, or an unknown key.
    """
    if outage.kind == "busy":
        return outage.retry_after is None and _get_status(outage) != 429
    return _get_status(outage) in (200, 400, 403)


def _create_sdk_client(api: ProviderApi, sdk: Any) -> Any:
    import httpx2  # It is installed with either SDK.

    key = os.environ.get(api.key_variable, "").strip()
    if not key and api.custom_url:
        key = api.placeholder_key
    if not re.fullmatch(r"[ -~]+", key):
        raise LLMError(f"There is no usable key. Set {api.key_variable} to your key.", "setup")
    try:
        return getattr(sdk, api.name)(
            api_key=key,
            base_url=_validate_url(api.custom_url or api.url),
            max_retries=0,
            timeout=httpx2.Timeout(REPLY_TIMEOUT_SECONDS, connect=CONNECT_TIMEOUT_SECONDS),
            http_client=_create_http_client(sdk),
        )
    except (ValueError, ImportError, OSError, httpx2.InvalidURL):
        # The cause is dropped, because it may repeat a password.
        raise LLMError(
            f"The connection cannot be set up. Write {api.url_variable} like {api.url}, and check "
            "any variables for a proxy or for certificates.",
            "setup",
        ) from None


def _create_http_client(sdk: Any) -> Any:
    """Return an HTTP client that stops reading at `MAX_REPLY_BYTES`. The SDKs have no limit."""
    import httpx2  # It is installed with either SDK.

    class SizeLimitedClient(sdk.DefaultHttpxClient):  # type: ignore[misc]
        """The SDK's HTTP client, with a limit on the decompressed size of a response."""

        def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
            """Send a request and read its response in chunks, up to the limit."""
            body = bytearray()
            with closing(super().send(request, **options | {"stream": True})) as response:
                for chunk in response.iter_bytes():
                    if len(body) + len(chunk) > MAX_REPLY_BYTES:
                        raise LLMError(
                            f"The server's reply is over {MAX_REPLY_BYTES // 10**6} MB. Check "
                            "that the base URL points to a model's API.",
                            "malformed",
                        )
                    body += chunk
            headers = response.headers.copy()
            headers.pop("content-encoding", None)  # The body is already decompressed.
            return httpx2.Response(
                response.status_code, headers=headers, content=bytes(body), request=request
            )

    # A redirect would be a second request, and could take the prompt to another host.
    return SizeLimitedClient(follow_redirects=False)


def _validate_url(url: str) -> str:
    """Return the URL, or raise `ValueError` if it is not a usable HTTP address.

    The SDKs accept any text, and would later report a mistake in it as a failed connection.
    """
    parts = urlsplit(url)
    host = (parts.hostname or "").encode("idna")
    if parts.scheme not in ("http", "https") or not host or parts.port == 0:
        raise ValueError("not an HTTP address")
    return url


def _classify_status(status: int) -> LLMFailureKind:
    """Return the kind of an HTTP error, judging only by its status."""
    if status in (401, 402, 403, 404, 405) or 300 <= status < 400:
        return "setup"
    return "busy" if status in (408, 409, 429) or status >= 500 else "failed"


def _get_status(error: LLMError) -> int | None:
    return error.status if isinstance(error, HttpError) else None


def _retry_now_error(cause: str, change: str) -> LLMError:
    return LLMError(f"{cause}. Try again: the next request will {change}.", "busy", retry_after=0)


def _error_text(body: object) -> str:
    """Return the description in an error's body, in lower case."""
    if isinstance(body, list):
        return " ".join(map(_error_text, body))
    if isinstance(body, Mapping):
        return _error_text([body[field] for field in _ERROR_FIELDS.split() if field in body])
    return str(body).lower()


def _retry_delay_in_body(body: object) -> float | None:
    """Return the seconds to wait, from Google's `RetryInfo` or else from the error's message.

    Gemini and Azure report the delay only in the body.
    """
    if isinstance(body, list):
        return next((wait for wait in map(_retry_delay_in_body, body) if wait is not None), None)
    if isinstance(body, Mapping):
        if _NUMBER.fullmatch(delay := str(body.get("retryDelay")).removesuffix("s")):
            return float(delay)
        return _retry_delay_in_body([body.get(field) for field in ("error", "details", "message")])
    if match := _RETRY_IN.search(str(body).lower()):
        return float(match[1]) / (1000 if match[2] == "ms" else 1)
    return None


def _retry_delay_in_headers(headers: Mapping[str, str]) -> float | None:
    """Return the seconds to wait, from a `Retry-After` header that holds a number or a date."""
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        if _NUMBER.fullmatch(value := headers.get(name, "")):
            return float(value) / per_second
    try:
        when = parsedate_to_datetime(headers.get("retry-after", ""))
    except (ValueError, OverflowError):  # The header is only a hint: callers have default delays.
        return None
    return max(0.0, (when.replace(tzinfo=when.tzinfo or UTC) - datetime.now(UTC)).total_seconds())
