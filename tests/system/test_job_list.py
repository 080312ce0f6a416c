"""`radixq jobs list`."""

import json

import pytest
from typer.testing import CliRunner

from radixq.main import app
from radixq_shared.store.jobs import records


@pytest.mark.parametrize("limit", [4, 100])
def test_large_results_do_not_shorten_the_list(db, database_url, monkeypatch, limit):
    monkeypatch.setattr(records, "PAGE_BYTES", 1)
    newest_first = [db.complete().job_id for _ in range(5)][::-1]
    flags = ["--database", database_url, "--limit", str(limit), "--format", "json"]
    listed = CliRunner().invoke(app, ["jobs", "list", *flags], catch_exceptions=False).stdout
    assert [job["id"] for job in json.loads(listed)] == newest_first[:limit]
