"""Serves a function as an agent, which deja asks what to do. docs/agents.md has the protocol."""

import asyncio
import contextlib
import inspect
import json
import logging
import threading
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NotRequired, Self, TypedDict

from .connection import encode
from .results import Decision, Incident, Recalled, Severity, parse

log = logging.getLogger("deja")

# Far above what the runtime's own limits let a situation hold.
MAX_SITUATION_BYTES = 16 << 20


@dataclass(frozen=True, kw_only=True)
class Observation:
    """The input that an agent is asked about."""

    id: str
    type: str
    time: datetime
    source: str
    subject: str
    scope: str
    headline: str
    text: str
    attrs: dict[str, Any]
    severity: Severity


@dataclass(frozen=True, kw_only=True)
class Slot:
    """An item of working memory."""

    memory: str
    text: str
    count: int
    salience: float
    pinned: bool


@dataclass(frozen=True, kw_only=True)
class Step:
    """An action that was carried out."""

    action: str
    args: dict[str, Any]
    ok: bool
    output: str
    declined: bool = False


@dataclass(frozen=True, kw_only=True)
class Goal:
    """What an agent is working towards."""

    title: str
    prompt: str
    recalled: list[Recalled]
    steps: list[Step]
    steps_left: int


@dataclass(frozen=True, kw_only=True)
class Offer:
    """An action that the agent may call."""

    name: str
    description: str
    arguments: dict[str, str]
    needs_approval: bool


@dataclass(frozen=True, kw_only=True)
class Situation:
    """What an agent is handed."""

    input: Observation
    decision: Decision
    incident: Incident | None = None
    working_memory: list[Slot] = field(default_factory=list)
    goal: Goal | None = None
    result: Step | None = None
    actions: list[Offer] = field(default_factory=list)


class Call(TypedDict):
    name: str
    args: NotRequired[dict[str, Any]]


class Timer(TypedDict):
    after: str
    text: str


class Answer(TypedDict, total=False):
    """What an agent answers."""

    actions: list[Call]
    timer: Timer
    goal: str
    done: str
    failed: str
    used: list[str]
    remember: list[str]
    pin: list[str]
    unpin: list[str]
    notify: bool
    tokens: int


Act = Callable[[Situation], Answer | Coroutine[Any, Any, Answer | None] | None]


class Agent:
    """Serves `act` on a loopback port, in threads, until it is closed. `actions` are those that it may call.

    `act` is called for several scopes at once. If it raises, deja asks again, and then records a dead letter.
    An `async def` always runs on one event loop, the agent's own, so its calls may share a client or a lock.
    """

    def __init__(self, act: Act, *, name: str = "python", actions: Sequence[str] = (), port: int = 0) -> None:
        self._server = _Server(act, port)
        self.url = f"http://127.0.0.1:{self._server.server_port}/"
        self.settings: dict[str, Any] = {
            "act.agent": name,
            f"agents.{name}.url": self.url,
            f"agents.{name}.actions": [*actions],
        }
        """For `Memory(path, settings=…)`: they have deja ask this agent about every surfaced event."""
        self._thread = threading.Thread(target=self._server.serve_forever, name="deja-agent", daemon=True)
        self._thread.start()

    def wait(self) -> None:
        """Blocks until it is closed, for a program that is only an agent."""
        self._thread.join()

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()
        self._server.coroutines.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class _EventLoop(threading.Thread):
    """Runs coroutines for other threads. Stopping it cancels those that are under way."""

    def __init__(self) -> None:
        super().__init__(name="deja-agent-loop", daemon=True)
        self._loop = asyncio.new_event_loop()
        self._is_stopping = False
        self.start()

    def run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop):
            self._loop.run_forever()

    def result_of(self, coroutine: Coroutine[Any, Any, Answer | None]) -> Answer | None:
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    def stop(self) -> None:
        if not self._is_stopping:
            self._is_stopping = True
            self._loop.call_soon_threadsafe(self._loop.stop)


class _Server(ThreadingHTTPServer):
    # deja asks about up to 64 scopes at once.
    request_queue_size = 128

    def __init__(self, act: Act, port: int) -> None:
        super().__init__(("127.0.0.1", port), _Request)
        self.act = act
        self.coroutines = _EventLoop()


class _Request(BaseHTTPRequestHandler):
    server: _Server
    timeout = 30

    def do_POST(self) -> None:
        # A web page can post to loopback, but its browser then names it.
        if "Origin" in self.headers:
            return self._reply(403, b"an agent does not answer web pages")
        try:
            length = int(self.headers.get("Content-Length", ""))
            if not 0 <= length <= MAX_SITUATION_BYTES:
                raise ValueError(f"it has {length} bytes")
            situation = parse(Situation, json.loads(self.rfile.read(length)) or {})
        except (ValueError, TypeError) as error:
            return self._reply(400, f"this is no situation: {error}".encode())
        try:
            answer = self.server.act(situation)
            body = encode((self.server.coroutines.result_of(answer) if inspect.iscoroutine(answer) else answer) or {})
        except Exception as error:
            log.exception("the agent failed on input %s", situation.input.id)
            return self._reply(500, repr(error).encode())
        self._reply(200, body)

    def _reply(self, status: int, body: bytes) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "application/json" if status == 200 else "text/plain")
        self.send_header("Content-Length", str(len(body)))
        # deja hangs up when it stops or has waited too long, and reports that itself.
        with contextlib.suppress(ConnectionError):
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        log.debug(format, *args)
