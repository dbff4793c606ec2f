"""Language processing: words, dates, redaction and embeddings. Nothing here depends on storage."""
