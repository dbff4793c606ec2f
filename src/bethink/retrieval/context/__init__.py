"""Build the text of a context from the ranked passages.

1. `procedures.py` offers the procedure that best matches the query.
2. `topics.select_topics` chooses the beliefs that bear on the query.
3. `beliefs.ContextDraft` writes their lines, and marks the passages that they contradict. It asks
   `outdated.py` for later passages that seem to update a statement without any claim saying so.
4. `packing.pack_context` chooses what fits in the budget.
5. `lines.py` formats each line, and puts the frame around them.

`resume.py` builds the context for the start of a conversation, which has no query.
"""
