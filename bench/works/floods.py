"""How long a critical event waits behind a flood of new text, until its page has arrived."""

from __future__ import annotations

import queue
import socket
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

from rig import Client, Nats, Rig, free_port, row, spread

from works.ingest import BATCH_LINES, batches
from works.scaling import phrase, words

ALERT = b"FATAL the payment database is down"
OWN_LINES, OTHER_LINES = 5000, 100_000
WAYS = ["file", "http", "nats", "syslog"]
Send = Callable[[list[bytes]], object]


@contextmanager
def pager() -> Iterator[tuple[str, queue.SimpleQueue[float]]]:
    """A webhook's address, and the times at which the alert reaches it."""
    arrivals = queue.SimpleQueue[float]()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            if b"payment database" in self.rfile.read(int(self.headers["content-length"])):
                arrivals.put(time.monotonic())
            self.send_response_only(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", arrivals
        server.shutdown()


@contextmanager
def ways_in(rig: Rig, hook: str) -> Iterator[dict[str, Send]]:
    with rig.store() as store, rig.store() as folder:
        nats, log, syslog = Nats(folder), folder / "app.log", free_port()
        log.write_bytes(b"started\n")
        settings = [f"nats.url={nats.url}", f"files.follow={log}", f"syslog.tcp=127.0.0.1:{syslog}"]
        try:
            with rig.daemon(store, *settings, "act.notify=page", f"actions.page.webhook={hook}") as daemon:

                def by_file(lines: list[bytes]) -> None:
                    with log.open("ab") as file:
                        file.write(b"\n".join(lines) + b"\n")

                def by_http(lines: list[bytes]) -> None:
                    client = Client(daemon.port)
                    for body in batches(lines, BATCH_LINES):
                        client.send("/v1/events", body)

                def by_syslog(lines: list[bytes]) -> None:
                    with socket.create_connection(("127.0.0.1", syslog)) as connection:
                        connection.sendall(b"".join(b"<%d>app: %s\n" % (10 if it == ALERT else 14, it) for it in lines))

                def by_nats(lines: list[bytes]) -> None:
                    nats.publish("deja.in.app", batches(lines, 100))

                yield {"file": by_file, "http": by_http, "nats": by_nats, "syslog": by_syslog}
        finally:
            nats.kill()


def wait(rig: Rig, way: str, own: list[bytes], other: list[bytes]) -> float:
    with ThreadPoolExecutor(2) as pool, pager() as (hook, arrivals), ways_in(rig, hook) as send:
        if other:
            send["nats" if way == "file" else "file"](other)
            time.sleep(0.3)
        started = time.monotonic()
        pool.submit(send[way], [*own, ALERT])
        return arrivals.get(timeout=300) - started


def critical(rig: Rig) -> None:
    vocabulary = words(rig)
    lines = [phrase(vocabulary, number).encode() for number in range(OTHER_LINES)]
    # Otherwise the flood would page first.
    lines = [line for line in lines if not any(word in line for word in (b"fatal", b"critical", b"panic"))]
    for way in WAYS:
        own = [wait(rig, way, lines[:OWN_LINES], []) for _ in rig.rounds]
        other = [wait(rig, way, [], lines) for _ in rig.rounds]
        row(f"A critical event by {way}, behind {OWN_LINES:,} new lines there", f"{spread(own)} s", "", "", "1 s")
        row(f"Behind {OTHER_LINES:,} that come another way", f"{spread(other)} s", "", "", "1 s")
