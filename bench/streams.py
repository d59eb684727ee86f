"""What the benchmarks share: their arguments, and the streams that they derive from the data."""

from __future__ import annotations

import argparse
import gzip
import json
import random
import re
from collections.abc import Iterable, Iterator
from itertools import groupby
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


def with_feedback(inputs: Iterable[Json]) -> Iterator[Json]:
    """After each question, feedback names its answers."""
    for fields in inputs:
        yield fields
        if answers := fields.get("expect", {}).get("any") or fields.get("expect", {}).get("all"):
            yield {"type": "deja.feedback", "about": fields["id"], "helped": answers}


def shuffled_questions(inputs: Iterable[Json]) -> list[Json]:
    """The questions come last and in any order, so that one says nothing of the next."""
    every = list(inputs)
    questions = [fields for fields in every if "expect" in fields]
    random.Random(0).shuffle(questions)
    return [fields for fields in every if "expect" not in fields] + questions


def whole_sessions(turns: Iterable[Json]) -> Iterator[Json]:
    """Each session of a chat is one long document, and a question is to find a session with its answer."""
    every = list(turns)

    def session_of(turn: str) -> str:
        return turn.split(":")[0]

    said = (fields for fields in every if "type" not in fields)
    for session, own in groupby(said, lambda fields: session_of(fields["id"])):
        yield {"id": session, "text": "\n".join(fields["text"] for fields in own)}
    for fields in every:
        if "expect" in fields:
            yield fields | {"expect": {"any": sorted({session_of(turn) for turn in fields["expect"]["all"]})}}


def as_events(inputs: Iterable[Json]) -> Iterator[Json]:
    """The questions come as a help desk's tickets. Their answers are old, unlike most tickets' duplicates."""
    for fields in inputs:
        if "expect" in fields:
            yield {key: value for key, value in fields.items() if key != "type"} | {"source": "desk"}
        else:
            yield fields


def firing_twice(inputs: Iterable[Json]) -> Iterator[Json]:
    """Each question is an alert that fires, gets feedback, and fires again. Only that second time is scored."""
    alerts = []
    for fields in inputs:
        if "expect" not in fields:
            yield fields
            continue
        alert = {"id": fields["id"], "source": "alerts", "text": fields["text"]}
        yield alert
        yield {"type": "deja.feedback", "about": fields["id"], "helped": fields["expect"]["any"]}
        alerts.append(alert | {"id": f"again-{fields['id']}", "expect": fields["expect"]})
    yield from alerts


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
