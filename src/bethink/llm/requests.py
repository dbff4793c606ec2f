"""Send a prompt to any model, within its window, and retry while the model is busy."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from bethink.errors import LLMError
from bethink.llm import remote
from bethink.llm.protocol import LLM, Completion, Prompt
from bethink.nlp.embeddings.tokens import TokenCounter
from bethink.nlp.text.decoding import replace_surrogates

T = TypeVar("T")

REPLY_TOKENS = 2000
"""The usual limit on the length of a reply."""
LONGER_REPLY_TOKENS = 8000
"""The limit after an unreadable reply, since the model may have run out while reasoning."""


_MAX_ATTEMPTS = 5
_FIRST_WAIT_SECONDS = 0.5
_MAX_WAIT_SECONDS = 60.0
_TEMPLATE_TOKENS = 100  # Room for the chat template that a server puts around the messages.
_MIN_REPLY_TOKENS = 250


def send_prompt(llm: LLM, prompt: Prompt, count: TokenCounter) -> Completion:
    """Make one request and return the reply, counting its tokens if the model reports none.

    Any exception from the model is raised as an `LLMError`.
    """
    try:
        reply = llm.complete(prompt)
    except LLMError:
        raise
    except Exception as error:  # A caller's own model may raise anything.
        raise remote.classify_exception(error) from error
    completion = Completion(reply) if isinstance(reply, str) else reply
    if not (isinstance(completion, Completion) and isinstance(completion.text, str)):
        raise LLMError(
            f"The LLM's `complete` method returned a {type(reply).__name__} with no text. "
            "Return a string, or a Completion whose text is a string.",
            "setup",
        )
    text = replace_surrogates(completion.text)
    return replace(
        completion,
        text=text,
        input_tokens=completion.input_tokens or count_prompt_tokens(prompt, count),
        output_tokens=completion.output_tokens or count(text),
    )


def retry_while_busy(call: Callable[[], T]) -> T:
    """Return the result of `call`, retrying with a growing delay while the model is busy."""
    for attempt in range(_MAX_ATTEMPTS - 1):
        try:
            return call()
        except LLMError as error:
            if error.kind != "busy" or not wait_before_retry(
                error, _FIRST_WAIT_SECONDS * 2**attempt
            ):
                raise
    return call()


def wait_before_retry(error: LLMError, default: float) -> bool:
    """Sleep for the error's `retry_after`, or else for `default` seconds, and return True.

    Return False without sleeping if the wait would be longer than a minute.
    """
    seconds = default if error.retry_after is None else max(error.retry_after, 0)
    if seconds <= _MAX_WAIT_SECONDS:
        time.sleep(seconds)
        return True
    return False


def count_prompt_tokens(prompt: Prompt, count: TokenCounter) -> int:
    """Return the number of tokens in a prompt's system and user messages."""
    return count(prompt.system) + count(prompt.user)


def fit_to_window(window: int, prompt: Prompt, count: TokenCounter) -> Prompt:
    """Return the prompt with `max_tokens` lowered to the room that is left in the context window.

    Servers reject a request that asks for more, however short the reply would be.
    """
    room = max(window - count_prompt_tokens(prompt, count) - _TEMPLATE_TOKENS, _MIN_REPLY_TOKENS)
    return replace(prompt, max_tokens=min(prompt.max_tokens, room))
