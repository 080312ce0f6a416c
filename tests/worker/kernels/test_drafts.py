import pytest
import torch

from radixq_worker.kernels import pytorch


@pytest.fixture(params=["pytorch", "triton"])
def kernels(request):
    return pytorch if request.param == "pytorch" else request.getfixturevalue("triton_kernels")


def ints(values):
    return torch.tensor(values, dtype=torch.int32)


def test_drafts_are_accepted_up_to_the_first_that_differs(kernels):
    long = list(range(100, 400))  # longer than the kernel's block
    entries = {  # by row: the inputs, and the token sampled after each
        3: ([1, 2, 3], [2, 3, 4]),
        0: ([4], [5]),
        5: ([5, 6, 9, 8], [6, 7, 8, 9]),
        1: ([9, 0], [1, 2]),
        4: (long, [*long[1:280], 7, *long[281:], 8]),
    }
    inputs, sampled = (ints([t for each in entries.values() for t in each[i]]) for i in (0, 1))
    rows = ints([row for row, (own, _) in entries.items() for _ in own])
    outcomes = torch.full((2, 7), 50, dtype=torch.int32)
    kernels.accept_drafts(sampled, inputs, rows, outcomes)
    assert outcomes.tolist() == [[5, 1, 50, 4, 7, 7, 50], [0, 0, 0, 2, 279, 1, 0]]


@pytest.mark.parametrize("width", [0, 5, 2100])
def test_each_token_gets_the_features_of_the_position_before_it(kernels, width):
    features, ring = torch.randn(3, 30, width), torch.zeros(3, 4, width)
    features[:, 0] = 0  # these come before position 1, where each row begins
    steps = [
        {0: range(1, 10), 2: range(1, 2)},
        {2: range(2, 6), 0: range(10, 14), 1: range(1, 6)},
        {0: range(11, 12), 1: range(6, 7), 2: range(5, 8)},  # some drafts were rejected
    ]
    for step in steps:
        rows, positions = ints([(row, at) for row, span in step.items() for at in span]).T
        rows, positions = rows.contiguous(), positions.contiguous()
        before = kernels.shift_features(features[rows, positions], ring, rows, positions)
        assert torch.equal(before, features[rows, positions - 1])
