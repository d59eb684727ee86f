#!/usr/bin/env python3
"""A small shop that takes an order on every GET, and can break in three ways. Usage: shop.py PORT FOLDER"""

from __future__ import annotations

import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

FOLDER = Path(sys.argv[2])
MAX_SPOOLED = 20


def take_order() -> str:
    price = json.loads((FOLDER / "prices.json").read_text())["tea"]
    if len(list((FOLDER / "spool").iterdir())) >= MAX_SPOOLED:
        raise OSError("the spool is full")
    lock = FOLDER / "orders.lock"
    lock.touch(exist_ok=False)
    try:
        (FOLDER / "last-order").write_text(str(price))
    finally:
        lock.unlink()
    return f"sold tea for {price}"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        try:
            status, text = 200, take_order()
        except (OSError, ValueError) as error:
            status, text = 500, f"{type(error).__name__}: {error}"
        self.send_response(status)
        self.end_headers()
        self.wfile.write(text.encode())


if __name__ == "__main__":
    (FOLDER / "spool").mkdir(parents=True, exist_ok=True)
    for name in ("prices.json", "prices.json.good"):
        (FOLDER / name).write_text('{"tea": 3}')
    server = HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler)
    print(f"listening on 127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
