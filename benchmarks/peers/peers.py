"""Each peer's packages, and the best of its settings that need no key.

The peers embed with all-MiniLM-L6-v2 as float32, while bethink and chunk RAG use its int8 form. The
settings were chosen on LoCoMo's shortest history, by the mean over the budgets. These did no
better:
- mem0: an item for each message, items of 160 words, no dates, and lemmas by spaCy.
- MemPalace: items of 160 words, and the `union` of candidates.
- Hindsight: items of 100 or 160 words, no dates, no search by date, and a floor on similarity. Its
  recency boost cost 9 points at 1,000 tokens, and its graph cost 55.
- BM25: an item for each message, and items of 60 or 160 words.

After changing a system's settings, delete its folder in `.cache/peers/runs/`, or its old results
are used again.
"""

from dataclasses import dataclass, field, replace

_MINILM = "sentence-transformers/all-MiniLM-L6-v2"
_MINILM_ONNX = "Xenova/all-MiniLM-L6-v2"
_RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
_RERANKED = 20  # items, or some 2,500 tokens
_TORCH = ("torch==2.13.0", "sentence-transformers==6.3.0")


@dataclass(frozen=True)
class Peer:
    name: str
    """Of its adapter in `guests`, and of its environment."""
    packages: tuple[str, ...]
    models: tuple[str, ...]
    """On the Hugging Face hub."""
    options: dict[str, object]
    """For its adapter."""
    variables: dict[str, str] = field(default_factory=dict)
    words: int = 100
    """Passages are gathered into items of up to so many words. With 0, each is an item."""


MEM0 = Peer(
    "mem0",
    ("mem0ai==2.2.1", "fastembed==0.10.0", *_TORCH),
    (_MINILM,),
    {"encoder": _MINILM},
    {"MEM0_TELEMETRY": "False"},
)

MEM0_RERANKING = replace(
    MEM0,
    models=(_MINILM, _RERANKER),
    options=MEM0.options | {"reranker": _RERANKER, "reranked": _RERANKED},
)

MEMPALACE = Peer(
    "mempalace",
    ("mempalace==3.11.0", "chromadb==1.5.9", "tokenizers==0.23.3"),
    (_MINILM_ONNX,),
    {"encoder": _MINILM_ONNX},
    {
        "ANONYMIZED_TELEMETRY": "False",
        "MEMPALACE_LANG": "en",  # without it, no stop words
    },
)

HINDSIGHT = Peer(
    "hindsight",
    (
        "hindsight-api-slim[embedded-db,local-onnx,local-ml]==1.2.0",
        "dateparser==1.4.2",  # with 1.5, its search by date fails, and is silently left out
        *_TORCH,
    ),
    (_MINILM,),
    {},
    {
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "HINDSIGHT_API_HOST": "127.0.0.1",
        "HINDSIGHT_API_LLM_PROVIDER": "none",
        "HINDSIGHT_API_EMBEDDINGS_LOCAL_MODEL": _MINILM,
        "HINDSIGHT_API_SEMANTIC_MIN_SIMILARITY": "0",
        # With no LLM the graph has no entities, and its hits push the relevant ones down.
        "HINDSIGHT_API_ENABLE_GRAPH_RETRIEVAL": "false",
        "HINDSIGHT_API_RECENCY_DECAY_FUNCTION": "none",
        "HINDSIGHT_API_RERANKER_PROVIDER": "rrf",
    },
    words=0,
)

HINDSIGHT_RERANKING = replace(
    HINDSIGHT,
    models=(_MINILM, _RERANKER),
    options={"reranking": True},
    variables=HINDSIGHT.variables
    | {
        "HINDSIGHT_API_RERANKER_PROVIDER": "local",
        "HINDSIGHT_API_RERANKER_LOCAL_MODEL": _RERANKER,
        "HINDSIGHT_API_RERANKER_MAX_CANDIDATES_LOW": str(_RERANKED),
    },
    words=MEM0.words,
)
