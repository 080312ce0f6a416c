"""Schemathesis over /openapi.json. FUZZ_EXAMPLES and FUZZ_SEED make a run longer, or another."""

import os
import subprocess
import sys
from pathlib import Path

CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_schema_conformance",
]
HOOKS = Path(__file__).with_name("fuzz_hooks.py")


def fuzz(server, folder, known, paths="."):
    """Try the paths that match, with `known` names, and return the jobs that came of it."""
    before = {job.id for job in server.sql("SELECT id FROM request_log")}
    options = {
        "--header": f"Authorization: Bearer {server.key}",
        "--include-path-regex": paths,
        "--checks": ",".join(CHECKS),
        "--phases": "fuzzing",
        "--max-examples": os.environ.get("FUZZ_EXAMPLES", "10"),
        "--seed": os.environ.get("FUZZ_SEED", "1"),
        "--generation-database": "none",
        "--suppress-health-check": "all",
        "--request-timeout": "120",
    }
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json"]
    environment = {"SCHEMATHESIS_HOOKS": str(HOOKS)} | {f"KNOWN_{k}": v for k, v in known.items()}
    done = subprocess.run(
        [*command, *(part for option in options.items() for part in option)],
        cwd=folder,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    jobs = [job for job in server.sql("SELECT * FROM request_log") if job.id not in before]
    print(done.stdout[-3000:], f"{len(jobs)} requests became jobs")
    assert done.returncode == 0, done.stdout[:20_000] + done.stderr
    return jobs
