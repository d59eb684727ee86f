"""A function as an agent."""

import queue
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


@pytest.mark.parametrize(("headers", "status"), [({"Origin": "https://example.com"}, 403), ({}, 400)])
def test_it_answers_neither_a_web_page_nor_nonsense(headers, status):
    with deja.Agent(pytest.fail) as agent, pytest.raises(HTTPError) as refusal:
        build_opener(ProxyHandler({})).open(Request(agent.url, b"{}", headers))
    with refusal.value as answer:
        assert answer.code == status
