#!/usr/bin/env python3
"""Runs deja and its peers in turn on the same input, and prints their ratios with their spread.

Run it with the Python that has the peers installed, on a machine that is doing nothing else.
It needs nats-server, wrk, strace and GNU time, and what tests/inspector/run installs.
"""

from __future__ import annotations

import tempfile
from pathlib import Path

import streams
from rig import Rig, row
from works import floods, ingest, large, scaling

WORKS = {
    "incidents": ingest.incidents,
    "logs": ingest.logs,
    "cores": ingest.cores,
    "critical": floods.critical,
    "buses": ingest.buses,
    "titles": ingest.titles,
    "tickets": ingest.tickets,
    "deferred": ingest.deferred,
    "clients": ingest.clients,
    "safety": ingest.safety,
    "large": large.hundred_thousand,
    "million": large.million,
    "inspector": large.inspector,
    "scaling": scaling.ten_times,
}


def main() -> None:
    parser = streams.parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=WORKS, default=list(WORKS), metavar="WORK", help=", ".join(WORKS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the generated streams and stores here")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        rig = Rig(options, options.keep or Path(folder))
        rig.scratch.mkdir(exist_ok=True)
        row("work", "deja", "against", "ratio", "target")
        row(*["---"] * 5)
        for name in options.only:
            WORKS[name](rig)


if __name__ == "__main__":
    main()
