"""The search index: what is stored for each message, and the arrays that a query runs on.

1. When a message is added, `keywords.py` stores its passages and their terms.
2. Later, `Embedder` in `vectors.py` stores the vectors of those passages.
3. On each read, `IndexCache.open` in `scope_index.py` loads what is new into a `ScopeIndex`.

`arrays.py` has the NumPy helpers that the index and the ranking share.
"""
