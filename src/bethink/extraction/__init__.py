"""Extract claims and events from messages, and accept only those that the text supports.

They come from the built-in model in `reader`, from a language model in `llm`, or from the caller
in `given_claims`. `grounding` checks what was found, and `jobs` records it in the ledger.
"""
