"""LLaVA and Qwen-VL against transformers, from the image file to the logits."""

from dataclasses import replace
from unittest import mock

import pytest
import torch
from msgspec import structs

from radixq_worker.engine.protocol import Grammar
from radixq_worker.engine.scheduling.mrope import MRopePositions
from radixq_worker.engine.scheduling.sequence import Sequence
from radixq_worker.engine.startup.warm_up import warm_up
from radixq_worker.models.vision.interface import Detail
from radixq_worker.models.vision.pixels import Picture
from tests.support.engines import generate, make_engine, overlapped, request, with_eager_graphs
from tests.support.kv_cache import evict_down_to
from tests.support.vision_models import FAMILIES
from tests.support.vision_reference import VisionReference
from tests.support.vision_rig import (
    CHATS,
    FRAMES,
    QWENS,
    TALL,
    TOLERANCE,
    WIDE,
    chat,
    noise,
    png,
)
from tests.worker.engine.test_gpu import compare, nothing_compiled


@pytest.mark.parametrize("max_batch_tokens", [512, 29], ids=["whole", "chunked"])
@pytest.mark.parametrize("family", FAMILIES)
def test_logits_equal_transformers(vision, max_batch_tokens):
    engine = vision.engine(max_batch_tokens=max_batch_tokens)
    vision.check(engine, CHATS)
    encoded = engine.runner.images.tiles_encoded
    for each, result in zip(CHATS, vision.check(engine, CHATS), strict=True):
        assert result.cached_tokens == len(vision.encode(each).token_ids) - 1
    assert engine.runner.images.tiles_encoded == encoded


@pytest.mark.parametrize("family", ["llava_next", "qwen3_vl"])
def test_logits_equal_transformers_when_the_engine_resizes(vision):
    assert vision.encode(CHATS[1], as_originals=True).images[0].pixels.is_original
    vision.check(vision.engine(), CHATS, as_originals=True)


@pytest.mark.parametrize("family", ["original_next", "original_onevision"])
def test_more_than_sixteen_images_are_pooled(vision):
    engine, sixteen = vision.engine(), chat(FRAMES.turns[0][1:])
    vision.check(engine, [sixteen, FRAMES])
    assert {span.end - span.start for span in vision.encode(FRAMES).images} == {3 * 3 + 1}


@pytest.mark.parametrize("family", ["llava_next", *QWENS])
def test_a_cache_hit_that_ends_inside_a_second_image(vision):
    engine, two = vision.engine(), chat([WIDE, "and", TALL, "?"])
    vision.check(engine, [two])
    inside = vision.encode(two).images[1].start + 7
    evict_down_to(engine.cache, inside)
    engine.runner.images.cache.clear()
    encoded = engine.runner.images.tiles_encoded
    assert vision.check(engine, [two])[0].cached_tokens == inside
    assert engine.runner.images.tiles_encoded - encoded == len(
        vision.encode(two).images[1].part.tiles
    )


@pytest.mark.parametrize("family", ["llava_onevision", "qwen3_vl"])
def test_pictures_of_one_size_in_one_pass_of_the_tower(vision, monkeypatch):
    engine = vision.engine()
    monkeypatch.setattr(engine.runner.images, "_pass_bytes", 1 << 20)
    monkeypatch.setattr(engine._pacer, "is_timed", False)  # as on a GPU, a step takes many images
    chats = [chat([png(noise(83, 38, seed)), "?"]) for seed in range(2)] + CHATS[2:4]
    with mock.patch.object(
        engine.runner.images, "encode", wraps=engine.runner.images.encode
    ) as encode:
        results = vision.run(engine, chats, n=2)
    assert encode.call_count == 1
    assert vision.error([each for each in chats for _ in range(2)], results) < TOLERANCE
    assert (results[0].logprobs[0] - results[2].logprobs[0]).abs().max() > 1000 * TOLERANCE


@pytest.mark.parametrize("family", QWENS)
def test_mrope_positions_survive_preemption(vision):
    engine = vision.engine(kv_cache_tokens=200, max_batch_tokens=40)
    with overlapped():
        vision.check(engine, CHATS[1:4], max_tokens=40)
    assert engine.scheduler.preemptions > 0


@pytest.mark.parametrize("family", ["qwen3_vl"])
def test_mrope_and_deepstack_pass_through_the_graphs_buffers(vision):
    engine = with_eager_graphs(vision.engine(max_batch_tokens=50))
    vision.check(engine, CHATS)


@pytest.mark.parametrize("family", ["qwen3_vl"])
def test_an_image_larger_than_the_feature_cache_is_encoded_once(vision, monkeypatch):
    monkeypatch.setattr("radixq_worker.engine.startup.build.CPU_IMAGE_CACHE_BYTES", 100)
    engine = vision.engine(max_batch_tokens=8)
    vision.check(engine, [CHATS[1]])
    assert (engine.runner.images.tiles_encoded, len(engine.runner.images.cache)) == (1, 0)


def _no_mrope(engine):
    return mock.patch.object(Sequence, "mrope_positions", MRopePositions([]))


def _no_windows(engine):
    return mock.patch.object(engine.runner.images.tower._config, "fullatt_block_indexes", [0, 1, 2])


def _no_deepstack(engine):
    last = engine.runner.images.tower._model.deepstack_merger_list[-1]
    return mock.patch.object(last, "forward", lambda x: x.new_zeros(len(x) // 4, 64))


def _no_newline(engine):
    return mock.patch.object(engine.runner.images.tower, "_newline", torch.zeros(64))


def _padding_kept(engine):
    def corner(tiles, mosaic):
        whole = tiles.unflatten(0, mosaic.tiles).transpose(1, 2).flatten(2, 3).flatten(0, 1)
        return whole[: mosaic.kept.rows, : mosaic.kept.columns]

    return mock.patch("radixq_worker.models.vision.llava.tower._joined", corner)


def _earlier_layer(engine):
    tower = engine.runner.images.tower
    return mock.patch.object(tower, "_spec", replace(tower._spec, feature_layers=[1]))


def _not_interpolated(engine):
    def corner(features, grid, mode):
        return features[: grid.rows, : grid.columns]

    return mock.patch("radixq_worker.models.vision.llava.tower._resized", corner)


@pytest.mark.parametrize(
    ("family", "switch_off", "shown_by"),
    [
        ("llava", _earlier_layer, CHATS[1]),
        ("llava_next", _no_newline, CHATS[1]),
        ("llava_next", _padding_kept, CHATS[1]),
        ("llava_onevision", _not_interpolated, CHATS[3]),
        ("original_llava", _earlier_layer, CHATS[1]),
        ("original_next", _no_newline, CHATS[5]),
        ("original_onevision", _not_interpolated, FRAMES),
        ("qwen2_5_vl", _no_mrope, CHATS[1]),
        ("qwen2_5_vl", _no_windows, CHATS[1]),
        ("qwen3_vl", _no_mrope, CHATS[1]),
        ("qwen3_vl", _no_deepstack, CHATS[1]),
    ],
)
def test_the_comparison_notices_a_missing_feature(vision, switch_off, shown_by):
    engine = vision.engine()
    with switch_off(engine):
        results = vision.run(engine, [shown_by])
    assert vision.error([shown_by], results) > 100 * TOLERANCE


@pytest.mark.parametrize("family", ["original_llava"])
def test_a_grammar_with_a_tokenizer_larger_than_the_model(vision):
    engine = make_engine(vision.published.folder, vision.published.tokenizer)
    prompt = vision.encode(CHATS[1])
    plain = request(prompt.token_ids, 8, prompt.images, stop=vision.encoder.eos_token_ids)
    grammar = Grammar("start: /[0-9]{3}/", "regex")
    [result] = generate(engine, [structs.replace(plain, grammar=grammar)])
    spelled = b"".join(vision.encoder.vocabulary.token_bytes[id] for id in result.token_ids[:-1])
    assert (spelled.isdigit(), len(spelled)) == (True, 3)


@pytest.mark.parametrize("family", ["llava", "llava_onevision", "qwen2_5_vl"])
def test_warm_up_reaches_the_largest_image_in_a_pool_too_small_for_it(vision):
    engine = vision.engine(kv_cache_tokens=64, max_running=2, max_batch_tokens=32)
    with mock.patch.object(
        engine.runner.images, "encode", wraps=engine.runner.images.encode
    ) as encode:
        warm_up(engine)
    seen = max(span.part.num_bytes for call in encode.call_args_list for span in call.args[0])
    detail = vision.processor.detail(False, 1)
    sizes = [(width, height) for width in (50, 333, 900) for height in (50, 333, 900)]
    largest = max(vision.processor.prepare(Picture(s), detail).parts[0].num_bytes for s in sizes)
    assert seen >= largest
    assert detail == Detail.FULL or seen == largest


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("family", FAMILIES)
def test_logits_on_a_gpu(vision, dtype, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    chats = [*CHATS, FRAMES] if vision.published.is_original and vision.processor.pooling else CHATS
    engine = vision.engine(device="cuda", dtype=dtype, max_running=16, max_batch_tokens=50)
    with nothing_compiled():
        results = vision.run(engine, chats, 30, as_originals=True) + vision.run(engine, chats, 30)
    cases = [
        (vision.encode(each).token_ids, result, vision.reference.inputs(each))
        for each, result in zip(chats * 2, results, strict=True)
    ]
    compare(
        vision.published.folder, dtype, cases, lambda _, *on: VisionReference(vision.published, *on)
    )


@pytest.mark.gpu
@pytest.mark.parametrize("family", FAMILIES)
def test_the_host_does_not_wait_for_a_tower(vision):
    engine = vision.engine(device="cuda", dtype="bfloat16")
    spans = [span for each in CHATS for span in vision.encode(each, as_originals=True).images]
    torch.cuda.set_sync_debug_mode("error")
    try:
        features = engine.runner.images.encode(spans)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert [each.shape[1] for each in features] == [span.part.tokens for span in spans]
