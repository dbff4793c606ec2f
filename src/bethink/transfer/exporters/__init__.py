"""Take a ledger out of a store and put it into another; beliefs and events as tables."""
