"""LangGraph's four operations, over documents."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import islice, takewhile

from langgraph.store.base import (
    BaseStore,
    GetOp,
    InvalidNamespaceError,
    Item,
    ListNamespacesOp,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
)

from bethink import InputError, Memory
from bethink.integrations.documents import Content, Document, Documents, Key
from bethink.integrations.langgraph import matching, values
from bethink.integrations.langgraph.messages import DOOR, MESSAGES, Messages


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
            value=values.read(document),
            created_at=document.created_at,
            updated_at=document.updated_at,
        )

    def _search(self, op: SearchOp) -> Iterator[SearchItem]:
        prefix, passes = _key(*op.namespace_prefix), matching.passing(op.filter)
        wanted = op.offset + op.limit
        if messages := self._messages(prefix):
            items = messages.found(op.query, wanted + 1) if op.query else messages.listed()
            return (item for item in items if passes(item.value))
        ranked: list[tuple[Document, float | None]] = []
        for documents, every in self._under(prefix):
            found = [each for each in every if not op.filter or passes(values.read(each))]
            # Enough, even if all that the filter turned down would rank first.
            k = wanted + len(every) - len(found)
            scores = documents.scores(op.query, prefix, k) if op.query and found else {}
            ranked += ((each, scores.get(each.message_id)) for each in found)
        ranked.sort(
            key=lambda pair: (pair[1] is not None, pair[1], pair[0].updated_at), reverse=True
        )
        return (
            SearchItem(d.key[:-1], d.key[-1], values.read(d), d.created_at, d.updated_at, score)
            for d, score in ranked
        )

    def _namespaces(self, op: ListNamespacesOp) -> list[Key]:
        conditions = op.match_conditions or ()
        path = next((each.path for each in conditions if each.match_type == "prefix"), ())
        prefix = _key(*takewhile(lambda label: label != "*", path))
        every = {each.key[:-1] for _, some in self._under(prefix) for each in some}
        met = (each for each in every if all(matching.meets(each, c) for c in conditions))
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
    return None if op.value is None else values.written(op.value, op.index)
