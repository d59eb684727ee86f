"""Time and RAM at ten times the usual size. New texts defer the model, which would hide all else."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterator
from functools import partial

import streams
from rig import Rig, row
from streams import Json

from works.filling import texts

DEFER = "memory.max_deferred=1000000"
BUDGET = 2000


def words(rig: Rig) -> list[str]:
    return sorted({word for text in texts(rig, 0, 5000) for word in text.lower().split() if word.isalpha()})


def phrase(vocabulary: list[str], number: int, length: int = 8) -> str:
    return " ".join(random.Random(number).choices(vocabulary, k=length))


def large_events(vocabulary: list[str], size: int) -> Iterator[Json]:
    return ({"text": phrase(vocabulary, number, size // 4)[: size - 100]} for number in range(20 if size else 0))


def templates(vocabulary: list[str], count: int) -> Iterator[Json]:
    return ({"text": phrase(vocabulary, number)} for number in range(count))


def evictions(vocabulary: list[str], count: int) -> Iterator[Json]:
    return templates(vocabulary, BUDGET + count)


def sources(vocabulary: list[str], count: int) -> Iterator[Json]:
    return ({"source": f"host-{n % count}", "text": phrase(vocabulary, n % 100)} for n in range(100 * count))


def feedback(vocabulary: list[str], count: int) -> Iterator[Json]:
    yield from ({"id": number, "text": phrase(vocabulary, number)} for number in range(1000))
    draw = random.Random(0)
    for _ in range(count):
        yield {"type": "deja.feedback", "about": draw.randrange(1000), "helped": [draw.randrange(1000)]}


Case = tuple[str, Callable[[list[str], int], Iterator[Json]], int, list[str]]
CASES: list[Case] = [
    ("20 events of 1 MiB", large_events, 1 << 20, []),
    ("100,000 distinct templates", templates, 100_000, []),
    ("10,000 sources of 100 lines", sources, 10_000, []),
    ("A million feedback lines", feedback, 1_000_000, []),
    ("100,000 new texts into a full budget of 2,000", evictions, 100_000, [f"memory.max_items={BUDGET}"]),
]


def ten_times(rig: Rig) -> None:
    vocabulary = words(rig)
    for name, inputs, size, settings in CASES:
        runs = []
        for part in (size, size // 10, 0):
            stream = rig.made(
                f"{inputs.__name__}-{part}.jsonl", partial(streams.write, inputs=inputs(vocabulary, part))
            )
            runs.append(rig.replay(stream, DEFER, *settings))
        set_up = runs.pop()
        costs = [(run.seconds - set_up.seconds, run.peak_mb - set_up.peak_mb) for run in runs]
        ours, tenth = (f"{seconds:.2f} s, {megabytes:+.0f} MB" for seconds, megabytes in costs)
        row(name, ours, f"a tenth of it: {tenth}", f"{costs[0][0] / costs[1][0]:.1f}", "12")
