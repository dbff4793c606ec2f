"""How often redaction keeps a secret, and how often it removes something else.

The cases are chat, commands, configuration, code and logs, and most harmless ones are near misses.
Each secret is tried with 20 seeded random values. The held-out cases must not be read while
redaction is being changed. In development, most misses were passwords that a command takes with no
option or name before them.
"""
