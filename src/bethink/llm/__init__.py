"""Access to language models: the `LLM` protocol, the built-in providers and reply parsing."""
