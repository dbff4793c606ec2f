"""From what a caller gives as `llm` to a model. No SDK is imported before its first request."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from bethink.errors import InputError, LLMError
from bethink.llm.protocol import LLM, Completion, Ending, Prompt
from bethink.llm.remote import Api, Server, text_of, tokens_of

# MERGED llm/anthropic: Anthropic's Messages API.

_ANTHROPIC_API = Api(
    name="Anthropic",
    url="https://api.anthropic.com",
    method="messages.with_raw_response.create",
    optional={"output_config": r"output.(config|format)|schema is too complex|compiled grammar"},
)
_ANTHROPIC_STOP_REASONS: dict[str, Ending] = {
    "max_tokens": "cut_off",
    "model_context_window_exceeded": "cut_off",
    "refusal": "refused",
}
_INPUTS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")


class Anthropic:
    def __init__(self, model: str) -> None:
        self.name = f"anthropic:{model}"
        self._model = model
        self._server = Server(_ANTHROPIC_API)

    def complete(self, prompt: Prompt) -> Completion:
        request: dict[str, Any] = {
            "model": self._model,
            "system": prompt.system,
            "messages": [{"role": "user", "content": prompt.user}],
            "max_tokens": self._server.reply_limit(prompt.max_tokens),
        }
        if prompt.schema is not None and self._server.takes("output_config"):
            wanted = {"type": "json_schema", "schema": dict(prompt.schema)}
            request["output_config"] = {"format": wanted}
        return _completion_of(self._server.post(request))

    def close(self) -> None:
        self._server.close()


def _completion_of(body: object) -> Completion:
    if not isinstance(body, Mapping) or not isinstance(body.get("content"), list):
        raise _ANTHROPIC_API.no_completion(body)
    reason = str(body.get("stop_reason"))
    return Completion(
        # The API says to discard such a reply, but it is paid for all the same.
        "" if reason == "schema_enforcement_failed" else text_of(body["content"]),
        ending=_ANTHROPIC_STOP_REASONS.get(reason, "complete"),
        input_tokens=tokens_of(body.get("usage"), *_INPUTS),
        output_tokens=tokens_of(body.get("usage"), "output_tokens"),
    )


# MERGED llm/openai: Chat completions, from OpenAI or from any server that `OPENAI_BASE_URL` names.

_LIMITS = ("max_tokens", "max_completion_tokens")
_UNKNOWN = "support|recogni|unknown|unexpected|permitted"
_OPENAI_API = Api(
    name="OpenAI",
    url="https://api.openai.com/v1",
    method="chat.completions.with_raw_response.create",
    optional={
        "response_format": r"response.(format|schema)|json.schema|structured.output|parse grammar",
        **{name: rf"(?s)\A(?=.*{name}).*({_UNKNOWN})" for name in _LIMITS},
    },
    local_key="none",
)
_OPENAI_STOP_REASONS: dict[str, Ending] = {"length": "cut_off", "content_filter": "refused"}


class OpenAI:
    def __init__(self, model: str) -> None:
        self.name = f"openai:{model}"
        self._model = model
        self._server = Server(_OPENAI_API)

    def complete(self, prompt: Prompt) -> Completion:
        if not self._server.takes("response_format"):
            prompt = replace(prompt, schema=None)
        request = request_body(self._model, prompt)
        limit = self._server.reply_limit(request.pop("max_completion_tokens"))
        # OpenAI's reasoning models refuse the old name, and Ollama silently ignores the new one.
        names = _LIMITS if _OPENAI_API.given_url else reversed(_LIMITS)
        if name := next(filter(self._server.takes, names), None):
            request[name] = limit
        return completion_of(self._server.post(request))

    def close(self) -> None:
        self._server.close()


def request_body(model: str, prompt: Prompt) -> dict[str, Any]:
    """As OpenAI itself wants it. There is no temperature, since reasoning models refuse one."""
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


def completion_of(body: Mapping[str, Any]) -> Completion:
    match body:
        case {"choices": [{"message": dict(message)} as choice, *_]}:
            ending = _ending(choice)
        case {"choices": [dict(choice), *_]} if _ending(choice) == "refused":
            message, ending = {}, "refused"
        case _:
            raise _OPENAI_API.no_completion(body)
    content = message.get("content")
    blocks = content if isinstance(content, list) else [{"type": "text", "text": content}]
    return Completion(
        text_of(blocks),
        ending="refused" if message.get("refusal") else ending,
        input_tokens=tokens_of(body.get("usage"), "prompt_tokens"),
        output_tokens=tokens_of(body.get("usage"), "completion_tokens"),
    )


def _ending(choice: Mapping[Any, Any]) -> Ending:
    """Gemini adds its filter's reason after a colon."""
    return _OPENAI_STOP_REASONS.get(str(choice.get("finish_reason")).partition(":")[0], "complete")


def failure(status: int, body: object, retry_after: float | None = None) -> LLMError:
    """What a reply with an HTTP error means. The body is its JSON, or else its text."""
    return _OPENAI_API.failure(status, body, retry_after)


# MERGED llm/choice: From what a caller gives as `llm` to a model. No SDK is imported before its first request.

HOW_TO_CHOOSE = (
    'Pass llm="openai:MODEL" or llm="anthropic:MODEL" to Memory; on the command line, use --llm or '
    "BETHINK_LLM. For a local server, such as Ollama, set OPENAI_BASE_URL too."
)

_PROVIDERS: dict[str, Callable[[str], LLM]] = {"openai": OpenAI, "anthropic": Anthropic}


def chosen(llm: LLM | str) -> LLM:
    if isinstance(llm, str):
        provider, _, model = (part.strip() for part in llm.partition(":"))
        if model and provider.lower() in _PROVIDERS:
            return _PROVIDERS[provider.lower()](model)
    elif callable(getattr(llm, "complete", None)):
        return llm
    raise InputError(f"{llm!r:.60} is no LLM. {HOW_TO_CHOOSE}")


def name_of(llm: LLM) -> str:
    return str(getattr(llm, "name", None) or type(llm).__name__)


def close(llm: LLM) -> None:
    if isinstance(llm, OpenAI | Anthropic):
        llm.close()
