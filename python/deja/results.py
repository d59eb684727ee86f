"""The service's answers as types. docs/reference.md says what each field means."""

import dataclasses
import functools
import types
import typing
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, TypeVar

Kind = Literal["event", "fact", "fix", "episode", "summary"]
Severity = Literal["debug", "info", "warning", "error", "critical"]
T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Excerpt:
    """A memory that another one refers to."""

    memory: str
    text: str


@dataclass(frozen=True, kw_only=True)
class KnownFix:
    """What fixed this same problem before."""

    text: str
    memory: str
    recorded_on: str = ""
    event: str | None = None


@dataclass(frozen=True, kw_only=True)
class Recalled:
    """A memory that was brought to mind. `text` is its first 1,000 bytes; `Memory.get` has it whole."""

    memory: str
    text: str
    score: float
    kind: Kind
    standing: str
    source: str
    time: datetime
    events: list[str] = field(default_factory=list)
    fixes: list[str] = field(default_factory=list)
    replaces: list[str] = field(default_factory=list)
    outdated_by: str | None = None
    latest: str | None = None
    scope: str | None = None


class Recall(list[Recalled]):
    """What a query recalled, best first. Feedback names the query by `id`."""

    def __init__(self, recalled: Iterable[Recalled], id: str, fix: KnownFix | None) -> None:
        super().__init__(recalled)
        self.id = id
        self.fix = fix


@dataclass(frozen=True, kw_only=True)
class Decision:
    """What became of an event or a fact."""

    id: str
    verdict: Literal["new", "related", "repeat", "update"]
    action: Literal["suppress", "note", "surface", "escalate"]
    memory: str = ""
    count: int = 0
    reason: str | None = None
    evidence: str | None = None
    fix: KnownFix | None = None
    similar: str | None = None
    incident: str | None = None
    notify: bool = False
    recalled: list[Recalled] = field(default_factory=list)
    replaced: list[Excerpt] = field(default_factory=list)
    outdates: list[Excerpt] = field(default_factory=list)
    effects: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Receipt:
    """What feedback changed. `note` is the memory that holds the note."""

    credited: int
    withdrawn: int
    forgotten: int
    unknown: list[str]
    note: str | None = None


@dataclass(frozen=True, kw_only=True)
class Context:
    """Text for a prompt, and the memories that it quotes. Feedback names it by `query`."""

    text: str
    tokens: int
    memories: list[str]
    rules_left_out: int
    query: str | None = None

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True, kw_only=True)
class Refusal:
    """An item of a batch that was not taken in."""

    index: int
    detail: str


@dataclass(frozen=True, kw_only=True)
class Heard:
    """What became of a conversation: a decision for each turn, and for each fact that an extractor found."""

    decisions: list[Decision]
    facts: list[Decision]
    refused: list[Refusal] = field(default_factory=list)
    extraction_failed: str | None = None


@dataclass(frozen=True, kw_only=True)
class Card:
    """A memory as a row of a list. `text` is the first 1,000 bytes of its latest wording."""

    id: str
    kind: Kind
    text: str
    source: str
    subject: str
    scope: str
    severity: Severity
    count: int
    first: datetime
    last: datetime
    standing: str
    pinned: bool
    resolved: bool
    always: bool
    key: str | None = None
    superseded_by: str | None = None
    outdated_by: str | None = None
    replaced: list[Excerpt] = field(default_factory=list)
    outdates: list[Excerpt] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Note:
    """A note on what fixed something."""

    id: str
    text: str
    time: datetime
    helped: int
    failed: int


@dataclass(frozen=True, kw_only=True)
class Media:
    """An image or file that a memory holds."""

    sha256: str
    name: str
    caption: str
    bytes: int


@dataclass(frozen=True, kw_only=True)
class Record(Card):
    """A memory in full. `text` is the whole of its first wording."""

    title: str
    attrs: dict[str, Any]
    events: list[str]
    fixes: list[Note]
    media: list[Media]
    strength: float
    helped: int
    misled: int


@dataclass(frozen=True, kw_only=True)
class Incident:
    """Events that belong together."""

    id: str
    title: str
    state: Literal["open", "closed"]
    scope: str
    sources: list[str]
    subjects: list[str]
    severity: Severity
    count: int
    opened: datetime
    last: datetime
    closed: datetime | None = None
    fix: KnownFix | None = None
    note: str | None = None


_hints = functools.cache(typing.get_type_hints)


def parse(kind: type[T], value: Any) -> T:
    """Reads JSON as one of these types. Fields that a later deja adds are passed over."""
    return typing.cast(T, _parse(kind, value))


def _parse(kind: Any, value: Any) -> Any:
    origin = typing.get_origin(kind)
    if value is None:
        return None
    if origin in (types.UnionType, typing.Union):
        return _parse(typing.get_args(kind)[0], value)
    if origin is list:
        return [_parse(typing.get_args(kind)[0], item) for item in value]
    if kind is datetime:
        return datetime.fromisoformat(value)
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        return kind(**{name: _parse(hint, value[name]) for name, hint in _hints(kind).items() if name in value})
    return value
