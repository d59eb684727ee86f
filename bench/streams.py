"""What the benchmarks share: their arguments, and the streams that they derive from the data."""

from __future__ import annotations

import argparse
import gzip
import json
import random
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
Json = dict[str, Any]


def parser(description: str | None) -> argparse.ArgumentParser:
    result = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    result.add_argument("data", type=Path, help="the folder of labelled streams")
    result.add_argument("--tools", type=Path, help="the folder with `score` and `peer` (default: DATA/../bench)")
    result.add_argument("--deja", type=Path, default=ROOT / "target/release/deja", help="the binary to measure")
    return result


def tool(options: argparse.Namespace, name: str) -> str:
    return str((options.tools or options.data.parent / "bench") / name)


def read(path: Path) -> Iterator[Json]:
    with gzip.open(path) as lines:
        yield from map(json.loads, lines)


def write(path: Path, inputs: Iterable[Json]) -> Path:
    path.write_text("".join(json.dumps(fields) + "\n" for fields in inputs))
    return path


def only_titles(tickets: Iterable[Json]) -> Iterator[Json]:
    """Tickets with nothing but a title to tell them apart. Feedback stays as it is."""
    for fields in tickets:
        yield (
            fields if "type" in fields else {k: v for k, v in fields.items() if k in ("id", "time", "title", "expect")}
        )


def redrawn_logs(data: Path, path: Path, lines: int) -> Path:
    """The raw logs over and over, with new digits in every number of four or more."""
    originals = [log.read_text(errors="replace").splitlines() for log in sorted(data.glob("logs/*.log"))]
    if not originals:
        raise SystemExit(f"{data}/logs holds no .log files")
    draw = random.Random(0)

    def redraw(number: re.Match[str]) -> str:
        digits = len(number[0])
        return str(draw.randrange(10 ** (digits - 1), 10**digits)) if int(number[0]) else number[0]

    every = [line for log in originals for line in log]
    with path.open("w") as out:
        for index in range(lines):
            out.write(re.sub(r"\d{4,}", redraw, every[index % len(every)]) + "\n")
    return path
