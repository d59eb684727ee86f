"""The examples, and the archive for machines without a network."""

import json
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]


def output(*command, **options):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, **options).stdout


def test_the_curl_and_python_clients(start):
    url = start()
    assert json.loads(output(ROOT / "examples/curl.sh", url))["recalled"][0]["fixes"] == ["Raised the pool to 200."]
    assert output(ROOT / "examples/client.py", url) == "repeat - what helped: Ran logrotate.\n"


def test_the_rust_example(deja):
    assert "Filesystem" in output(Path(deja).parent / "examples/embedded")


def test_the_archive_runs_from_anywhere_with_an_empty_home(deja, tmp_path):
    output(ROOT / "scripts/archive", tmp_path / "deja.tar.gz", deja)
    output("tar", "xf", "deja.tar.gz", cwd=tmp_path)
    bare = {"env": {"HOME": str(tmp_path / "home"), "PATH": "/usr/bin:/bin"}, "cwd": "/"}
    output(tmp_path / "deja/deja", "remember", "The primary database is db-3.", **bare)
    assert "db-3" in output(tmp_path / "deja/deja", "recall", "main datastore", **bare)
    assert list((tmp_path / "home/.local/share/deja").iterdir())
    # ONNX Runtime's telemetry would leave a device id in the cache folder.
    assert [path.name for path in (tmp_path / "home").iterdir()] == [".local"]
