"""Does a real issue find the file that its fix changed? The checkout has no history after the issue."""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from itertools import groupby
from pathlib import Path

import streams
from rig import Rig, row

from repositories.checkout import Checkout, is_test

WITHOUT = {
    "deja": [],
    "without the graph": ["--off=graph"],
    "without history": ["--off=past_fix"],
}


def words(text: str) -> Counter[str]:
    return Counter(re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower()))


def bm25(query: str, files: dict[str, Counter[str]]) -> list[str]:
    usual = sum(bag.total() for bag in files.values()) / len(files)
    scores = dict.fromkeys(files, 0.0)
    damping = {path: 1.2 * (0.25 + 0.75 * bag.total() / usual) for path, bag in files.items()}
    for word, times in words(query).items():
        holders = [(path, bag[word]) for path, bag in files.items() if word in bag]
        rarity = math.log(1 + (len(files) - len(holders) + 0.5) / (len(holders) + 0.5))
        for path, count in holders:
            scores[path] += times * rarity * count * 2.2 / (count + damping[path])
    return sorted(scores, key=lambda path: -scores[path])


def localise(rig: Rig) -> None:
    for stream in sorted(rig.options.data.glob("code/*.jsonl.gz")):
        score(rig, stream)


def score(rig: Rig, stream: Path) -> None:
    issues = sorted(streams.read(stream), key=lambda issue: issue["repo"])
    ranks: dict[str, list[float]] = defaultdict(list)
    for name, of_repository in groupby(issues, key=lambda issue: issue["repo"]):
        checkout = Checkout.of(rig, name, "localise")
        for issue in of_repository:
            checkout.move_to(issue["base_commit"])
            found = {
                label: [file["path"] for file in checkout.deja("find", "-", *flags, stdin=issue["text"])["files"]]
                for label, flags in WITHOUT.items()
            }
            sources = checkout.files(*{f"*{Path(path).suffix}" for path in issue["files"]})
            bags = {path: words(f"{path} {text}") for path, text in sources.items() if not is_test(path)}
            found["BM25 over the code, without tests"] = bm25(issue["text"], bags)
            for label, paths in found.items():
                ranks[label].append(
                    next((rank for rank, path in enumerate(paths, 1) if path in issue["files"]), math.inf)
                )
    row(f"{stream.name}: {len(issues)} issues", "first", "in the top five")
    for label, all_ranks in ranks.items():
        row(label, *(f"{sum(rank <= top for rank in all_ranks) / len(all_ranks):.1%}" for top in (1, 5)))
