import pytest
import torch
from transformers import MinPLogitsWarper, TopKLogitsWarper, TopPLogitsWarper

from radixq_worker.kernels import pytorch

# temperature, top_k, top_p, min_p
OPTIONS = [
    (0, 0, 1, 0),
    (1, 0, 1, 0),
    (0.7, 0, 0.9, 0),
    (2, 0, 0.05, 0),
    (1.5, 5, 1, 0),
    (2, 40, 0.6, 0),
    (2, 0, 1, 0.3),
    (1.3, 10**6, 0.8, 0.01),
]


def keys(count):
    return torch.randint(-(2**63), 2**63 - 1, (count,))


@pytest.mark.parametrize("vocab", [300, 9001, pytest.param(151_936, marks=pytest.mark.gpu)])
def test_the_kernel_picks_pytorchs_tokens(triton_kernels, dtype, interpret_only_in, vocab):
    interpret_only_in(torch.float32 if vocab == 300 else torch.float16)  # where logits often tie
    options = torch.tensor(OPTIONS).repeat(6 if vocab == 300 else 2, 1)
    logits, noise = 2 * torch.randn(len(options), vocab, dtype=dtype), keys(len(options))
    logits[:, ::7] = -torch.inf
    expected = pytorch.sample(logits, options, noise)
    assert triton_kernels.sample(logits, options, noise).tolist() == expected.tolist()
    assert (expected != logits.argmax(-1)).float().mean() > 0.4


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_blocks_that_are_masked_or_far_less_likely_are_passed_over(triton_kernels):
    logits, options, noise = torch.randn(8, 7000), torch.tensor(OPTIONS), keys(8)
    logits[:, :2048], logits[:, 6144:] = -torch.inf, logits[:, 6144:] - 50
    tokens = triton_kernels.sample(logits, options, noise).tolist()
    assert tokens == pytorch.sample(logits, options, noise).tolist()
    assert all(2048 <= token < 6144 for token in tokens)


@pytest.mark.parametrize("vocab", [32, 300, 9001])
def test_a_mask_keeps_the_tokens_whose_bits_are_set(triton_kernels, dtype, vocab):
    logits = torch.randn(5, vocab, dtype=dtype)
    masks = torch.randint(-(2**31), 2**31, (3, -(-vocab // 32)), dtype=torch.int32)
    bits = [[row[id // 32] >> id % 32 & 1 for id in range(vocab)] for row in masks.tolist()]
    rules = torch.tensor([[2, -1], [-1, 0], [0, -1], [-1, -1], [-1, vocab - 1]], dtype=torch.int32)
    zeros = [0] * (vocab - 1)
    allowed = [bits[2], [1, *zeros], bits[0], [1] * vocab, [*zeros, 1]]
    expected = logits.where(torch.tensor(allowed).bool(), -torch.inf)
    for kernels in (triton_kernels, pytorch):
        assert torch.equal(kernels.apply_token_bitmask(logits, masks, rules), expected)
        assert torch.equal(
            kernels.apply_token_bitmask(logits[3:], masks[:0], rules[3:]), expected[3:]
        )
    assert logits.isfinite().all()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_broken_logits_still_give_a_token(triton_kernels):
    logits = torch.randn(6, 300)
    logits[0], logits[1], logits[2] = torch.nan, -torch.inf, 1.0
    logits[3, 17], logits[4, :299], logits[5, 2:] = torch.inf, torch.nan, -torch.inf
    options, noise = torch.tensor([(1.0, 5, 0.5, 0.1)] * 6), keys(6)
    tokens = triton_kernels.sample(logits, options, noise).tolist()
    assert tokens == pytorch.sample(logits, options, noise).tolist()
    assert (tokens[0], tokens[1], tokens[3], tokens[4]) == (0, 0, 17, 299)


@pytest.mark.parametrize("options", OPTIONS[1:], ids=str)
def test_the_pytorch_kernel_draws_from_transformers_distribution(options):
    temperature, top_k, top_p, min_p = options
    logits, draws = 2 * torch.randn(1, 60), 40_000
    scores = logits / temperature
    for warper in (TopKLogitsWarper(top_k or 60), TopPLogitsWarper(top_p), MinPLogitsWarper(min_p)):
        scores = warper(None, scores)
    expected = scores.softmax(-1)[0]

    batch = torch.tensor([options], dtype=torch.float32).expand(draws, 4)
    seen = (
        pytorch.sample(logits.expand(draws, 60), batch, keys(draws)).bincount(minlength=60) / draws
    )
    assert not seen[expected == 0].any()
    assert ((seen - expected).abs() <= 5 * (expected / draws).sqrt()).all()
