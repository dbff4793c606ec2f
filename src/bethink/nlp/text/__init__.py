"""Split, normalise and decode text, and load the word lists."""
