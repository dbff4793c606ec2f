"""The append-only record of what was said: entries, their hash chain, redaction, erasure."""
