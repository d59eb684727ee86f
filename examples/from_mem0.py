#!/usr/bin/env python3
"""Turns what Mem0's `get_all` returns, as JSON on standard input, into facts for deja."""

import json
import sys
from typing import Any


def as_fact(memory: dict[str, Any]) -> dict[str, Any]:
    return {
        "type": "deja.fact",
        "source": "mem0",
        "id": memory["id"],
        "text": memory["memory"],
        "scope": memory.get("user_id") or memory.get("agent_id") or "",
        "time": memory.get("updated_at") or memory.get("created_at"),
        "attrs": memory.get("metadata") or {},
    }


if __name__ == "__main__":
    saved = json.loads(sys.stdin.buffer.read())
    for memory in saved["results"] if isinstance(saved, dict) else saved:
        print(json.dumps(as_fact(memory)))
