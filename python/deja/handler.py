"""A `logging.Handler` that reports records as events."""

import logging
import os
import queue
import sys
import threading
from typing import Any

from .errors import DejaError
from .memory import AsyncMemory, Memory, new_id

# With JSON's escapes, a full batch of the longest records stays under the service's 16 MiB.
MAX_BATCH = 64
MAX_CHARACTERS = 16_000
MAX_WAITING = 10_000
# A program's exit waits this long for what is still to be sent.
FLUSH_SECONDS = 30
LEVELS = [
    (logging.CRITICAL, "critical"),
    (logging.ERROR, "error"),
    (logging.WARNING, "warning"),
    (logging.INFO, "info"),
]


class LogHandler(logging.Handler):
    """Sends records from a thread of its own, so logging never waits for deja, and never raises.

    The logger's name is the event's subject. `dropped` counts the records that deja did not get.
    """

    def __init__(
        self, memory: Memory | AsyncMemory, level: int | str = logging.NOTSET, *, scope: str = "", source: str = "log"
    ) -> None:
        super().__init__(level)
        self.dropped = 0
        self._connection = (memory.sync if isinstance(memory, AsyncMemory) else memory)._connection
        self._origin = {"scope": scope, "source": source}
        self._sender: _Sender | None = None
        self._is_finished = False
        self._connection.before_close.append(self._finish)
        # deja's own log is never its input.
        self.addFilter(lambda record: record.name != "deja")

    def emit(self, record: logging.LogRecord) -> None:
        try:
            event = self._event(record)
            if not event["text"].strip():
                return
            sender = self._running_sender()
            if not sender and not self._is_finished:
                sender = self._sender = _Sender(self)
            if not (sender and sender.offer(event)):
                self.dropped += 1
        except Exception:  # noqa: BLE001 - a handler reports its failures, and never raises them
            self.handleError(record)

    def flush(self) -> None:
        """Waits until what has been logged is stored or dropped."""
        if sender := self._running_sender():
            sender.wait()

    def close(self) -> None:
        """Flushes, and stops the thread until the next record.

        `logging.config.dictConfig`, which Uvicorn and Django call, closes every handler and leaves the root's in use.
        """
        self.acquire()
        try:
            sender = self._running_sender()
            self._sender = None
        finally:
            self.release()
        if sender:
            sender.wait()
            sender.stop()
        super().close()

    def _finish(self) -> None:
        """The memory is about to close."""
        self._is_finished = True
        self.close()

    def _running_sender(self) -> "_Sender | None":
        sender = self._sender
        # A forked process has no copy of the thread.
        return sender if sender and sender.pid == os.getpid() else None

    def _event(self, record: logging.LogRecord) -> dict[str, Any]:
        text = self.format(record)
        if len(text) > MAX_CHARACTERS:
            # A traceback's end says the most.
            text = f"{text[: MAX_CHARACTERS // 2]}\n…\n{text[-MAX_CHARACTERS // 2 :]}"
        level = next((name for least, name in LEVELS if record.levelno >= least), "debug")
        about = {"id": new_id(), "time": round(record.created, 3), "subject": record.name, **self._origin}
        return {"text": text, "attrs": {"level": level}, **about}


class _Sender(threading.Thread):
    """Sends events in batches. Of an outage, it reports only the start."""

    def __init__(self, handler: LogHandler) -> None:
        super().__init__(name="deja-handler", daemon=True)
        self.pid = os.getpid()
        self._handler = handler
        self._waiting = queue.SimpleQueue[dict[str, Any] | threading.Event | None]()
        self._is_failing = False
        self.start()

    def offer(self, event: dict[str, Any]) -> bool:
        has_room = self._waiting.qsize() < MAX_WAITING
        if has_room:
            self._waiting.put(event)
        return has_room

    def wait(self) -> None:
        sent = threading.Event()
        self._waiting.put(sent)
        sent.wait(FLUSH_SECONDS)

    def stop(self) -> None:
        self._waiting.put(None)

    def run(self) -> None:
        while True:
            batch = [self._waiting.get()]
            while len(batch) < MAX_BATCH and not self._waiting.empty():
                batch.append(self._waiting.get())
            if events := [item for item in batch if isinstance(item, dict)]:
                self._send(events)
            for item in batch:
                if isinstance(item, threading.Event):
                    item.set()
            if None in batch:
                return

    def _send(self, events: list[dict[str, Any]]) -> None:
        try:
            refused = self._handler._connection.call("POST", "/v1/events", events).get("refused", [])
            lost, reason = len(refused), refused[0]["detail"] if refused else ""
        except DejaError as error:
            lost, reason = len(events), str(error)
        self._handler.dropped += lost
        if lost and not self._is_failing and logging.raiseExceptions:
            print(f"deja: log records are being dropped: {reason}", file=sys.stderr)
        self._is_failing = lost > 0
