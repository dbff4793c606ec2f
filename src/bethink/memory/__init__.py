"""`Memory`, the one object that programs and adapters use.

Its methods are grouped by topic in `messages`, `recall`, `beliefs`, `transfer` and `maintenance`.
They check their arguments and open transactions, and leave the work to the packages below this one.
`engine` holds what all the handles on one store share.
"""

from bethink.memory.beliefs import BeliefMethods
from bethink.memory.journal import Journal
from bethink.memory.keys import Keys
from bethink.memory.maintenance import MaintenanceMethods
from bethink.memory.messages import MessageMethods
from bethink.memory.procedures import Procedures
from bethink.memory.recall import RecallMethods
from bethink.memory.transfer import TransferMethods


class Memory(MessageMethods, RecallMethods, MaintenanceMethods, TransferMethods, BeliefMethods):
    """Long-term memory for one scope of a store, such as one user's or one project's.

    A `Memory` is thread-safe, and any number of processes can share a store.

    Args:
        store: A SQLite file, ":memory:", or a postgresql:// URL. The default is `BETHINK_STORE`,
            or else a file in the user's data folder.
        scope: The name of the scope. The default is `BETHINK_SCOPE`, or else "default".
        encoder: A Hugging Face model's name, a folder, or an `Encoder`. None searches by keywords
            only. "auto" is `BETHINK_ENCODER`, or else MiniLM.
        count_tokens: The function that measures budgets. The default is GPT-2's tokenizer.
        timezone: The zone for naive, UTC and Unix times. It also decides how 3/4/2025 is read.
        progress: Called during long work with a stage, the units done, and their total or None.
        create: Whether to create the store if it does not exist.
        llm: "openai:MODEL", "anthropic:MODEL" or an `LLM`. It answers `ask`, and extracts beliefs
            from new messages when you call `settle`.
        llm_window: The maximum number of tokens in one request to the LLM.
        token_cap: The maximum number of tokens that a scope may ever spend. Work pauses there.
    """

    @property
    def journal(self) -> Journal:
        """The agent's record of its own actions, results and decisions."""
        return Journal(self._ledger)

    @property
    def procedures(self) -> Procedures:
        """The scope's reusable procedures, with their versions and runs."""
        return Procedures(self._engine, self._scope)

    @property
    def keys(self) -> Keys:
        """The keys that let clients use the store through a server."""
        return Keys(self._engine.database, self._scope)
