"""The ledger: a scope's append-only, hash-chained record of messages and all that refers to them.

Start with `ledger.Ledger`, which makes the writes. `chain` defines the entries, `messages` and
`findings` read them back, and `projection` describes the tables that are derived from them.
"""
