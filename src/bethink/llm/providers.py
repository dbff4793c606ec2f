"""The built-in OpenAI and Anthropic models, and the choice between them by "provider:model".

A provider's SDK is not imported until the first request.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from bethink.errors import InputError, LLMError
from bethink.llm.protocol import LLM, Completion, FinishReason, Prompt
from bethink.llm.remote import ProviderApi, ProviderClient

LLM_SETUP_HINT = (
    'Pass llm="openai:MODEL" or llm="anthropic:MODEL" to Memory; on the command line, use --llm or '
    "BETHINK_LLM. For a local server, such as Ollama, set OPENAI_BASE_URL too."
)

_OPENAI_LIMIT_NAMES = ("max_tokens", "max_completion_tokens")
_UNKNOWN_PARAMETER = "support|recogni|unknown|unexpected|permitted"
_OPENAI_API = ProviderApi(
    name="OpenAI",
    url="https://api.openai.com/v1",
    method="chat.completions.with_raw_response.create",
    optional_parameters={
        "response_format": r"response.(format|schema)|json.schema|structured.output|parse grammar",
        **{name: rf"(?s)\A(?=.*{name}).*({_UNKNOWN_PARAMETER})" for name in _OPENAI_LIMIT_NAMES},
    },
    placeholder_key="none",
)
_OPENAI_STOP_REASONS: dict[str, FinishReason] = {"length": "cut_off", "content_filter": "refused"}

_ANTHROPIC_API = ProviderApi(
    name="Anthropic",
    url="https://api.anthropic.com",
    method="messages.with_raw_response.create",
    optional_parameters={
        "output_config": r"output.(config|format)|schema is too complex|compiled grammar"
    },
)
_ANTHROPIC_STOP_REASONS: dict[str, FinishReason] = {
    "max_tokens": "cut_off",
    "model_context_window_exceeded": "cut_off",
    "refusal": "refused",
}
_ANTHROPIC_INPUT_FIELDS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")


class OpenAI:
    """A chat model at OpenAI, or at any compatible server that `OPENAI_BASE_URL` names."""

    def __init__(self, model: str) -> None:
        self.name = f"openai:{model}"
        self._model = model
        self._client = ProviderClient(_OPENAI_API)

    def complete(self, prompt: Prompt) -> Completion:
        """Make one request, leaving out any parameter that the server has rejected before."""
        if not self._client.accepts("response_format"):
            prompt = replace(prompt, schema=None)
        request = build_openai_request(self._model, prompt)
        limit = self._client.cap_reply_tokens(request.pop("max_completion_tokens"))
        # OpenAI's reasoning models reject `max_tokens`, and Ollama silently ignores
        # `max_completion_tokens`, so the name to try first depends on the server.
        names = _OPENAI_LIMIT_NAMES if _OPENAI_API.custom_url else _OPENAI_LIMIT_NAMES[::-1]
        if name := next(filter(self._client.accepts, names), None):
            request[name] = limit
        return parse_openai_response(self._client.post(request))

    def close(self) -> None:
        """Close the connection. A later request opens a new one."""
        self._client.close()


class Anthropic:
    """A model behind Anthropic's Messages API."""

    def __init__(self, model: str) -> None:
        self.name = f"anthropic:{model}"
        self._model = model
        self._client = ProviderClient(_ANTHROPIC_API)

    def complete(self, prompt: Prompt) -> Completion:
        """Make one request, leaving out any parameter that the server has rejected before."""
        request: dict[str, Any] = {
            "model": self._model,
            "system": prompt.system,
            "messages": [{"role": "user", "content": prompt.user}],
            "max_tokens": self._client.cap_reply_tokens(prompt.max_tokens),
        }
        if prompt.schema is not None and self._client.accepts("output_config"):
            output_format = {"type": "json_schema", "schema": dict(prompt.schema)}
            request["output_config"] = {"format": output_format}
        return _parse_anthropic_response(self._client.post(request))

    def close(self) -> None:
        """Close the connection. A later request opens a new one."""
        self._client.close()


_PROVIDERS: dict[str, Callable[[str], LLM]] = {"openai": OpenAI, "anthropic": Anthropic}


def resolve_llm(llm: LLM | str) -> LLM:
    """Return the model that a "provider:model" string names, or the caller's own `LLM` as it is."""
    if isinstance(llm, str):
        provider, _, model = (part.strip() for part in llm.partition(":"))
        if model and provider.lower() in _PROVIDERS:
            return _PROVIDERS[provider.lower()](model)
    elif callable(getattr(llm, "complete", None)):
        return llm
    raise InputError(f"Expected an LLM, but got {llm!r:.60}. {LLM_SETUP_HINT}")


def get_llm_name(llm: LLM) -> str:
    """Return the name under which a model's usage is recorded: its `name`, or else its class's."""
    return str(getattr(llm, "name", None) or type(llm).__name__)


def close_llm(llm: LLM) -> None:
    """Close a built-in model's connection. A caller's own `LLM` is left for the caller to close."""
    if isinstance(llm, OpenAI | Anthropic):
        llm.close()


def build_openai_request(model: str, prompt: Prompt) -> dict[str, Any]:
    """Return the body of a chat completion request, in the form that OpenAI's own API expects.

    It sets no temperature, because reasoning models reject one.
    """
    body: dict[str, Any] = {
        "model": model,
        "messages": [
            {"role": "system", "content": prompt.system},
            {"role": "user", "content": prompt.user},
        ],
        "max_completion_tokens": prompt.max_tokens,
    }
    if prompt.schema is not None:
        body["response_format"] = {
            "type": "json_schema",
            "json_schema": {"name": "reply", "strict": True, "schema": dict(prompt.schema)},
        }
    return body


def parse_openai_response(body: Mapping[str, Any]) -> Completion:
    """Return the completion in a chat completion response. Raise `LLMError` if it has none."""
    match body:
        case {"choices": [{"message": dict(message)} as choice, *_]}:
            ending = _openai_finish_reason(choice)
        case {"choices": [dict(choice), *_]} if _openai_finish_reason(choice) == "refused":
            message, ending = {}, "refused"
        case _:
            raise _OPENAI_API.missing_completion_error(body)
    content = message.get("content")
    blocks = content if isinstance(content, list) else [{"type": "text", "text": content}]
    return Completion(
        _join_text_blocks(blocks),
        ending="refused" if message.get("refusal") else ending,
        input_tokens=_sum_tokens(body.get("usage"), "prompt_tokens"),
        output_tokens=_sum_tokens(body.get("usage"), "completion_tokens"),
    )


def classify_openai_error(status: int, body: object, retry_after: float | None = None) -> LLMError:
    """Return the `LLMError` for an HTTP error from OpenAI. `body` is parsed JSON, or else text."""
    return _OPENAI_API.classify_error(status, body, retry_after)


def _openai_finish_reason(choice: Mapping[Any, Any]) -> FinishReason:
    # Gemini adds the reason for a content filter after a colon.
    reason = str(choice.get("finish_reason")).partition(":")[0]
    return _OPENAI_STOP_REASONS.get(reason, "complete")


def _parse_anthropic_response(body: object) -> Completion:
    if not isinstance(body, Mapping) or not isinstance(body.get("content"), list):
        raise _ANTHROPIC_API.missing_completion_error(body)
    reason = str(body.get("stop_reason"))
    return Completion(
        # The API says to discard a reply that broke its schema, but still charges for the tokens.
        "" if reason == "schema_enforcement_failed" else _join_text_blocks(body["content"]),
        ending=_ANTHROPIC_STOP_REASONS.get(reason, "complete"),
        input_tokens=_sum_tokens(body.get("usage"), *_ANTHROPIC_INPUT_FIELDS),
        output_tokens=_sum_tokens(body.get("usage"), "output_tokens"),
    )


def _join_text_blocks(blocks: list[Any]) -> str:
    """Return the text of a reply's content blocks, without its reasoning blocks."""
    texts = (b.get("text") for b in blocks if isinstance(b, Mapping) and b.get("type") == "text")
    return "".join(text for text in texts if isinstance(text, str))


def _sum_tokens(usage: object, *fields: str) -> int:
    """Add up these fields of a response's usage, ignoring any that is not a plausible count."""
    counts = [usage.get(field) for field in fields] if isinstance(usage, Mapping) else []
    return sum(count for count in counts if isinstance(count, int) and 0 < count < 2**31)
