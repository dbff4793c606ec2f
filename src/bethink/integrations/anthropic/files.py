"""The memory tool's commands over documents. A folder exists while there is a file in it.

Replies and errors have the words that Anthropic's documentation gives, which the model knows best.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from bethink import InputError
from bethink.integrations.anthropic import paths, recalling, views
from bethink.integrations.anthropic.paths import ROOT
from bethink.integrations.documents import Content, Document, Documents, Key

_AROUND = 2  # lines that are shown on each side of a change
_ADVICE = ". Please provide a valid path."


@dataclass(frozen=True)
class Files:
    documents: Documents

    def view(self, path: str, view_range: Sequence[int] | None) -> str:
        path, offset = paths.split_continuation(path)
        if (text := recalling.read(self.documents.memory, path)) is not None:
            return views.file(path, text, view_range, offset)
        key = paths.key(path)
        document = self.documents.get(key)
        if (text := document.text if document else recalling.FILES.get(key)) is not None:
            return views.file(path, text, view_range, offset)
        texts = {each.key: each.text for each in self.documents.under(key)}
        texts |= {at: text for at, text in recalling.FILES.items() if paths.is_within(at, key)}
        if not texts:
            raise InputError(f"The path {path} does not exist{_ADVICE}")
        return views.folder(path, key, texts)

    def create(self, path: str, text: str) -> str:
        key, taken = paths.writable(path), f"Error: File {path} already exists"
        self._require_room(key, taken)
        stored = self._add(key, text, taken)
        return f"File created successfully at: {path}{_note(text, stored)}"

    def str_replace(self, path: str, old: str, new: str) -> str:
        line = 0

        def replaced(text: str) -> str:
            nonlocal line
            if old not in text:
                raise InputError(
                    f"No replacement was performed, old_str `{old}` did not appear verbatim in "
                    f"{path}."
                )
            lines = _lines_with(old, text)
            if text.count(old) > 1:
                raise InputError(
                    f"No replacement was performed. Multiple occurrences of old_str `{old}` in "
                    f"lines: {', '.join(map(str, lines))}. Please ensure it is unique"
                )
            line = lines[0]
            return text.replace(old, new)

        stored, note = self._edit(path, replaced, f"{_missing(path)}{_ADVICE}")
        snippet = views.numbered(path, stored.text, line - _AROUND, line + _AROUND)
        return (
            "The memory file has been edited. Here is the snippet showing the change (with line "
            f"numbers):\n{snippet}{note}"
        )

    def insert(self, path: str, after: int, new: str) -> str:
        def inserted(text: str) -> str:
            lines = text.removesuffix("\n").split("\n") if text else []
            if not 0 <= after <= len(lines):
                raise InputError(
                    f"Error: Invalid `insert_line` parameter: {after}. It should be within the "
                    f"range of lines of the file: [0, {len(lines)}]"
                )
            joined = "\n".join([*lines[:after], new.rstrip("\n"), *lines[after:]])
            return joined.removesuffix("\n") + "\n"

        _, note = self._edit(path, inserted, _missing(path))
        return f"The file {path} has been edited.{note}"

    def delete(self, path: str) -> str:
        key = self._movable(path)
        self._all_at(key, path)
        self.documents.destroy([key], under=key)
        return f"Successfully deleted {path}"

    def rename(self, old_path: str, new_path: str) -> str:
        """The old versions are destroyed, or a later `delete` would leave them behind."""
        old, new = self._movable(old_path), paths.writable(new_path)
        moving, taken = (
            self._all_at(old, old_path),
            f"Error: The destination {new_path} already exists",
        )
        self._require_room(new, taken)
        if paths.is_within(new, old):
            raise InputError(f"Error: {old_path} cannot be moved into itself")
        # The longest name first: if any is too long, nothing has been copied.
        for each in sorted(moving, key=lambda each: -len(paths.spelled(each.key))):
            self._add((*new, *each.key[len(old) :]), each.text, taken)
        self.documents.destroy([old], under=old)
        return f"Successfully renamed {old_path} to {new_path}"

    def clear(self) -> str:
        self.documents.destroy(under=ROOT)
        return "All memory cleared"

    def _add(self, key: Key, text: str, taken: str) -> Document:
        def fresh(old: Document | None) -> Content:
            if old:
                raise InputError(taken)
            return Content(text=text)

        return self.documents.write(key, fresh)

    def _edit(self, path: str, edit: Callable[[str], str], missing: str) -> tuple[Document, str]:
        text = ""

        def change(old: Document | None) -> Content:
            nonlocal text
            if not old:
                raise InputError(missing)
            text = edit(old.text)
            return Content(text=text)

        stored = self.documents.write(paths.writable(path), change)
        return stored, _note(text, stored)

    def _movable(self, path: str) -> Key:
        if (key := paths.writable(path)) == ROOT:
            raise InputError("Error: /memories itself must stay. Name a file or a folder in it.")
        return key

    def _all_at(self, key: Key, path: str) -> list[Document]:
        if found := [*filter(None, [self.documents.get(key)]), *self.documents.under(key)]:
            return found
        raise InputError(_missing(path))

    def _require_room(self, key: Key, taken: str) -> None:
        if key == ROOT or self.documents.get(key) or self.documents.under(key):
            raise InputError(taken)
        for end in range(len(ROOT) + 1, len(key)):
            if self.documents.get(key[:end]):
                raise InputError(f"Error: {paths.spelled(key[:end])} is a file, not a folder")


def _missing(path: str) -> str:
    return f"Error: The path {path} does not exist"


def _note(text: str, stored: Document) -> str:
    """Or the model would later try to replace words that are not there."""
    return "" if stored.text == text else "\nMarkers took the place of what memory may not keep."


def _lines_with(part: str, text: str) -> list[int]:
    """The lines on which it begins."""
    lines, line, start = [], 1, 0
    while (found := text.find(part, start)) >= 0:
        line += text.count("\n", start, found)
        lines.append(line)
        line, start = line + 1, text.find("\n", found) + 1
        if not start:
            break
    return lines
