"""Makes a large store without the hours of embedding: perturbed copies of real memories.

Each copy has a real ticket's first 200 bytes with a third of the words drawn from other tickets, and
that ticket's vector with noise added, to a cosine of about 0.85.
"""

from __future__ import annotations

import json
import random
import subprocess
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import streams
from rig import Rig

TEXT_BYTES = 200
ORIGINALS = 10_000
NOISE = 0.62


def texts(rig: Rig, start: int, count: int) -> list[str]:
    tickets = (
        ticket for ticket in streams.read(rig.options.data / "tickets/titanium.jsonl.gz") if "type" not in ticket
    )
    whole = (" ".join(f"{ticket['title']}. {ticket.get('text', '')}".split()) for ticket in tickets)
    long = (text[:TEXT_BYTES] for text in whole if len(text) >= TEXT_BYTES and text[:TEXT_BYTES].isascii())
    return list(islice(long, start, start + count))


def originals(rig: Rig) -> dict[str, dict[int, Any]]:
    """The records of a store that has taken in the real texts, by table and id."""

    def make(path: Path) -> None:
        inputs = ({"text": text} for text in texts(rig, 0, ORIGINALS))
        with rig.store() as store:
            stream = streams.write(rig.scratch / "originals.jsonl", inputs)
            rig.measure([*rig.command("replay", store, "memory.off=consolidation"), stream])
            rig.measure([*rig.command("export", store), path])

    tables: dict[str, dict[int, Any]] = {}
    for line in rig.made("originals.export", make).read_text().splitlines():
        if record := json.loads(line).get("record"):
            tables.setdefault(record["table"], {})[record["id"]] = record["value"]
    return tables


def copies(tables: dict[str, dict[int, Any]], count: int) -> Iterator[tuple[int, str, Any]]:
    """For each copy, the id of its original, its text and its vector as bytes."""
    ids, draw, noise = sorted(tables["vectors"]), random.Random(0), np.random.default_rng(0)
    words = [tables["body"][original]["text"].split() for original in ids]
    pool = [word for text in words for word in text]
    vectors = np.array([tables["vectors"][original]["lead"]["codes"] for original in ids], np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    for start in range(0, count, len(ids)):
        moved = vectors + noise.standard_normal(vectors.shape, np.float32) * NOISE / vectors.shape[1] ** 0.5
        codes = np.rint(moved / np.abs(moved).max(axis=1, keepdims=True) * 127).astype(np.int32)
        for index in range(min(len(ids), count - start)):
            mixed = [word if draw.random() > 1 / 3 else draw.choice(pool) for word in words[index]]
            yield ids[index], " ".join(mixed + draw.choices(pool, k=12))[:TEXT_BYTES], codes[index]


def export_lines(tables: dict[str, dict[int, Any]], count: int) -> Iterator[str]:
    def line(table: str, number: int, value: object) -> str:
        return json.dumps({"record": {"table": table, "id": number, "value": value}}, separators=(",", ":")) + "\n"

    # An export of this version needs no checksums.
    yield '{"deja_export":1}\n'
    draw = random.Random(1)
    for number, (original, text, codes) in enumerate(copies(tables, count), 1):
        name, vectors = f"T-{number}", tables["vectors"][original]
        body = {"origin": name, "text": text, "shape": draw.getrandbits(64), "follows": None}
        yield line("body", number, tables["body"][original] | body)
        state = {"events": [name], "active": f"m{number}", "count": 1, "examples": []}
        yield line("state", number, tables["state"][original] | state)
        lead = {"scale": float(codes @ codes) ** -0.5, "codes": codes.tolist()}
        yield line("vectors", number, vectors | {"lead": lead})
    rest = [
        line(table, number, value) for table in ("source_state", "centre") for number, value in tables[table].items()
    ]
    rest.append(line("ledger", 0, tables["ledger"][0] | {"newest": f"m{count}"}))
    yield from rest
    yield f'{{"end":{3 * count + len(rest)}}}\n'


def filled_store(rig: Rig, count: int) -> Path:
    def make(store: Path) -> None:
        tables = originals(rig)
        with subprocess.Popen([*rig.command("import", store), "-"], stdin=subprocess.PIPE, text=True) as importer:
            assert importer.stdin
            importer.stdin.writelines(export_lines(tables, count))
        if importer.returncode:
            raise SystemExit("the import failed")

    return rig.made(f"store-{count}", make)
