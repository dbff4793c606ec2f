"""What a tool is: a class whose fields are its arguments, and whose docstring a model reads."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from pydantic import ConfigDict, ValidationInfo, field_validator
from pydantic_core import PydanticCustomError

from bethink import Context, Memory
from bethink.server.strictness import Arguments


@dataclass(frozen=True)
class Call:
    memory: Memory
    also: Sequence[str]
    """The scopes that are read beside that of `memory`."""
    client: str
    """The calling program's name."""


class Tool(Arguments):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True, allow_inf_nan=False)

    tool_name: ClassVar[str]
    writes: ClassVar[bool] = False
    destroys: ClassVar[bool] = False
    """In MCP's sense: it may do more than add, even if the ledger keeps what it replaces."""
    is_idempotent: ClassVar[bool] = False
    """A second call with the same arguments writes nothing more."""

    scope: str | None = None
    """Leave it out for the usual one. A citation such as [personal:7] names another."""

    @field_validator("*", mode="before")
    @classmethod
    def _true_is_no_number(cls, value: object, info: ValidationInfo) -> object:
        """A model's "5" may pass for 5, but its true must not name message 1."""
        field = cls.model_fields[str(info.field_name)]
        if isinstance(value, bool) and field.annotation is not bool:
            raise PydanticCustomError("boolean", "Input should not be true or false")
        return value

    @abstractmethod
    def run(self, call: Call) -> Context | dict[str, Any]: ...
