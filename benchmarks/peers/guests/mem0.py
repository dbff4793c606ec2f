# mypy: disable-error-code="import-not-found"
"""mem0 with `infer=False`, its Hugging Face embedder and Qdrant on a path."""

from pathlib import Path
from typing import Any

from fastembed import SparseTextEmbedding
from mem0 import Memory
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from benchmarks.peers.guests.serving import Item, serve

_OWNER = {"user_id": "someone"}


class Mem0:
    def __init__(self, encoder: str, reranker: str | None = None, reranked: int = 0) -> None:
        self._config: dict[str, Any] = {
            "embedder": {"provider": "huggingface", "config": {"model": encoder}}
        }
        if reranker:
            model = {"model": reranker}
            self._config["reranker"] = {"provider": "sentence_transformer", "config": model}
        self._reranked = reranked

    def open(self, folder: str) -> None:
        qdrant = {"path": f"{folder}/qdrant", "embedding_model_dims": 384}
        places = {
            "vector_store": {"provider": "qdrant", "config": qdrant},
            "history_db_path": f"{folder}/history.db",
        }
        self._memory = Memory.from_config(self._config | places)
        # The keyword stage would download a list of stop words, and is left out if that fails.
        Path(folder, "english.txt").write_text("\n".join(ENGLISH_STOP_WORDS))
        self._memory.vector_store._bm25_encoder = SparseTextEmbedding(
            "Qdrant/bm25", specific_model_path=folder
        )

    def add(self, items: list[Item]) -> None:
        for item in items:
            metadata = {"number": item["number"]}
            self._memory.add(item["text"], metadata=metadata, infer=False, **_OWNER)

    def search(self, query: str, count: int, now: str) -> list[int]:
        found = self._memory.search(query, filters=_OWNER, top_k=count, threshold=0)["results"]
        if reranker := self._memory.reranker:  # `rerank=True` would read every one of them
            found[: self._reranked] = reranker.rerank(query, found[: self._reranked])
        return [each["metadata"]["number"] for each in found]

    def close(self) -> None:
        """Its files go with their folder."""


if __name__ == "__main__":
    serve(Mem0)
