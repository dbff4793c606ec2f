"""bethink as a LangGraph store."""

from bethink.errors import needing

with needing("langgraph"):
    from bethink.integrations.langgraph.store import MESSAGES, BethinkStore

__all__ = ["MESSAGES", "BethinkStore"]
