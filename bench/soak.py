#!/usr/bin/env python3
"""Months in minutes, or half an hour of crashes.

`months` replays 90 days at a 64 MiB budget: the tickets, spread evenly, among 20 million log lines.
`crashes` feeds a real daemon from a real broker, and keeps killing both.
"""

from __future__ import annotations

import json
import queue
import random
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass, field
from itertools import chain, cycle
from pathlib import Path
from statistics import median
from typing import IO

import streams
from rig import ENVIRONMENT, Daemon, Nats, Rig, folder_bytes, row
from streams import Json

DAYS, EVENTS, BUDGET = 90, 20_000_000, 64 << 20
START = 1_767_225_600
PROBES = 20
# Recall is over this many days at a time, since one has too few questions.
RECALL_DAYS = 10


@dataclass
class Days:
    """A value for each day."""

    disk_mb: list[float] = field(default_factory=list)
    ram_mb: list[float] = field(default_factory=list)
    latency_ms: list[float] = field(default_factory=list)
    hits: list[list[bool]] = field(default_factory=list)

    def recall(self) -> list[float]:
        spans = (list(chain(*self.hits[start : start + RECALL_DAYS])) for start in range(0, DAYS, RECALL_DAYS))
        return [sum(hits) / len(hits) for hits in spans for _ in range(RECALL_DAYS)]


def named_decisions(output: IO[bytes], decisions: queue.SimpleQueue[Json]) -> None:
    """Passes on the decisions whose ids deja did not assign."""
    for line in output:
        if not line.startswith(b'{"id":"i'):
            decisions.put(json.loads(line))


def months(rig: Rig) -> None:
    tickets = list(streams.read(rig.options.data / "tickets/titanium.jsonl.gz"))
    lines = streams.redrawn_logs(rig.options.data, rig.scratch / "all.log", 320_000).read_bytes().splitlines(True)
    between = EVENTS // len(tickets) + 1
    noise = cycle(b"".join(lines[start : start + between]) for start in range(0, len(lines) - between, between))
    days, peak, decisions = Days(), [0], queue.SimpleQueue[Json]()

    with rig.store() as store:
        command = [*rig.command("replay", store, f"memory.max_bytes={BUDGET}"), "--trust", "-"]
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=ENVIRONMENT)
        pipe = process.stdin
        assert pipe

        def watch() -> None:
            while process.poll() is None:
                peak[0] = max(peak[0], folder_bytes(store))
                time.sleep(0.01)

        def send(fields: Json) -> None:
            pipe.write(json.dumps(fields).encode() + b"\n")

        threading.Thread(target=watch, daemon=True).start()
        threading.Thread(target=named_decisions, args=(process.stdout, decisions), daemon=True).start()
        for day in range(DAYS):
            today, asked = tickets[day * len(tickets) // DAYS : (day + 1) * len(tickets) // DAYS], []
            for nth, ticket in enumerate(today):
                send(
                    {k: v for k, v in ticket.items() if k != "expect"}
                    | {"time": START + int((day + nth / len(today)) * 86_400)}
                )
                pipe.write(next(noise))
                asked += [] if "type" in ticket else [ticket]
            pipe.flush()
            found = [{event for memory in decisions.get()["recalled"] for event in memory["events"]} for _ in asked]
            wanted = [set(ticket.get("expect", {}).get("any", [])) for ticket in asked]
            days.hits.append([bool(want & got) for want, got in zip(wanted, found, strict=True) if want])

            times = []
            for ticket in asked[:PROBES]:
                # Not a query, since in a replay that would first embed the rest of every long text.
                started = time.perf_counter()
                send({"id": "probe", "title": "Again: " + ticket["title"]})
                pipe.flush()
                decisions.get()
                times.append(1000 * (time.perf_counter() - started))
            days.latency_ms.append(median(times))
            days.ram_mb.append(Daemon(process.pid, 0).rss_mb())
            days.disk_mb.append(peak[0] / 1e6)
            peak[0] = 0
        pipe.close()
        if process.wait():
            sys.exit("deja failed")

    series = {"Directory at its largest, MB": days.disk_mb, "RAM, MB": days.ram_mb}
    series |= {"A new event's answer, ms": days.latency_ms, "Recall@10": days.recall()}
    row("", "days 1 to 30", "31 to 60", "61 to 90", "most")
    row("---", *["--:"] * 4)
    for name, values in series.items():
        row(name, *(f"{median(values[start : start + 30]):.3g}" for start in (0, 30, 60)), f"{max(values):.3g}")
    if rig.options.plot:
        rig.options.plot.write_text(plot(series))
    if max(days.disk_mb) > BUDGET / 1e6:
        sys.exit("the directory was above its budget")


def plot(series: dict[str, list[float]]) -> str:
    parts = ['<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 760 360" font-family="sans-serif" font-size="12">']
    parts.append('<rect width="760" height="360" fill="white"/>')
    for index, (name, values) in enumerate(series.items()):
        left, bottom, top = 50 + 370 * (index % 2), 150 + 180 * (index // 2), max(values) * 1.2
        parts.append(f'<text x="{left}" y="{bottom - 130}" font-weight="bold">{name}, by day</text>')
        for share in (0, 0.5, 1):
            y = bottom - 120 * share
            parts.append(f'<path d="M{left} {y}h300" stroke="#ddd"/>')
            parts.append(f'<text x="{left - 6}" y="{y + 4}" text-anchor="end">{top * share:.3g}</text>')
            parts.append(
                f'<text x="{left + 300 * share}" y="{bottom + 16}" text-anchor="middle">{DAYS * share:.0f}</text>'
            )
        points = " ".join(f"{left + 300 * day / DAYS:.0f},{bottom - 120 * v / top:.1f}" for day, v in enumerate(values))
        parts.append(f'<polyline points="{points}" fill="none" stroke="#1f6fb2" stroke-width="2"/>')
    return "\n".join([*parts, "</svg>\n"])


def crashes(rig: Rig) -> None:
    lives, seconds, draw, sent, restarts = 100, rig.options.minutes * 60, random.Random(0), 0, 0
    kinds = [b"disk %d is full", b"queue %d is stuck", b"job %d has finished"]
    started = time.monotonic()
    with rig.store() as store, rig.store() as folder:
        nats = Nats(folder)
        settings = (f"nats.url={nats.url}", f"memory.max_bytes={BUDGET}", "log.level=error")
        try:
            for life in range(1, lives + 1):
                with rig.daemon(store, *settings):
                    while (left := started + seconds * life / lives - time.monotonic()) > 0:
                        time.sleep(min(left, draw.random()))
                        # They have no ids, so only the stored position can keep their count right.
                        nats.publish("deja.in.soak", [kind % number for number in range(300) for kind in kinds])
                        sent += 300
                        if draw.random() < 0.01:
                            nats.kill()
                            nats.start()
                            restarts += 1
                            time.sleep(1)
                    time.sleep(draw.random() / 200)
            with rig.daemon(store, *settings) as daemon:
                daemon.wait_for_inputs(sent * len(kinds))
                time.sleep(2)
                counts = [daemon.ask(f"/v1/memories/m{number}")["count"] for number in (1, 2, 3)]
        finally:
            nats.kill()
    print(f"{lives} SIGKILLs and {restarts} broker restarts; {sent:,} of each kind were sent, and {counts} counted")
    if counts != [sent] * len(kinds):
        sys.exit("something was lost or counted twice")


def main() -> None:
    parser = streams.parser(__doc__)
    parser.add_argument("soak", choices=["months", "crashes"])
    parser.add_argument("--plot", type=Path, metavar="SVG")
    parser.add_argument("--minutes", type=float, default=30, help="of crashes")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        (months if options.soak == "months" else crashes)(Rig(options, Path(folder)))


if __name__ == "__main__":
    main()
