#!/usr/bin/env python3
"""An agent that tries remedies until the shop is healthy, starting with what worked last time."""

from __future__ import annotations

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]


def act(situation: Json) -> Json:
    goal, result = situation["goal"], situation["result"]
    if goal is None:
        return {"goal": "Get the shop healthy again", "actions": [{"name": "check"}]}
    if result is None:  # The timer has run out, so the remedy has had its time.
        return {"actions": [{"name": "check"}]}
    if result["action"] != "check":
        return {"timer": {"after": "200ms", "text": "Time to check the shop"}}

    # Each episode of a goal that was reached starts "Done: " and the summary that we gave it.
    episodes = [memory for memory in goal["recalled"] if memory["kind"] == "episode"]
    known = {memory["text"].splitlines()[0].removeprefix("Done: "): memory["memory"] for memory in episodes}
    tried = [step["action"] for step in goal["steps"] if step["action"] != "check"]
    if result["ok"]:
        cure = tried[-1] if tried else "nothing was wrong"
        return {"done": cure, "used": [known[cure]] if cure in known else []}
    remedies = [action["name"] for action in situation["actions"] if action["name"] != "check"]
    left = [name for name in [*known, *remedies] if name in remedies and name not in tried]
    return {"actions": [{"name": left[0]}]} if left else {"failed": "no remedy helped"}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        answer = json.dumps(act(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler)
    print(f"listening on 127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
