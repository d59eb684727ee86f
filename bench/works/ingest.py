"""How fast input is taken in."""

from __future__ import annotations

import os
import re
import subprocess
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import streams
from rig import Client, Nats, Rig, compare

LINES = 1_000_000
# A slow peer's rate is taken on the start of the same stream, which flatters it: its store is smaller.
DRAIN3_LINES = 160_000
SLOW_PEERS = {"chroma": 400, "mem0": 400, "shodh": 100}
BATCH_LINES = 2000
SOURCE = "all.log"


def log_lines(rig: Rig) -> Path:
    return rig.made(SOURCE, lambda path: streams.redrawn_logs(rig.options.data, path, LINES))


def warm_store(rig: Rig, *settings: str) -> Path:
    """A store that has seen the original logs, and has made their vectors."""

    def make(store: Path) -> None:
        rig.measure([*rig.command("replay", store, *settings), *sorted(rig.options.data.glob("logs/*.log"))])
        # A daemon would otherwise embed the backlog while it is being timed.
        with rig.daemon(store, *settings) as daemon:
            while daemon.ask("/v1/status")["embedding_backlog"]:
                time.sleep(0.1)
            time.sleep(2)

    return rig.made("warm-" + "-".join(setting.split("=")[0] for setting in settings), make)


def head(rig: Rig, stream: Path, count: int) -> Path:
    with stream.open("rb") as lines:
        return rig.made(f"{count}-{stream.name}", lambda path: path.write_bytes(b"".join(islice(lines, count))))


def logs(rig: Rig) -> None:
    stream, store = log_lines(rig), warm_store(rig)
    warm, empty, drain3 = [], [], []
    for _ in rig.rounds:
        warm.append(LINES / rig.replay(stream, on=store).seconds)
        drain3.append(DRAIN3_LINES / rig.peer("drain3-fast", head(rig, stream, DRAIN3_LINES)).seconds)
        empty.append(LINES / rig.replay(stream).seconds)
    compare("A million log lines, on a store that has seen the originals", warm, "`drain3-fast`", drain3, "15")
    compare("The same on an empty store", empty, "`drain3-fast`", drain3)


def incidents(rig: Rig) -> None:
    inputs = streams.read(rig.options.data / "incidents/openstack.jsonl.gz")
    unlabelled = ({key: value for key, value in fields.items() if key != "expect"} for fields in inputs)
    stream = rig.made("incidents.jsonl", lambda path: streams.write(path, unlabelled))
    count, ours, drain3 = stream.read_bytes().count(b"\n"), [], []
    for _ in rig.rounds:
        ours.append(count / rig.replay(stream).seconds)
        drain3.append(count / rig.peer("drain3-fast", stream).seconds)
    compare("A cloud's logs through 244 outages, into an empty store", ours, "`drain3-fast`", drain3, "5")


def batches(lines: list[bytes], size: int) -> list[bytes]:
    return [b"\n".join(lines[start : start + size]) for start in range(0, len(lines), size)]


def by_http(rig: Rig, lines: list[bytes], under: Sequence[str] = ()) -> float:
    bodies = batches(lines, BATCH_LINES)
    with rig.store(warm_store(rig)) as store, rig.daemon(store, under=under) as daemon, ThreadPoolExecutor(2) as pool:

        def send(part: list[bytes]) -> None:
            client = Client(daemon.port)
            if any(client.send("/v1/events", body)[0] != 200 for body in part):
                raise SystemExit("a batch was refused")

        started = time.monotonic()
        list(pool.map(send, [bodies[::2], bodies[1::2]]))
        return len(lines) / (time.monotonic() - started)


@contextmanager
def full_stream(rig: Rig, messages: list[bytes]) -> Iterator[Nats]:
    with rig.store() as folder:
        nats = Nats(folder)
        try:
            nats.api("STREAM.CREATE.DEJA", {"name": "DEJA", "subjects": ["deja.in.>"]})
            nats.publish("deja.in.logs", messages)
            yield nats
        finally:
            nats.kill()


def by_nats(rig: Rig, nats: Nats) -> float:
    originals = sum(len(log.read_bytes().splitlines()) for log in rig.options.data.glob("logs/*.log"))
    # Indented lines join the one before, so a few are no inputs of their own.
    last = originals + LINES * 99 // 100
    with rig.store(warm_store(rig)) as store, rig.daemon(store, f"nats.url={nats.url}") as daemon:
        started, first = time.monotonic(), daemon.ask("/v1/status")["inputs"]
        daemon.wait_for_inputs(last)
        return float(last - first) / (time.monotonic() - started)


def brokers_limit(nats: Nats, decision: bytes) -> float:
    config = {"durable_name": "relay", "ack_policy": "all", "max_ack_pending": 8192}
    nats.api("CONSUMER.DURABLE.CREATE.DEJA.relay", {"stream_name": "DEJA", "config": config})
    started = time.monotonic()
    nats.relay("DEJA.relay", LINES, decision)
    return LINES / (time.monotonic() - started)


def cores(rig: Rig) -> None:
    """Known lines from several sources at once, with the daemon on one core and on all."""
    lines = log_lines(rig).read_bytes().splitlines()
    rates = [(by_http(rig, lines), by_http(rig, lines, under=["taskset", "-c", "0"])) for _ in rig.rounds]
    work = f"Known lines from two senders, on {os.cpu_count()} cores"
    compare(work, [every for every, _ in rates], "on one", [one for _, one in rates])


def buses(rig: Rig) -> None:
    stream = log_lines(rig)
    lines = stream.read_bytes().splitlines()
    file, web, single, hundred, limit = [], [], [], [], []
    for _ in rig.rounds:
        file.append(LINES / rig.replay(stream, on=warm_store(rig)).seconds)
        with rig.decisions.open("rb") as decisions:
            decision = decisions.readline()
        web.append(by_http(rig, lines))
        with full_stream(rig, batches(lines, 100)) as nats:
            hundred.append(by_nats(rig, nats))
        with full_stream(rig, lines) as nats:
            limit.append(brokers_limit(nats, decision))
            single.append(by_nats(rig, nats))
    compare(f"The same through HTTP, {BATCH_LINES:,} lines a request", web, "from a file", file, "0.33")
    compare("Through NATS, 100 lines a message", hundred, "from a file", file, "0.33")
    compare("Through NATS, one line a message", single, "from a file", file, "0.33")
    compare("The same", single, "the broker's limit", limit)


def ticket_stream(rig: Rig, count: int, *fields: str) -> Path:
    tickets = (
        ticket for ticket in streams.read(rig.options.data / "tickets/titanium.jsonl.gz") if "type" not in ticket
    )
    cut = ({field: ticket[field] for field in fields if field in ticket} for ticket in islice(tickets, count))
    return rig.made(f"{count}-{'-'.join(fields)}.jsonl", lambda path: streams.write(path, cut))


def slow_peers_rate(rig: Rig, name: str, stream: Path) -> float:
    # Its start-up, which would weigh on so short a run, is taken off.
    size, start_up = SLOW_PEERS[name], rig.peer(name, head(rig, stream, 1)).seconds
    return (size - 1) / (rig.peer(name, head(rig, stream, size)).seconds - start_up)


def against_peers(rig: Rig, work: str, count: int, fields: list[str], targets: tuple[str, str]) -> None:
    stream = ticket_stream(rig, count, *fields)
    ours, limit = [], []
    peers: dict[str, list[float]] = {name: [] for name in SLOW_PEERS}
    for _ in rig.rounds:
        ours.append(count / rig.replay(stream).seconds)
        limit.append(count / rig.peer("embed-only", stream).seconds)
        for name, rates in peers.items():
            rates.append(slow_peers_rate(rig, name, stream))
    compare(work, ours, "`embed-only`", limit, targets[0])
    for name, rates in peers.items():
        compare("The same", ours, f"`{name}`", rates, targets[1])


def titles(rig: Rig) -> None:
    against_peers(rig, "6,000 ticket titles", 6000, ["id", "title"], ("0.90", "8"))


def tickets(rig: Rig) -> None:
    against_peers(rig, "1,500 whole tickets", 1500, ["id", "title", "text"], ("", ""))


def deferred(rig: Rig) -> None:
    stream = ticket_stream(rig, 6000, "id", "title", "text")
    ours, chroma = [], []
    for _ in rig.rounds:
        ours.append(6000 / rig.replay(stream, "memory.max_deferred=100000").seconds)
        chroma.append(slow_peers_rate(rig, "chroma", stream))
    compare("6,000 whole tickets, answered by their words", ours, "`chroma`", chroma, "30")


def requests_a_second(rig: Rig, port: int, connections: int) -> float:
    script = rig.made("repeat.lua", lambda path: path.write_text('wrk.method = "POST"\nwrk.body = "disk 91% full"\n'))
    command = ["wrk", "-t1", f"-c{connections}", "-d3s", "-s", str(script), f"http://127.0.0.1:{port}/v1/events"]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    rate = re.search(r"Requests/sec:\s*([\d.]+)", report)
    if not rate or "Non-2xx" in report:
        raise SystemExit(report)
    return float(rate[1])


def clients(rig: Rig) -> None:
    slow = ["strace", "-fqq", "--seccomp-bpf", "-o/dev/null", "-efdatasync", "-einject=fdatasync:delay_exit=2000"]
    for disk, under, target in (("", [], "3"), (", with 2 ms added to each sync", slow, "10")):
        with rig.store() as store, rig.daemon(store, under=under) as daemon:
            rates = [[requests_a_second(rig, daemon.port, count) for count in (64, 1)] for _ in rig.rounds]
        compare(f"One repeat a request, 64 clients{disk}", [a for a, _ in rates], "one", [b for _, b in rates], target)


def safety(rig: Rig) -> None:
    key = rig.made("key", lambda path: path.write_text("a master key for a benchmark, and nothing else"))
    both, neither = f"encryption.key_file={key}", "masking.kinds="
    works: list[tuple[str, int, Path, list[Path | None]]] = [
        ("A million log lines", LINES, log_lines(rig), [warm_store(rig, both), warm_store(rig, neither)]),
        ("2,000 ticket titles", 2000, ticket_stream(rig, 2000, "id", "title"), [None, None]),
    ]
    for work, count, stream, stores in works:
        on, off = [], []
        for _ in rig.rounds:
            on.append(count / rig.replay(stream, both, on=stores[0]).seconds)
            off.append(count / rig.replay(stream, neither, on=stores[1]).seconds)
        compare(f"{work}, masked and encrypted", on, "neither", off, "0.85")
