"""Hooks that give Claude Code a memory. Running this package with `python -m` runs one hook."""
