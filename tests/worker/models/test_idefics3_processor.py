import json
import shutil

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from PIL import Image
from transformers.models.idefics3.image_processing_pil_idefics3 import Idefics3ImageProcessorPil

from radixq_worker.models.loading.model_config import ModelConfig
from radixq_worker.models.vision.pixels import Picture
from tests.support.tiny_models import TOKENS_PER_TILE
from tests.support.vision_rig import tiles_of


@pytest.fixture(
    scope="module",
    params=[{}, {"size": {"longest_edge": 111}, "resample": 2}, {"do_image_splitting": False}],
    ids=str,
)
def processors(request, tiny_model, tmp_path_factory):
    """Ours, and transformers'."""
    folder = tmp_path_factory.mktemp("processor")
    shutil.copy(tiny_model("idefics3") / "config.json", folder)
    options = {"size": {"longest_edge": 128}, "max_image_size": {"longest_edge": 32}}
    (folder / "preprocessor_config.json").write_text(json.dumps(options | request.param))
    ours = ModelConfig.read(folder).vision.processor
    return ours, Idefics3ImageProcessorPil.from_pretrained(folder)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.integers(1, 400), st.integers(1, 400), st.booleans())
@example(700, 1, False)
@example(77, 77, False)
def test_tiles_are_transformers_pixel_for_pixel(processors, width, height, one_tile):
    noise = np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)
    picture, (ours, theirs) = Image.fromarray(noise), processors
    expected = theirs(
        [[picture]],
        do_image_splitting=theirs.do_image_splitting and not one_tile,
        do_rescale=False,
        do_normalize=False,
        do_pad=False,
    )["pixel_values"][0]
    detail = ours.detail(one_tile, images=1)
    prepared = ours.prepare(Picture(picture.size), detail)
    assert prepared.tokens == len(expected) * TOKENS_PER_TILE
    tiles = tiles_of(prepared.parts, picture)
    assert tiles == [tile.transpose(1, 2, 0).tobytes() for tile in expected]
