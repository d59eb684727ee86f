"""A data directory that several processes use, as `deja mcp` shares one.

Whoever finds it free starts a `deja mcp` as a child, which opens the store and serves everyone on loopback. The child
exits when its standard input closes, so it does not outlive even a killed parent. The next caller then starts another.
"""

import collections
import contextlib
import fcntl
import json
import logging
import os
import subprocess
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from .binary import environment, find_binary
from .errors import Refused, Unavailable

log = logging.getLogger("deja")

# `deja mcp` answers once the store is open, by itself or by another.
GREETING = {
    "jsonrpc": "2.0",
    "id": 1,
    "method": "initialize",
    "params": {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "python", "version": "1"}},
}
# A stop writes a checkpoint and erases what was forgotten. Cutting it short loses nothing that was acknowledged.
STOP_SECONDS = 120
USAGE_STATUS = 2


class Away(Exception):
    """No one answers for the store just now, which may pass."""


@dataclass(frozen=True)
class Owner:
    """The process that has a store, as its `LOCK` file tells."""

    pid: str
    url: str
    is_daemon: bool

    @classmethod
    def of(cls, folder: Path) -> "Owner | None":
        try:
            with open(folder / "LOCK") as lock:
                try:
                    fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
                    # Closing is not enough if another thread has just forked.
                    fcntl.flock(lock, fcntl.LOCK_UN)
                    return None
                except BlockingIOError:
                    lines = lock.read().splitlines()
        except OSError:
            return None
        return cls(lines[0], lines[1], is_daemon=len(lines) == 2) if len(lines) >= 2 else None


class Child:
    """A `deja mcp` of this process."""

    def __init__(self, arguments: list[str]) -> None:
        binary = find_binary()
        pipe = subprocess.PIPE
        try:
            # In a group of its own, Ctrl-C leaves it running for the program's clean-up.
            self.process = subprocess.Popen(
                [binary, "mcp", *arguments],
                bufsize=0,
                stdin=pipe,
                stdout=pipe,
                stderr=pipe,
                env=environment(),
                process_group=0,
            )
        except OSError as error:
            raise Unavailable(f"cannot run {binary}: {error.strerror}; DEJA_BINARY names another") from None
        assert self.process.stdin and self.process.stdout and self.process.stderr
        self._pipes: tuple[IO[bytes], ...] = (self.process.stdin, self.process.stdout, self.process.stderr)
        self._complaints = collections.deque[str](maxlen=20)
        self._relay = threading.Thread(target=self._relay_log, name="deja-log", daemon=True)
        self._relay.start()

    def wait_until_ready(self) -> None:
        """It has no time limit, since the first start fetches the model."""
        stdin, stdout, _ = self._pipes
        with contextlib.suppress(BrokenPipeError):
            stdin.write(json.dumps(GREETING).encode() + b"\n")
        if stdout.readline():
            return
        status = self.process.wait()
        self._relay.join()
        reason = "\n".join(self._complaints).removeprefix("deja: ") or f"deja exited with status {status}"
        raise Refused(reason) if status == USAGE_STATUS else Unavailable(reason)

    def stop(self) -> None:
        self.process.terminate()
        try:
            self.process.wait(STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
        # The garbage collector may have called this on any thread.
        if threading.current_thread() is not self._relay:
            self._relay.join(timeout=1)
        self.let_go()

    def let_go(self) -> None:
        for pipe in self._pipes:
            pipe.close()

    def _relay_log(self) -> None:
        with contextlib.suppress(ValueError, OSError):  # The pipe was closed under it.
            for line in self._pipes[2]:
                try:
                    entry = json.loads(line)
                    level = logging.getLevelNamesMapping().get(entry.pop("level"), logging.DEBUG)
                    message = entry.pop("message", "")
                    fields = "".join(f" {name}={value}" for name, value in entry.items() if name != "timestamp")
                    log.log(level, "%s%s", message, fields)
                except (ValueError, KeyError, TypeError, AttributeError):
                    self._complaints.append(line.decode(errors="replace").rstrip())


class SharedStore:
    """Says where a data directory is served, and has it served if it is not."""

    def __init__(self, path: Path, config: Path | None, settings: Mapping[str, Any]) -> None:
        self._path = path
        self._arguments = [f"--data-dir={path}", *([f"--config={config}"] if config else [])]
        for key, value in {"log.level": "warn", **settings, "log.format": "json"}.items():
            try:
                self._arguments.append(f"--set={key}={json.dumps(value, ensure_ascii=False, default=os.fspath)}")
            except TypeError:
                raise Refused(f"write the setting {key} as in deja.toml: a string, a number or a list") from None
        self._child: Child | None = None
        self._is_daemons = False

    def url(self) -> str:
        owner = Owner.of(self._path)
        # Taking the store from under a daemon would keep it from starting again.
        if owner is None and self._is_daemons:
            raise Away(f"the daemon that had {self._path} has stopped; start `deja run` again")
        owner = owner or self._start()
        self._is_daemons = owner.is_daemon
        return owner.url

    def close(self) -> None:
        child, self._child = self._child, None
        if child:
            child.stop()

    def leave_to_parent(self) -> None:
        """After a fork. A copy of the child's standard input would keep it running."""
        child, self._child = self._child, None
        if child:
            child.let_go()
            child.process.poll()  # Finds that it is not this process's child, and stops caring.

    def _start(self) -> Owner:
        self.close()
        child = self._child = Child(self._arguments)
        try:
            child.wait_until_ready()
        except BaseException:
            self.close()
            raise
        owner = Owner.of(self._path)
        if owner is None or owner.pid != str(child.process.pid):
            self.close()
        if owner is None:
            raise Away(f"{self._path} is between owners")
        return owner
