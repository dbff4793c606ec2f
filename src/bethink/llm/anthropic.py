"""Anthropic's Messages API."""

from collections.abc import Mapping
from typing import Any

from bethink.llm.protocol import Completion, Ending, Prompt
from bethink.llm.remote import Api, Server, text_of, tokens_of

_API = Api(
    name="Anthropic",
    url="https://api.anthropic.com",
    method="messages.with_raw_response.create",
    optional={"output_config": r"output.(config|format)|schema is too complex|compiled grammar"},
)
_ENDINGS: dict[str, Ending] = {
    "max_tokens": "cut_off",
    "model_context_window_exceeded": "cut_off",
    "refusal": "refused",
}
_INPUTS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")


class Anthropic:
    def __init__(self, model: str) -> None:
        self.name = f"anthropic:{model}"
        self._model = model
        self._server = Server(_API)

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
        raise _API.no_completion(body)
    reason = str(body.get("stop_reason"))
    return Completion(
        # The API says to discard such a reply, but it is paid for all the same.
        "" if reason == "schema_enforcement_failed" else text_of(body["content"]),
        ending=_ENDINGS.get(reason, "complete"),
        input_tokens=tokens_of(body.get("usage"), *_INPUTS),
        output_tokens=tokens_of(body.get("usage"), "output_tokens"),
    )
