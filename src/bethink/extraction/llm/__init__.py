"""Extraction by a language model: build the prompts, send them in batches, parse the replies."""
