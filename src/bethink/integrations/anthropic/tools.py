"""The two classes that the SDK's tool runners take."""

from collections.abc import Iterator
from contextlib import contextmanager

from anthropic.lib.tools import BetaFunctionToolResultType, ToolError
from anthropic.tools.memory import BetaAbstractMemoryTool, BetaAsyncAbstractMemoryTool
from anthropic.types.beta import BetaCacheControlEphemeralParam as CacheControl
from anthropic.types.beta import BetaMemoryTool20250818Command as Command
from anthropic.types.beta import BetaMemoryTool20250818CreateCommand as Create
from anthropic.types.beta import BetaMemoryTool20250818DeleteCommand as Delete
from anthropic.types.beta import BetaMemoryTool20250818InsertCommand as Insert
from anthropic.types.beta import BetaMemoryTool20250818RenameCommand as Rename
from anthropic.types.beta import BetaMemoryTool20250818StrReplaceCommand as StrReplace
from anthropic.types.beta import BetaMemoryTool20250818ViewCommand as View
from anyio.to_thread import run_sync
from pydantic import BaseModel, ValidationError

from bethink import InputError, Memory
from bethink.integrations.anthropic import paths
from bethink.integrations.anthropic.files import Files
from bethink.integrations.documents import Documents

_COMMANDS = ("view", "create", "str_replace", "insert", "delete", "rename")


class MemoryTool(BetaAbstractMemoryTool):
    """Claude's memory files, kept as messages in the scope of `memory`."""

    def __init__(self, memory: Memory, *, cache_control: CacheControl | None = None) -> None:
        super().__init__(cache_control=cache_control)
        self._files = Files(Documents(memory, "memory-tool"))

    def message_id(self, path: str) -> str | None:
        """The id by which other doors know the file. Each edit gives it a new one."""
        document = self._files.documents.get(paths.key(path))
        return document.message_id if document else None

    def execute(self, command: Command) -> BetaFunctionToolResultType:
        _require_known(command)
        return super().execute(command)

    def view(self, command: View) -> str:
        with _obeying(command):
            return self._files.view(command.path, command.view_range)

    def create(self, command: Create) -> str:
        with _obeying(command):
            return self._files.create(command.path, command.file_text)

    def str_replace(self, command: StrReplace) -> str:
        # The SDK's type requires `new_str`, but the model leaves it out to delete `old_str`.
        if getattr(command, "new_str", None) is None:
            command = command.model_copy(update={"new_str": ""})
        with _obeying(command):
            return self._files.str_replace(command.path, command.old_str, command.new_str)

    def insert(self, command: Insert) -> str:
        with _obeying(command):
            return self._files.insert(command.path, command.insert_line, command.insert_text)

    def delete(self, command: Delete) -> str:
        with _obeying(command):
            return self._files.delete(command.path)

    def rename(self, command: Rename) -> str:
        with _obeying(command):
            return self._files.rename(command.old_path, command.new_path)

    def clear_all_memory(self) -> str:
        """Destroy every file. What came in by other doors stays."""
        return self._files.clear()


class AsyncMemoryTool(BetaAsyncAbstractMemoryTool):
    """`MemoryTool` for `AsyncAnthropic`. It takes a `Memory` too, and calls it in a thread."""

    def __init__(self, memory: Memory, *, cache_control: CacheControl | None = None) -> None:
        super().__init__(cache_control=cache_control)
        self._tool = MemoryTool(memory)

    async def message_id(self, path: str) -> str | None:
        return await run_sync(self._tool.message_id, path)

    async def execute(self, command: Command) -> BetaFunctionToolResultType:
        _require_known(command)
        return await super().execute(command)

    async def view(self, command: View) -> str:
        return await run_sync(self._tool.view, command)

    async def create(self, command: Create) -> str:
        return await run_sync(self._tool.create, command)

    async def str_replace(self, command: StrReplace) -> str:
        return await run_sync(self._tool.str_replace, command)

    async def insert(self, command: Insert) -> str:
        return await run_sync(self._tool.insert, command)

    async def delete(self, command: Delete) -> str:
        return await run_sync(self._tool.delete, command)

    async def rename(self, command: Rename) -> str:
        return await run_sync(self._tool.rename, command)

    async def clear_all_memory(self) -> str:
        return await run_sync(self._tool.clear_all_memory)


def _require_known(command: object) -> None:
    if getattr(command, "command", None) not in _COMMANDS:
        raise ToolError(f"Error: Invalid `command` parameter. Use one of: {', '.join(_COMMANDS)}.")


@contextmanager
def _obeying(command: BaseModel) -> Iterator[None]:
    """Tell the model of its mistakes. The SDK hands on its input unchecked."""
    try:
        type(command).model_validate(vars(command), strict=True)
    except ValidationError as error:
        [first, *_] = error.errors()
        raise ToolError(f"Error: Invalid `{first['loc'][0]}` parameter. {first['msg']}.") from error
    try:
        yield
    except InputError as error:
        raise ToolError(str(error)) from error
