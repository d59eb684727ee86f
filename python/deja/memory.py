"""`Memory`: each method is one of the service's routes."""

import builtins
import itertools
import os
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Any, Literal, Self, TypedDict, Unpack
from urllib.parse import quote

from .connection import Connection, as_parameter
from .errors import NotFound, Refused
from .results import Card, Context, Decision, Heard, Incident, Kind, KnownFix, Recall, Recalled, Receipt, Record, parse
from .shared_store import SharedStore
from .threads import in_thread

SOURCE = "python"
# The most that the service puts on a page.
PAGE = 500

StrPath = str | os.PathLike[str]
# A datetime, a date, RFC 3339 or Unix time.
Time = date | str | float
# The id of an input or a memory, or {"source": …, "id": …}.
Reference = str | Mapping[str, str]
References = Reference | Iterable[Reference]


class Options(TypedDict, total=False):
    """The keyword arguments of `Memory`, for the classes that open one."""

    url: str | None
    token: str | None
    tenant: str | None
    config: StrPath | None
    settings: Mapping[str, Any] | None
    timeout: float


class Memory:
    """The store in the folder `path`, which any number of processes may open, or the daemon at `url`.

    `config` is a TOML file and `settings` maps keys such as `"memory.max_items"` to values; both hold while this
    process is the one that has the store. `token` defaults to `DEJA_TOKEN`. `timeout` is in seconds.
    """

    def __init__(
        self,
        path: StrPath | None = None,
        *,
        url: str | None = None,
        token: str | None = None,
        tenant: str | None = None,
        config: StrPath | None = None,
        settings: Mapping[str, Any] | None = None,
        timeout: float = 60,
    ) -> None:
        target: str | SharedStore
        if path and url is None:
            if "://" in os.fspath(path):
                raise Refused("a daemon's address goes in url=, as Memory(url='http://127.0.0.1:7341')")
            if tenant:
                raise Refused("tenant= needs url=; without a daemon, give each tenant a folder of its own")
            target = SharedStore(_absolute(path), _absolute(config) if config else None, settings or {})
        elif url and path is None:
            if config or settings:
                raise Refused("config= and settings= need a path; a daemon takes its own from `deja run`")
            target = url
        else:
            raise Refused("give either a folder, as Memory('path/to/store'), or a daemon, as Memory(url=…)")
        token = (token or os.environ.get("DEJA_TOKEN", "")).strip()
        if not (token.isascii() and token.isprintable()):
            raise Refused("that is not a token; `deja token` makes one")
        headers = _given({"Authorization": f"Bearer {token}" if token else None, "Deja-Tenant": tenant})
        self._connection = Connection(target, headers, timeout)

    def open(self) -> None:
        """Starts or reaches deja now. Otherwise the first call does."""
        self._connection.send("GET", "/healthz")

    def close(self) -> None:
        """Stops the process that this started, if it did. Others who use the store take it over."""
        self._connection.close()

    def __enter__(self) -> Self:
        self.open()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def remember(
        self,
        text: str,
        *,
        scope: str = "",
        key: str | None = None,
        replaces: References = (),
        always: bool = False,
        title: str | None = None,
        subject: str | None = None,
        attrs: Mapping[str, Any] | None = None,
        source: str = SOURCE,
        id: str | None = None,
        time: Time | None = None,
    ) -> Decision:
        """Stores a fact. It replaces the one with its `key`; with `always`, it is in every context of its scope."""
        fact = {"type": "deja.fact", "key": key, "replaces": _listed(replaces), "always": always}
        about = {"scope": scope, "subject": subject, "attrs": attrs, "source": source, "id": id, "time": time}
        return self._take({"text": text, "title": title, **fact, **about})

    def observe(
        self,
        text: str,
        *,
        scope: str = "",
        title: str | None = None,
        subject: str | None = None,
        attrs: Mapping[str, Any] | None = None,
        used: References = (),
        resolves: Reference | None = None,
        source: str = SOURCE,
        id: str | None = None,
        time: Time | None = None,
    ) -> Decision:
        """Reports an event, and says whether it is new and what helped before."""
        about = {"scope": scope, "subject": subject, "attrs": attrs, "source": source, "id": id, "time": time}
        return self._take({"text": text, "title": title, "used": _listed(used), "resolves": resolves, **about})

    def recall(
        self,
        text: str,
        *,
        scope: str | Sequence[str] = "",
        limit: int = 10,
        source: str | None = None,
        subject: str | None = None,
        attrs: Mapping[str, Any] | None = None,
        since: Time | None = None,
        until: Time | None = None,
        as_of: Time | None = None,
    ) -> Recall:
        """Searches one scope, or up to 16. The answer is empty when nothing is relevant."""
        if not scope and not isinstance(scope, str):
            raise Refused('name at least one scope; the shared one is ""')
        where = {"scope": scope} if isinstance(scope, str) else {"scopes": [*scope]}
        conditions = _given({"source": source, "subject": subject, "attrs": attrs, "since": since, "until": until})
        query = {"text": text, "source": SOURCE, "limit": limit, "filter": conditions, "as_of": as_of, **where}
        answer = self._connection.call("POST", "/v1/recall", _given(query))
        recalled = [parse(Recalled, memory) for memory in answer["recalled"]]
        return Recall(recalled, answer["id"], parse(KnownFix, answer.get("fix")))

    def feedback(
        self,
        about: Reference | None = None,
        *,
        helped: References = (),
        misled: References = (),
        withdrawn: References = (),
        note: str | None = None,
        scope: str = "",
    ) -> Receipt:
        """Says what helped with the event or query `about`, and in `note` what fixed it."""
        verdicts = {"helped": _listed(helped), "misled": _listed(misled), "withdrawn": _listed(withdrawn)}
        body = _given({"about": about, "note": note, "scope": scope, **verdicts})
        return parse(Receipt, self._connection.call("POST", "/v1/feedback", body))

    def context(self, task: str = "", *, scope: str = "", max_tokens: int | None = None) -> Context:
        """What to know before a task, as text for a prompt. Without a task, the scope's profile."""
        body = _given({"text": task, "scope": scope, "max_tokens": max_tokens})
        return parse(Context, self._connection.call("POST", "/v1/context", body))

    def add_messages(
        self, messages: Iterable[Mapping[str, Any]], *, scope: str = "", conversation: str = "", extract: bool = True
    ) -> Heard:
        """Stores the turns of a chat, each with `role` and `content`. Send only new turns, or give each an `id`."""
        turns = []
        for message in messages:
            if not isinstance(message, Mapping):
                raise Refused("messages are a list of dicts, as [{'role': 'user', 'content': 'Hello'}]")
            turns.append({**message, "id": message.get("id") or new_id()})
        body = {"messages": turns, "scope": scope, "conversation": conversation, "extract": extract}
        return parse(Heard, self._connection.call("POST", "/v1/messages", body))

    def get(self, memory: str) -> Record | None:
        """The memory with this id, or None if it is gone."""
        try:
            return parse(Record, self._connection.call("GET", _path_of(memory)))
        except NotFound as error:
            _raise_if_about_tenant(error)
            return None

    def list(
        self,
        *,
        scope: str | None = None,
        kind: Kind | None = None,
        source: str | None = None,
        subject: str | None = None,
        since: Time | None = None,
        until: Time | None = None,
        limit: int | None = 50,
    ) -> builtins.list[Card]:
        """Memories, the newest first, replaced facts included. `scope=None` is every scope, and `limit=None` all."""
        wanted = {"scope": scope, "kind": kind, "source": source, "subject": subject, "since": since, "until": until}
        return [*itertools.islice(self._cards(min(limit or PAGE, PAGE), **wanted), limit)]

    def forget(
        self,
        memory: str | None = None,
        *,
        scope: str | None = None,
        source: str | None = None,
        subject: str | None = None,
        attrs: Mapping[str, str | float] | None = None,
        since: Time | None = None,
        until: Time | None = None,
        everything: bool = False,
        dry_run: bool = False,
    ) -> int:
        """Forgets one memory by its id, or all that match. Returns how many that was, or would be."""
        conditions = _given({"source": source, "subject": subject, "attrs": attrs, "since": since, "until": until})
        if memory is None:
            body = _given(
                {"scope": scope, "filter": _spelled(conditions), "everything": everything, "dry_run": dry_run}
            )
            return int(self._connection.call("POST", "/v1/forget", body)["memories"])
        if conditions or everything or scope is not None:
            raise Refused("give either a memory's id or conditions")
        try:
            self._connection.call("GET" if dry_run else "DELETE", _path_of(memory))
        except NotFound as error:
            _raise_if_about_tenant(error)
            return 0
        return 1

    def incidents(
        self, *, scope: str | None = None, state: Literal["open", "closed"] | None = None, limit: int | None = None
    ) -> builtins.list[Incident]:
        """Incidents, the latest first."""
        answer = self._connection.call("GET", "/v1/incidents", scope=scope, state=state, limit=limit)
        return [parse(Incident, incident) for incident in answer["incidents"]]

    def _take(self, input: Mapping[str, Any]) -> Decision:
        body = _given({**input, "id": input.get("id") or new_id()})
        try:
            return parse(Decision, self._connection.call("POST", "/v1/events", body)["decisions"][0])
        except Refused as error:
            raise Refused(str(error).removeprefix("item 0: ")) from None

    def _cards(self, page_size: int = PAGE, **wanted: Any) -> Iterator[Card]:
        after = None
        while True:
            page = self._connection.call("GET", "/v1/memories", limit=page_size, after=after, **wanted)
            yield from (parse(Card, card) for card in page["memories"])
            if not (after := page["next"]):
                return

    def _search(self, text: str, scopes: Sequence[str], **query: Any) -> builtins.list[Recalled]:
        """`recall`, for any number of scopes."""
        groups = (scopes[start : start + 16] for start in range(0, len(scopes), 16))
        recalled = [memory for group in groups for memory in self.recall(text, scope=group, **query)]
        return sorted(recalled, key=lambda memory: -memory.score)


class AsyncMemory:
    """`Memory` for asyncio. `sync` is the same memory, for code that blocks."""

    def __init__(self, path: StrPath | None = None, **options: Unpack[Options]) -> None:
        self.sync = Memory(path, **options)

    async def __aenter__(self) -> Self:
        await self.open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    open = in_thread(Memory.open)
    close = in_thread(Memory.close)
    remember = in_thread(Memory.remember)
    observe = in_thread(Memory.observe)
    recall = in_thread(Memory.recall)
    feedback = in_thread(Memory.feedback)
    context = in_thread(Memory.context)
    add_messages = in_thread(Memory.add_messages)
    get = in_thread(Memory.get)
    list = in_thread(Memory.list)
    forget = in_thread(Memory.forget)
    incidents = in_thread(Memory.incidents)


def new_id() -> str:
    """An id for an input that may be sent twice, so that it counts once."""
    return f"py-{uuid.uuid4().hex}"


def _absolute(path: StrPath) -> Path:
    return Path(path).expanduser().absolute()


def _given(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _spelled(value: Any) -> Any:
    """With numbers and booleans as text, which is all that the filter of /v1/forget takes."""
    if isinstance(value, Mapping):
        return {name: _spelled(inner) for name, inner in value.items()}
    return as_parameter(value) if isinstance(value, int | float) else value


def _listed(references: References) -> list[Reference]:
    return [references] if isinstance(references, str | Mapping) else [*references]


def _path_of(memory: str) -> str:
    return f"/v1/memories/{quote(memory, safe='')}"


def _raise_if_about_tenant(error: NotFound) -> None:
    """A mistyped tenant must not pass for a memory that is gone."""
    if str(error).startswith("there is no tenant"):
        raise error
