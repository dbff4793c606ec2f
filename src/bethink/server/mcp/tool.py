"""What a tool is: a class whose fields are its arguments, and whose docstring a model reads."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict

from bethink import Context, Memory


@dataclass(frozen=True)
class Call:
    memory: Memory
    also: Sequence[str]
    """The scopes that are read beside that of `memory`."""
    client: str
    """The calling program's name."""


class Tool(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    tool_name: ClassVar[str]
    writes: ClassVar[bool] = False

    scope: str | None = None
    """Leave it out for the usual one. A citation such as [personal:7] names another."""

    @abstractmethod
    def run(self, call: Call) -> Context | dict[str, Any]: ...
