"""Requests whose cost is out of all proportion to their size."""

import sys
from contextlib import closing

import pytest

from radixq_shared.errors import RequestError
from radixq_shared.jobs import Sampling
from radixq_worker.engine.protocol import Grammar, Request
from radixq_worker.inputs import grammar_costs
from radixq_worker.inputs.engine_request import limit_copies
from radixq_worker.inputs.grammar_costs import GrammarCosts


@pytest.fixture(scope="module")
def costs():
    with closing(GrammarCosts()) as ours:
        yield ours


def measure(costs, body, tenant=""):
    return costs.measured(Grammar(f"start: {body}", "regex"), tenant).memory


def test_a_grammar_is_given_the_memory_that_it_takes(costs):
    assert measure(costs, '"a"') < 2 << 20
    assert measure(costs, "/(/") < 2 << 20  # the engine says what is wrong with it
    assert 10 << 20 < measure(costs, "<[150000]> /" + r"\w" * 3000 + "/") < 50 << 20


def test_a_grammar_that_takes_too_much_memory_is_refused_and_remembered(costs, monkeypatch):
    letters = "/(?i)" + r"\pL" * 20_000 + "/"
    with pytest.raises(RequestError, match=r"`regex` .* too costly to compile in 5 s and 256 MiB"):
        measure(costs, letters)
    assert measure(costs, '"b"') < 2 << 20
    monkeypatch.setattr(grammar_costs._Probe, "measure", lambda *_: 7)
    with pytest.raises(RequestError):
        measure(costs, letters)
    assert measure(costs, letters, "another tenant") == 7


def test_a_probe_needs_no_proc_outside_linux(monkeypatch):
    elsewhere = """
import sys
from radixq_worker.engine.grammars import probe
sys.platform, probe.Path, probe.MAX_GRAMMAR_BYTES = "freebsd", None, 5 << 20
probe.main(int(sys.argv[1]))
"""
    monkeypatch.setattr(grammar_costs, "COMMAND", (sys.executable, "-c", elsewhere))
    with closing(GrammarCosts()) as costs:
        assert measure(costs, '"a"') < 2 << 20
        with pytest.raises(RequestError, match="too costly"):
            measure(costs, "/" + r"\w" * 3000 + "/")


def test_a_probe_that_has_died_is_replaced(costs):
    measure(costs, '"c"')
    [probe] = costs._idle
    probe._process.kill()
    probe._process.wait()
    assert measure(costs, '"d"') < 2 << 20


@pytest.mark.parametrize(
    ("tokens", "grammar", "param"),
    [(128 << 10, None, "n"), (1, Grammar("a" * 500_000, "regex"), "regex")],
    ids=["prompt", "grammar"],
)
def test_the_copies_for_a_jobs_choices_are_limited(tokens, grammar, param):
    request = Request(
        first_id=0, token_ids=[1] * tokens, max_tokens=1, sampling=Sampling(n=128), grammar=grammar
    )
    limit_copies([request])
    with pytest.raises(RequestError, match="over all choices") as refusal:
        limit_copies([request] * 2)
    assert (refusal.value.failure.code, refusal.value.failure.param) == ("limit_exceeded", param)
