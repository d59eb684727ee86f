"""Each method of `Memory`, and its errors."""

import asyncio
import inspect
import re
import socket
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

import deja
from deja.binary import find_binary


def test_the_readmes_python_runs_as_it_is_written(tmp_path):
    readme = (Path(__file__).parents[2] / "README.md").read_text()
    [program] = re.findall(r"```python\n(.*?)```", readme, re.DOTALL)
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert (done.stdout, done.stderr) == ("The user is allergic to peanuts.\n", "")


def test_a_fact_is_recalled_only_in_its_scope(memory):
    stored = memory.remember("The user is allergic to peanuts.", scope="user-7", attrs={"by": "intake"})
    assert [it.memory for it in memory.recall("allergies", scope="user-7")] == [stored.memory]
    assert memory.recall("allergies") == []
    assert memory.recall("allergies", scope="user-7", attrs={"by": "chat"}) == []
    assert memory.recall("allergies", scope=["user-8", "user-7"])[0].scope == "user-7"


def test_a_key_replaces_and_the_past_can_be_asked_for(memory):
    old = memory.remember("The user lives in Porto.", key="home", time=datetime(2025, 1, 1, tzinfo=UTC))
    new = memory.remember("The user lives in Lisbon.", key="home")
    assert (new.verdict, new.replaced[0].memory) == ("update", old.memory)
    assert [it.text for it in memory.recall("where the user lives")] == ["The user lives in Lisbon."]
    assert memory.recall("where the user lives", as_of="2025-06-01")[0].time == datetime(2025, 1, 1, tzinfo=UTC)
    assert memory.get(old.memory).superseded_by == new.memory


def test_a_repeat_brings_back_what_helped(memory):
    first = memory.observe("Disk /var is 96% full on web-4")
    assert memory.feedback(first.id, note="Ran logrotate.").note == first.memory
    again = memory.observe("Disk /var is 98% full on web-7")
    assert (again.verdict, again.count, again.fix.text) == ("repeat", 2, "Ran logrotate.")
    found = memory.recall("the disk is full")
    assert memory.feedback(found.id, helped=found[0].memory).credited == 1
    assert memory.get(first.memory).fixes[0].text == "Ran logrotate."


def test_a_context_has_the_rules_and_the_chat(memory):
    memory.remember("Answer in Portuguese.", scope="u", always=True)
    turns = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "I have moved to Lisbon."}]
    assert len(memory.add_messages(turns, scope="u", conversation="c1").decisions) == 1
    context = memory.context("where has the user moved to?", scope="u")
    assert "Portuguese" in context.text and "Lisbon" in str(context)


def test_listing_goes_through_pages_and_forgetting_counts(memory, monkeypatch):
    monkeypatch.setattr("deja.memory.PAGE", 2)
    ids = [memory.remember(f"{name} is on call.", scope="a&b", subject=name).memory for name in "ABCDE"]
    assert [card.id for card in memory.list(scope="a&b", limit=None)] == ids[::-1]
    assert len(memory.list(limit=3, since=datetime(2025, 1, 1, tzinfo=UTC))) == 3
    assert [memory.forget(ids[0], dry_run=True), memory.forget(ids[0]), memory.forget(ids[0])] == [1, 1, 0]
    assert memory.get(ids[0]) is memory.get("../status") is memory.get("") is None
    assert [memory.forget(scope="a&b", dry_run=True), memory.forget(scope="a&b")] == [4, 4]


def test_forgetting_takes_the_conditions_that_recall_takes(memory):
    for order in (1, 2):
        memory.remember("The order has shipped.", attrs={"order": order, "paid": True})
    assert memory.forget(until=time.time() - 3600) == 0
    conditions = {"attrs": {"order": 1, "paid": True}, "since": time.time() - 3600}
    assert len(memory.recall("order shipped", **conditions)) == memory.forget(**conditions) == 1


def test_the_size_limit_counts_utf_8(memory):
    text = "记忆。" * 100_000
    assert memory.get(memory.remember(text).memory).text.startswith("记忆。")


def test_incidents_are_listed_by_scope_and_state(memory):
    memory.observe("Checkout is down", scope="shop", source="pager", attrs={"severity": "critical"})
    [incident] = memory.incidents(scope="shop", state="open", limit=5)
    assert (incident.state, incident.sources, type(incident.opened)) == ("open", ["pager"], datetime)
    assert memory.incidents(scope="shop", state="closed") == memory.incidents(scope="other") == []


def test_every_method_can_be_awaited(memory, folder):
    public = [name for name in vars(deja.Memory) if not name.startswith("_")]
    assert all(inspect.iscoroutinefunction(getattr(deja.AsyncMemory, name)) for name in public)

    async def main():
        async with deja.AsyncMemory(folder) as other:
            await asyncio.gather(*(other.remember("Likes tea.", scope=f"user-{n}") for n in range(20)))
            return await other.recall("tea", scope="user-19")

    assert asyncio.run(main())[0].text == "Likes tea."
    assert len(memory.list()) == 20


@pytest.mark.parametrize(
    ("call", "says"),
    [
        (lambda memory: memory.remember(" "), '^an input needs "text"'),
        (lambda memory: memory.remember("x" * 2_000_000), "limit"),
        (lambda memory: memory.remember("x" * 40_000_000), "limit|at most"),
        (lambda memory: memory.add_messages("Hello"), "list of dicts"),
        (lambda _: deja.Memory("store", settings={"act.max_time": timedelta(1)}), "act.max_time as in deja.toml"),
        (lambda memory: memory.remember("x", replaces="m999999"), "no fact of this scope"),
        (lambda memory: memory.observe("x", attrs={"a": {1}}), "convert the set"),
        (lambda memory: memory.recall("x", scope=[]), "at least one scope"),
        (lambda memory: memory.forget(), "say what to forget"),
        (lambda memory: memory.forget("m1", scope="a"), "either"),
        (lambda _: deja.Memory(), "either a folder"),
        (lambda _: deja.Memory("http://127.0.0.1:7341"), "goes in url="),
        (lambda _: deja.Memory(url="ftp://127.0.0.1"), "not an address"),
        (lambda _: deja.Memory(url="127.0.0.1:7341", settings={"a": 1}), "need a path"),
    ],
)
def test_a_refusal_says_what_to_do(memory, call, says):
    with pytest.raises(deja.Refused, match=says):
        call(memory)


def test_a_start_that_fails_says_why(tmp_path, monkeypatch):
    with pytest.raises(deja.Refused, match="did you mean.*max_items"):
        deja.Memory(tmp_path, settings={"memory.max_item": 5}).open()
    (tmp_path / "file").touch()
    with pytest.raises(deja.Unavailable, match="file"):
        deja.Memory(tmp_path / "file").open()
    monkeypatch.setenv("DEJA_BINARY", str(tmp_path / "missing"))
    with pytest.raises(deja.Unavailable, match="cannot run"):
        deja.Memory(tmp_path).open()


def test_a_daemon_that_is_absent_or_silent_is_unavailable():
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        memory = deja.Memory(url=f"127.0.0.1:{port.getsockname()[1]}", timeout=0.2)
        with pytest.raises(deja.Unavailable, match="is `deja run` running"):
            memory.recall("x")
        port.listen()
        with pytest.raises(deja.Unavailable, match="timeout="):
            memory.recall("x")


def test_a_daemon_is_reached_with_a_token(daemon, tmp_path):
    made = subprocess.run([find_binary(), "token", "app", "--rights=ingest,read"], capture_output=True, check=True)
    (tmp_path / "tokens.toml").write_bytes(made.stdout)
    with daemon(f"--set=access.tokens_file={tmp_path}/tokens.toml") as url:
        with pytest.raises(deja.Denied, match="token="):
            deja.Memory(url=url).list()
        with deja.Memory(url=url, token=made.stderr.decode()) as memory:
            stored = memory.remember("The primary database is db-3.")
            with pytest.raises(deja.Denied, match="admin"):
                memory.forget(stored.memory)


def test_a_mistyped_tenant_is_not_an_empty_memory(memory, folder):
    with pytest.raises(deja.NotFound, match="tenant"):
        deja.Memory(url=deja.shared_store.Owner.of(folder).url, tenant="acne").get("m1")
