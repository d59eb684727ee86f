#!/usr/bin/env python3
"""Prints deja's quality figures beside their targets, as Markdown.

Each run on the tickets embeds all of them, which takes several minutes.
"""

from __future__ import annotations

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import streams
from streams import Json

Step = Callable[[Iterable[Json]], Iterable[Json]]

BUDGET = "memory.max_items=500"
BUDGETS = [125, 250, 500, 1000, 2000, 4000]
POLICIES = {"learned": "#0b7285", "fifo": "#e8590c", "lru": "#7048e8"}

KEEPING = ["quiet", "noisy", "titles"]
TIGHT = "memory.max_items=300"
# Each mechanism, with the streams on which it could show.
MECHANISMS = {
    "feedback": ["tickets", *KEEPING, "desk", "again"],
    "retention": [*KEEPING, "outages"],
    "ghosts": [*KEEPING, "outages"],
    "shares": [*KEEPING, "outages"],
    "strength": ["tickets", *KEEPING, "outages", "told"],
    "ranking": ["tickets", "desk", "told"],
    "links": ["tickets", "again"],
    "lexicon": ["tickets", "desk", "told"],
    "context": ["tickets", "chat"],
    "consolidation": ["quiet", "outages", "chat"],
    "neighbours": ["chat"],
    "passages": ["sessions"],
    "header": ["logs"],
    "alignment": ["logs"],
}
# The figure that stands for each stream in the ablation, where that is not recall@10.
HEADLINES = {"outages": "fix_recall", "logs": "grouping"}


class Bench:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        data: Path = options.data
        noisy = data / "tickets/titanium-noisy.jsonl.gz"

        def derived(name: str, pattern: str, *steps: Step) -> list[Path]:
            def make(path: Path) -> Path:
                inputs: Iterable[Json] = streams.read(path)
                for step in steps:
                    inputs = step(inputs)
                return streams.write(scratch / f"{name}-{path.stem}", inputs)

            return [make(path) for path in sorted(data.glob(pattern))]

        shuffled, with_feedback = streams.shuffled_questions, streams.with_feedback
        self.options = options
        self.known: dict[tuple[str, ...], dict[str, float]] = {}
        self.streams = {
            "tickets": [data / "tickets/titanium.jsonl.gz"],
            "quiet": [data / "tickets/titanium-quiet.jsonl.gz"],
            "noisy": [noisy],
            "titles": derived("titles", "tickets/titanium-noisy.jsonl.gz", streams.only_titles),
            "told": derived("told", "chat/*.jsonl.gz", shuffled, with_feedback),
            "sessions": derived("sessions", "chat/*.jsonl.gz", streams.whole_sessions),
            "desk": derived("desk", "languages/*.jsonl.gz", shuffled, streams.as_events, with_feedback),
            "again": derived("again", "runbooks/alerts.jsonl.gz", streams.firing_twice),
            "outages": [data / "incidents/openstack.jsonl.gz"],
            "chat": sorted(data.glob("chat/*.jsonl.gz")),
            "logs": sorted(data.glob("logs/*.jsonl.gz")),
            "logs-content": sorted(data.glob("logs-content/*.jsonl.gz")),
            "facts": [data / "facts/consolidation.jsonl.gz"],
            "paws": [data / "pairs/paws-apart.jsonl.gz"],
            "languages": sorted(data.glob("languages/*.jsonl.gz")),
            "runbooks": [data / "runbooks/alerts.jsonl.gz"],
            "cases": sorted((streams.ROOT / "tests/cases").glob("*.jsonl")),
        }

    def score(self, name: str, *settings: str) -> dict[str, float]:
        """The mean figures of a stream. Those that test keeping run at a small budget unless told otherwise."""
        if (name, *settings) not in self.known:
            every = [*([BUDGET] if name in KEEPING else []), *([TIGHT] if name == "outages" else []), *settings]
            deja = [str(self.options.deja), "replay", *(f"--set={setting}" for setting in every)]
            command = [streams.tool(self.options, "score"), *map(str, self.streams[name]), "--", *deja]
            run = subprocess.run(command, text=True, capture_output=True, check=False)
            if run.returncode:
                sys.exit(run.stderr)
            pairs = (pair.split("=") for pair in run.stdout.splitlines()[-1].split()[1:])
            self.known[name, *settings] = {figure: float(value) for figure, value in pairs}
        return self.known[name, *settings]

    def fifo_ceiling(self) -> float:
        """The share of questions whose answer is among the last 500 inputs."""
        rows: dict[str, int] = {}
        held = []
        for ticket in (fields for fields in streams.read(self.streams["noisy"][0]) if "type" not in fields):
            if "expect" in ticket:
                held.append(any(len(rows) - rows[other] <= 500 for other in ticket["expect"]["any"] if other in rows))
            rows[ticket["id"]] = len(rows)
        return sum(held) / len(held)


def targets(bench: Bench) -> bool:
    def fifo(name: str) -> float:
        return bench.score(name, "memory.policy=fifo")["recall@10"]

    rows = [
        ("tickets", "recall@1", 0.52, ""),
        ("tickets", "recall@10", 0.82, ""),
        ("noisy", "recall@10", bench.fifo_ceiling(), "the FIFO ceiling"),
        ("noisy", "recall@10", 0.9 * bench.score("quiet")["recall@10"], "90% of quiet"),
        ("titles", "recall@10", fifo("titles") + 0.10, "FIFO + 0.10"),
        ("quiet", "recall@10", 0.64, ""),
        ("quiet", "recall@10", fifo("quiet") - 0.01, "FIFO - 0.01"),
        ("chat", "recall@10", 0.77, ""),
        ("logs", "grouping", 0.95, ""),
        ("logs", "novel_recall", 0.97, ""),
        ("logs", "novel_precision", 0.93, ""),
        ("logs-content", "grouping", 0.92, ""),
        ("facts", "checks", 0.98, ""),
        ("paws", "checks", 0.99, ""),
        ("languages", "recall@10", 0.97, ""),
        ("runbooks", "recall@1", 0.94, ""),
        ("cases", "checks", 1.0, ""),
        ("cases", "fix_precision", 0.9, ""),
        ("cases", "fix_recall", 0.7, ""),
    ]
    print("| stream | figure | deja | target | |\n| --- | --- | --: | --: | --- |")
    for name, figure, target, meaning in rows:
        found = bench.score(name)[figure]
        note = ", ".join(filter(None, [meaning, "**missed**" if found < target else ""]))
        print(f"| {name} | {figure} | {found:.3f} | {target:.3f} | {note} |", flush=True)
    return all(bench.score(name)[figure] >= target for name, figure, target, _ in rows)


def ablation(bench: Bench) -> None:
    def figure(name: str, *settings: str) -> float:
        return bench.score(name, *settings)[HEADLINES.get(name, "recall@10")]

    def row(mechanism: str) -> str:
        def change(name: str) -> str:
            return f"{name} {figure(name, f'memory.off={mechanism}') - figure(name):+.3f}"

        return f"| {mechanism} | {', '.join(map(change, MECHANISMS[mechanism]))} |"

    names = dict.fromkeys(name for own in MECHANISMS.values() for name in own)
    print("\n| off | change |\n| --- | --- |")
    print(f"| nothing | {', '.join(f'{name} {figure(name):.3f}' for name in names)} |")
    print(f"| all but FIFO | outages {figure('outages', 'memory.policy=fifo') - figure('outages'):+.3f} |")
    with ThreadPoolExecutor(2) as pool:
        for line in pool.map(row, MECHANISMS):
            print(line, flush=True)


def plot(bench: Bench, path: Path) -> None:
    """Recall against budget for each policy, as an SVG with a panel for each stream."""
    parts = ['<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 760 300" font-family="sans-serif" font-size="12">']
    parts.append('<rect width="760" height="300" fill="white"/>')
    for left, name in ((50, "quiet"), (420, "noisy")):
        parts.append(f'<text x="{left}" y="20" font-weight="bold">{name}: recall@10 against memory.max_items</text>')
        for tenth in range(0, 11, 2):
            y = 260 - 22 * tenth
            parts.append(
                f'<path d="M{left} {y}h300" stroke="#ddd"/><text x="{left - 26}" y="{y + 4}">{tenth / 10}</text>'
            )
        for step, budget in enumerate(BUDGETS):
            parts.append(f'<text x="{left + 60 * step}" y="280" text-anchor="middle">{budget}</text>')
        for order, (policy, colour) in enumerate(POLICIES.items()):
            runs = [(name, f"memory.policy={policy}", f"memory.max_items={budget}") for budget in BUDGETS]
            with ThreadPoolExecutor(2) as pool:
                recalls = list(pool.map(lambda run: bench.score(*run)["recall@10"], runs))
            print(name, policy, *(f"{recall:.3f}" for recall in recalls), flush=True)
            points = " ".join(f"{left + 60 * step},{260 - 220 * recall:.1f}" for step, recall in enumerate(recalls))
            dashes = ' stroke-dasharray="5 5"' if policy == "lru" else ""
            parts.append(f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2.5"{dashes}/>')
            parts.append(f'<text x="{left + 245}" y="{208 + 16 * order}" fill="{colour}">{policy}</text>')
    path.write_text("\n".join([*parts, "</svg>\n"]))


def main() -> int:
    parser = streams.parser(__doc__)
    parser.add_argument("--ablation", action="store_true", help="also switch each mechanism off in turn")
    parser.add_argument("--plot", type=Path, metavar="SVG", help="also plot recall against budget")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(options, Path(scratch))
        all_met = targets(bench)
        deferred = bench.score("tickets", "memory.max_deferred=100000")
        print(f"\ntickets, deferring the model: recall@1 {deferred['recall@1']:.3f}, @10 {deferred['recall@10']:.3f}")
        if options.ablation:
            ablation(bench)
        if options.plot:
            plot(bench, options.plot)
    return int(not all_met)


if __name__ == "__main__":
    sys.exit(main())
