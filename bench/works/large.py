"""Recall, RAM, disk and start-up with a large store."""

from __future__ import annotations

import json
import multiprocessing
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from rig import Client, Daemon, Rig, compare, folder_bytes, percentile, row, spread

from works.filling import ORIGINALS, TEXT_BYTES, copies, filled_store, originals, texts
from works.ingest import BATCH_LINES, batches, log_lines

QUERIES = 300
IDLE_SECONDS = 20
FEED_REQUESTS = ["/v1/memories?order=newest", "/v1/memories?order=latest&limit=60", "/v1/status", "/v1/activity"]


def queries(rig: Rig, nth: int) -> list[str]:
    """The titles of tickets that are not in the store. No two runs share one, so no vector is cached."""
    return [text.split(". ")[0] for text in texts(rig, ORIGINALS + nth * QUERIES, QUERIES)]


def milliseconds(ask: Callable[[str], object], questions: Sequence[str]) -> list[float]:
    times = []
    for question in questions:
        started = time.perf_counter()
        ask(question)
        times.append(1000 * (time.perf_counter() - started))
    return times


def recaller(client: Client) -> Callable[[str], list[str]]:
    return lambda text: [found["memory"] for found in client.ask("/v1/recall", {"text": text})["recalled"]]


def peers_embedder(rig: Rig) -> Any:
    sys.path.insert(0, str(rig.options.tools or rig.options.data.parent / "bench"))
    from peers.embedder import Embedder

    return Embedder(cached=False)


def chroma_collection(rig: Rig, count: int) -> Any:
    import chromadb

    def collection(folder: Path) -> Any:
        client = chromadb.PersistentClient(folder, chromadb.Settings(anonymized_telemetry=False))
        configuration = {"hnsw": {"space": "cosine"}}
        return client.get_or_create_collection("events", configuration=configuration, embedding_function=None)

    def make(folder: Path) -> None:
        filling, rows = collection(folder), copies(originals(rig), count)
        for start in range(0, count, 5000):
            _, documents, vectors = zip(*islice(rows, 5000), strict=True)
            ids = [str(start + index) for index in range(len(documents))]
            filling.add(ids, np.array(vectors, np.float32), documents=list(documents))

    return collection(rig.made(f"chroma-{count}", make))


def under_load(rig: Rig, daemon: Daemon, questions: Sequence[str]) -> tuple[list[float], str]:
    """Latencies while log lines and new texts pour in, and deletions keep the files being rewritten."""
    # In threads, the senders would hold up the one that measures.
    forking = multiprocessing.get_context("fork")
    stop, sent = forking.Event(), forking.Array("q", 2)
    fresh = [json.dumps({"text": text}).encode() for text in texts(rig, ORIGINALS + 12 * QUERIES, 6000)]

    def pour(kind: int, bodies: list[bytes], size: int) -> None:
        client = Client(daemon.port)
        for body in cycle(bodies):
            if stop.is_set():
                return
            sent[kind] += size * (client.send("/v1/events", body)[0] == 200)
            if kind == 1:
                client.ask("/v1/events", [{"text": "This is to be erased.", "scope": "erased"}])
                client.ask("/v1/forget", {"scope": "erased"})

    lines = batches(log_lines(rig).read_bytes().splitlines()[:200_000], BATCH_LINES)
    for body in lines[:10]:
        Client(daemon.port).send("/v1/events", body)
    loads = [(0, lines, BATCH_LINES), (1, batches(fresh, 50), 50)]
    senders = [forking.Process(target=pour, args=load) for load in loads]
    checkpoints, started = daemon.metric("deja_checkpoint_seconds_count"), time.monotonic()
    for sender in senders:
        sender.start()
    time.sleep(1)
    times = milliseconds(recaller(Client(daemon.port)), questions)
    stop.set()
    for sender in senders:
        sender.join()
    seconds, checkpoints = time.monotonic() - started, daemon.metric("deja_checkpoint_seconds_count") - checkpoints
    return (
        times,
        f"{sent[0] / seconds:,.0f} lines and {sent[1] / seconds:.0f} new texts a second, {checkpoints:.0f} rewrites",
    )


def footprint(rig: Rig, store: Path, count: int, targets: tuple[str, str]) -> None:
    """Start-up, RAM and disk of a daemon that was killed while it was taking in new texts."""
    ready, ram, disk = [], [], []
    for nth in range(rig.options.rounds + 1):
        with rig.daemon(store) as daemon:
            ready.append(daemon.ready_seconds)
            milliseconds(recaller(daemon), queries(rig, 0)[:100])
            daemon.ask("/v1/events", [{"text": text} for text in texts(rig, ORIGINALS + 4000 + 500 * nth, 500)])
            ram.append(daemon.rss_mb(peak=True))
            disk.append(folder_bytes(store) / daemon.ask("/v1/status")["items"] - TEXT_BYTES)
    row(f"Peak RAM at {count:,} memories", f"{spread(ram, '.0f')} MB", "", "", targets[0])
    row("Disk a memory, beyond its text", f"{spread(disk, '.0f')} bytes", "", "", "700 bytes")
    row("Ready after SIGKILL", f"{spread(ready[1:])} s", "", "", targets[1])


def agreement(rig: Rig, unused: Path, found: list[list[str]], questions: Sequence[str]) -> str:
    """A recall strengthens what it finds, so the exact search gets a copy of the store as the first one met it."""
    with rig.store(unused) as store, rig.daemon(store, "memory.off=shortcuts") as daemon:
        exact = list(map(recaller(daemon), questions))
    shared = sum(len(set(ours) & set(theirs)) for ours, theirs in zip(found, exact, strict=True))
    return f"{shared / sum(map(len, exact)):.1%}"


def hundred_thousand(rig: Rig) -> None:
    count, embedder = 100_000, peers_embedder(rig)
    collection, ours, alone, chroma = chroma_collection(rig, count), [], [], []
    with rig.store(filled_store(rig, count)) as store:
        with rig.daemon(store) as daemon:
            for nth in rig.rounds:
                questions = queries(rig, nth)
                ours.append(median(milliseconds(recaller(daemon), questions)))
                alone.append(median(milliseconds(embedder.compute, questions)))
                chroma.append(median(milliseconds(lambda text: collection.query(embedder.compute(text)), questions)))
            time.sleep(3)
            cpu, writes = daemon.cpu_seconds(), daemon.proc("io", "write_bytes")
            time.sleep(IDLE_SECONDS)
            cpu, writes = daemon.cpu_seconds() - cpu, daemon.proc("io", "write_bytes") - writes
        more = spread([our - their for our, their in zip(ours, alone, strict=True)])
        ratios = spread([our / their for our, their in zip(ours, chroma, strict=True)])
        row(
            "Recall among 100,000, p50",
            f"{spread(ours)} ms",
            f"the model alone: {median(alone):.2f}",
            f"+{more} ms",
            "+2 ms",
        )
        row("The same", "", f"`chroma`: {median(chroma):.2f}", ratios, "0.5")
        row("Idle", f"{cpu / IDLE_SECONDS:.2%} of a core, {writes} bytes written", "", "", "1%, none")
        footprint(rig, store, count, ("300 MB", "2 s"))
        with rig.daemon(store, "memory.erase_after=0s") as daemon:
            times, load = under_load(rig, daemon, [text for nth in range(4, 8) for text in queries(rig, nth)])
        row("Recall under ingest and compaction, p99", f"{percentile(times, 0.99):.1f} ms", load, "", "25 ms")


def million(rig: Rig) -> None:
    count, questions = 1_000_000, queries(rig, 0)
    filled, embedder = filled_store(rig, count), peers_embedder(rig)
    with rig.store(filled) as store:
        with rig.daemon(store) as daemon:
            found = list(map(recaller(daemon), questions))
            times, alone = [], []
            for nth in rig.rounds:
                times.append(median(milliseconds(recaller(daemon), queries(rig, 1 + nth))))
                alone.append(median(milliseconds(embedder.compute, queries(rig, 1 + nth))))
        ratios = spread([our / their for our, their in zip(times, alone, strict=True)])
        row("Recall among 1,000,000, p50", f"{spread(times)} ms", f"the model alone: {median(alone):.2f}", ratios, "2")
        row("Its share of an exact search's top ten", agreement(rig, filled, found, questions), "", "", "98%")
        footprint(rig, store, count, ("1 GB", "3 s"))


def inspector(rig: Rig) -> None:
    """Its pages in Chromium, and ingest beside the requests that an open feed makes."""
    bodies = batches(log_lines(rig).read_bytes().splitlines()[:400_000], BATCH_LINES)

    def rate(daemon: Daemon, is_watched: bool) -> float:
        client, started, asked = Client(daemon.port), time.monotonic(), 0.0
        for body in bodies:
            if is_watched and time.monotonic() - asked > 2:
                asked = time.monotonic()
                for path in FEED_REQUESTS:
                    client.ask(path)
            if client.send("/v1/events", body)[0] != 200:
                sys.exit("a batch was refused")
        return len(bodies) * BATCH_LINES / (time.monotonic() - started)

    with rig.store(filled_store(rig, 100_000)) as store, rig.daemon(store) as daemon:
        subprocess.run(
            ["node", Path(__file__).parents[1] / "inspector.mjs", f"http://127.0.0.1:{daemon.port}"], check=True
        )
        rate(daemon, False)
        runs = [(rate(daemon, True), rate(daemon, False)) for _ in rig.rounds]
    compare("Log lines with the feed open", [a for a, _ in runs], "closed", [b for _, b in runs], "0.95")
