"""Chat completions, from OpenAI or from any server that `OPENAI_BASE_URL` names."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from bethink.errors import LLMError
from bethink.llm.protocol import Completion, Ending, Prompt
from bethink.llm.remote import Api, Server, text_of, tokens_of

_LIMITS = ("max_tokens", "max_completion_tokens")
_UNKNOWN = "support|recogni|unknown|unexpected|permitted"
_API = Api(
    name="OpenAI",
    url="https://api.openai.com/v1",
    method="chat.completions.with_raw_response.create",
    optional={
        "response_format": r"response.(format|schema)|json.schema|structured.output|parse grammar",
        **{name: rf"(?s)\A(?=.*{name}).*({_UNKNOWN})" for name in _LIMITS},
    },
    local_key="none",
)
_ENDINGS: dict[str, Ending] = {"length": "cut_off", "content_filter": "refused"}


class OpenAI:
    def __init__(self, model: str) -> None:
        self.name = f"openai:{model}"
        self._model = model
        self._server = Server(_API)

    def complete(self, prompt: Prompt) -> Completion:
        if not self._server.takes("response_format"):
            prompt = replace(prompt, schema=None)
        request = request_body(self._model, prompt)
        limit = self._server.reply_limit(request.pop("max_completion_tokens"))
        # OpenAI's reasoning models refuse the old name, and Ollama silently ignores the new one.
        names = _LIMITS if _API.given_url else reversed(_LIMITS)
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
            raise _API.no_completion(body)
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
    return _ENDINGS.get(str(choice.get("finish_reason")).partition(":")[0], "complete")


def failure(status: int, body: object, retry_after: float | None = None) -> LLMError:
    """What a reply with an HTTP error means. The body is its JSON, or else its text."""
    return _API.failure(status, body, retry_after)
