"""Starts deja, brokers and peers for the benchmarks, and reads what they cost."""

from __future__ import annotations

import argparse
import http.client
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import streams

# A cache of vectors would hide the model's cost.
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.endswith("_CACHE")}


@dataclass
class Cost:
    seconds: float
    peak_mb: float


@dataclass
class Rig:
    options: argparse.Namespace
    # What takes long to make is kept here, and may be used again by a later run.
    scratch: Path

    @property
    def rounds(self) -> range:
        return range(self.options.rounds)

    @property
    def decisions(self) -> Path:
        """What the latest measured command printed."""
        return self.scratch / "decisions"

    def made(self, name: str, make: Callable[[Path], object]) -> Path:
        path = self.scratch / name
        if not path.exists():
            draft = self.scratch / f"draft-{name}"
            shutil.rmtree(draft, ignore_errors=True)
            make(draft)
            draft.rename(path)
        return path

    @contextmanager
    def store(self, copy_of: Path | None = None) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            if copy_of:
                shutil.copytree(copy_of, folder, dirs_exist_ok=True)
                os.sync()
            yield Path(folder)

    def measure(self, command: Sequence[str | Path]) -> Cost:
        """From start to exit, with the decisions written to a file."""
        # A child of this process would start with this one's peak as its own.
        peak = self.scratch / "peak"
        with self.decisions.open("wb") as out:
            started = time.monotonic()
            process = subprocess.run(["time", "-f%M", "-o", peak, *command], stdout=out, env=ENVIRONMENT, check=False)
        if process.returncode:
            sys.exit(f"{command} ended with status {process.returncode}")
        return Cost(time.monotonic() - started, int(peak.read_text()) * 1024 / 1e6)

    def command(self, verb: str, store: Path, *settings: str) -> list[str | Path]:
        return [self.options.deja, verb, "--data-dir", store, *(f"--set={setting}" for setting in settings)]

    def replay(self, stream: Path, *settings: str, on: Path | None = None) -> Cost:
        with self.store(on) as store:
            return self.measure([*self.command("replay", store, *settings), stream])

    def peer(self, name: str, stream: Path) -> Cost:
        return self.measure([sys.executable, "-B", streams.tool(self.options, "peer"), name, stream])

    @contextmanager
    def daemon(self, store: Path, *settings: str, under: Sequence[str] = ()) -> Iterator[Daemon]:
        """A ready `deja run`, which gets SIGKILL at the end."""
        port = free_port()
        command = [*under, *self.command("run", store, f"http.listen=127.0.0.1:{port}", "log.level=warn", *settings)]
        started = time.monotonic()
        with subprocess.Popen(command, env=ENVIRONMENT, start_new_session=True) as process:
            try:
                daemon = Daemon(process.pid, port)
                while not daemon.is_ready():
                    if process.poll() is not None:
                        sys.exit(f"deja ended with status {process.returncode}")
                    time.sleep(0.01)
                daemon.ready_seconds = time.monotonic() - started
                yield daemon
            finally:
                if process.poll() is None:
                    os.killpg(process.pid, 9)


class Client:
    """One connection that is kept open."""

    def __init__(self, port: int) -> None:
        self.port = port
        self.connection = http.client.HTTPConnection("127.0.0.1", port)

    def send(self, path: str, body: bytes | None = None) -> tuple[int, bytes]:
        try:
            self.connection.request("GET" if body is None else "POST", path, body, {"content-type": "application/json"})
            response = self.connection.getresponse()
            return response.status, response.read()
        except OSError:
            self.connection.close()
            return 0, b""

    def ask(self, path: str, body: object = None) -> Any:
        encoded = None if body is None else json.dumps(body).encode()
        status, answer = self.send(path, encoded)
        if status == 0:  # deja closes a connection that has been idle
            status, answer = self.send(path, encoded)
        if status != 200:
            sys.exit(f"{path} answered {status}: {answer!r}")
        return json.loads(answer)


class Daemon(Client):
    def __init__(self, pid: int, port: int) -> None:
        super().__init__(port)
        self.pid, self.ready_seconds = pid, 0.0

    def is_ready(self) -> bool:
        return self.send("/readyz")[0] == 200

    def wait_for_inputs(self, count: int) -> None:
        while self.ask("/v1/status")["inputs"] < count:
            time.sleep(0.02)

    def metric(self, series: str) -> float:
        lines = self.send("/metrics")[1].decode().splitlines()
        return next((float(line.split()[-1]) for line in lines if line.startswith(series + " ")), 0)

    def proc(self, file: str, key: str) -> int:
        lines = Path(f"/proc/{self.pid}/{file}").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(key + ":"))

    def rss_mb(self, *, peak: bool = False) -> float:
        return self.proc("status", "VmHWM" if peak else "VmRSS") * 1024 / 1e6

    def cpu_seconds(self) -> float:
        """Of the whole process, since a sum over its threads falls when one ends."""
        user, system = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


class Nats:
    """A real `nats-server`, and just enough of its protocol to fill and to drain a stream."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.port = folder, free_port()
        self.url = f"nats://127.0.0.1:{self.port}"
        self.start()

    def start(self) -> None:
        command = ["nats-server", "-js", "-a", "127.0.0.1", "-p", str(self.port), "-sd", str(self.folder)]
        self.process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
        while True:
            try:
                self.socket = socket.create_connection(("127.0.0.1", self.port))
                break
            except OSError:
                time.sleep(0.02)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket.sendall(b'CONNECT {"verbose":false}\r\nSUB answers 1\r\n')

    def kill(self) -> None:
        self.socket.close()
        self.process.kill()
        self.process.wait()

    def exchange(self, subject: str, payloads: Sequence[bytes], answers: int, reply: str = "answers") -> None:
        """Publishes, and waits for that many messages to come back."""
        lines = (b"PUB %s %s %d\r\n%s\r\n" % (subject.encode(), reply.encode(), len(p), p) for p in payloads)
        self.socket.sendall(b"PONG\r\n" + b"".join(lines))
        mark, seen = b"\r\nMSG ", b"\r\n"
        while answers > 0:
            piece = self.socket.recv(1 << 20)
            if not piece or b'{"error":' in piece:
                sys.exit(f"nats-server answered {piece[:500]!r}")
            seen = seen[1 - len(mark) :] + piece
            answers -= seen.count(mark)

    def api(self, subject: str, request: object, answers: int = 1) -> None:
        self.exchange(f"$JS.API.{subject}", [json.dumps(request).encode()], answers)

    def relay(self, consumer: str, count: int, answer: bytes) -> None:
        """Does what deja asks of the server, and no more: reads, publishes an answer to each, acknowledges a batch."""
        self.api(f"CONSUMER.MSG.NEXT.{consumer}", {"batch": count}, answers=0)
        publication, rest = b"PUB deja.out.fold %d\r\n%s\r\n" % (len(answer), answer), b""
        while count > 0:
            piece = self.socket.recv(1 << 20)
            if not piece:
                sys.exit("nats-server has gone")
            whole, _, rest = (rest + piece).rpartition(b"\r\n")
            if arrived := whole.count(b" $JS.ACK."):
                last = whole[whole.rindex(b" $JS.ACK.") :].split()[0]
                self.socket.sendall(b"PONG\r\n" + publication * arrived + b"PUB %s 0\r\n\r\n" % last)
                count -= arrived

    def publish(self, subject: str, payloads: Sequence[bytes]) -> None:
        for start in range(0, len(payloads), 1000):
            group = payloads[start : start + 1000]
            self.exchange(subject, group, len(group))


def folder_bytes(folder: Path) -> int:
    total = 0
    for path in folder.rglob("*"):
        try:
            total += path.stat().st_size if path.is_file() else 0
        except FileNotFoundError:  # a checkpoint has just retired it
            continue
    return total


def percentile(values: Sequence[float], share: float) -> float:
    return sorted(values)[min(int(len(values) * share), len(values) - 1)]


def spread(values: Sequence[float], form: str = ".2f") -> str:
    """The median, with the least and the most."""
    if len(values) == 1:
        return f"{values[0]:{form}}"
    return f"{median(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def compare(work: str, ours: Sequence[float], against: str, theirs: Sequence[float], target: str = "") -> None:
    """A row for two rates that were measured in turn."""
    ratios = [our / their for our, their in zip(ours, theirs, strict=True)]
    row(work, f"{median(ours):,.0f} a second", f"{against}: {median(theirs):,.0f}", spread(ratios), target)
