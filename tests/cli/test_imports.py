"""A process pays in memory and start-up time for all that it imports."""

import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("modules", "unwanted"),
    [
        ("radixq.main", {"radixq_gateway", "radixq_worker", "sqlalchemy"}),
        (
            "radixq.main, radixq.bulk.run, radixq.bulk.request_file, radixq.bulk.table_work",
            {"fastapi", "openpyxl", "pyarrow", "sqlalchemy"},
        ),
        ("radixq.main, radixq.process, radixq.roles.worker", {"radixq_gateway", "fastapi"}),
        ("radixq.roles.gateway, radixq_worker.service.worker", {"opentelemetry.sdk"}),
        ("radixq.main, radixq.process, radixq.roles.gateway", {"radixq_worker", "celery"}),
    ],
)
def test_a_command_imports_only_its_own_side(modules, unwanted):
    script = f"import sys, {modules}; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not unwanted.intersection(imported)
