"""Replays real commits over notes on functions, and approves each stale note again.

Python's own parser judges: a function has changed when no function has its tree any more, under its
name, its last name or in its file. The peer raises an alarm whenever a note's file has other bytes.
"""

from __future__ import annotations

import ast
import random
from collections import Counter
from collections.abc import Iterator
from functools import cache

from rig import Rig, row

from repositories.checkout import Checkout, is_test

COMMITS = 200
NOTES = 100


def definitions(node: ast.AST, outer: str = "") -> Iterator[tuple[str, ast.FunctionDef | ast.AsyncFunctionDef]]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef):
            yield outer + child.name, child
        else:
            yield from definitions(child, f"{outer}{child.name}." if isinstance(child, ast.ClassDef) else outer)


@cache
def functions(text: str) -> dict[str, str]:
    """Each function's tree, without its name and without the wrapping of its docstrings."""
    try:
        module = ast.parse(text)
    except SyntaxError:
        return {}
    for node in ast.walk(module):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant) and isinstance(node.value.value, str):
            node.value.value = " ".join(node.value.value.split())
    trees: dict[str, str] = {}
    for name, function in definitions(module):
        function.name = ""
        trees[name] = trees.get(name, "") + ast.dump(function)
    return trees


def survives(path: str, name: str, before: dict[str, str], after: dict[str, str]) -> bool:
    tree = functions(before[path])[name]
    if name in functions(after.get(path, "")):
        return functions(after[path])[name] == tree
    return any(
        other_tree == tree and other not in functions(before.get(other_path, ""))
        for other_path, text in after.items()
        for other, other_tree in functions(text).items()
    )


def replay(checkout: Checkout) -> Counter[str]:
    first, *commits = checkout.git("rev-list", "--first-parent", f"-{COMMITS + 1}", "HEAD", "--", "*.py").split()[::-1]
    checkout.forget()
    checkout.move_to(first)
    before, counts = checkout.files("*.py"), Counter[str]()
    known = [(path, name) for path, text in before.items() if not is_test(path) for name in functions(text)]
    chosen = random.Random(0).sample(known, NOTES)
    places = {
        checkout.deja("note", f"About {name}", "--on", f"{path}::{name}")["id"]: (path, name) for path, name in chosen
    }
    for commit in commits:
        checkout.move_to(commit)
        after = checkout.files("*.py")
        for note in checkout.deja("notes")["notes"]:
            path, name = places.get(note["id"], ("", ""))
            if name not in functions(before.get(path, "")):
                continue
            has_changed = not survives(path, name, before, after)
            alarms = {"deja": note["freshness"] != "current", "file": after.get(path) != before[path]}
            counts["changes"] += has_changed
            for judge, alarm in alarms.items():
                counts[f"{judge} missed"] += has_changed and not alarm
                counts[f"{judge} false"] += alarm and not has_changed
            anchor = note["anchors"][0]
            places[note["id"]] = (anchor["path"], anchor["symbol"]) if note["freshness"] != "historical" else ("", "")
            counts["followed"] += "was" in anchor and places[note["id"]] not in [(path, name), ("", "")]
            if note["freshness"] == "stale":
                checkout.deja("approve", note["id"])
        before = after
    return counts


def staleness(rig: Rig) -> None:
    row(f"{COMMITS} commits, {NOTES} notes", "changes", "moves followed", "missed", "false alarms", "by hashing files")
    for name in rig.options.names:
        counts = replay(Checkout.of(rig, name, "staleness"))
        row(name, *(str(counts[key]) for key in ["changes", "followed", "deja missed", "deja false", "file false"]))
