"""Long-term memory for LLM agents: an append-only ledger, and small contexts that cite it."""

from typing import TYPE_CHECKING

__version__ = "0.2.0"

if TYPE_CHECKING:
    from bethink.public import *  # noqa: F403
else:
    # Import on first use, so that a hook's watchdog starts before anything heavy is loaded.
    def __getattr__(name: str) -> object:
        if name[:1].isupper() or name == "__all__":
            from bethink import public

            if hasattr(public, name):
                return getattr(public, name)
        raise AttributeError(f"module 'bethink' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__getattr__("__all__"), "__version__"]
