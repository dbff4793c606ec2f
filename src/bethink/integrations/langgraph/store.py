"""A LangGraph store in which each item is a document in a bethink scope.

An item's value is stored as one line for each of its leaves, which reads well in a context:

    name: "Ilka"
    pets/0/age: 3

Each line can be parsed alone, and strings are not escaped, so the value is still readable after
redaction has replaced any part of it with a marker.
"""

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
from bethink.integrations.documents import (
    MAX_UNINDEXED_BYTES,
    Document,
    DocumentContent,
    DocumentKey,
    DocumentStore,
)
from bethink.memory.internal import iter_messages
from bethink.nlp.redaction import remove_private_text

Namespace = tuple[str, ...]
_Predicate = Callable[[Any], bool]
_FieldPath = tuple[str | int, ...]

MESSAGES = ("bethink", "messages")
"""A read-only namespace of the scope's other messages, keyed by id and searched by bethink."""

_ACTOR = "langgraph-store"

_OPERATORS: dict[str, Callable[[Any, Any], bool]] = {
    "$eq": operator.eq,
    "$ne": operator.ne,
    "$gt": lambda value, bound: _compare(operator.gt, value, bound),
    "$gte": lambda value, bound: _compare(operator.ge, value, bound),
    "$lt": lambda value, bound: _compare(operator.lt, value, bound),
    "$lte": lambda value, bound: _compare(operator.le, value, bound),
}

_CONTINUED_LINE = "\n  "  # A line break inside a string is followed by an indent.
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_ESCAPED_PREFIX = "json"  # This marks a string that is escaped because it is otherwise unstorable.
_BARE_LABEL = re.compile(r"(?!\d+\Z)[\w.-]+")
_LABEL = re.compile(r'"(?:[^"\\\n]|\\.)*+"|(?:[\w.-]|\[secret removed\])++')
_FIELD_LINE = re.compile(
    rf"((?:{_LABEL.pattern})(?:/(?:{_LABEL.pattern})){{0,{limits.MAX_DEPTH}}}): (.*)", re.DOTALL
)


class BethinkStore(BaseStore):
    """A LangGraph store that saves items as bethink messages, so that `recall` also finds them.

    Args:
        memory: The scope for every item that `scope` does not place elsewhere.
        scope: A function from a namespace, or a prefix of one, to the name of its scope. It returns
            None if the labels do not determine a scope, and a search then reads every scope.
    """

    def __init__(
        self, memory: Memory, *, scope: Callable[[Namespace], str | None] | None = None
    ) -> None:
        self._memory = memory
        self._scope = scope

    def message_id(self, namespace: Namespace, key: str) -> str | None:
        """Return the id of the message that holds an item, or None if the item does not exist.

        Use it to correct, retract or forget the item. Each `put` gives the item a new id.
        """
        document = self._documents_for(namespace).get(_make_key(*namespace, str(key)))
        return document.message_id if document else None

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """Run get, search, list and put operations, and return their results in order.

        As in LangGraph's own store, the reads run before the writes, and the last put of a key
        wins. A batch is not atomic. Putting None destroys every version of an item.
        """
        ops = list(ops)
        puts = {
            _make_key(*op.namespace, op.key): _encode_put(op) for op in ops if isinstance(op, PutOp)
        }
        results = [None if isinstance(op, PutOp) else self._read(op) for op in ops]
        deletions = defaultdict(list)
        for key, content in puts.items():
            if content:
                self._put(key, content)
            else:
                deletions[self._documents_for(key[:-1]).memory.scope].append(key)
        for scope, keys in deletions.items():
            _open_documents(self._memory.scoped(scope)).destroy(keys)
        return results

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        """Run operations in a worker thread, as `batch` does, and return their results in order."""
        return await asyncio.to_thread(self.batch, list(ops))

    def _put(self, key: DocumentKey, content: DocumentContent) -> None:
        self._documents_for(key[:-1]).write(key, lambda _: content)

    def _read(self, op: Op) -> Result:
        if isinstance(op, GetOp):
            return self._get(_make_key(*op.namespace), str(op.key))
        if not isinstance(op, SearchOp | ListNamespacesOp):
            raise InputError(f"Expected an operation of a LangGraph store, but got {op!r:.40}.")
        if not all(isinstance(n, int) and n >= 0 for n in (op.limit, op.offset)):
            raise InputError("limit and offset must be whole numbers, 0 or more.")
        if isinstance(op, SearchOp):
            return list(islice(self._search(op), op.offset, op.offset + op.limit))
        return self._list_namespaces(op)[op.offset : op.offset + op.limit]

    def _get(self, namespace: Namespace, key: str) -> Item | None:
        if messages := self._messages_for(namespace):
            return messages.get(key)
        if not (document := self._documents_for(namespace).get((*namespace, key))):
            return None
        return Item(
            namespace=namespace,
            key=key,
            value=decode_value(document),
            created_at=document.created_at,
            updated_at=document.updated_at,
        )

    def _search(self, op: SearchOp) -> Iterator[SearchItem]:
        """Yield the items that pass the filter: the best matches first, then the newest."""
        prefix, passes = _make_key(*op.namespace_prefix), _compile_filter(op.filter)
        wanted = op.offset + op.limit
        if messages := self._messages_for(prefix):
            items = messages.search(op.query, wanted + 1) if op.query else messages.list_all()
            return (item for item in items if passes(item.value))
        ranked: list[tuple[Document, float | None]] = []
        for store, documents in self._list_by_scope(prefix):
            passed = [each for each in documents if not op.filter or passes(decode_value(each))]
            # Ask for enough hits even if every document that the filter rejected ranks first.
            k = wanted + len(documents) - len(passed)
            scores = store.score(op.query, prefix, k) if op.query and passed else {}
            ranked += ((each, scores.get(each.message_id)) for each in passed)
        ranked.sort(
            key=lambda pair: (pair[1] is not None, pair[1], pair[0].updated_at), reverse=True
        )
        return (
            SearchItem(d.key[:-1], d.key[-1], decode_value(d), d.created_at, d.updated_at, score)
            for d, score in ranked
        )

    def _list_namespaces(self, op: ListNamespacesOp) -> list[Namespace]:
        conditions = op.match_conditions or ()
        path = next((each.path for each in conditions if each.match_type == "prefix"), ())
        prefix = _make_key(*takewhile(lambda label: label != "*", path))
        namespaces = {each.key[:-1] for _, found in self._list_by_scope(prefix) for each in found}
        matching = (each for each in namespaces if all(_matches(each, c) for c in conditions))
        return sorted({namespace[: op.max_depth] for namespace in matching})

    def _scope_name(self, labels: Namespace) -> str | None:
        return self._scope(tuple(labels)) if self._scope and labels else None

    def _documents_for(self, namespace: Namespace) -> DocumentStore:
        name = self._scope_name(namespace)
        return _open_documents(self._memory if name is None else self._memory.scoped(name))

    def _list_by_scope(self, prefix: Namespace) -> Iterator[tuple[DocumentStore, list[Document]]]:
        """Yield the store of each scope that may have items under the prefix, with those items."""
        if not self._scope or self._scope_name(prefix) is not None:
            store = self._documents_for(prefix)
            yield store, store.list_under(prefix)
            return
        for name in self._memory.scopes(limit=2**31):
            store = _open_documents(self._memory.scoped(name))
            found = store.list_under(prefix)
            # An item whose namespace does not map to this scope belongs to another BethinkStore.
            yield store, [d for d in found if self._documents_for(d.key[:-1]).memory.scope == name]

    def _messages_for(self, namespace: Namespace) -> "_MessageNamespace | None":
        """Return the messages that a namespace refers to, or None if it is not under `MESSAGES`."""
        if namespace[: len(MESSAGES)] != MESSAGES:
            return None
        owner = namespace[len(MESSAGES) :]
        if owner and self._scope_name(owner) is None:
            raise InvalidNamespaceError(
                f"{owner} has no scope of its own. Give BethinkStore a `scope` function that "
                f"names one, or read the shared scope's messages at {MESSAGES}."
            )
        return _MessageNamespace(self._documents_for(owner).memory, namespace)


@dataclass(frozen=True)
class _MessageNamespace:
    """The messages that were added to a scope outside this store, as read-only items."""

    memory: Memory
    namespace: Namespace

    def get(self, id: str, score: float | None = None) -> SearchItem | None:
        """Return the message with this id, or None if it does not exist or is hidden."""
        with suppress(NotFoundError):
            return self._to_item(self.memory.get(id), score)
        return None

    def list_all(self) -> Iterator[SearchItem]:
        """Yield the messages in the order in which they were added."""
        return filter(None, map(self._to_item, iter_messages(self.memory)))

    def search(self, query: str, k: int) -> Iterator[SearchItem]:
        """Yield the matches, best first. Go past the first `k`, since a filter may reject any."""
        seen: set[str] = set()
        while True:
            hits = self.memory.search(query, k=k)
            new_hits = (hit for hit in hits if hit.message_id not in seen)
            yield from filter(None, (self.get(hit.message_id, hit.score) for hit in new_hits))
            if len(hits) < k:
                return
            seen.update(hit.message_id for hit in hits)
            k *= 8

    def _to_item(self, message: StoredMessage, score: float | None = None) -> SearchItem | None:
        # The store's own items are left out, or this would be a way around their namespaces.
        if message.actor == _ACTOR or message.role == "system" or message.state == "retracted":
            return None
        names = ("text", "speaker", "role", "actor", "session", "kind", "metadata")
        value = {name: getattr(message, name) for name in names}
        return SearchItem(self.namespace, message.id, value, message.at, message.at, score)


def _open_documents(memory: Memory) -> DocumentStore:
    return DocumentStore(memory, _ACTOR, verbatim=True)


def _make_key(*labels: str) -> DocumentKey:
    if not all(isinstance(label, str) for label in labels):
        raise InvalidNamespaceError(f"Labels and keys must be strings, but got {labels!r:.80}.")
    return labels


def _encode_put(op: PutOp) -> DocumentContent | None:
    """Validate a put, and return the content to store, or None if the put is a deletion."""
    if tuple(op.namespace[: len(MESSAGES)]) == MESSAGES:
        raise InvalidNamespaceError(
            f"{MESSAGES} is read-only. To change messages, use Memory's add, correct and forget."
        )
    if op.ttl is not None:
        raise NotImplementedError("TTL is not supported by BethinkStore. Set ttl=None.")
    return None if op.value is None else encode_value(op.value, op.index)


def _matches(namespace: Namespace, condition: MatchCondition) -> bool:
    """Return whether a namespace has the condition's prefix or suffix. "*" matches any label."""
    path, extra = condition.path, len(namespace) - len(condition.path)
    labels = namespace[: len(path)] if condition.match_type == "prefix" else namespace[extra:]
    return extra >= 0 and all(p in ("*", label) for p, label in zip(path, labels, strict=True))


def _compile_filter(filter: Mapping[str, Any] | None) -> _Predicate:
    """Return a function that tests a value against one of LangGraph's filters.

    It is built before any item is read, so that a misspelt operator fails even in an empty store.
    """
    if not isinstance(filter, Mapping | None):
        raise InputError(f"The filter must be a dict of fields, not {filter!r:.40}.")
    limits.check_size("filter", filter, limits.MAX_FILTER_CHARS)
    tests = {field: _compile_condition(wanted) for field, wanted in (filter or {}).items()}
    return lambda value: (
        isinstance(value, Mapping) and all(test(value.get(field)) for field, test in tests.items())
    )


def _compile_condition(wanted: Any) -> _Predicate:
    """Return the test for one field: a list, a plain value, a nested filter or some operators."""
    if isinstance(wanted, list | tuple):
        tests = list(map(_compile_condition, wanted))
        return lambda value: (
            isinstance(value, list)
            and len(value) == len(tests)
            and all(map(operator.call, tests, value))
        )
    if not isinstance(wanted, Mapping):
        return lambda value: bool(value == wanted)
    if not any(str(name).startswith("$") for name in wanted):
        return _compile_filter(wanted)
    if unknown := [name for name in wanted if name not in _OPERATORS]:
        known = ", ".join(_OPERATORS)
        raise InputError(f"There is no operator {unknown[0]!r}. The operators are: {known}.")
    return lambda value: all(_OPERATORS[name](value, bound) for name, bound in wanted.items())


def _compare(ordering: Callable[[Any, Any], bool], value: Any, bound: Any) -> bool:
    """Compare as numbers if both convert to one, or else as strings, which suits ISO dates."""
    try:
        return ordering(float(value), float(bound))
    except (TypeError, ValueError, OverflowError):
        return isinstance(value, str) and isinstance(bound, str) and ordering(value, bound)


def encode_value(
    value: Mapping[str, Any], index: Sequence[str] | Literal[False] | None
) -> DocumentContent:
    """Return an item's value as `field: value` lines.

    Only the fields that `index` names are searchable, unless the others are too large to fit in a
    message's metadata. None names every field, and False names none.
    """
    if not isinstance(value, Mapping):
        raise InputError(f"An item's value must be a dict, not {value!r:.40}.")
    if isinstance(index, str | int) and index is not False:
        raise InputError(f"index must be a list of fields, False or None, not {index!r:.40}.")
    limits.check_size("value", value)
    lines = _LeafLines()
    outline = _flatten(value, (), lines)
    whole = "\n".join(lines.values())
    if index is None:
        return DocumentContent(text=whole)
    # Let LangGraph resolve the paths against the outline, and see which placeholders it selects.
    selected = " ".join(text for path in index or () for text in get_text_at_path(outline, path))
    indexed = set(re.findall(r"<\d+>", selected)) & lines.keys()
    rest = "\n".join(line for placeholder, line in lines.items() if placeholder not in indexed)
    if not indexed or len(json.dumps(rest, ensure_ascii=False).encode()) > MAX_UNINDEXED_BYTES:
        return DocumentContent(text=whole, hidden=not indexed)
    text = "\n".join(line for placeholder, line in lines.items() if placeholder in indexed)
    return DocumentContent(text=text, unindexed_text=rest)


def decode_value(content: DocumentContent) -> dict[str, Any]:
    """Return the value that `encode_value` encoded.

    Lines that are not in the `field: value` form, as after a correction in prose, become the field
    `text`.
    """
    tree, prose = _Branch(), []
    for line in _split_lines(content.unindexed_text, content.text):
        if match := _FIELD_LINE.fullmatch(line):
            *parents, last = map(_decode_label, _LABEL.findall(match[1]))
            branch = tree
            for label in parents:
                if not isinstance(branch.get(label), _Branch):
                    branch[label] = _Branch()
                branch = branch[label]
            branch[last] = _decode_leaf(match[2])
        else:
            prose.append(line)
    value = {str(label): _build_containers(child) for label, child in tree.items()}
    if prose:
        value["text"] = "\n".join(prose)
    return value


class _LeafLines(dict[str, str]):
    """The line for each leaf of a value, by the leaf's placeholder."""

    total_chars = 0


class _Branch(dict[str | int, Any]):
    """A dict or a list that is still being decoded."""


def _flatten(value: object, path: _FieldPath, lines: _LeafLines) -> Any:
    """Add a line for each leaf to `lines`, and return the value with placeholders for leaves."""
    if isinstance(value, Mapping) and (value or not path):
        if invalid := [key for key in value if not isinstance(key, str)]:
            raise InputError(f"The keys of a value must be strings, but got {invalid[0]!r:.40}.")
        return {key: _flatten(each, (*path, key), lines) for key, each in value.items()}
    if isinstance(value, list | tuple) and value:
        return [_flatten(each, (*path, n), lines) for n, each in enumerate(value)]
    field = "/".join(map(_encode_label, path))
    placeholder = f"<{len(lines)}>"
    lines[placeholder] = f"{field}: {_encode_leaf(value, field)}"
    lines.total_chars += len(lines[placeholder])
    if lines.total_chars > limits.MAX_TEXT_BYTES + MAX_UNINDEXED_BYTES:
        raise InputError("The value is over the limit of 10 MB. Split it into several items.")
    return placeholder


def _encode_label(label: str | int) -> str:
    if isinstance(label, str) and _BARE_LABEL.fullmatch(label):
        return label
    return json.dumps(label, ensure_ascii=bool(_UNSTORABLE.search(str(label))))


def _encode_leaf(leaf: object, field: str) -> str:
    if isinstance(leaf, str):
        # Private text is removed here so that an unclosed tag ends with its own field.
        leaf = remove_private_text(leaf)
        if _UNSTORABLE.search(leaf):
            return _ESCAPED_PREFIX + json.dumps(leaf)
        return '"' + leaf.replace("\n", _CONTINUED_LINE) + '"'
    if isinstance(leaf, Mapping):
        return "{}"
    if isinstance(leaf, int | float | list | tuple | None):
        return json.dumps(leaf)
    raise InputError(
        f"The field {field:.80} holds a {type(leaf).__name__}, which JSON cannot represent. "
        'Convert it first, for example with isoformat() or model_dump(mode="json").'
    )


def _split_lines(*texts: str) -> Iterator[str]:
    """Yield the lines that are not empty, each with its indented continuation lines."""
    return (line for text in texts for line in re.split(f"(?!{_CONTINUED_LINE})\n", text) if line)


def _decode_label(text: str) -> str | int:
    if text.isdecimal() and len(text) < 10:
        return int(text)
    return str(_decode_json_or_text(text)) if text[0] == '"' else text


def _decode_leaf(text: str) -> Any:
    if text.startswith('"'):
        return text[1:].removesuffix('"').replace(_CONTINUED_LINE, "\n")
    if text.startswith(f'{_ESCAPED_PREFIX}"'):
        text = text.removeprefix(_ESCAPED_PREFIX)
    return _decode_json_or_text(text)


def _decode_json_or_text(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):  # It is a redaction marker, or the words of a correction.
        return text


def _build_containers(node: Any) -> Any:
    """Turn each branch into a list if all its labels are numbers, or else into a dict."""
    if not isinstance(node, _Branch):
        return node
    if all(isinstance(label, int) for label in node):
        return [_build_containers(node[label]) for label in sorted(node)]
    return {str(label): _build_containers(child) for label, child in node.items()}
