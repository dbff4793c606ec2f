"""A `Session` for the OpenAI Agents SDK that also stores its conversation as long-term memory."""

from bethink.integrations.openai_agents.session import BethinkSession

__all__ = ["BethinkSession"]
