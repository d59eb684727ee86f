"""HTTP to the service: kept-alive sockets, and trying again while it is away or overloaded."""

import atexit
import contextlib
import http.client
import json
import os
import ssl
import threading
import time
import weakref
from collections.abc import Callable, Mapping
from datetime import date, datetime
from typing import Any
from urllib.parse import urlencode, urlsplit

from .errors import DejaError, Refused, Unavailable, error_for
from .shared_store import Away, SharedStore

# Long enough for one process to close a store and another to open it.
PATIENCE_SECONDS = 30.0
RETRY_PAUSE_SECONDS = 0.05
# The service closes a connection after ten idle seconds.
IDLE_SECONDS = 5.0
SCHEMES: dict[str, type[http.client.HTTPConnection]] = {
    "http": http.client.HTTPConnection,
    "https": http.client.HTTPSConnection,
}


class Connection:
    """The way to one daemon or data directory. Any thread may use it, and so may a forked process."""

    def __init__(self, target: str | SharedStore, headers: Mapping[str, str], timeout: float) -> None:
        self._target = target
        self._headers = {"Content-Type": "application/json", **headers}
        self._timeout = timeout
        self._lock = threading.Lock()
        self._idle: list[tuple[float, http.client.HTTPConnection]] = []
        self._is_closed = False
        # A daemon that has never answered is likelier a wrong address than a restart.
        self._is_expected = isinstance(target, SharedStore)
        self.before_close: list[Callable[[], None]] = []
        if isinstance(target, str):
            self._connect(target)
        weakref.finalize(self, _release, target, self._idle).atexit = False
        _connections.add(self)

    def call(self, method: str, path: str, body: Any = None, **query: Any) -> Any:
        """The answer's JSON, or None if it has no body."""
        wanted = {name: as_parameter(value) for name, value in query.items() if value is not None}
        answer = self.send(method, f"{path}?{urlencode(wanted)}" if wanted else path, encode(body) if body else None)
        try:
            return json.loads(answer) if answer else None
        except ValueError:
            raise Unavailable(f"the answer to {path} is not from deja; check the address") from None

    def send(self, method: str, path: str, body: bytes | None = None) -> bytes:
        """The body of a successful answer. A request may be sent twice, so an input needs an id."""
        deadline = None
        while True:
            pause = RETRY_PAUSE_SECONDS
            try:
                response, answer = self._exchange(method, path, body)
            except Away as away:
                error: DejaError = Unavailable(str(away))
                if not self._is_expected:
                    raise error from None
            else:
                if response.status in (200, 204):
                    return answer
                error = _problem(response, answer)
                if response.status not in (429, 503):
                    raise error
                wait = response.getheader("Retry-After", "")
                pause = float(wait) if wait.isdecimal() else pause
            deadline = deadline or time.monotonic() + min(self._timeout, PATIENCE_SECONDS)
            if time.monotonic() + pause > deadline:
                raise error
            time.sleep(pause)

    def close(self) -> None:
        while self.before_close:
            self.before_close.pop()()
        with self._lock:
            self._is_closed = True
            _release(self._target, self._idle)

    def _exchange(self, method: str, path: str, body: bytes | None) -> tuple[http.client.HTTPResponse, bytes]:
        link = self._borrow()
        try:
            if link.sock is None:
                link.connect()
            # A body that is too large is refused before it has all been sent, and the answer says so.
            with contextlib.suppress(BrokenPipeError, ConnectionResetError, ssl.SSLEOFError):
                link.request(method, path, body, self._headers)
            response = link.getresponse()
            answer = response.read()
        except BaseException as error:
            link.close()
            where = f"{link.host}:{link.port}"
            if isinstance(error, TimeoutError):
                raise Unavailable(f"no answer from {where} in {self._timeout:g} s; timeout= allows longer") from None
            if isinstance(error, ssl.SSLCertVerificationError):
                raise Unavailable(f"{where}: {error.verify_message}; SSL_CERT_FILE names whom to trust") from None
            if isinstance(error, OSError | http.client.HTTPException):
                with self._lock:
                    _close_all(self._idle)
                raise Away(f"no answer from {where}: {error}; is `deja run` running there?") from None
            raise
        with self._lock:
            self._is_expected = True
            if response.will_close or self._is_closed:
                link.close()
            else:
                self._idle.append((time.monotonic(), link))
        return response, answer

    def _borrow(self) -> http.client.HTTPConnection:
        with self._lock:
            if self._is_closed:
                raise DejaError("this memory is closed; open another")
            if self._idle and time.monotonic() - self._idle[-1][0] < IDLE_SECONDS:
                return self._idle.pop()[1]
            _close_all(self._idle)
            # The owner is looked up for every new socket, since its old port may be another store's by now.
            return self._connect(self._target if isinstance(self._target, str) else self._target.url())

    def _connect(self, url: str) -> http.client.HTTPConnection:
        try:
            parts = urlsplit(url if "://" in url else f"http://{url}")
            if parts.scheme in SCHEMES and parts.hostname and not parts.path.strip("/") and not parts.username:
                return SCHEMES[parts.scheme](parts.netloc, timeout=self._timeout)
        except (ValueError, http.client.InvalidURL):
            pass
        raise Refused("url= is not an address such as http://127.0.0.1:7341; a token goes in token=")

    def _leave_to_parent(self) -> None:
        self._lock = threading.Lock()
        _close_all(self._idle)
        if isinstance(self._target, SharedStore):
            self._target.leave_to_parent()


def encode(body: Any, *, allow_nan: bool = False) -> bytes:
    """JSON in UTF-8. Limits count bytes, and escapes would double or treble the size of most scripts."""
    try:
        text = json.dumps(body, ensure_ascii=False, allow_nan=allow_nan, default=_as_json)
    except (TypeError, ValueError) as error:
        raise Refused(f"deja takes only what JSON can hold: {error}") from None
    # UTF-8 has no lone surrogates, and Python's escape for one is also JSON's.
    return text.encode(errors="backslashreplace")


def _as_json(value: Any) -> Any:
    if isinstance(value, datetime):
        # As everywhere in Python, a time without a zone is local.
        return value.astimezone().isoformat()
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"convert the {type(value).__name__} to a dict or a string")


def as_parameter(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(_as_json(value) if isinstance(value, date) else value)


def _problem(response: http.client.HTTPResponse, answer: bytes) -> DejaError:
    try:
        return error_for(response.status, json.loads(answer)["detail"])
    except (ValueError, KeyError, TypeError):
        return Unavailable(f"the answer ({response.status} {response.reason}) is not from deja; check the address")


def _close_all(idle: list[tuple[float, http.client.HTTPConnection]]) -> None:
    while idle:
        idle.pop()[1].close()


def _release(target: str | SharedStore, idle: list[tuple[float, http.client.HTTPConnection]]) -> None:
    _close_all(idle)
    if isinstance(target, SharedStore):
        target.close()


_connections = weakref.WeakSet[Connection]()


@atexit.register
def _close_at_exit() -> None:
    # What is still to be sent goes first, while the child that serves it is there.
    for connection in sorted(_connections, key=lambda connection: not connection.before_close):
        connection.close()


def _after_fork() -> None:
    for connection in _connections:
        connection._leave_to_parent()


os.register_at_fork(after_in_child=_after_fork)
