"""The knowledge that is derived from a scope's ledger: beliefs, events and procedures."""
