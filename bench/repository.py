#!/usr/bin/env python3
"""Measures repository memory on real issues and real history.

REPOSITORIES is a folder of whole clones, each at OWNER/NAME. `repair` runs the tests of those that it is given.
"""

from __future__ import annotations

import sys
import tempfile
from pathlib import Path

import streams
from repositories import localise, repair, size, staleness
from rig import Rig

WORKS = {"localise": localise.localise, "staleness": staleness.staleness, "size": size.size, "repair": repair.repair}


def main() -> None:
    parser = streams.parser(__doc__)
    parser.add_argument("repositories", type=lambda path: Path(path).resolve())
    parser.add_argument("work", choices=WORKS)
    parser.add_argument("names", nargs="*", metavar="OWNER/NAME", help="for all but localise; size joins them in one")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the checkouts and their indexes here")
    parser.add_argument("--python", default=sys.executable, help="one that has pytest, and what the tests need")
    parser.add_argument("--bugs", type=int, default=8, help="how many to bring back in each repository")
    parser.add_argument("--fix-with", action="append", default=[], metavar="ARGUMENT", help="for `deja code fix`")
    parser.add_argument("--no-history", action="store_true", help="hide the fixes, to measure another proposer")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        rig = Rig(options, options.keep or Path(folder))
        rig.scratch.mkdir(exist_ok=True)
        WORKS[options.work](rig)


if __name__ == "__main__":
    main()
