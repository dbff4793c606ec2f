"""The servers through which other processes reach a store: `rest`, `mcp` and the `inspector`.

`app.py` combines the three for `bethink serve`, and `listener.py` runs an app on an address. Every
HTTP request first passes `guard.py`, and gets its `Memory` from `access.py`, which checks its key.
"""
