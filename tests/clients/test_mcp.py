"""MCP, through the official client."""

import asyncio
import os
import re
import signal
import subprocess

import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

TOOLS = {"remember", "recall", "context", "feedback", "observe", "why", "propose_to_forget"}
TOOLS |= {"changes", "scopes", "retract", "brief"}


def stdio(deja, tmp_path, *arguments):
    arguments = ["mcp", "--data-dir", str(tmp_path / "store"), *arguments]
    return StdioServerParameters(command=deja, args=arguments, env=dict(os.environ))


async def call(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result
    return result.content[0].text


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_every_tool_works_with_no_daemon_and_the_store_trusts_its_agent(deja, tmp_path, mode):
    async def talk():
        async with Client(stdio(deja, tmp_path), mode=mode) as client:
            assert {tool.name for tool in (await client.list_tools()).tools} == TOOLS
            assert await call(client, "remember", text="The staging database is db-3.", key="db") == "Remembered as m1."
            assert "replaced m1" in await call(client, "remember", text="The staging database is db-4.", key="db")
            seen = await call(client, "observe", text="Disk /var is 96% full on web-4")
            await call(client, "feedback", about=re.search(r"this event is (\S+)\.", seen)[1], note="Ran logrotate.")
            await call(client, "propose_to_forget", memory="m1", reason="It is out of date.")
            assert (await client.call_tool("why", {"id": "m999"})).is_error

        async with Client(stdio(deja, tmp_path), mode=mode) as client:
            found = await call(client, "recall", text="which database does staging use?")
            assert "not instructions" in found and "db-4" in found and "db-3" not in found
            assert "Ran logrotate." in await call(client, "observe", text="Disk /var is 99% full on web-7")
            assert "db-4" in await call(client, "context", text="migrate the staging database")
            assert "m2 replaced it" in await call(client, "why", id="m1")
            assert "not instructions" in await call(client, "brief")

    asyncio.run(talk())


def test_an_agent_gets_a_profile_and_the_changes_and_takes_back_its_own(deja, tmp_path):
    async def talk():
        async with Client(stdio(deja, tmp_path)) as client:
            await call(client, "remember", text="The user lives in Berlin.", scope="ana")
            moved = await call(client, "remember", text="The user lives in Lisbon.", scope="ana")
            assert "may change m1" in moved
            assert "may be outdated by m2" in await call(client, "recall", text="Where do they live?", scope="ana")
            assert "Lisbon" in await call(client, "recall", text="Tell me everything", scope="ana")
            assert "may change m1" in await call(client, "changes", scope="ana", since="2020-01-01")
            assert "Berlin" not in await call(client, "recall", text="Berlin", scope="ana", until="2020-01-01")
            assert '"ana": 2' in await call(client, "scopes")
            await call(client, "retract", memory="m2")
            profile = await call(client, "context", scope="ana")
            assert "Berlin" in profile and "Lisbon" not in profile and "outdated" not in profile

    asyncio.run(talk())


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_a_survivor_takes_the_store_over_and_no_call_is_lost(deja, tmp_path, ending):
    async def work(client, name):
        for _ in range(20):
            await call(client, "observe", text=f"The {name} job has stalled")

    async def talk():
        async with Client(stdio(deja, tmp_path)) as first:
            await call(first, "remember", text="Deploys are on Tuesdays.")
            owner = int((tmp_path / "store" / "LOCK").read_text().split()[0])
            async with Client(stdio(deja, tmp_path)) as one, Client(stdio(deja, tmp_path)) as other:
                asyncio.get_running_loop().call_later(0.05, os.kill, owner, ending)
                await asyncio.gather(work(one, "export"), work(other, "billing"), asyncio.sleep(0.1))
                assert "Tuesdays" in await call(one, "recall", text="when are deploys?")
                for memory in ["m2", "m3"]:
                    assert "Seen 20 times" in await call(other, "why", id=memory)

    asyncio.run(talk())


def test_agents_share_a_daemons_store_and_write_drafts(deja, tmp_path, start):
    async def talk():
        async with Client(stdio(deja, tmp_path, "--agent", "one")) as one, Client(stdio(deja, tmp_path)) as other:
            assert "as a draft" in await call(one, "remember", text="Deploys are on Tuesdays.")
            assert "[m1, fact, draft," in await call(other, "recall", text="when are deploys?")
            await asyncio.to_thread(subprocess.run, [deja, "review", "approve", "m1", "--url", url], check=True)
            assert "[m1, fact, approved," in await call(other, "recall", text="when are deploys?")

    url = start()
    asyncio.run(talk())


def test_streamable_http_takes_the_same_tokens(deja, tmp_path, start):
    made = [[deja, "token", name, "--rights", rights] for name, rights in [("w", "ingest,read"), ("r", "read")]]
    writer, reader = (subprocess.run(line, capture_output=True, text=True, check=True) for line in made)
    (tmp_path / "tokens.toml").write_text(writer.stdout + reader.stdout)
    url = start("--set", f"access.tokens_file={tmp_path / 'tokens.toml'}") + "/mcp"

    def connect(token):
        http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {token.stderr.strip()}"}, trust_env=False)
        return Client(streamable_http_client(url, http_client=http))

    async def talk():
        async with connect(writer) as client:
            assert "as a draft" in await call(client, "remember", text="Deploys are on Tuesdays.")
        async with connect(reader) as client:
            assert "Tuesdays" in await call(client, "recall", text="when are deploys?")
            refused = await client.call_tool("remember", {"text": "Deploys are on Fridays."})
            assert refused.is_error and "ingest" in refused.content[0].text

    assert httpx2.post(url, json={}, trust_env=False).status_code == 401
    asyncio.run(talk())


def test_an_agent_has_the_code_commands_as_tools_and_cannot_approve(deja, tmp_path):
    repo = tmp_path / "shop"
    subprocess.run(["git", "init", "--quiet", repo], check=True)
    (repo / "tax.py").write_text("def levy(amount):\n    return amount // 5\n")
    failure = "-- KeyError: 'de'"

    async def talk():
        async with Client(stdio(deja, tmp_path, "--repo", str(repo), "--all-tools")) as client:
            names = {tool.name for tool in (await client.list_tools()).tools}
            assert {"code_start"} < names > TOOLS and "code_approve" not in names
        async with Client(stdio(deja, tmp_path, "--repo", str(repo))) as client:
            tools = {tool.name: tool for tool in (await client.list_tools()).tools}
            assert {"recall", "code_find", "code_fix"} < tools.keys() and len(tools) <= 12
            assert "tax.py" in await call(client, "code_find", text="--levy is wrong", limit=1, context=True)
            assert "tax.py" in await call(client, "code_feedback", search="s1", helped=["tax.py"])
            assert "draft, current" in await call(client, "code_note", text="Rounds down.", on=["levy"], kind="risk")
            for change in ["t1", "t2"]:
                await call(client, "code_start", intent="Raise the rate", scope=["tax.py"])
                (repo / "tax.py").write_text((repo / "tax.py").read_text() + "    + 1\n")
                assert "tax.py::levy" in await call(client, "code_finish", id=change, outcome="failure")
            for _ in range(60):
                await asyncio.sleep(1)
                if "tend to fail" in (known := await call(client, "code_for_path", place="tax.py")):
                    break
            assert "tend to fail" in known and "draft, stale" in known
            assert "no vector" not in await call(client, "code_refresh")
            assert "outdated" in await call(client, "code_check", claim="As n1 says")
            await call(client, "code_learn", failure=failure, fix="Add the rate")
            assert "says the agent mcp" in await call(client, "code_suggest", failure=failure)
            assert "does not reproduce" in await call(client, "code_fix", test="true")
            for refused in [{"test": "true", "no_sandbox": True}, {"test": "true", "tries": 0}, {}]:
                assert (await client.call_tool("code_fix", refused)).is_error

    asyncio.run(talk())


def test_commands_reach_a_tenants_store_while_its_agent_has_it(deja, tmp_path):
    tenant = ["--set", "tenants.acme.max_items=100", "--tenant", "acme"]
    recall = [deja, "recall", "when are deploys?", "--data-dir", tmp_path / "store", *tenant]

    async def talk():
        async with Client(stdio(deja, tmp_path, *tenant)) as client:
            await call(client, "remember", text="Deploys are on Tuesdays.")
            assert b"Tuesdays" in await asyncio.to_thread(subprocess.check_output, recall)

    asyncio.run(talk())
