"""The systems of the benchmark, as factories for `bethink eval --system`."""

from dataclasses import replace
from functools import partial

from benchmarks.peers import peers
from benchmarks.peers.bm25 import BM25
from benchmarks.peers.packing import is_kept
from benchmarks.peers.visitor import Visitor
from bethink import Message
from bethink.evaluation.builtin_systems import ChunkRag


class UsersChunkRag(ChunkRag):
    def add_many(self, messages: list[Message]) -> None:
        super().add_many(list(filter(is_kept, messages)))


bm25 = BM25
chunk_rag = UsersChunkRag
mem0 = partial(Visitor, peers.MEM0)
mem0_by_message = partial(Visitor, replace(peers.MEM0, words=0))
mem0_reranking = partial(Visitor, peers.MEM0_RERANKING)
mempalace = partial(Visitor, peers.MEMPALACE)
hindsight = partial(Visitor, peers.HINDSIGHT)
hindsight_reranking = partial(Visitor, peers.HINDSIGHT_RERANKING)

TITLES = {
    "bethink": "bethink",
    "mem0": "mem0",
    "mem0_by_message": "mem0, an item for each message",
    "mem0_reranking": "mem0 + reranker",
    "mempalace": "MemPalace",
    "hindsight": "Hindsight",
    "hindsight_reranking": "Hindsight + reranker",
    "bm25": "BM25",
    "chunk_rag": "chunk RAG",
}


def factory(system: str) -> str:
    """As `--system` takes it."""
    return system if system == "bethink" else f"{__name__}:{system}"
