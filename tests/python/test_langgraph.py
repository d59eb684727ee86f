"""`DejaStore`: exact, never merged, never evicted, and like LangGraph's own store."""

import asyncio
import random
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from typing import TypedDict
from unittest.mock import Mock

import pytest
from langgraph.graph import START, StateGraph
from langgraph.store.base import BaseStore, GetOp, PutOp
from langgraph.store.memory import InMemoryStore

import deja
from deja.langgraph import DejaStore


@pytest.fixture
def store(memory):
    return DejaStore(memory)


def keys(items):
    return [item.key for item in items]


def test_a_graph_remembers_between_runs(store):
    class State(TypedDict):
        said: str
        known: list[str]

    async def listen(state: State, store: BaseStore):
        known = await store.asearch(("users", "7"), query=state["said"], limit=1)
        await store.aput(("users", "7"), state["said"], {"text": state["said"]})
        return {"known": keys(known)}

    graph = StateGraph(State).add_node(listen).add_edge(START, "listen").compile(store=store)
    said = ["I am allergic to peanuts", "My car is blue", "Any allergies?"]
    assert [asyncio.run(graph.ainvoke({"said": it})) for it in said][-1]["known"] == said[:1]


@pytest.mark.parametrize(
    "value",
    [
        {},
        {"password": "hunter2-Secret!", "card": "4111 1111 1111 1111", "status": "resolved"},
        {"z": 1, "a": 1.0, "big": 10**40, "small": 5e-324, "far": float("inf"), "none": None, "yes": True},
        {"text": " \0\x1b[31m\ud83d \r\n泰 ", "": [[], {}]},
        {"long": "word " * 100_000},
        {"long": "слово " * 50_000, "escape": "\\\udc80"},
    ],
    ids=["empty", "secrets", "numbers", "characters", "long", "long in another script"],
)
def test_a_value_comes_back_exactly(store, value):
    store.put(("a",), "k", value)
    assert repr(store.get(("a",), "k").value) == repr(store.search(("a",), query="word")[0].value) == repr(value)


@pytest.mark.parametrize("inner", [(1, 2), {1: "a"}, b"x", datetime.now(UTC), "x" * 2_000_000], ids=type)
def test_what_would_not_come_back_is_refused_and_the_old_value_stays(store, inner):
    store.put(("a",), "k", {"v": 1})
    with pytest.raises(deja.Refused):
        store.put(("a",), "k", {"v": inner})
    assert store.get(("a",), "k").value == {"v": 1}


def test_keys_and_namespaces_that_look_alike_stay_apart(store):
    places = [((label,), "k") for label in ["a", "A", "a ", "a%20", "a.b", "a%2Eb", "a\n"]]
    places += [(("a", "b"), key) for key in ["k", "K", "k ", "", "k" * 5000]]
    store.batch([PutOp(*place, {"text": "Likes tea."}) for place in places])
    assert [(item.namespace, item.key) for item in store.batch([GetOp(*place) for place in places])] == places
    assert len(store.search((), limit=100)) == len(places)
    assert len(store.search(("a",), limit=100)) == 6


def test_it_answers_as_langgraphs_own_store_does(store):
    chance, model = random.Random(1), InMemoryStore()
    namespaces = [("a",), ("a", "b"), ("a", "c"), ("ab",), ("b", "b", "c")]
    filters = [None, {"n": 1}, {"n": {"$gte": 1, "$ne": 2}}, {"deep": {"n": {"$lt": 2}}}, {"tags": ["x"]}]
    for _ in range(50):
        namespace, key, n = chance.choice(namespaces), chance.choice("kl"), chance.randrange(4)
        value = {"n": n, "deep": {"n": n}, "tags": ["x"] * n} if n < 3 else None
        prefix, wanted = namespace[: chance.randrange(3)], chance.choice(filters)
        answers = []
        for it in (store, model):
            before, _ = it.batch([GetOp(namespace, key), PutOp(namespace, key, value)])
            found = {(item.namespace, item.key): item.value for item in it.search(prefix, filter=wanted, limit=99)}
            answers.append((before and before.value, found))
        assert answers[0] == answers[1]
    for it in (store, model):
        it.batch([PutOp(namespace, "k", {}) for namespace in namespaces])
    for asked in [{}, {"prefix": ("a",)}, {"prefix": ("*", "b")}, {"suffix": ("c",)}, {"max_depth": 1, "offset": 1}]:
        assert store.list_namespaces(**asked) == model.list_namespaces(**asked)


def test_an_overwritten_or_deleted_value_is_gone(store, memory):
    store.put(("a",), "k", {"home": "Porto"})
    first = store.get(("a",), "k")
    store.put(("a",), "k", {"home": "Lisbon"})
    second = store.get(("a",), "k")
    assert first.created_at == second.created_at < second.updated_at
    assert [card.text for card in memory.list(kind="fact")] == ["home: Lisbon"]
    store.delete(("a",), "k")
    assert (store.get(("a",), "k"), store.list_namespaces(), memory.list()) == (None, [], [])


def test_a_search_ranks_the_indexed_fields_across_many_namespaces(memory):
    store = DejaStore(memory, fields=["text"])
    for n in range(20):
        store.put(("users", str(n)), f"car{n}", {"text": "Drives a van", "other": "peanut allergy"})
    store.put(("users", "9"), "hidden", {"text": "Allergic to peanuts"}, index=False)
    store.put(("users", "9"), "nuts", {"note": "Allergic to peanuts"}, index=["note"])
    found = store.search(("users",), query="peanut allergy", limit=30)
    assert [item.key for item in found if item.score] == ["nuts"] == keys(found[:1])
    assert (found[1].score, found[-1].key, found[-1].score) == (0, "hidden", None)
    pages = [store.search(("users",), query="van", limit=8, offset=offset) for offset in (0, 8, 16)]
    assert sorted(keys(item for page in pages for item in page)) == sorted(keys(found)) and len(found) == 22


def test_a_page_reads_only_its_own_items(store, monkeypatch):
    for n in range(6):
        store.put(("a",), str(n), {"odd": n % 2})
    assert keys(store.search(("a",), filter={"odd": 1}, offset=1)) == ["3", "1"]
    monkeypatch.setattr(store, "_open", Mock(wraps=store._open))
    assert (keys(store.search(("a",), offset=3, limit=2)), store._open.call_count) == (["2", "1"], 2)


def test_rival_writers_leave_one_value_and_readers_always_see_one(store, memory):
    store.put(("a",), "k", {"n": -1})

    def write_and_read(n):
        store.put(("a",), "k", {"n": n})
        return store.get(("a",), "k")

    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(write_and_read, range(60)))
    assert len(memory.list(kind="fact")) == 1


@pytest.mark.parametrize(("step", "survivor"), [("_pin", "old"), ("_delete", "new")])
def test_a_put_that_is_cut_short_leaves_one_whole_value(store, memory, monkeypatch, step, survivor):
    store.put(("a",), "k", {"v": "old"})
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(store, step, lambda _: 1 / 0)
        store.put(("a",), "k", {"v": "new"})
    found = [store.get(("a",), "k"), *store.search(("a",)), *store.search(("a",), query="v old new")]
    assert [item.value["v"] for item in found] == [survivor] * 3
    store.delete(("a",), "k")
    assert memory.list() == []


def test_a_full_store_refuses_and_a_flood_evicts_nothing(tmp_path):
    with DejaStore(tmp_path, settings={"memory.max_items": 20}) as store:
        for n in range(5):
            store.put(("a",), str(n), {"n": n})
        for key in ("4", "5"):
            with pytest.raises(deja.NoRoom, match="max_items"):
                store.put(("a",), key, {"n": -1})
        for n in range(60):
            store.memory.remember(f"Fact {n}", subject=str(n))
    with DejaStore(tmp_path) as store:
        assert [item.value["n"] for item in store.search(("a",))] == [4, 3, 2, 1, 0]
