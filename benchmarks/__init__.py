"""Scripts that fit the ranker and measure recall and ingest. docs/benchmarks.md has the method."""
