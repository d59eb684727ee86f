"""The time and space that an index takes. The peer is `git grep`, which reads every file for each search."""

from __future__ import annotations

import shutil
import time
from statistics import median

import streams
from rig import Rig, row, spread

from repositories.checkout import Checkout

SEARCHES = 15


def measure(rig: Rig, label: str, checkout: Checkout) -> None:
    checkout.forget()
    latest = checkout.git("rev-list", "--first-parent", "-6", "HEAD", "--", "*.py").split()[::-1]
    checkout.git("checkout", "--quiet", latest[0])
    searchable, index = checkout.timed("refresh")
    refreshes = []
    for commit in latest[1:]:
        checkout.git("checkout", "--quiet", commit)
        refreshes.append(checkout.timed("refresh")[0])
    finds, commands, greps = [], [], []
    for issue in list(streams.read(rig.options.data / "code/localise.jsonl.gz"))[:SEARCHES]:
        seconds, found = checkout.timed("find", "-", stdin=issue["text"])
        started = time.monotonic()
        checkout.run_git("grep", "-c", "-F", "-i", "-f", "-", stdin="\n".join(issue["text"].split()[:5]))
        greps.append(1000 * (time.monotonic() - started))
        finds.append(found["milliseconds"])
        commands.append(seconds)
    row(
        f"{label}: {index['lines']:,} lines, {index['commits']:,} commits",
        f"{searchable:.1f} s",
        f"{spread(refreshes)} s",
        f"{spread(finds, '.1f')} ms, {median(finds) / median(greps):.2f} of `git grep`",
        f"{median(commands):.2f} s",
        f"{sum(file.stat().st_size for file in checkout.store.rglob('*')) / 1e6:.0f} MB",
    )


def size(rig: Rig) -> None:
    row("", "searchable", "refresh after a commit", "find", "the whole command", "on disk")
    first, *others = rig.options.names
    checkout = Checkout.of(rig, first, "size")
    measure(rig, first, checkout)
    for name in others:
        other = Checkout.of(rig, name, "part").tree
        shutil.copytree(
            other, checkout.tree / "parts" / other.name, ignore=shutil.ignore_patterns(".git"), symlinks=True
        )
    if others:
        measure(rig, f"with {len(others)} more beside it", checkout)
