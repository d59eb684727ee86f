#!/usr/bin/env python3
"""Writes a made-up secret for each rule of gitleaks, marked for `bench-masking --marked`.

    pip install rstr
    bench/secret_samples.py gitleaks/config/gitleaks.toml > marked.txt

A rule that needs its issuer's name nearby gives `ISSUER_API_KEY=…`. Any other gives its secret
in a sentence that does not say what it is. Rules for ids, and those for whole files, are left out.
"""

import importlib
import random
import re
import sys
import tomllib
import warnings
from pathlib import Path

NAMED = re.compile(r"\{0,5\}\((.+?)\)\(\?:\[\\x60")
FLAGS = re.compile(r"\(\?-?[is]\)")


def plain(pattern: str) -> str:
    """Go's syntax as Python's, without the flags that only widen a class."""
    return FLAGS.sub("", pattern).replace("[:alnum:]", "a-zA-Z0-9").replace(r"\z", "$")


def main() -> None:
    warnings.simplefilter("ignore")
    generator = importlib.import_module("rstr").Xeger(random.Random(0), star_plus_limit=400)
    for rule in tomllib.loads(Path(sys.argv[1]).read_text())["rules"]:
        name, pattern = rule["id"], plain(rule.get("regex", ""))
        if "path" in rule or name.endswith("-id") or name.startswith(("generic", "curl")):
            continue
        if named := NAMED.search(pattern):
            secret = generator.xeger(named[1])
            line = f"{name.split('-')[0].upper()}_API_KEY=«{secret}»"
        else:
            found = re.search(pattern, sample := generator.xeger(pattern))
            secret = next(filter(None, found.groups()), sample) if found else sample
            line = f"cannot use «{secret.strip()}» here"
        print(f"{name}:", " ".join(line.split()))


if __name__ == "__main__":
    main()
