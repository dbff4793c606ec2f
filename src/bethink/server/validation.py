"""The root of the models that arguments are checked against, for REST and for MCP."""

from pydantic import BaseModel, model_validator
from pydantic_core import PydanticCustomError

from bethink.server.access import MAX_LISTED


class Arguments(BaseModel):
    @model_validator(mode="before")
    @classmethod
    def _are_few(cls, given: object) -> object:
        """Pydantic describes every item that is wrong, in a kilobyte each."""
        for name, value in [("It", given), *given.items()] if isinstance(given, dict) else ():
            if isinstance(value, list | dict) and len(value) > MAX_LISTED:
                told = {"name": name[:40], "most": f"{MAX_LISTED:,}"}
                raise PydanticCustomError("too_long", "{name} has over {most} items", told)
        return given
