"""Hooks that give Claude Code a memory. `python -m` on this package is the hook itself."""
