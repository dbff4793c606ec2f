# mypy: disable-error-code="import-not-found"
"""MemPalace with a drawer for each item, and its hybrid search."""

import shutil
from pathlib import Path

from chromadb.utils.embedding_functions import ONNXMiniLM_L6_V2
from huggingface_hub import snapshot_download
from mempalace.palace import get_collection
from mempalace.searcher import search_memories

from benchmarks.peers.guests.serving import Item, serve


class MemPalace:
    def __init__(self, encoder: str) -> None:
        # Chroma fetches this model from a bucket of its own, unless it finds the files here.
        model = Path(snapshot_download(encoder, allow_patterns=["*.json", "*.txt", "*/model.onnx"]))
        expected = ONNXMiniLM_L6_V2.DOWNLOAD_PATH / ONNXMiniLM_L6_V2.EXTRACTED_FOLDER_NAME
        shutil.copytree(model, expected, ignore=shutil.ignore_patterns("onnx"))
        shutil.copy(model / "onnx" / "model.onnx", expected)

    def open(self, folder: str) -> None:
        self._palace = folder
        self._drawers = get_collection(folder)

    def add(self, items: list[Item]) -> None:
        """In one batch, as its miner does, which would cut the texts in other places."""
        self._drawers.upsert(
            ids=[str(item["number"]) for item in items],
            documents=[item["text"] for item in items],
            metadatas=[
                {
                    "wing": "chats",
                    "room": "conversations",
                    "source_file": f"session {item['session']}",
                    "chunk_index": item["number"],
                    "authored_at": item["at"],
                }
                for item in items
            ],
        )

    def search(self, query: str, count: int, now: str) -> list[int]:
        found = search_memories(query, self._palace, n_results=count)
        if "error" in found:
            raise RuntimeError(found["error"])
        return [int(each["drawer_id"]) for each in found["results"]]

    def close(self) -> None:
        """Its files go with their folder."""


if __name__ == "__main__":
    serve(MemPalace)
