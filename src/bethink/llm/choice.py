"""From what a caller gives as `llm` to a model. No SDK is imported before its first request."""

from collections.abc import Callable

from bethink.errors import InputError
from bethink.llm.anthropic import Anthropic
from bethink.llm.openai import OpenAI
from bethink.llm.protocol import LLM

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
