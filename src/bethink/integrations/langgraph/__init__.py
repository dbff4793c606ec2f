"""bethink as a LangGraph store."""

from bethink.errors import needing

with needing("langgraph"):
    from bethink.integrations.langgraph.messages import MESSAGES
    from bethink.integrations.langgraph.store import BethinkStore

__all__ = ["MESSAGES", "BethinkStore"]
