"""Language models: one small protocol, its providers, and what they have cost."""
