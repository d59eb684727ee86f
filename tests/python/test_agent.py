"""A function as an agent."""

import asyncio
import queue
import socket
import struct
import threading
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import pytest

import deja


def test_a_function_is_asked_acts_and_sees_the_result_after_one_failure(tmp_path):
    asked, failures = queue.Queue(), [RuntimeError("not yet")]

    async def medic(situation: deja.Situation) -> deja.Answer:
        if failures:
            raise failures.pop()
        asked.put(situation)
        if situation.result:
            return {"done": situation.result.output}
        return {"goal": "Get the shop up", "actions": [{"name": "restart"}]}

    with deja.Agent(medic, actions=["restart"]) as agent:
        settings = agent.settings | {"actions.restart.command": ["echo", "restarted, at last"]}
        with deja.Memory(tmp_path, settings=settings) as memory:
            memory.observe("The shop is down", attrs={"severity": "error"})
            first, second = asked.get(timeout=60), asked.get(timeout=60)
    assert (first.input.text, first.decision.verdict, first.actions[0].name) == ("The shop is down", "new", "restart")
    assert (second.goal.title, second.result.output.strip()) == ("Get the shop up", "restarted, at last")
    assert (first.incident.state, second.result.declined) == ("open", False)


def test_an_async_function_keeps_its_event_loop_between_calls(tmp_path):
    loops = queue.Queue()

    async def note(_: deja.Situation) -> None:
        loops.put(asyncio.get_running_loop())

    with deja.Agent(note) as agent, deja.Memory(tmp_path, settings=agent.settings) as memory:
        for scope in ("shop", "bank"):
            memory.observe("The site is down", scope=scope, attrs={"severity": "error"})
        assert loops.get(timeout=60) is loops.get(timeout=60)


def test_an_answer_that_nobody_waits_for_prints_no_traceback(monkeypatch, capsys):
    asked, hung_up = queue.Queue(), threading.Event()

    def slow(_):
        asked.put(threading.current_thread())
        hung_up.wait(60)

    monkeypatch.setattr("deja.agent.parse", lambda *_: None)
    with deja.Agent(slow) as agent:
        with socket.create_connection(agent._server.server_address) as link:
            link.sendall(b"POST / HTTP/1.1\r\nContent-Length: 2\r\n\r\n{}")
            thread = asked.get(timeout=60)
            # Closing then resets the connection, so the very first write fails.
            link.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        hung_up.set()
        thread.join(60)
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(("headers", "status"), [({"Origin": "https://example.com"}, 403), ({}, 400)])
def test_it_answers_neither_a_web_page_nor_nonsense(headers, status):
    with deja.Agent(pytest.fail) as agent, pytest.raises(HTTPError) as refusal:
        build_opener(ProxyHandler({})).open(Request(agent.url, b"{}", headers))
    with refusal.value as answer:
        assert answer.code == status
