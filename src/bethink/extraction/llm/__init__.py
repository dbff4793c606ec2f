"""Extraction by a language model: batches of messages out, the usual records back."""
