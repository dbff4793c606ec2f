"""`Memory`: the one object that programs and doors use."""

from bethink.memory.beliefs import BeliefVerbs
from bethink.memory.journal import AgentVerbs
from bethink.memory.maintenance import ExportVerbs, ModelVerbs, UpkeepVerbs
from bethink.memory.messages import ErasureVerbs, MessageVerbs


class Memory(
    MessageVerbs, ErasureVerbs, BeliefVerbs, ModelVerbs, AgentVerbs, ExportVerbs, UpkeepVerbs
):
    """One scope of a store. It is safe across threads, and many processes may share the store.

    Args:
        store: A SQLite file or a postgresql:// URL. By default `BETHINK_STORE`, or else a file in
            the user's data folder.
        scope: Whose memory this is: a user's, a project's, an agent's. By default
            `BETHINK_SCOPE`, or else "default".
        encoder: A hub name, a folder, or an `Encoder`; None for keywords only. "auto" is
            `BETHINK_ENCODER`, or else MiniLM.
        count_tokens: Measures budgets. By default GPT-2's tokenizer.
        timezone: The zone of times that name none or are in UTC, and whose custom reads 3/4/2025.
        progress: Called during long work with a stage, the units done and their total.
        create: If false, a store that does not exist is an error.
        llm: "openai:MODEL", "anthropic:MODEL" or an `LLM`. It answers `ask`, and `settle` has it
            read what was added.
        llm_window: The most tokens that the LLM takes in one request.
        token_cap: The most tokens that a scope may ever have spent. At the cap, work pauses.
    """
