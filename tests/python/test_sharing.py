"""Several processes on one folder, and none left behind."""

import importlib.util
import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import deja
from deja.binary import find_binary
from deja.shared_store import Owner


def python(program, *arguments):
    command = [sys.executable, "-X", "dev", "-W", "ignore::DeprecationWarning", "-c", program, *arguments]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True)


def serving(folder):
    """The processes that were started on this folder, zombies aside."""

    def command_of(process):
        try:
            return (process / "cmdline").read_text()
        except (OSError, ValueError):
            return ""

    return [it.name for it in Path("/proc").glob("[0-9]*") if f"--data-dir={folder}\0" in command_of(it)]


def wait_until(is_so):
    deadline = time.monotonic() + 60
    while not is_so():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_processes_that_come_and_go_lose_and_double_nothing(tmp_path):
    program = """if True:
        import sys, deja
        memory = deja.Memory(sys.argv[1])
        for n in range(int(sys.argv[2])):
            memory.observe(f"Job {n} is done")
    """
    workers = [python(program, tmp_path, str(count)) for count in (10, 50, 100, 200)]
    assert [worker.communicate() for worker in workers] == [("", "")] * 4
    assert serving(tmp_path) == []
    with deja.Memory(tmp_path) as memory:
        assert sum(card.count for card in memory.list(kind="event", limit=None)) == 360


def test_calls_under_way_survive_the_owners_death(tmp_path):
    with deja.Memory(tmp_path) as memory, ThreadPoolExecutor(4) as pool:
        calls = [pool.submit(memory.observe, f"Job {n} is done") for n in range(200)]
        calls[20].result()
        os.kill(int(Owner.of(tmp_path).pid), signal.SIGKILL)
        assert max(call.result().count for call in calls) == 200
    assert serving(tmp_path) == []
    with pytest.raises(deja.DejaError, match="closed"):
        memory.list()


def test_a_killed_program_leaves_no_process_though_its_fork_lives_on(tmp_path):
    program = """if True:
        import os, sys, deja
        memory = deja.Memory(sys.argv[1], settings={"log.level": "info"})
        memory.remember("Said by the parent.")
        if os.fork() == 0:
            memory.remember("Said by the fork.", subject="fork")
            print("forked", flush=True)
            sys.stdin.readline()
            print(len(memory.list(kind="fact")))
        else:
            os.wait()
    """
    parent = python(program, tmp_path)
    assert parent.stdout.readline() == "forked\n"
    parent.kill()
    wait_until(lambda: not serving(tmp_path))
    assert parent.communicate("\n") == ("2\n", "")
    assert serving(tmp_path) == []


def test_a_memory_that_is_dropped_stops_its_process(tmp_path):
    deja.Memory(tmp_path).remember("The primary database is db-3.")
    assert serving(tmp_path) == []


def test_a_daemons_store_is_used_through_it_and_never_taken_from_it(daemon, tmp_path):
    memory = deja.Memory(tmp_path / "store", timeout=5)
    with daemon() as url:
        deja.Memory(url=url).remember("The primary database is db-3.")
        assert len(memory.list()) == 1
    with pytest.raises(deja.Unavailable, match="start `deja run` again"):
        memory.list()
    with daemon():
        assert len(memory.list()) == 1


def test_an_installed_binary_loads_the_onnxruntime_wheel_beside_it(tmp_path):
    packages = tmp_path / "lib/python3.11/site-packages"
    (packages / "deja").mkdir(parents=True)
    runtime = Path(importlib.util.find_spec("onnxruntime").origin).parent.resolve()
    (packages / "onnxruntime").symlink_to(runtime)
    (tmp_path / "bin").mkdir()
    command = [shutil.copy(find_binary(), tmp_path / "bin/deja"), "mcp", "--data-dir", tmp_path / "store"]
    bare = {name: value for name, value in os.environ.items() if name != "ORT_DYLIB_PATH"}
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=bare) as process:
        maps = Path(f"/proc/{process.pid}/maps")
        wait_until(lambda: "libonnxruntime" in maps.read_text())
        assert str(runtime) in maps.read_text()
    (tmp_path / "bin/deja").unlink()
