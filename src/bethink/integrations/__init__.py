"""Adapters for agent frameworks. Most need their own extra, so none is imported here."""
