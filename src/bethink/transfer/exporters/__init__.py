"""Export a ledger, write beliefs and events as tables, and back up or move a store."""
