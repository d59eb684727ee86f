"""The tutorials and the README's sample: their code is taken from the Markdown and run, and prints what they show.

Only each tutorial's install line is skipped, since the binary and the package under test stand in for it. The one
change to the code is deja's port. In the output, times and memory ids may differ, and `...` stands for any lines.
"""

import contextlib
import os
import re
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PATIENCE_SECONDS = 120
VARYING = re.compile(r"\d{4}-\d\d-\d\d( \d\d:\d\d)?|\d\d:\d\d:\d\d|\bm\d+\b")


@dataclass(frozen=True)
class Step:
    """A block of code, and the output that the page shows after it."""

    language: str
    code: str
    shown: str | None


def steps_of(page: str) -> list[Step]:
    blocks = re.findall(r"^```(\w+)\n(.*?)^```$", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)
    return [
        Step(language, code, following if kind == "text" else None)
        for (language, code), (kind, following) in zip(blocks, [*blocks[1:], ("", "")], strict=True)
        if language != "text"
    ]


def matches(shown: str, printed: str) -> bool:
    lines = VARYING.sub("_", shown).splitlines()
    pattern = "".join(r"(?:.*\n)*" if line == "..." else re.escape(line) + r"\n" for line in lines)
    return re.fullmatch(pattern, VARYING.sub("_", printed).rstrip("\n") + "\n") is not None


def wait_for(path: Path, text: str, process: subprocess.Popen[str]) -> str:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while text not in (printed := path.read_text()):
        assert process.poll() is None, printed
        assert time.monotonic() < deadline, printed
        time.sleep(0.02)
    return printed


class Shell:
    """One bash in the checkout, which takes a block at a time and exits when a command fails."""

    END = "-- end of the block --"

    def __init__(self, environment: dict[str, str], folder: Path) -> None:
        self.transcript = folder / "transcript"
        with self.transcript.open("a") as output:
            self.process = subprocess.Popen(
                ["bash", "-eu"],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                cwd=ROOT,
                env=environment,
                text=True,
                start_new_session=True,
            )

    def run(self, code: str) -> str:
        assert self.process.stdin
        self.transcript.write_text("")
        print(f"{code}\necho '{self.END}'", file=self.process.stdin, flush=True)
        return wait_for(self.transcript, f"{self.END}\n", self.process).removesuffix(f"{self.END}\n")

    def close(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.communicate()


@pytest.fixture
def port() -> Iterator[int]:
    # While it is bound here and not listening, deja can take it and no one else is handed it.
    with socket.socket() as reserved:
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


@pytest.fixture
def shell(deja: str, port: int, tmp_path: Path) -> Iterator[Shell]:
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/deja").symlink_to(Path(deja).resolve())
    environment = os.environ | {
        "PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}",
        "TMPDIR": str(tmp_path),
        "DEJA_HTTP_LISTEN": f"127.0.0.1:{port}",
        "no_proxy": "localhost,127.0.0.1",
    }
    # The tutorial names its own, and a variable would override that.
    environment.pop("DEJA_DATA_DIR", None)
    with contextlib.closing(Shell(environment, tmp_path)) as shell:
        yield shell


def test_the_tutorial_for_on_call(shell: Shell, port: int) -> None:
    install, *steps = steps_of("docs/tutorial-on-call.md")
    assert install.code == "cargo install --path . --locked\n"
    for step in steps:
        assert step.language == "sh"
        code = step.code.replace("localhost:7341", f"localhost:{port}")
        printed = shell.run(code)
        # A reader is slower than the daemon and this test is not, so it looks at the notification until that has come.
        deadline = time.monotonic() + PATIENCE_SECONDS
        while step.shown is not None and not matches(step.shown, printed):
            assert code.startswith("sed ") and time.monotonic() < deadline, f"{code}\n{printed}"
            time.sleep(0.1)
            printed = shell.run(code)


def test_the_tutorial_for_building_an_agent(deja: str, tmp_path: Path) -> None:
    install, *steps = steps_of("docs/tutorial-agent.md")
    assert install.code == "pip install .\n"
    environment = os.environ | {"DEJA_BINARY": str(Path(deja).resolve()), "PYTHONPATH": str(ROOT / "python")}
    for step in steps:
        assert step.language == "python" and step.shown
        done = subprocess.run(
            [sys.executable, "-c", step.code],
            cwd=tmp_path,
            env=environment,
            stdout=subprocess.PIPE,
            text=True,
            timeout=PATIENCE_SECONDS,
            check=True,
        )
        assert matches(step.shown, done.stdout), f"{step.code}\n{done.stdout}"


def test_the_readme_shows_what_its_first_command_prints(shell: Shell, tmp_path: Path) -> None:
    first = steps_of("README.md")[0]
    command = first.code.partition("#")[0].replace("cargo run --release --", "deja")
    output = tmp_path / "output"
    output.touch()
    shell.run(f"{command} > '{output}' 2>&1 &")
    assert first.shown and first.shown in wait_for(output, "still running", shell.process)
