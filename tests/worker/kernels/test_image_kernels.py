"""The kernels that only images need: resizing against Pillow, and attention between patches."""

import numpy as np
import pytest
import torch
from PIL import Image

from radixq_worker.kernels import Rotation, Spans, pytorch
from radixq_worker.kernels.resampling import FILTERS, filter_taps
from radixq_worker.service.images.forms import GPU_FILTERS


def test_the_service_leaves_to_a_gpu_the_filters_that_it_has():
    assert set(GPU_FILTERS) == set(FILTERS)


@pytest.mark.parametrize("resample", GPU_FILTERS)
@pytest.mark.parametrize(("old", "new"), [(1, 7), (7, 1), (37, 50), (150, 37), (64, 32)])
def test_a_pass_gives_pillows_pixels(triton_kernels, device, resample, old, new):
    # Black beside white overshoots, and must be clipped.
    levels = np.random.default_rng(0).choice(np.uint8([0, 255, 3, 100, 201]), (5, old, 3))
    expected = np.asarray(Image.fromarray(levels).resize((new, 5), resample))
    lines, taps = (torch.tensor(each) for each in (levels, filter_taps(old, new, resample)))
    for kernels in (triton_kernels, pytorch):
        assert np.array_equal(kernels.resample(lines, taps).cpu(), expected)
        columns = lines.transpose(0, 1).reshape(1, old, -1).contiguous()
        resized = kernels.resample(columns, taps).view(new, 5, 3).transpose(0, 1)
        assert np.array_equal(resized.cpu(), expected)


@pytest.mark.parametrize("resample", GPU_FILTERS)
def test_the_taps_are_pillows_for_lines_as_long_as_a_photos(resample):
    random = np.random.default_rng(0)
    for old, new in random.integers(200, 4100, (25, 2)).tolist():
        levels = random.integers(0, 256, (4, old, 3), np.uint8)
        ours = pytorch.resample(torch.tensor(levels), torch.tensor(filter_taps(old, new, resample)))
        assert np.array_equal(ours.cpu(), Image.fromarray(levels).resize((new, 4), resample))


@pytest.mark.parametrize(
    ("dim", "rotates"),
    [(72, True), pytest.param(80, True, marks=pytest.mark.gpu), (64, False), (8, True)],
)
def test_patches_attend_within_their_spans(
    triton_kernels, device, dtype, assert_close, interpret_only_in, dim, rotates
):
    if dim != 72:
        interpret_only_in(torch.float32)
    spans = Spans.of([4, 150, 64], torch.device(device))
    qkv, angles = torch.randn(218, 3, 2, dim).to(dtype), 9 * torch.rand(218, dim // 2)
    rotation = Rotation(torch.cat([angles.cos(), angles.sin()], 1)) if rotates else None
    expected = pytorch.patch_attention(qkv.to(torch.float32, copy=True), rotation, spans)
    assert_close(triton_kernels.patch_attention(qkv, rotation, spans), expected)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("excess", [8, 40, 400])
def test_a_score_far_above_the_others_does_not_overflow(
    triton_kernels, device, dtype, assert_close, excess
):
    qkv, spans = torch.randn(70, 3, 1, 72).to(dtype), Spans.of([70], torch.device(device))
    qkv[9, 1] = qkv[5, 0] * excess / 72**0.5
    expected = pytorch.patch_attention(qkv.float(), None, spans)
    assert_close(triton_kernels.patch_attention(qkv, None, spans), expected)
