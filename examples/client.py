#!/usr/bin/env python3
"""Tells deja of a fault and its fix, and is reminded the next time. Usage: client.py [URL]"""

import json
import sys
from typing import Any
from urllib.request import Request, urlopen

URL = sys.argv[1] if len(sys.argv) > 1 else "http://127.0.0.1:7341"


def post(path: str, body: dict[str, Any]) -> Any:
    request = Request(URL + path, json.dumps(body).encode(), {"Content-Type": "application/json"})
    with urlopen(request, timeout=30) as answer:
        return json.load(answer)


first = post("/v1/events", {"text": "Disk /var is 96% full on web-4"})["decisions"][0]
post("/v1/feedback", {"about": first["id"], "note": "Ran logrotate."})

again = post("/v1/events", {"text": "Disk /var is 98% full on web-7"})["decisions"][0]
print(again["verdict"], "- what helped:", again["recalled"][0]["fixes"][0])
