"""Mem0's `Memory` and `AsyncMemory`, on deja. docs/python.md says what differs.

A memory is a fact in the scope of its user, else of its agent, else of its run, with its ids and metadata as
attributes. An update is a later fact that replaces it and notes the first one's id, so the id stays.
"""

import asyncio
import hashlib
import itertools
import operator
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any, Self, Unpack

from . import memory as native
from .errors import Refused, Unavailable
from .memory import Options, StrPath, Time, new_id
from .results import Card, Decision, Record
from .threads import in_thread

Json = dict[str, Any]
Messages = str | Mapping[str, Any] | Iterable[Mapping[str, Any]]
Day = date | str | None

SOURCE = "mem0"
# In the order in which they name the scope.
IDS = ("user_id", "agent_id", "run_id")
# Mem0 shows these beside the text, and not under `metadata`.
PROMOTED = (*IDS, "actor_id", "role", "attributed_to", "expiration_date")
FIRST_ID = "mem0_id"
CREATED = "mem0_created_at"
# A filter is applied to what is recalled, so all that the service gives is asked for.
RANKED = 1000
# A recalled text is cut at 1,000 bytes, which hold at least this many characters.
COMPARED = 200
UNSET: Any = object()
OPERATORS: dict[str, Callable[[Any, Any], bool]] = {
    "eq": operator.eq,
    "ne": operator.ne,
    "gt": operator.gt,
    "gte": operator.ge,
    "lt": operator.lt,
    "lte": operator.le,
    "in": lambda value, among: value in among,
    "nin": lambda value, among: value not in among,
    "contains": operator.contains,
    "icontains": lambda value, part: part.casefold() in value.casefold(),
}


class Memory:
    """Takes what `deja.Memory` takes; with nothing, it opens the store that the `deja` command uses.

    With `extract=True`, `add` stores the facts that deja's `act.extractor` finds in the messages.
    """

    def __init__(self, path: StrPath | None = None, *, extract: bool = False, **options: Unpack[Options]) -> None:
        if not isinstance(path, str | os.PathLike | None):
            raise Refused("deja has no use for a MemoryConfig; give a folder, as Memory('path/to/store'), or nothing")
        self.deja = native.Memory(_usual_folder() if path is None and not options.get("url") else path, **options)
        self._extract = extract

    @classmethod
    def from_config(cls, config_dict: Mapping[str, Any]) -> Self:
        """The arguments of this class are under `"deja"`. Mem0's own sections are passed over, with a warning."""
        return cls(**_arguments(config_dict))

    def close(self) -> None:
        self.deja.close()

    def __enter__(self) -> Self:
        self.deja.open()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def add(
        self,
        messages: Messages,
        *,
        user_id: str | None = None,
        agent_id: str | None = None,
        run_id: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        timestamp: Time | None = None,
        expiration_date: Day = None,
        infer: bool = True,
        memory_type: str | None = None,
        prompt: str | None = None,
    ) -> Json:
        """Stores each message but the system's. One that is held already has the event `NONE`, and its id."""
        if memory_type or prompt:
            raise Refused("memory_type and prompt need Mem0's own model; leave them out")
        ids = _ids({"user_id": user_id, "agent_id": agent_id, "run_id": run_id})
        attrs = {
            **_metadata(metadata),
            **ids,
            **({"expiration_date": _day(expiration_date)} if expiration_date else {}),
        }
        turns = _turns(messages)
        facts = self._facts_in(turns) if infer and self._extract else []
        verbatim = [(turn["content"], _speaker(turn)) for turn in turns]
        # The service's answer does not tell "no facts" from "no extractor", and the second must lose nothing.
        said: list[tuple[str, Json]] = [(fact, {}) for fact in facts] or verbatim
        results = []
        for text, speaker in said:
            id, event = self._add(text, {**attrs, **speaker}, timestamp)
            results.append({"id": id, "memory": text, "event": event, "actor_id": None, **speaker})
        return {"results": results}

    def import_all(self, saved: Mapping[str, Any] | Iterable[Mapping[str, Any]]) -> dict[str, str]:
        """Stores what Mem0's `get_all` returned, with its owners, times and metadata. Maps the old ids to the new."""
        moved = {}
        for old in saved["results"] if isinstance(saved, Mapping) else saved:
            promoted = {name: old[name] for name in PROMOTED if old.get(name)}
            attrs = {**_metadata(old.get("metadata")), **promoted, **_ids(old)}
            if old.get("updated_at") and old.get("created_at"):
                attrs[CREATED] = old["created_at"]
            moved[old["id"]] = self._store(old["memory"], attrs, old.get("updated_at") or old.get("created_at")).memory
        return moved

    def search(
        self,
        query: str,
        *,
        top_k: int = 20,
        filters: Mapping[str, Any] | None = None,
        threshold: float | None = 0.1,
        rerank: bool = False,
        show_expired: bool = False,
        user_id: str | None = None,
        agent_id: str | None = None,
        run_id: str | None = None,
        limit: int | None = None,
    ) -> Json:
        """The memories that the query recalls, best first. The last four arguments are those of Mem0 1."""
        if not 0 <= (threshold or 0) <= 1:
            raise Refused(f"threshold is from 0 to 1, and not {threshold}")
        if not query.strip():
            raise Refused("the query is empty")
        ids, wanted = _selection(filters, user_id=user_id, agent_id=agent_id, run_id=run_id)
        scopes = [ids["user_id"]] if "user_id" in ids else sorted({card.scope for card in self._cards(ids)})
        recalled = self.deja._search(query, scopes, limit=RANKED, attrs=_in_attrs(ids))
        good = (it for it in recalled if it.kind == "fact" and it.score >= (threshold or 0))
        found = ({**_shown(record), "score": it.score} for it in good if (record := self.deja.get(it.memory)))
        return _results(found, wanted, show_expired, top_k if limit is None else limit)

    def get(self, memory_id: str) -> Json | None:
        record = self._current(memory_id)
        return {**_shown(record), "score": None} if record else None

    def get_all(
        self,
        *,
        filters: Mapping[str, Any] | None = None,
        top_k: int = 20,
        show_expired: bool = False,
        user_id: str | None = None,
        agent_id: str | None = None,
        run_id: str | None = None,
        limit: int | None = None,
    ) -> Json:
        """The memories, the newest first. The last four arguments are those of Mem0 1."""
        ids, wanted = _selection(filters, user_id=user_id, agent_id=agent_id, run_id=run_id)
        current = (_shown(record) for record in self._records(filter(_is_current, self._cards(ids))))
        return _results(current, wanted, show_expired, top_k if limit is None else limit)

    def update(
        self,
        memory_id: str,
        text: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        expiration_date: Day = UNSET,
        data: str | None = None,
    ) -> Json:
        """Changes the text, or adds to the metadata. The id stays. `data` is Mem0's earlier name for `text`."""
        text = data if text is None else text
        if text is None and metadata is None and expiration_date is UNSET:
            raise Refused("give at least one of text, metadata and expiration_date")
        old = self._existing(memory_id)
        shown = _shown(old)
        attrs = {**old.attrs, **_metadata(metadata), FIRST_ID: shown["id"], CREATED: shown["created_at"]}
        if expiration_date is not UNSET:
            attrs["expiration_date"] = _day(expiration_date)
        # With a key, two updates at once still leave one current fact.
        self.deja.remember(
            old.text if text is None else text,
            scope=old.scope,
            subject=old.subject,
            source=SOURCE,
            attrs=attrs,
            replaces=old.id,
            key=old.key or f"mem0:{shown['id']}",
        )
        return {"message": "Memory updated successfully!"}

    def delete(self, memory_id: str) -> Json:
        """Erases a memory with its history."""
        # The oldest first, since forgetting a fact brings back what it replaced.
        for version in self._versions(self._existing(memory_id)):
            self.deja.forget(version.id)
        return {"message": "Memory deleted successfully!"}

    def delete_all(self, user_id: str | None = None, agent_id: str | None = None, run_id: str | None = None) -> Json:
        ids, wanted = _selection(None, user_id=user_id, agent_id=agent_id, run_id=run_id)
        for record in reversed([record for record in self._records(self._cards(ids)) if wanted(_shown(record))]):
            self.deja.forget(record.id)
        return {"message": "Memories deleted successfully!"}

    def history(self, memory_id: str) -> list[Json]:
        """Its versions, the oldest first, as far as they are still held."""
        current = self._current(memory_id)
        rows: list[Json] = []
        for version in self._versions(current) if current else []:
            shown = _shown(version)
            rows.append(
                {
                    "id": version.id,
                    "memory_id": memory_id,
                    "old_memory": rows[-1]["new_memory"] if rows else None,
                    "new_memory": version.text,
                    "event": "UPDATE" if rows or FIRST_ID in version.attrs else "ADD",
                    "is_deleted": False,
                    **{name: shown.get(name) for name in ("created_at", "updated_at", "actor_id", "role")},
                }
            )
        return rows

    def reset(self) -> None:
        """Erases all that was stored through this class, and nothing else in the store."""
        self.deja.forget(source=SOURCE)

    def _add(self, text: str, attrs: Json, time: Time | None) -> tuple[str, str]:
        """The memory's id, and Mem0's word for what happened."""
        decision = self._store(text, attrs, time)
        if decision.count > 1:
            return decision.memory, "NONE"
        # An updated memory has attributes of this class's own, so deja does not take this for a repeat of it.
        alike = (it for it in decision.recalled if it.kind == "fact" and it.text[:COMPARED] == text[:COMPARED])
        for held in filter(None, (self.deja.get(it.memory) for it in alike)):
            if _is_current(held) and held.text == text and _callers_attrs(held) == attrs:
                self.deja.forget(decision.memory)
                return _shown(held)["id"], "NONE"
        return decision.memory, "ADD"

    def _store(self, text: str, attrs: Json, time: Time | None) -> Decision:
        scope = next(attrs[name] for name in IDS if name in attrs)
        decision = self.deja.remember(text, scope=scope, source=SOURCE, attrs=attrs, time=time)
        # Under a masked id, a memory could be neither found nor deleted.
        if (ids := _in_attrs(attrs)) and (record := self.deja.get(decision.memory)):
            for name, value in ids.items():
                if record.attrs.get(name) != value:
                    self.deja.forget(record.id)
                    raise Refused(f"deja masks this {name} as a secret, and could not find it again; use a hash of it")
        return decision

    def _facts_in(self, turns: list[Json]) -> list[str]:
        """Has the extractor read the turns in a scope of their own, since its facts carry no metadata."""
        scope = f"mem0.{new_id()}"
        try:
            heard = self.deja.add_messages(turns, scope=scope)
        finally:
            facts = [card.text for card in self.deja.list(scope=scope, kind="fact", limit=None)]
            self.deja.forget(scope=scope)
        if heard.extraction_failed:
            raise Unavailable(f"nothing was stored, since the extractor failed: {heard.extraction_failed}")
        return facts[::-1]

    def _cards(self, ids: Mapping[str, str]) -> Iterator[Card]:
        """The facts that may have these ids, the newest first. Only a user's are all in one scope."""
        name, value = next(iter(ids.items()))
        where: Json = {"scope": value} if name == "user_id" else {"attr": f"{name}={value}"}
        return self.deja._cards(kind="fact", **where)

    def _records(self, cards: Iterable[Card]) -> Iterator[Record]:
        return filter(None, (self.deja.get(card.id) for card in cards))

    def _current(self, memory_id: str) -> Record | None:
        record = self.deja.get(memory_id)
        while record and record.superseded_by:
            record = self.deja.get(record.superseded_by)
        # The first version is history, and may have been forgotten for room.
        record = record or next(self._records(self.deja._cards(kind="fact", attr=f"{FIRST_ID}={memory_id}")), None)
        return record if record and record.kind == "fact" and not record.superseded_by else None

    def _existing(self, memory_id: str) -> Record:
        if record := self._current(memory_id):
            return record
        raise Refused(f"Memory with id {memory_id} not found")

    def _versions(self, current: Record) -> list[Record]:
        versions = [current]
        for version in versions:
            versions.extend(filter(None, (self.deja.get(earlier.memory) for earlier in version.replaced)))
        return versions[::-1]


class AsyncMemory:
    """`Memory` for asyncio. `sync` is the same memory, for code that blocks."""

    def __init__(self, path: StrPath | None = None, *, extract: bool = False, **options: Unpack[Options]) -> None:
        self.sync = Memory(path, extract=extract, **options)

    @classmethod
    def from_config(cls, config_dict: Mapping[str, Any]) -> Self:
        return cls(**_arguments(config_dict))

    def close(self) -> None:
        self.sync.close()

    async def __aenter__(self) -> Self:
        await asyncio.to_thread(self.sync.deja.open)
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.close)

    add = in_thread(Memory.add)
    import_all = in_thread(Memory.import_all)
    search = in_thread(Memory.search)
    get = in_thread(Memory.get)
    get_all = in_thread(Memory.get_all)
    update = in_thread(Memory.update)
    delete = in_thread(Memory.delete)
    delete_all = in_thread(Memory.delete_all)
    history = in_thread(Memory.history)
    reset = in_thread(Memory.reset)


def _usual_folder() -> Path:
    shared = Path(os.environ.get("XDG_DATA_HOME") or "~/.local/share")
    return Path(os.environ.get("DEJA_DATA_DIR") or shared / "deja")


def _arguments(config: Mapping[str, Any]) -> Json:
    if unused := sorted(set(config) - {"deja", "version"}):
        warnings.warn(f"deja does not use {', '.join(unused)}; its own arguments go under 'deja'", stacklevel=3)
    return dict(config.get("deja", {}))


def _ids(given: Mapping[str, Any]) -> dict[str, str]:
    if any(isinstance(given.get(name), dict | list) or given.get(name) == "*" for name in IDS):
        raise Refused("user_id, agent_id and run_id each take one id; ask once for each")
    ids = {name: str(given[name]).strip() for name in IDS if given.get(name) is not None}
    if not ids or not all(ids.values()):
        raise Refused("give at least one of user_id, agent_id and run_id, and none that is empty")
    return ids


def _in_attrs(given: Mapping[str, Any]) -> Json:
    """The ids that a memory is found by through its attributes. A user's is its scope."""
    return {name: given[name] for name in IDS if name != "user_id" and name in given}


def _is_current(card: Card) -> bool:
    return not card.superseded_by and card.standing != "archived"


def _callers_attrs(record: Record) -> Json:
    return {name: value for name, value in record.attrs.items() if name not in (FIRST_ID, CREATED)}


def _metadata(metadata: Mapping[str, Any] | None) -> Json:
    """As in Mem0, metadata cannot change whose a memory is."""
    return {name: value for name, value in (metadata or {}).items() if name not in (*IDS, FIRST_ID, CREATED)}


def _day(day: Day) -> str | None:
    return (date.fromisoformat(day) if isinstance(day, str) else day).isoformat()[:10] if day else None


def _turns(messages: Messages) -> list[Json]:
    if isinstance(messages, str):
        messages = {"role": "user", "content": messages}
    turns = []
    for message in [messages] if isinstance(messages, Mapping) else messages:
        if not isinstance(message, Mapping) or not message.get("role"):
            raise Refused("messages are a string, or dicts with 'role' and 'content'")
        content = message.get("content") or ""
        parts = content if isinstance(content, list) else [content]
        text = "\n".join(part.get("text", "") if isinstance(part, Mapping) else str(part) for part in parts)
        if text.strip() and message["role"] not in ("system", "developer"):
            turns.append({"role": message["role"], "name": message.get("name"), "content": text})
    return turns


def _speaker(turn: Json) -> Json:
    return {"role": turn["role"], **({"actor_id": turn["name"]} if turn["name"] else {})}


def _shown(record: Record) -> Json:
    attrs = dict(record.attrs)
    # A fact that was stored another way is its scope's as a user's. And a scope is never masked.
    attrs[next((name for name in IDS if name in attrs), "user_id")] = record.scope
    promoted = {name: value for name in PROMOTED if (value := attrs.pop(name, None)) is not None}
    return {
        "id": attrs.pop(FIRST_ID, record.id),
        "memory": record.text,
        "hash": hashlib.md5(record.text.encode(), usedforsecurity=False).hexdigest(),
        "created_at": attrs.pop(CREATED, record.first.isoformat()),
        "updated_at": record.first.isoformat(),
        "metadata": attrs or None,
        **promoted,
    }


def _results(found: Iterable[Json], wanted: Callable[[Json], bool], show_expired: bool, most: int) -> Json:
    if most < 0:
        raise Refused(f"top_k is from 0 up, and not {most}")
    today = datetime.now(UTC).date().isoformat()
    kept = (it for it in found if wanted(it) and (show_expired or str(it.get("expiration_date", today)) >= today))
    return {"results": [*itertools.islice(kept, most)]}


def _selection(filters: Mapping[str, Any] | None, **named: str | None) -> tuple[dict[str, str], Callable[[Json], bool]]:
    """Whose memories are asked for, and a test for the whole filter."""
    given = {**(filters or {}), **{name: value for name, value in named.items() if value is not None}}
    ids = _ids(given)
    test = _filter({**given, **ids})
    return ids, lambda shown: test({**shown, **(shown["metadata"] or {})})


def _filter(conditions: Mapping[str, Any]) -> Callable[[Json], bool]:
    tests = [_condition(name, wanted) for name, wanted in conditions.items()]
    return lambda fields: all(test(fields) for test in tests)


def _condition(name: str, wanted: Any) -> Callable[[Json], bool]:
    if name in ("AND", "OR", "NOT"):
        if not isinstance(wanted, list):
            raise Refused(f"{name} takes a list of conditions")
        tests = [*map(_filter, wanted)]
        combine = all if name == "AND" else any
        return lambda fields: combine(test(fields) for test in tests) != (name == "NOT")
    if wanted == "*":
        return lambda fields: name in fields
    operands = wanted if isinstance(wanted, dict) else {"in" if isinstance(wanted, list) else "eq": wanted}
    if unknown := set(operands) - set(OPERATORS):
        raise Refused(f"a filter has no operator {min(unknown)!r}; there are {', '.join(OPERATORS)}")
    return lambda fields: all(_holds(OPERATORS[it], fields.get(name), operand) for it, operand in operands.items())


def _holds(compare: Callable[[Any, Any], bool], value: Any, operand: Any) -> bool:
    try:
        return compare(value, operand)
    except (TypeError, AttributeError):  # It is missing, or of another type.
        return False
