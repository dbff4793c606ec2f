"""Procedures to and from Markdown in the Agent Skills format (SKILL.md)."""
