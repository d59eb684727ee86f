"""A memory for agents: is this new, have we seen it before, and what helped last time?

with deja.Memory("path/to/store") as memory:
    memory.remember("The user is allergic to peanuts.", scope="user-7")
    print(memory.recall("allergies", scope="user-7")[0].text)
"""

from .agent import Agent, Answer, Situation
from .errors import DejaError, Denied, NoRoom, NotFound, Refused, Unavailable
from .handler import LogHandler
from .memory import AsyncMemory, Memory
from .results import Card, Context, Decision, Heard, Incident, KnownFix, Recall, Recalled, Receipt, Record

__all__ = [
    "Agent",
    "Answer",
    "AsyncMemory",
    "Card",
    "Context",
    "Decision",
    "DejaError",
    "Denied",
    "Heard",
    "Incident",
    "KnownFix",
    "LogHandler",
    "Memory",
    "NoRoom",
    "NotFound",
    "Recall",
    "Recalled",
    "Receipt",
    "Record",
    "Refused",
    "Situation",
    "Unavailable",
]
