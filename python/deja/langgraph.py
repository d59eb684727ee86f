"""`DejaStore`, a store for LangGraph.

A namespace is a scope, and a key is a subject. Each put is a new fact: its text is what a search matches, and its
attached file is the item itself, which masking and merging never touch. Pinning that fact commits it, so an item is the
newest pinned fact of its subject, whatever a crash or a rival writer has left beside it.
"""

import asyncio
import base64
import hashlib
import heapq
import itertools
import operator
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple, Self, Unpack
from urllib.parse import quote, unquote

try:
    from langgraph.store.base import (
        BaseStore,
        GetOp,
        Item,
        ListNamespacesOp,
        MatchCondition,
        Op,
        PutOp,
        Result,
        SearchItem,
        SearchOp,
    )
    from langgraph.store.base.embed import get_text_at_path
except ModuleNotFoundError as missing:
    raise ImportError("deja.langgraph needs LangGraph: pip install langgraph") from missing

from .connection import encode
from .errors import NoRoom, NotFound, Refused
from .memory import AsyncMemory, Memory, Options, StrPath, new_id
from .results import Card, Recalled

Namespace = tuple[str, ...]

SOURCE = "langgraph"
# A fact needs a text. No search asks for an item that has this one.
NOT_INDEXED = "(not indexed)"
# The text shares the input's size limit with the value.
MAX_INDEXED_CHARACTERS = 32_000
# Pages within this many results come from one ranking. With a filter, all that the service gives are ranked.
RANKED = 100
MAX_RANKED = 1000
PAGING_SECONDS = 60
# A put starts over when its fact is gone before it is pinned: a rival has deleted it, or there was no room.
PUT_ATTEMPTS = 5
# The most that /v1/scopes gives at once.
SCOPES_PAGE = 1000
ORDERINGS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}


class _Ranking(NamedTuple):
    search: tuple[str, list[str], int]
    made: float
    recalled: Sequence[Recalled]


class DejaStore(BaseStore):
    """What is put under a key comes back exactly, until it is overwritten or deleted.

    It takes a `Memory`, or what `Memory` takes. `fields` are the paths in a value that a search matches, as in
    LangGraph's `IndexConfig`; by default, all of its text.
    """

    def __init__(
        self,
        memory: Memory | AsyncMemory | StrPath | None = None,
        *,
        fields: Sequence[str] = ("$",),
        **options: Unpack[Options],
    ) -> None:
        given = memory.sync if isinstance(memory, AsyncMemory) else memory
        if isinstance(given, Memory) and options:
            raise Refused(f"give {', '.join(options)} to the Memory, and not to the store")
        self.memory = given if isinstance(given, Memory) else Memory(given, **options)
        self._owns_memory = self.memory is not given
        self._fields = [fields] if isinstance(fields, str) else [*fields]
        self._last_ranking: _Ranking | None = None

    def close(self) -> None:
        """Closes the memory, unless it was handed in."""
        if self._owns_memory:
            self.memory.close()

    def __enter__(self) -> Self:
        self.memory.open()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return await asyncio.to_thread(self.__enter__)

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.close)

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """As in LangGraph's own stores, the reads come first, and the last put of a key counts."""
        results: list[Result] = []
        puts: dict[tuple[Namespace, str], PutOp] = {}
        for op in ops:
            if isinstance(op, GetOp):
                found = self._read(_scope(op.namespace), _subject(op.key))
                results.append(Item(**_fields(found)) if found else None)
            elif isinstance(op, SearchOp):
                results.append(self._search(op))
            elif isinstance(op, ListNamespacesOp):
                results.append(self._list_namespaces(op))
            elif isinstance(op, PutOp):
                if op.ttl is not None:
                    raise NotImplementedError("DejaStore keeps an item until it is deleted; leave ttl out")
                _check_json(op.value, "value")
                puts[tuple(op.namespace), op.key] = op
                results.append(None)
            else:
                raise TypeError(f"unknown operation {type(op).__name__}")
        for put in puts.values():
            if put.value is None:
                self._delete(self._versions(_scope(put.namespace), _subject(put.key)))
            else:
                self._put(put)
        return results

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await asyncio.to_thread(self.batch, [*ops])

    def _versions(self, scope: str, subject: str) -> list[Card]:
        """The facts of one key, the newest first. The service matches subjects by their hashes."""
        cards = self.memory._cards(scope=scope, subject=subject, source=SOURCE, kind="fact")
        return [card for card in cards if (card.scope, card.subject) == (scope, subject)]

    def _read(self, scope: str, subject: str) -> dict[str, Any] | None:
        while current := next((card for card in self._versions(scope, subject) if card.pinned), None):
            # If it is gone by now, a put has just overwritten it.
            if found := self._open(current):
                return found
        return None

    def _open(self, card: Card) -> dict[str, Any] | None:
        record = self.memory.get(card.id)
        if record is None:
            return None
        if not record.media:
            raise Refused(f"{card.id} in {card.scope} was not put by DejaStore; remove it with `deja forget {card.id}`")
        try:
            return dict(self.memory._connection.call("GET", f"/v1/media/{record.media[0].sha256}"))
        except NotFound:
            if self.memory.get(card.id):
                raise
            return None

    def _put(self, op: PutOp) -> None:
        scope, subject = _scope(op.namespace), _subject(op.key)
        now = datetime.now(UTC).isoformat()
        created = (self._read(scope, subject) or {}).get("created_at", now)
        item = {"namespace": op.namespace, "key": op.key, "value": op.value, "created_at": created, "updated_at": now}
        file = {"name": "item.json", "data": base64.b64encode(encode(item, allow_nan=True)).decode()}
        text = self._text(op)
        fact = {"type": "deja.fact", "source": SOURCE, "scope": scope, "subject": subject, "media": [file], "limit": 0}
        for _ in range(PUT_ATTEMPTS):
            # Facts whose attributes differ are never joined.
            attrs = {"version": new_id(), "indexed": bool(text)}
            own = self.memory._take({**fact, "text": text or NOT_INDEXED, "attrs": attrs}).memory
            is_pinned = self._pin(own)
            versions = self._versions(scope, subject)
            if is_pinned:
                return self._delete([card for card in versions if _number(card.id) < _number(own)])
            if any(card.pinned and _number(card.id) > _number(own) for card in versions):
                return
        raise NoRoom(f"{op.key!r} was forgotten before it could be pinned; raise memory.max_items or memory.max_bytes")

    def _pin(self, memory: str) -> bool:
        try:
            self.memory._connection.call("PUT", f"/v1/memories/{memory}/pin")
        except NotFound:
            return False
        except Refused as error:
            self.memory.forget(memory)
            raise NoRoom(f"the item was not stored. DejaStore pins each one, and {error}") from None
        return True

    def _delete(self, versions: list[Card]) -> None:
        # The oldest first, so that no reader sees an old value return.
        for card in reversed(versions):
            self.memory.forget(card.id)

    def _text(self, op: PutOp) -> str:
        paths = [] if op.index is False else self._fields if op.index is None else op.index
        texts = (_words(op.value) if path == "$" else get_text_at_path(op.value, path) for path in paths)
        return "\n".join(itertools.chain.from_iterable(texts)).strip()[:MAX_INDEXED_CHARACTERS]

    def _search(self, op: SearchOp) -> list[SearchItem]:
        scopes = self._scopes(tuple(op.namespace_prefix))
        wanted = _filter(op.filter or {})
        # Without a filter, the items of earlier pages need not be read.
        unread = 0 if op.filter else op.offset

        def found() -> Iterator[SearchItem]:
            seen = set()
            for card, score in self._ranked(op, scopes):
                if (card.scope, card.subject) not in seen:
                    seen.add((card.scope, card.subject))
                    if len(seen) <= unread:
                        continue
                    # With a query, the first fact of a key to come need not be its newest.
                    item = (not op.query and self._open(card)) or self._read(card.scope, card.subject)
                    if item and wanted(item["value"]):
                        yield SearchItem(**_fields(item), score=score)

        return [*itertools.islice(found(), op.offset - unread, op.offset - unread + op.limit)]

    def _ranked(self, op: SearchOp, scopes: list[str]) -> Iterator[tuple[Card, float | None]]:
        """What the query recalls, then the other indexed items, then the rest. An item may come twice."""
        if op.query and op.query.strip():
            limit = MAX_RANKED if op.filter or op.offset + op.limit > RANKED else RANKED
            for recalled in self._recall(op.query, scopes, limit, is_first_page=op.offset == 0):
                if (record := self.memory.get(recalled.memory)) and record.pinned:
                    yield record, recalled.score
            yield from ((card, 0.0) for card in self._latest(scopes) if card.text != NOT_INDEXED)
        yield from ((card, None) for card in self._latest(scopes))

    def _recall(self, query: str, scopes: list[str], limit: int, *, is_first_page: bool) -> Sequence[Recalled]:
        """Later pages reuse the first one's ranking, since near ties may swap from one recall to the next."""
        search, last = (query, scopes, limit), self._last_ranking
        if last and not is_first_page and last.search == search and time.monotonic() - last.made < PAGING_SECONDS:
            return last.recalled
        recalled = self.memory._search(query, scopes, limit=limit, source=SOURCE, attrs={"indexed": True})
        self._last_ranking = _Ranking(search, time.monotonic(), recalled)
        return recalled

    def _latest(self, scopes: list[str]) -> Iterator[Card]:
        lists = [self._items(scope, RANKED) for scope in scopes]
        return iter(heapq.merge(*lists, key=lambda card: _number(card.id), reverse=True))

    def _items(self, scope: str, page_size: int) -> Iterator[Card]:
        return self.memory._cards(page_size, scope=scope, source=SOURCE, kind="fact", pinned=True)

    def _scopes(self, prefix: Namespace) -> list[str]:
        """The scopes of this namespace and those below it."""
        name = _scope(prefix)
        scopes: list[str] = []
        after = name[:-1]
        while True:
            page = [view["scope"] for view in self.memory._connection.call("GET", "/v1/scopes", after=after)]
            scopes += [scope for scope in page if f"{scope}.".startswith(f"{name}.")]
            if len(page) < SCOPES_PAGE or page[-1][: len(name)] > name:
                return scopes
            after = page[-1]

    def _list_namespaces(self, op: ListNamespacesOp) -> list[Namespace]:
        conditions = op.match_conditions or ()
        prefix = next((condition.path for condition in conditions if condition.match_type == "prefix"), ())
        known = sorted(map(_namespace, self._scopes(tuple(itertools.takewhile("*".__ne__, prefix)))))
        matching = (namespace for namespace in known if all(_fits(namespace, it) for it in conditions))
        groups = itertools.groupby(matching, lambda namespace: namespace[: op.max_depth])
        # A scope may hold only what is no item.
        held = (start for start, group in groups if any(next(self._items(_scope(it), 1), None) for it in group))
        return [*itertools.islice(held, op.offset, op.offset + op.limit)]


def _scope(namespace: Namespace) -> str:
    # The service trims a scope's name.
    escaped = (re.sub(r"[%.\s]", lambda it: quote(it[0]).replace(".", "%2E"), label) for label in namespace)
    return ".".join([SOURCE, *escaped])


def _namespace(scope: str) -> Namespace:
    return tuple(map(unquote, scope.split(".")[1:]))


def _subject(key: str) -> str:
    return hashlib.sha256(key.encode(errors="surrogatepass")).hexdigest()[:32]


def _number(memory: str) -> int:
    """A scope's memories are numbered in the order in which they were made."""
    return int(memory.removeprefix("m"))


def _fields(item: Mapping[str, Any]) -> dict[str, Any]:
    times = {name: datetime.fromisoformat(item[name]) for name in ("created_at", "updated_at")}
    return {"namespace": tuple(item["namespace"]), "key": item["key"], "value": item["value"], **times}


def _check_json(value: Any, where: str) -> None:
    """Refuses what would come back as something else."""
    if isinstance(value, dict):
        for name, inner in value.items():
            if not isinstance(name, str):
                raise Refused(f"{where} has the key {name!r}, which would come back as a string; make it one")
            _check_json(inner, f"{where}[{name!r}]")
    elif isinstance(value, list):
        for index, inner in enumerate(value):
            _check_json(inner, f"{where}[{index}]")
    elif not isinstance(value, str | int | float | None):
        kind = type(value).__name__
        raise Refused(f"{where} is a {kind}, which JSON would not give back; convert it to a list, dict or string")


def _words(value: Any, name: str = "") -> Iterator[str]:
    """A value's text without JSON's punctuation, which the model would take for content."""
    if isinstance(value, dict):
        for inner_name, inner in value.items():
            yield from _words(inner, inner_name)
    elif isinstance(value, list):
        for inner in value:
            yield from _words(inner, name)
    elif value is not None:
        yield f"{name}: {value}" if name else str(value)


def _fits(namespace: Namespace, condition: MatchCondition) -> bool:
    if condition.match_type not in ("prefix", "suffix"):
        raise ValueError(f"unknown match type {condition.match_type!r}; it is prefix or suffix")
    path = condition.path
    labels = namespace[: len(path)] if condition.match_type == "prefix" else namespace[len(namespace) - len(path) :]
    return len(namespace) >= len(path) and all(it in ("*", label) for it, label in zip(path, labels, strict=True))


def _filter(wanted: Any) -> Callable[[Any], bool]:
    """A test for LangGraph's filter: equal values, nested fields, `$eq`, `$ne` and the orderings."""
    if not isinstance(wanted, dict):
        return lambda value: bool(value == (list(wanted) if isinstance(wanted, tuple) else wanted))
    tests = [_condition(name, operand) for name, operand in wanted.items()]
    return lambda value: all(test(value) for test in tests)


def _condition(name: str, operand: Any) -> Callable[[Any], bool]:
    if name in ("$eq", "$ne"):
        return lambda value: (value == operand) == (name == "$eq")
    if name in ORDERINGS:
        return lambda value: _is_ordered(ORDERINGS[name], value, operand)
    if name.startswith("$"):
        raise ValueError(f"unsupported operator {name}; there are $eq, $ne, {', '.join(ORDERINGS)}")
    inner = _filter(operand)
    return lambda value: isinstance(value, dict) and inner(_field(value, name))


def _field(value: Any, name: str) -> Any:
    """As in LangGraph's SQLite store, `a.b` may be a path."""
    for part in [name] if name in value else name.split("."):
        value = value.get(part) if isinstance(value, dict) else None
    return value


def _is_ordered(compare: Callable[[Any, Any], bool], value: Any, bound: Any) -> bool:
    try:
        return compare(float(value), float(bound))
    except (TypeError, ValueError):
        return isinstance(value, str) and isinstance(bound, str) and compare(value, bound)
