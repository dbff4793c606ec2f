"""Servers and workers under load, and what other scopes cost a recall."""
