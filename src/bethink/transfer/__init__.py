"""Get data into and out of a store: imports, exports, backups and moves.

This module imports nothing, so that a hook can use `agent_logs` without loading the rest.
"""
