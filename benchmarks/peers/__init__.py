"""bethink beside other memory systems, on the same histories and budgets."""
