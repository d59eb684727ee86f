"""The binary that `DEJA` names, as other people's clients meet it."""

import os
import re
import subprocess
import time

import pytest


@pytest.fixture
def deja():
    return os.environ["DEJA"]


@pytest.fixture
def start(deja, tmp_path):
    """Starts a daemon on `tmp_path / "store"` with further arguments, and gives its URL once it is ready."""
    daemons = []

    def started(*arguments):
        log = tmp_path / "log"
        with log.open("w") as output:
            command = [deja, "run", "--listen", "127.0.0.1:0", "--data-dir", tmp_path / "store", *arguments]
            daemons.append(subprocess.Popen(command, stdout=output, stderr=output))
        for _ in range(600):
            assert daemons[-1].poll() is None, log.read_text()
            if found := re.search(r"listening on http://([\d.:]+)", log.read_text()):
                probe = [deja, "health", "--ready", "--set", f"http.listen={found[1]}"]
                if subprocess.run(probe, capture_output=True, check=False).returncode == 0:
                    return f"http://{found[1]}"
            time.sleep(0.1)
        pytest.fail("the daemon never became ready")

    yield started
    for daemon in daemons:
        daemon.kill()
        daemon.wait()
