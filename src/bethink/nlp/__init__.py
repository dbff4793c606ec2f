"""Terms, passages, dates, token counts and the encoder. Knows nothing of storage."""
