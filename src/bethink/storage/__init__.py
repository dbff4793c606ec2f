"""Everything that bethink stores: the database layer in `db`, and the ledger on top of it."""
