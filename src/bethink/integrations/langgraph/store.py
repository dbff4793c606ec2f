"""LangGraph's four operations, over documents."""

import asyncio
import json
import operator
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, takewhile
from typing import Any, Literal

from langgraph.store.base import (
    BaseStore,
    GetOp,
    InvalidNamespaceError,
    Item,
    ListNamespacesOp,
    MatchCondition,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
    get_text_at_path,
)

from bethink import InputError, Memory, NotFoundError, StoredMessage, limits
from bethink.integrations.documents import MAX_ASIDE_BYTES, Content, Document, Documents, Key
from bethink.memory.internal import walk
from bethink.nlp.redaction import without_private

# MERGED integrations/langgraph/matching: LangGraph's filters on values, and its conditions on namespaces.

Test = Callable[[Any], bool]


def passing(filter: Mapping[str, Any] | None) -> Test:
    """Built before any item is read, so that a misspelt operator fails in an empty store too."""
    if not isinstance(filter, Mapping | None):
        raise InputError(f"The filter must be a dict of fields, not {filter!r:.40}.")
    limits.check("filter", filter, limits.MAX_FILTER_CHARS)
    tests = {field: _test(wanted) for field, wanted in (filter or {}).items()}
    return lambda value: (
        isinstance(value, Mapping) and all(test(value.get(field)) for field, test in tests.items())
    )


def meets(namespace: tuple[str, ...], condition: MatchCondition) -> bool:
    path, spare = condition.path, len(namespace) - len(condition.path)
    labels = namespace[: len(path)] if condition.match_type == "prefix" else namespace[spare:]
    return spare >= 0 and all(p in ("*", label) for p, label in zip(path, labels, strict=True))


def _test(wanted: Any) -> Test:
    if isinstance(wanted, list | tuple):
        tests = list(map(_test, wanted))
        return lambda value: (
            isinstance(value, list)
            and len(value) == len(tests)
            and all(map(operator.call, tests, value))
        )
    if not isinstance(wanted, Mapping):
        return lambda value: bool(value == wanted)
    if not any(str(name).startswith("$") for name in wanted):
        return passing(wanted)
    if unknown := [name for name in wanted if name not in _OPERATORS]:
        known = ", ".join(_OPERATORS)
        raise InputError(f"There is no operator {unknown[0]!r}. The operators are: {known}.")
    return lambda value: all(_OPERATORS[name](value, bound) for name, bound in wanted.items())


def _ordered(compare: Callable[[Any, Any], bool]) -> Callable[[Any, Any], bool]:
    """As numbers where both can be, or else as strings, which suits ISO dates."""

    def holds(value: Any, bound: Any) -> bool:
        try:
            return compare(float(value), float(bound))
        except (TypeError, ValueError, OverflowError):
            return isinstance(value, str) and isinstance(bound, str) and compare(value, bound)

    return holds


_OPERATORS: dict[str, Callable[[Any, Any], bool]] = {
    "$eq": operator.eq,
    "$ne": operator.ne,
    "$gt": _ordered(operator.gt),
    "$gte": _ordered(operator.ge),
    "$lt": _ordered(operator.lt),
    "$lte": _ordered(operator.le),
}


# MERGED integrations/langgraph/messages: What came in by other doors, as the items of a namespace that can only be read.

MESSAGES = ("bethink", "messages")
"""The namespace whose keys are message ids, and whose search is bethink's."""

DOOR = "langgraph-store"


@dataclass(frozen=True)
class Messages:
    memory: Memory
    namespace: Key

    def get(self, id: str, score: float | None = None) -> SearchItem | None:
        with suppress(NotFoundError):
            return self._item(self.memory.get(id), score)
        return None

    def listed(self) -> Iterator[SearchItem]:
        return filter(None, map(self._item, walk(self.memory)))

    def found(self, query: str, k: int) -> Iterator[SearchItem]:
        """Best first, and for as long as more are wanted: a filter may turn any number down."""
        seen: set[str] = set()
        while True:
            hits = self.memory.search(query, k=k)
            fresh = (hit for hit in hits if hit.message_id not in seen)
            yield from filter(None, (self.get(hit.message_id, hit.score) for hit in fresh))
            if len(hits) < k:
                return
            seen, k = seen | {hit.message_id for hit in hits}, k * 8

    def _item(self, message: StoredMessage, score: float | None = None) -> SearchItem | None:
        # The store's own items are left out, or this would be a way round their namespaces.
        if message.actor == DOOR or message.role == "system" or message.state == "retracted":
            return None
        names = ("text", "speaker", "role", "actor", "session", "kind", "metadata")
        value = {name: getattr(message, name) for name in names}
        return SearchItem(self.namespace, message.id, value, message.at, message.at, score)


# MERGED integrations/langgraph/values: An item's value as lines that read well in a context, and that no redaction makes unreadable.
#
#     name: "Ilka"
#     pets/0/age: 3
#
# Each line stands alone, and strings are not escaped: a marker can take the place of any part.

_Path = tuple[str | int, ...]

_DEEPEST = limits.MAX_DEPTH
_INDENT = "\n  "
_ESCAPED = "json"  # before a string that the ledger could not hold as it is
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_BARE = re.compile(r"(?!\d+\Z)[\w.-]+")
_LABEL = re.compile(r'"(?:[^"\\\n]|\\.)*+"|(?:[\w.-]|\[secret removed\])++')
_LINE = re.compile(rf"((?:{_LABEL.pattern})(?:/(?:{_LABEL.pattern})){{0,{_DEEPEST}}}): (.*)", re.S)


def written(value: Mapping[str, Any], index: Sequence[str] | Literal[False] | None) -> Content:
    """The fields that `index` names are the text, and the others are set aside if they fit."""
    if not isinstance(value, Mapping):
        raise InputError(f"An item's value must be a dict, not {value!r:.40}.")
    if isinstance(index, str | int) and index is not False:
        raise InputError(f"index must be a list of fields, False or None, not {index!r:.40}.")
    limits.check("value", value)
    lines = _Lines()
    outline = _outline(value, (), lines)
    whole = "\n".join(lines.values())
    if index is None:
        return Content(text=whole)
    # LangGraph's own reading of the paths, over the value with marks in the place of its leaves.
    named = " ".join(text for path in index or () for text in get_text_at_path(outline, path))
    marks = set(re.findall(r"<\d+>", named)) & lines.keys()
    aside = "\n".join(line for mark, line in lines.items() if mark not in marks)
    if not marks or len(json.dumps(aside, ensure_ascii=False).encode()) > MAX_ASIDE_BYTES:
        return Content(text=whole, hidden=not marks)
    return Content(text="\n".join(lines[mark] for mark in lines if mark in marks), aside=aside)


def read(content: Content) -> dict[str, Any]:
    """What is no such line, as after a correction in prose, becomes the field `text`."""
    tree, prose = _Branch(), []
    for line in _lines(content.aside, content.text):
        if match := _LINE.fullmatch(line):
            *above, last = map(_label, _LABEL.findall(match[1]))
            branch = tree
            for label in above:
                if not isinstance(branch.get(label), _Branch):
                    branch[label] = _Branch()
                branch = branch[label]
            branch[last] = _leaf(match[2])
        else:
            prose.append(line)
    value = {str(label): _grown(child) for label, child in tree.items()}
    return value | ({"text": "\n".join(prose)} if prose else {})


class _Branch(dict[str | int, Any]):
    """A dict or a list that is being put together."""


class _Lines(dict[str, str]):
    characters = 0


def _outline(value: object, path: _Path, lines: _Lines) -> Any:
    """The value with a mark for each leaf, whose line is added to `lines` under that mark."""
    if isinstance(value, Mapping) and (value or not path):
        if odd := [key for key in value if not isinstance(key, str)]:
            raise InputError(f"The keys of a value must be strings, and {odd[0]!r:.40} is not.")
        return {key: _outline(each, (*path, key), lines) for key, each in value.items()}
    if isinstance(value, list | tuple) and value:
        return [_outline(each, (*path, n), lines) for n, each in enumerate(value)]
    field = "/".join(map(_spelled_label, path))
    mark = f"<{len(lines)}>"
    lines[mark] = f"{field}: {_spelled(value, field)}"
    lines.characters += len(lines[mark])
    if lines.characters > limits.MAX_TEXT_BYTES + MAX_ASIDE_BYTES:
        raise InputError("The value is over the limit of 10 MB. Split it into several items.")
    return mark


def _spelled_label(label: str | int) -> str:
    if isinstance(label, str) and _BARE.fullmatch(label):
        return label
    return json.dumps(label, ensure_ascii=bool(_UNSTORABLE.search(str(label))))


def _spelled(leaf: object, field: str) -> str:
    if isinstance(leaf, str):
        leaf = without_private(leaf)  # Here, so that a tag left open ends with its own field.
        if _UNSTORABLE.search(leaf):
            return _ESCAPED + json.dumps(leaf)
        return '"' + leaf.replace("\n", _INDENT) + '"'
    if isinstance(leaf, Mapping):
        return "{}"
    if isinstance(leaf, int | float | list | tuple | None):
        return json.dumps(leaf)
    raise InputError(
        f"The field {field:.80} holds a {type(leaf).__name__}, which JSON cannot. Convert it "
        'first, as with isoformat() or model_dump(mode="json").'
    )


def _lines(*texts: str) -> Iterator[str]:
    return (line for text in texts for line in re.split(f"(?!{_INDENT})\n", text) if line)


def _label(spelled: str) -> str | int:
    if spelled.isdecimal() and len(spelled) < 10:
        return int(spelled)
    return str(_decoded(spelled)) if spelled[0] == '"' else spelled


def _leaf(spelled: str) -> Any:
    if spelled.startswith('"'):
        return spelled[1:].removesuffix('"').replace(_INDENT, "\n")
    return _decoded(spelled.removeprefix(_ESCAPED) if spelled[4:5] == '"' else spelled)


def _decoded(spelled: str) -> Any:
    try:
        return json.loads(spelled)
    except (ValueError, RecursionError):  # a marker, or a correction's own words
        return spelled


def _grown(node: Any) -> Any:
    if not isinstance(node, _Branch):
        return node
    if all(isinstance(label, int) for label in node):
        return [_grown(node[label]) for label in sorted(node)]
    return {str(label): _grown(child) for label, child in node.items()}


# MERGED integrations/langgraph/store: LangGraph's four operations, over documents.


class BethinkStore(BaseStore):
    """A LangGraph store whose items are messages, which every other door can recall.

    Args:
        memory: Its scope holds every item that `scope` does not place elsewhere.
        scope: From a namespace, or the start of one, to the name of its scope. It gives None
            where the labels do not settle that; a search then goes through every scope.
    """

    def __init__(self, memory: Memory, *, scope: Callable[[Key], str | None] | None = None) -> None:
        self._memory = memory
        self._scope = scope

    def message_id(self, namespace: Key, key: str) -> str | None:
        """The id by which other doors know the item. Each `put` gives it a new one."""
        document = self._documents(namespace).get(_key(*namespace, str(key)))
        return document.message_id if document else None

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """As in LangGraph's own store, reads come first, and the last put of a key wins."""
        ops = list(ops)
        puts = {_key(*op.namespace, op.key): _content(op) for op in ops if isinstance(op, PutOp)}
        results = [None if isinstance(op, PutOp) else self._read(op) for op in ops]
        doomed = defaultdict(list)
        for key, content in puts.items():
            if content:
                self._put(key, content)
            else:
                doomed[self._documents(key[:-1]).memory.scope].append(key)
        for scope, keys in doomed.items():
            _items_in(self._memory.scoped(scope)).destroy(keys)
        return results

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await asyncio.to_thread(self.batch, list(ops))

    def _put(self, key: Key, content: Content) -> None:
        self._documents(key[:-1]).write(key, lambda _: content)

    def _read(self, op: Op) -> Result:
        if isinstance(op, GetOp):
            return self._get(_key(*op.namespace), str(op.key))
        if not isinstance(op, SearchOp | ListNamespacesOp):
            raise InputError(f"{op!r:.40} is no operation of a LangGraph store.")
        if not all(isinstance(n, int) and n >= 0 for n in (op.limit, op.offset)):
            raise InputError("limit and offset must be whole numbers, 0 or more.")
        if isinstance(op, SearchOp):
            return list(islice(self._search(op), op.offset, op.offset + op.limit))
        return self._namespaces(op)[op.offset : op.offset + op.limit]

    def _get(self, namespace: Key, key: str) -> Item | None:
        if messages := self._messages(namespace):
            return messages.get(key)
        if not (document := self._documents(namespace).get((*namespace, key))):
            return None
        return Item(
            namespace=namespace,
            key=key,
            value=read(document),
            created_at=document.created_at,
            updated_at=document.updated_at,
        )

    def _search(self, op: SearchOp) -> Iterator[SearchItem]:
        prefix, passes = _key(*op.namespace_prefix), passing(op.filter)
        wanted = op.offset + op.limit
        if messages := self._messages(prefix):
            items = messages.found(op.query, wanted + 1) if op.query else messages.listed()
            return (item for item in items if passes(item.value))
        ranked: list[tuple[Document, float | None]] = []
        for documents, every in self._under(prefix):
            found = [each for each in every if not op.filter or passes(read(each))]
            # Enough, even if all that the filter turned down would rank first.
            k = wanted + len(every) - len(found)
            scores = documents.scores(op.query, prefix, k) if op.query and found else {}
            ranked += ((each, scores.get(each.message_id)) for each in found)
        ranked.sort(
            key=lambda pair: (pair[1] is not None, pair[1], pair[0].updated_at), reverse=True
        )
        return (
            SearchItem(d.key[:-1], d.key[-1], read(d), d.created_at, d.updated_at, score)
            for d, score in ranked
        )

    def _namespaces(self, op: ListNamespacesOp) -> list[Key]:
        conditions = op.match_conditions or ()
        path = next((each.path for each in conditions if each.match_type == "prefix"), ())
        prefix = _key(*takewhile(lambda label: label != "*", path))
        every = {each.key[:-1] for _, some in self._under(prefix) for each in some}
        met = (each for each in every if all(meets(each, c) for c in conditions))
        return sorted({namespace[: op.max_depth] for namespace in met})

    def _named(self, labels: Key) -> str | None:
        return self._scope(tuple(labels)) if self._scope and labels else None

    def _documents(self, namespace: Key) -> Documents:
        name = self._named(namespace)
        return _items_in(self._memory if name is None else self._memory.scoped(name))

    def _under(self, prefix: Key) -> Iterator[tuple[Documents, list[Document]]]:
        """For each scope that may hold some, the items under the prefix."""
        if not self._scope or self._named(prefix) is not None:
            documents = self._documents(prefix)
            yield documents, documents.under(prefix)
            return
        for name in self._memory.scopes(limit=2**31):
            documents = _items_in(self._memory.scoped(name))
            # A scope that these namespaces do not lead to belongs to some other store.
            every = documents.under(prefix)
            yield documents, [d for d in every if self._documents(d.key[:-1]).memory.scope == name]

    def _messages(self, namespace: Key) -> Messages | None:
        if namespace[: len(MESSAGES)] != MESSAGES:
            return None
        whose = namespace[len(MESSAGES) :]
        if whose and self._named(whose) is None:
            raise InvalidNamespaceError(
                f"{whose} has no scope of its own. Give BethinkStore a `scope` function that "
                f"names one, or read the shared scope's messages at {MESSAGES}."
            )
        return Messages(self._documents(whose).memory, namespace)


def _items_in(memory: Memory) -> Documents:
    return Documents(memory, DOOR, verbatim=True)


def _key(*labels: str) -> Key:
    if not all(isinstance(label, str) for label in labels):
        raise InvalidNamespaceError(f"Labels and keys must be strings, unlike {labels!r:.80}.")
    return labels


def _content(op: PutOp) -> Content | None:
    if tuple(op.namespace[: len(MESSAGES)]) == MESSAGES:
        raise InvalidNamespaceError(
            f"{MESSAGES} can only be read. Use Memory's add, correct and forget for messages."
        )
    if op.ttl is not None:
        raise NotImplementedError("TTL is not supported by BethinkStore. Set ttl=None.")
    return None if op.value is None else written(op.value, op.index)
