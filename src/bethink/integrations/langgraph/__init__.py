"""A LangGraph store that saves its items as bethink messages."""

from bethink.errors import requiring_extra

with requiring_extra("langgraph"):
    from bethink.integrations.langgraph.store import MESSAGES, BethinkStore

__all__ = ["MESSAGES", "BethinkStore"]
