"""SmolLM2's real weights, packed. Its width of 576 is four and a half groups of 128."""

import shutil

import pytest

from benchmarks import perplexity
from benchmarks.quantisers import LAYOUTS, quantise
from radixq_worker.models.folders import locate

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def original():
    folder = locate(perplexity.MODEL, weights=True)
    token_ids = perplexity.tokens_of(folder, perplexity.TEXT)[:128]
    return folder, token_ids, perplexity.ours(folder, token_ids)


# Rounding to nearest is hard on so small a model. A wrong layout would be off by thousands.
@pytest.mark.parametrize(
    ("layout", "most"), [("awq", 1.5), ("gptq-desc_act", 1.5), ("fp8-blocks", 1.05)]
)
def test_perplexity_stays_near_the_originals(original, tmp_path, layout, most):
    folder, token_ids, unquantised = original
    packed, rounded = quantise(folder, LAYOUTS[layout], tmp_path / "models")
    found, expected = perplexity.ours(packed, token_ids), perplexity.theirs(rounded, token_ids)
    shutil.rmtree(tmp_path / "models")
    assert found == pytest.approx(expected, rel=1e-4)
    assert found < most * unquantised
