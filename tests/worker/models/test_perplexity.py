"""SmolLM2's real weights, packed. Its width of 576 is four and a half groups of 128."""

import shutil
from pathlib import Path

import pytest
from transformers import AutoTokenizer

from benchmarks.quality import scenarios
from benchmarks.quality.metrics import compare
from benchmarks.quality.passages import Passages
from benchmarks.quality.reference import Reference
from benchmarks.quantisers import LAYOUTS, quantise
from radixq_worker.models.loading.hub import locate
from tests.support.engines import make_engine

pytestmark = pytest.mark.slow

PROSE = Path(__file__).with_name("prose.txt")  # written by a model


@pytest.fixture(scope="module")
def original():
    """The unquantised model's folder, the text, and transformers' perplexity on that text."""
    folder = locate("HuggingFaceTB/SmolLM2-135M-Instruct", weights=True)
    ids = AutoTokenizer.from_pretrained(folder).encode(PROSE.read_text())[:128]
    passages = Passages([], [ids[:-1]], [ids[1:]])
    logits = list(Reference(folder, "float32", "cpu").logits(passages))
    return folder, passages, compare(logits, logits, passages.targets).perplexity


# Rounding to nearest is hard on so small a model. A wrong layout would be off by thousands.
@pytest.mark.parametrize(
    ("layout", "most"), [("awq", 1.5), ("gptq-desc_act", 1.5), ("fp8-blocks", 1.05)]
)
def test_perplexity_stays_near_the_originals(original, tmp_path, layout, most):
    folder, passages, unquantised = original
    packed, rounded = quantise(folder, LAYOUTS[layout], tmp_path / "models")
    theirs = list(Reference(rounded, "float32", "cpu").logits(passages))
    ours = scenarios.run(make_engine(packed), scenarios.SCENARIOS["prefill"], passages).logits
    found, expected = (compare(theirs, x, passages.targets).perplexity for x in (ours, theirs))
    shutil.rmtree(tmp_path / "models")
    assert found == pytest.approx(expected, rel=1e-4)
    assert found < most * unquantised
