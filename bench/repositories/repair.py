"""Brings real bugs back at the newest commit, and has deja and git repair them from the history alone.

A bug comes back by `git revert -X theirs` of its fix's source. It counts if that source has changed since the
fix, and a test that came with the fix then fails. Every repair is judged outside deja, by the whole suite.
"""

from __future__ import annotations

import json
import random
import re
import shlex
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from rig import Rig, row, spread

from repositories.checkout import Checkout, is_test

MAX_SOURCE_FILES = 3
# With more, the revert has broken something else than the fix.
MAX_FAILING_TESTS = 25


@dataclass
class Bug:
    fix: str
    sources: list[str]
    test: str
    # The commit that brings it back.
    commit: str
    has_conflicted: bool


def pytest(checkout: Checkout, *arguments: str) -> str:
    return shlex.join(
        [
            "env",
            "PYTHONPATH=src:.",
            str(checkout.rig.options.python),
            "-B",
            "-m",
            "pytest",
            "-q",
            "-p",
            "no:cacheprovider",
            *arguments,
        ]
    )


def run(checkout: Checkout, command: str) -> tuple[int, str]:
    done = subprocess.run(
        f"timeout 60 {command}", shell=True, cwd=checkout.tree, capture_output=True, errors="replace", check=False
    )
    return done.returncode, done.stdout


def keep_only_source(checkout: Checkout) -> bool:
    """Undoes what a revert or a cherry-pick did to tests and docs, and says whether no conflict is left."""
    for path in checkout.git("diff", "--name-only", "--no-renames", "HEAD").splitlines():
        if (is_test(path) or not path.endswith(".py")) and checkout.run_git("checkout", "HEAD", "--", path).returncode:
            checkout.run_git("rm", "-f", "--", path)
    return not checkout.git("ls-files", "--unmerged")


def bring_back(checkout: Checkout, head: str, fix: str, suite: str) -> Bug | None:
    changed = checkout.git("diff", "--name-only", f"{fix}^", fix, "--", "*.py").splitlines()
    sources, tests = [path for path in changed if not is_test(path)], [path for path in changed if is_test(path)]
    if not (
        tests and 0 < len(sources) <= MAX_SOURCE_FILES and checkout.git("diff", "--stat", fix, head, "--", *sources)
    ):
        return None
    added = re.findall(r"^\+\s*def (test\w+)", checkout.git("diff", f"{fix}^", fix, "--", *tests), re.MULTILINE)
    names = [name for name in added if not checkout.run_git("grep", "-qw", f"def {name}", head).returncode]
    if not names:
        return None
    checkout.move_to(head)
    checkout.run_git("revert", "--no-commit", fix)
    has_conflicted = not keep_only_source(checkout)
    checkout.move_to(head)
    checkout.run_git("revert", "--no-commit", "-X", "theirs", fix)
    if not keep_only_source(checkout) or checkout.run_git("commit", "-m", "Tidy up").returncode:
        return None
    chosen = " or ".join(names)
    failed = re.findall(
        r"^FAILED (\S+?)(?:\[| |$)", run(checkout, f"{suite} -k {shlex.quote(chosen)}")[1], re.MULTILINE
    )
    if not failed or len(re.findall(r"^(FAILED|ERROR) ", run(checkout, suite)[1], re.MULTILINE)) > MAX_FAILING_TESTS:
        return None
    return Bug(fix, sources, failed[0], checkout.git("rev-parse", "HEAD").strip(), has_conflicted)


def bugs(checkout: Checkout, suite: str) -> Iterator[Bug]:
    head = checkout.git("rev-parse", "HEAD").strip()
    fixes = checkout.git("rev-list", "--min-parents=1", "--no-merges", "-i", "--grep=fix", head).split()
    random.Random(0).shuffle(fixes)
    return filter(None, (bring_back(checkout, head, fix, suite) for fix in fixes))


def suite_of(checkout: Checkout) -> str:
    """Without the tests that fail on this machine before any bug is brought back."""
    output = run(checkout, pytest(checkout))[1]
    ignored = [f"--ignore={path}" for path in re.findall(r"^ERROR (\S+\.py)(?: |$)", output, re.MULTILINE)]
    failing = re.findall(
        r"^(?:FAILED|ERROR) (\S+?)(?:\[| |$)", run(checkout, pytest(checkout, *ignored))[1], re.MULTILINE
    )
    suite = pytest(checkout, *ignored, *(f"--deselect={test}" for test in sorted(set(failing))))
    if run(checkout, suite)[0]:
        sys.exit(f"{suite} fails in {checkout.tree}")
    return suite


def attempts(checkout: Checkout, bug: Bug, suite: str) -> tuple[Counter[str], list[float]]:
    judged: dict[str, bool] = {}

    def passes(is_applied: bool) -> bool:
        checkout.git("add", "--all")
        tree = checkout.git("write-tree")
        if is_applied and tree not in judged:
            judged[tree] = run(checkout, suite)[0] == 0
        has_passed = is_applied and judged[tree]
        checkout.move_to(bug.commit)
        return has_passed

    def applies(patch: str) -> bool:
        return checkout.run_git("apply", stdin=patch).returncode == 0

    if checkout.rig.options.no_history:
        checkout.move_to(checkout.git("commit-tree", "-m", "Start", f"{bug.commit}^{{tree}}").strip())
    repaired = checkout.deja(
        "fix", "--test", pytest(checkout, bug.test), "--suite", suite, *checkout.rig.options.fix_with
    )
    counts = Counter(bugs=1, deja=int(passes(repaired["verified"] and applies(repaired["patch"]))))
    counts["restored"] = counts["deja"] and repaired["tries"][-1]["summary"].startswith("Restore ")
    counts["wrong"] = repaired["verified"] - counts["deja"]
    counts["apply"] = passes(applies(checkout.git("diff", f"{bug.fix}^", bug.fix, "--", *bug.sources)))
    checkout.run_git("cherry-pick", "--no-commit", bug.fix)
    counts["pick"] = passes(keep_only_source(checkout))
    print(
        json.dumps({**vars(bug), **counts, "tries": [attempt["outcome"] for attempt in repaired["tries"]]}),
        file=sys.stderr,
    )
    return counts, [attempt["own_seconds"] for attempt in repaired["tries"]]


def repair(rig: Rig) -> None:
    totals: dict[str, Counter[str]] = {kind: Counter() for kind in ["all", "the revert was clean", "it conflicted"]}
    seconds = []
    for name in rig.options.names:
        checkout = Checkout.of(rig, name, "repair")
        checkout.forget()
        suite = suite_of(checkout)
        for _, bug in zip(range(rig.options.bugs), bugs(checkout, suite), strict=False):
            counts, own = attempts(checkout, bug, suite)
            totals["all"] += counts
            totals["it conflicted" if bug.has_conflicted else "the revert was clean"] += counts
            seconds += own
    row("", "bugs", "deja", "of those, by restoring", "`git apply`", "`git cherry-pick`", "wrongly verified")
    for kind, counts in totals.items():
        row(kind, *(str(counts[key]) for key in ["bugs", "deja", "restored", "apply", "pick", "wrong"]))
    row("deja's own share of a try", f"{spread(seconds)} s")
