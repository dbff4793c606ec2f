"""Retrieval: find the messages and beliefs that bear on a query, and fit them into a budget.

**A line is ranked in `ranking/ranker.py`, by `Ranking`,** as a weighted sum of its features.

`Retriever.compose` in `retriever.py` runs a recall from start to finish:

1. `index` brings the scope's in-memory index of keywords and vectors up to date.
2. `ranking` parses the query, shortlists passages and scores them.
3. `context` adds the relevant beliefs and procedures, marks outdated lines, and packs the text.

`search` stops after the second step. `ask` shows such contexts to an LLM to get a cited answer.
`records.py` has the records that callers receive. Nothing here writes to the ledger.
"""
