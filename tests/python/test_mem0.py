"""The class that is shaped like Mem0's."""

import asyncio
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import deja
from deja.mem0 import AsyncMemory, Memory
from deja.shared_store import Owner

ALICE = {"user_id": "alice"}


@pytest.fixture
def mem0(memory, folder):
    with Memory(folder) as opened:
        yield opened


def texts(answer):
    return [found["memory"] for found in answer["results"]]


def added(mem0, text, **arguments):
    return mem0.add(text, **arguments)["results"][0]["id"]


def test_answers_have_mem0s_shape(mem0):
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "name": "al", "content": "I love jazz"}]
    [result] = mem0.add(messages, metadata={"topic": "music", "user_id": "bob"}, **ALICE)["results"]
    assert result == {"id": result["id"], "memory": "I love jazz", "event": "ADD", "actor_id": "al", "role": "user"}
    [listed] = mem0.get_all(filters=ALICE)["results"]
    assert set(listed) == {
        "id",
        "memory",
        "hash",
        "metadata",
        "created_at",
        "updated_at",
        "user_id",
        "role",
        "actor_id",
    }
    assert (listed["metadata"], listed["user_id"]) == ({"topic": "music"}, "alice")
    assert mem0.get(result["id"]) == listed | {"score": None}
    [found] = mem0.search("music I love", user_id="alice", limit=3)["results"]
    assert found == listed | {"score": found["score"]}
    assert mem0.add(messages, metadata={"topic": "music"}, **ALICE)["results"] == [result | {"event": "NONE"}]


def test_each_id_narrows_and_none_leaks(mem0):
    mem0.add("Likes green tea", user_id="alice", agent_id="chef")
    mem0.add("Likes black tea", user_id="alice", run_id="r1")
    mem0.add("Likes mint tea", user_id="bob", agent_id="chef")
    mem0.add("Likes iced tea", agent_id="alice")

    def teas(**ids):
        listed = sorted(texts(mem0.get_all(filters=ids)))
        assert listed == sorted(texts(mem0.search("tea", filters=ids)))
        return [text.split()[1] for text in listed]

    assert teas(user_id="alice") == ["black", "green"]
    assert teas(agent_id="chef") == ["green", "mint"]
    assert teas(user_id="alice", run_id="r1") == ["black"]
    assert teas(agent_id="nobody") == []
    mem0.delete_all(user_id="alice", agent_id="chef")
    assert (teas(user_id="alice"), teas(agent_id="chef")) == (["black"], ["mint"])


@pytest.mark.parametrize(
    ("condition", "years"),
    [
        ({"year": 1}, "1"),
        ({"year": {"gt": 1, "lte": 3}}, "23"),
        ({"OR": [{"year": 1}, {"year": {"in": [3]}}]}, "13"),
        ({"NOT": [{"year": 1}], "AND": [{"tag": {"icontains": "t2"}}]}, "2"),
        ({"missing": "*"}, ""),
    ],
)
def test_metadata_filters(mem0, condition, years):
    for year in (1, 2, 3):
        mem0.add(f"Won the prize in year {year}", metadata={"year": year, "tag": f"T{year}"}, **ALICE)
    assert sorted(text[-1] for text in texts(mem0.search("prize", filters=ALICE | condition))) == [*years]


def test_an_update_keeps_the_id_and_a_delete_erases_the_history(mem0, memory):
    id = added(mem0, "Lives in Porto", metadata={"a": 1}, **ALICE)
    created = mem0.get(id)["created_at"]
    mem0.update(id, data="Lives in Lisbon")
    mem0.update(id, "Lives in Porto", metadata={"b": 2})
    [now] = mem0.search("where does she live", filters=ALICE)["results"]
    assert (now["id"], now["metadata"], now["created_at"]) == (id, {"a": 1, "b": 2}, created)
    assert [(row["event"], row["old_memory"], row["new_memory"]) for row in mem0.history(id)] == [
        ("ADD", None, "Lives in Porto"),
        ("UPDATE", "Lives in Porto", "Lives in Lisbon"),
        ("UPDATE", "Lives in Lisbon", "Lives in Porto"),
    ]
    mem0.delete(id)
    assert (mem0.get(id), mem0.history(id), memory.list()) == (None, [], [])
    with pytest.raises(ValueError, match="not found"):
        mem0.delete(id)


def test_what_an_update_says_is_not_added_again(mem0):
    id = added(mem0, "Drives a Fiat", **ALICE)
    mem0.update(id, "Drives a Volvo")
    [again] = mem0.add("Drives a Volvo", **ALICE)["results"]
    assert (again["id"], again["event"], texts(mem0.get_all(**ALICE))) == (id, "NONE", ["Drives a Volvo"])
    assert added(mem0, "Drives a Volvo", metadata={"at": "work"}, **ALICE) != id


def test_metadata_may_be_named_like_a_field_of_the_answer(mem0):
    mem0.add("Liked the film", metadata={"score": 5, "id": "tt1"}, **ALICE)
    assert texts(mem0.search("film", filters=ALICE | {"score": {"gte": 4}, "id": "tt1"})) == ["Liked the film"]


@pytest.mark.parametrize("others", [{}, ALICE])
def test_an_id_that_would_be_masked_is_refused(mem0, memory, others):
    with pytest.raises(deja.Refused, match="masks this run_id"):
        mem0.add("Likes tea", run_id="4111111111111111", **others)
    assert memory.list() == []


def test_a_runs_memory_is_found_behind_better_matches_of_other_runs(mem0, monkeypatch):
    monkeypatch.setattr("deja.mem0.RANKED", 2)
    mem0.add("Had a cup of tea with her sister", run_id="d", **ALICE)
    for verb in ("Likes", "Buys", "Brews"):
        mem0.add(f"{verb} green tea", run_id=verb, **ALICE)
    assert len(texts(mem0.search("green tea", run_id="d", **ALICE))) == 1


def test_deleting_all_erases_what_was_archived_too(mem0, memory):
    id = added(mem0, "Likes tea", **ALICE)
    memory._connection.call("POST", f"/v1/memories/{id}/review", {"ruling": "archive"})
    assert texts(mem0.get_all(**ALICE)) == []
    mem0.delete_all(**ALICE)
    assert memory.get(id) is None


def test_an_async_with_block_stops_its_process(tmp_path):
    async def main():
        async with AsyncMemory(tmp_path):
            assert Owner.of(tmp_path)

    asyncio.run(main())
    assert Owner.of(tmp_path) is None


def test_an_id_outlives_its_first_version(mem0, memory):
    id = added(mem0, "Lives in Porto", **ALICE)
    mem0.update(id, "Lives in Lisbon")
    memory.forget(id)
    assert mem0.get(id)["memory"] == "Lives in Lisbon"


def test_an_expired_memory_is_hidden_until_that_is_lifted(mem0):
    id = added(mem0, "Has a cold", expiration_date="2020-01-01", **ALICE)
    assert texts(mem0.get_all(filters=ALICE)) == []
    assert texts(mem0.search("cold", filters=ALICE, show_expired=True)) == ["Has a cold"]
    mem0.update(id, expiration_date=None)
    assert texts(mem0.get_all(filters=ALICE)) == ["Has a cold"]


def test_moving_keeps_each_users_memories_theirs(mem0, memory):
    made = {"created_at": "2026-01-02T03:04:05.678901-08:00", "updated_at": None, "metadata": None}
    saved = {"results": [{"id": user, "user_id": user, "memory": f"Likes {it}"} | made for user, it in ["aX", "bY"]]}
    assert mem0.import_all(saved) == mem0.import_all(saved)
    [found] = mem0.search("likes", user_id="b")["results"]
    assert (found["memory"], found["created_at"][:19]) == ("Likes Y", "2026-01-02T11:04:05")
    memory.remember("Likes Z", scope="b")
    mem0.reset()
    assert texts(mem0.get_all(user_id="b")) == ["Likes Z"]


def test_it_can_be_awaited_and_configured(memory, folder):
    with pytest.warns(UserWarning, match="vector_store"):
        mem0 = AsyncMemory.from_config({"vector_store": {}, "deja": {"path": folder}})
    asyncio.run(mem0.add("Likes tea", **ALICE))
    assert texts(asyncio.run(mem0.search("tea", filters=ALICE))) == ["Likes tea"]
    with pytest.raises(ValueError, match="at least one of user_id"):
        asyncio.run(mem0.delete_all())


def test_with_an_extractor_only_its_facts_are_stored(tmp_path):
    replies = ['{"facts": ["Lives in Lisbon"]}', "no JSON"]

    class Model(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [{"message": {"content": replies.pop(0)}}]}).encode())

    with HTTPServer(("127.0.0.1", 0), Model) as model:
        threading.Thread(target=model.serve_forever, daemon=True).start()
        endpoint = f"http://127.0.0.1:{model.server_port}/v1"
        settings = {"act.extractor": "reader", "agents.reader.endpoint": endpoint, "agents.reader.model": "m"}
        with Memory(tmp_path, extract=True, settings=settings) as mem0:
            id = added(mem0, "Guess what, I have moved to Lisbon!", metadata={"a": 1}, **ALICE)
            assert mem0.get(id)["metadata"] == {"a": 1}
            with pytest.raises(deja.Unavailable, match="nothing was stored"):
                mem0.add("And I have a cat.", **ALICE)
            assert [card.text for card in mem0.deja.list()] == ["Lives in Lisbon"]
        model.shutdown()
