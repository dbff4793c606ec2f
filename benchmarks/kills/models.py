"""A memory whose encoder and LLM cost nothing, so that the time goes into the store."""

import hashlib
import json
from collections.abc import Sequence

from bethink import Memory, ScriptedLLM
from bethink.llm.protocol import Prompt


class _Encoder:
    name = "digest"

    def encode(self, texts: Sequence[str]) -> list[list[float]]:
        return [[byte - 127.5 for byte in hashlib.sha256(t.encode()).digest()] for t in texts]


def _reply(prompt: Prompt) -> dict[str, object]:
    claims = [
        {"message": each["number"], "quote": each["text"], "value": word_of(each["text"])}
        | {"entity": "Kestrel", "attribute": "lives_in"}
        for each in json.loads(prompt.user)["messages"]
        if "number" in each
    ]
    return {"claims": claims, "events": []}


def text_of(word: str) -> str:
    return f"I live in {word}."


def word_of(text: str) -> str:
    return text.split()[-1].removesuffix(".")


def opened(store: str, scope: str) -> Memory:
    return Memory(
        store,
        scope=scope,
        encoder=_Encoder(),
        llm=ScriptedLLM(_reply),
        count_tokens=lambda text: len(text) // 4,
    )
