"""The first release's processes are replaced by this checkout's, under load."""

from collections import defaultdict

import pytest

from benchmarks.cluster import CHECKOUT
from benchmarks.traffic.audit import history_problems
from benchmarks.traffic.records import Record
from benchmarks.upgrade import release
from benchmarks.upgrade.rehearsal import rehearse
from tests.support.servers import required


@pytest.fixture(scope="module")
def first_release(tmp_path_factory):
    if not (CHECKOUT / ".git").exists():  # unlike a shallow clone, it cannot fetch the release
        pytest.skip(f"The upgrade is NOT tested: an exported tree lacks commit {release.COMMIT}.")
    with required(release.MissingHistory):
        return release.export(tmp_path_factory.mktemp("release"))


@pytest.mark.slow
async def test_an_upgrade_by_the_manual_loses_nothing(
    first_release, rabbitmq, database_url, tmp_path
):
    report = await rehearse(first_release, rabbitmq.url, database_url, tmp_path)
    assert report.violations == []


def test_the_audit_notices_a_wrong_history():
    first = Record("one", "turn", 2, texts=defaultdict(str, {0: "AF"}))
    whole = [("system", "Write 3 letters."), ("user", "one"), ("assistant", "AF"), ("user", "two")]

    def problems(stored, prompt_tokens):
        second = Record("two", "turn", 3, previous=first, prompt_tokens=prompt_tokens)
        return " ".join(history_problems(second, stored))

    assert not problems(whole, 61)
    assert "has the history" in problems([whole[0], whole[3]], 61)
    assert "a prompt of 41 tokens" in problems(whole, 41)
