"""The package, on the binary that `DEJA_BINARY` names or that its wheel holds."""

import contextlib
import subprocess
import time

import pytest

import deja
from deja.binary import environment, find_binary
from deja.shared_store import Owner


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("store")


@pytest.fixture(scope="session")
def shared(folder):
    with deja.Memory(folder) as memory:
        yield memory


@pytest.fixture
def memory(shared):
    """An empty memory. Tests share one process, since starting it is most of their time."""
    shared.forget(everything=True)
    return shared


@pytest.fixture
def daemon(tmp_path):
    """Runs `deja run` on `tmp_path / "store"` for a `with` block, which gets its URL."""

    @contextlib.contextmanager
    def running(*arguments):
        store = tmp_path / "store"
        command = [find_binary(), "run", "--listen=127.0.0.1:0", "--data-dir", store, *arguments]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, env=environment()) as process:
            try:
                # Only once the file is written, lest looking at the lock keep the daemon from taking it.
                while not (
                    (store / "LOCK").exists() and (store / "LOCK").read_text().startswith(f"{process.pid}\nhttp")
                ):
                    assert process.poll() is None
                    time.sleep(0.05)
                url = Owner.of(store).url
                # It listens before it has recovered the store.
                with deja.Memory(url=url) as waiting:
                    waiting._connection.send("GET", "/readyz")
                yield url
            finally:
                process.terminate()

    return running
