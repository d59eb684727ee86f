#!/usr/bin/env python3
"""Runs deja and a peer in turn on the same input, and prints the ratio of their speeds.

Run it with the Python that has the peers installed, on a machine that is doing nothing else.
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path
from statistics import median

import streams


def measure(command: list[str], scratch: Path) -> tuple[float, float]:
    """Seconds from start to exit, with the decisions written to a file, and the peak RSS in MB."""
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_CACHE")}
    with (scratch / "decisions").open("wb") as out:
        started = time.monotonic()
        process = subprocess.Popen(command, stdout=out, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{command[0]} ended with status {process.returncode}")
    return time.monotonic() - started, usage.ru_maxrss * 1024 / 1e6


def main() -> None:
    parser = streams.parser(__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--lines", type=int, default=1_000_000, help="of logs")
    parser.add_argument("--titles", type=int, default=6000, help="of tickets")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        tickets = (t for t in streams.read(options.data / "tickets/titanium.jsonl.gz") if "type" not in t)
        titles = ({"id": ticket["id"], "title": ticket["title"]} for ticket in islice(tickets, options.titles))
        works = [
            (
                "raw log lines",
                options.lines,
                streams.redrawn_logs(options.data, scratch / "all.log", options.lines),
                "drain3",
            ),
            ("ticket titles", options.titles, streams.write(scratch / "titles.jsonl", titles), "embed-only"),
        ]
        print("| work | deja, a second | peer | peer, a second | ratio (least to most) | deja's peak RSS |")
        print("| --- | --: | --- | --: | --: | --: |")
        for name, count, path, peer in works:
            ours, theirs = [], []
            for round_number in range(options.rounds):
                store = scratch / f"{peer}-{round_number}"
                ours.append(measure([str(options.deja), "replay", "--data-dir", str(store), str(path)], scratch))
                theirs.append(measure([sys.executable, "-B", streams.tool(options, "peer"), peer, str(path)], scratch))
            ratios = sorted(their[0] / our[0] for our, their in zip(ours, theirs, strict=True))
            rates = [count / median(seconds for seconds, _ in runs) for runs in (ours, theirs)]
            print(
                f"| {count:,} {name} | {rates[0]:,.0f} | `{peer}` | {rates[1]:,.0f} "
                f"| {median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f}) | {max(rss for _, rss in ours):.0f} MB |",
                flush=True,
            )


if __name__ == "__main__":
    main()
