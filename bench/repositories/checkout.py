"""A scratch checkout of a clone, and deja's commands on it."""

from __future__ import annotations

import json
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rig import ENVIRONMENT, Rig

IDENTITY = ["-c", "user.name=bench", "-c", "user.email=bench@example.invalid", "-c", "advice.detachedHead=false"]


@dataclass
class Checkout:
    rig: Rig
    tree: Path
    store: Path

    @classmethod
    def of(cls, rig: Rig, name: str, work: str) -> Checkout:
        """Of the clone `OWNER/NAME` under the folder of repositories. Its data directory is kept between runs."""
        tree = rig.scratch / f"{work}-{name.replace('/', '-')}"
        shutil.rmtree(tree, ignore_errors=True)
        subprocess.run(
            ["git", *IDENTITY, "clone", "--quiet", "--shared", rig.options.repositories / name, tree], check=True
        )
        return cls(rig, tree, tree.with_name(f"{tree.name}.store"))

    def run_git(self, *arguments: str, stdin: str = "") -> subprocess.CompletedProcess[str]:
        command = ["git", *IDENTITY, *arguments]
        return subprocess.run(command, cwd=self.tree, input=stdin, capture_output=True, errors="replace", check=False)

    def git(self, *arguments: str, stdin: str = "") -> str:
        done = self.run_git(*arguments, stdin=stdin)
        if done.returncode:
            sys.exit(f"git {arguments}: {done.stderr}")
        return done.stdout

    def move_to(self, commit: str) -> None:
        self.git("checkout", "--quiet", "--force", "--detach", commit)
        self.git("clean", "--quiet", "-ffdx")

    def files(self, *patterns: str) -> dict[str, str]:
        paths = (path for path in self.git("ls-files", "-z", *patterns).split("\0") if (self.tree / path).is_file())
        return {path: (self.tree / path).read_text(errors="replace") for path in paths}

    def forget(self) -> None:
        shutil.rmtree(self.store, ignore_errors=True)

    def deja(self, *arguments: str, stdin: str = "") -> Any:
        command = [self.rig.options.deja, "code", "--repo", self.tree, "--data-dir", self.store, "--json", *arguments]
        done = subprocess.run(command, input=stdin, capture_output=True, text=True, env=ENVIRONMENT, check=False)
        if not done.stdout:
            sys.exit(f"deja {arguments}: {done.stderr}")
        return json.loads(done.stdout)

    def timed(self, *arguments: str, stdin: str = "") -> tuple[float, Any]:
        started = time.monotonic()
        answer = self.deja(*arguments, stdin=stdin)
        return time.monotonic() - started, answer


def is_test(path: str) -> bool:
    *folders, name = path.split("/")
    return name.startswith(("test_", "conftest")) or any(folder in ("test", "tests", "testing") for folder in folders)
