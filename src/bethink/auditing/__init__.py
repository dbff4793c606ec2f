"""Hold a store to its invariants, and restore from the ledger what does not keep them."""
