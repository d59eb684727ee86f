"""The OpenAPI document says what the routes do."""

import subprocess
import sys
from pathlib import Path

# A request that fits the schema may still be refused, as for an unknown id, so acceptance is not among them.
CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
SHOP = Path(__file__).parents[2] / "data/shop.jsonl"


def test_schemathesis_finds_no_crash_and_no_answer_that_is_not_described(start, tmp_path):
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{start(SHOP)}/openapi.json", "--checks", CHECKS]
    command += [
        "--exclude-path",
        "/v1/decisions",
        "--max-examples",
        "20",
        "--seed",
        "1",
        "--phases",
        "coverage,fuzzing",
    ]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stdout + run.stderr
