"""`radixq serve` as a newcomer runs it: the default model, with nothing configured."""

from contextlib import closing
from pathlib import Path

import psutil
import pytest

from benchmarks.processes import Role
from radixq.commands.serve import DEFAULT_MODEL
from radixq_shared.store import Database
from tests.support.deployments import Deployment
from tests.support.known_answers import KNOWN, check_known_answer

pytestmark = pytest.mark.slow


def peak_bytes(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return 1024 * int(status.split("VmHWM:")[1].split()[0])


def test_known_answers_in_under_3_gb(tmp_path):
    arguments = ["serve", "--port", 0, "--data-dir", tmp_path, "--device", "cpu"]
    with Role(arguments, tmp_path / "serve.log") as role:
        role.wait_until_ready()
        with closing(Database(f"sqlite:///{tmp_path}/radixq.db")) as database:
            server = Deployment(role, [role], DEFAULT_MODEL, database)
            for case in KNOWN["cases"]:
                check_known_answer(server, case)
            # The pool's memory is only taken as it is used, so use all of it.
            [(pool,)] = server.sql("SELECT kv_total FROM workers")
            server.complete([[100 + i] * 1000 for i in range(pool // 1000 + 1)], max_tokens=2)
        if psutil.LINUX:
            serve = psutil.Process(role.process.pid)
            peak = sum(map(peak_bytes, [serve, *serve.children()]))
            print(f"The peaks add up to {peak / 1e9:.2f} GB")
            assert peak < 3e9
