"""Doors for agents and frameworks. Each module needs its own extra, so none is imported here."""
