"""Make one request of any model, and wait for one that is busy."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from bethink.errors import LLMError
from bethink.language.tokens import CountTokens
from bethink.llm import outages
from bethink.llm.protocol import LLM, Completion, Prompt

T = TypeVar("T")

REPLY_TOKENS = 2000
LONGER_REPLY_TOKENS = 8000
"""After a reply that could not be read: the model may have run out while reasoning."""

_MOST_REQUESTS = 5
_FIRST_WAIT = 0.5  # seconds
_LONGEST_WAIT = 60.0
_TEMPLATE_TOKENS = 100  # for what a server puts around the messages
_SHORTEST_REPLY = 250


def send(llm: LLM, prompt: Prompt, count: CountTokens) -> Completion:
    """The reply, with its tokens counted here if the model reports none."""
    try:
        reply = llm.complete(prompt)
    except LLMError:
        raise
    except Exception as error:  # a caller's own model may raise anything
        raise outages.from_exception(error) from error
    completion = Completion(reply) if isinstance(reply, str) else reply
    if not (isinstance(completion, Completion) and isinstance(completion.text, str)):
        raise LLMError(
            f"The LLM's `complete` gave a {type(reply).__name__} with no text. "
            "Return text, or a Completion of text.",
            "setup",
        )
    text = encodable(completion.text)
    return replace(
        completion,
        text=text,
        input_tokens=completion.input_tokens or size(prompt, count),
        output_tokens=completion.output_tokens or count(text),
    )


def size(prompt: Prompt, count: CountTokens) -> int:
    return count(prompt.system) + count(prompt.user)


def within(window: int, prompt: Prompt, count: CountTokens) -> Prompt:
    """Asking for no more than the window leaves: servers refuse that, however short the reply."""
    room = max(window - size(prompt, count) - _TEMPLATE_TOKENS, _SHORTEST_REPLY)
    return replace(prompt, max_tokens=min(prompt.max_tokens, room))


def encodable(text: str) -> str:
    """JSON can hold half a surrogate pair, which tokenizers and APIs refuse."""
    return text.encode(errors="replace").decode()


def patiently(call: Callable[[], T]) -> T:
    for failures in range(1, _MOST_REQUESTS):
        try:
            return call()
        except LLMError as error:
            if error.kind != "busy" or not wait_out(error, _FIRST_WAIT * 2 ** (failures - 1)):
                raise
    return call()


def wait_out(error: LLMError, default: float) -> bool:
    """Sleep for as long as the model asks, or else for `default` seconds.

    Return False, at once, if it asks for more time than anyone would sit through.
    """
    seconds = default if error.retry_after is None else max(error.retry_after, 0)
    if seconds <= _LONGEST_WAIT:
        time.sleep(seconds)
    return seconds <= _LONGEST_WAIT
