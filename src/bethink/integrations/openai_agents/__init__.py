"""A `Session` of the OpenAI Agents SDK, whose conversation is also long-term memory."""

from bethink.integrations.openai_agents.session import BethinkSession

__all__ = ["BethinkSession"]
