"""Tiny vision models against transformers, from the image file to the logits."""

import pytest

from radixq_worker.engine.protocol import BLANK, ImageSpan
from radixq_worker.inputs.prompts import PromptEncoder
from radixq_worker.models.loading.model_config import ModelConfig
from tests.support.chats import Chat, picture
from tests.support.engines import Reference, encode_chat, generate, make_engine, request
from tests.support.kv_cache import evict_down_to
from tests.support.tiny_models import CONTROL_TOKENS, TOKENS_PER_TILE, VOCAB_SIZE

TOLERANCE = 1e-4
RED, BLUE, RECEIPT = map(picture, ["red_circle", "blue_square", "receipt"])
IMAGE_TOKEN = CONTROL_TOKENS.index("<image>")


class Rig:
    def __init__(self, folder, **settings):
        self.engine = make_engine(folder, **settings)
        self.encoder = PromptEncoder(ModelConfig.read(folder), folder, None)
        self.reference = Reference(folder)

    def encode(self, chat, tenant=""):
        return encode_chat(self.encoder, chat, tenant)

    def ask(self, *chats, n=1, tenant=""):
        """Run the chats together, and check every token and logit against transformers."""
        prompts = [self.encode(chat, tenant) for chat in chats]
        # An answer that held the marker would look like an image to the reference.
        options = {"top_logprobs": VOCAB_SIZE, "logit_bias": {IMAGE_TOKEN: -100}, "tenant": tenant}
        requests = [request(p.token_ids, 4, p.images, n=n, **options) for p in prompts]
        results = generate(self.engine, requests)
        for index, result in enumerate(results):
            chat, prompt = chats[index // n], prompts[index // n].token_ids
            split = chat.detail != "low"
            inputs = self.reference.inputs(chat.for_transformers(), chat.pictures, split)
            assert prompt == inputs["input_ids"][0].tolist()
            expected = self.reference.logprobs(prompt, result.token_ids, inputs.get("pixel_values"))
            assert (result.logprobs - expected).abs().max() < TOLERANCE
        return results

    @property
    def tiles_encoded(self):
        return self.engine.runner.images.tiles_encoded


@pytest.fixture
def rig(tiny_model):
    return Rig(tiny_model("idefics3"))


@pytest.mark.parametrize("family", ["idefics3", "smolvlm"])
@pytest.mark.parametrize("max_batch_tokens", [512, 11, 1], ids=["whole", "chunked", "one by one"])
def test_logits_equal_transformers(tiny_model, family, max_batch_tokens):
    rig = Rig(tiny_model(family), max_batch_tokens=max_batch_tokens)
    chats = [
        Chat([["Only text"]]),
        Chat([[RED, "What is it?"]]),
        Chat([[RECEIPT, "\nAnd the total?"]], detail="auto"),
        Chat([["one", RED, "two", BLUE, RECEIPT, "three"], ["Yes"], [BLUE, "Again?"]]),
    ]
    rig.ask(*chats)
    for chat, result in zip(chats, rig.ask(*chats), strict=True):
        assert result.cached_tokens == len(rig.encode(chat).token_ids) - 1


def test_two_pictures_of_one_size_are_not_confused(rig):
    red, blue = Chat([[RED, "What is it?"]]), Chat([[BLUE, "What is it?"]])
    assert rig.encode(red).token_ids == rig.encode(blue).token_ids
    results = rig.ask(red, blue, n=2)
    assert (results[0].logprobs[0] - results[2].logprobs[0]).abs().max() > 1000 * TOLERANCE
    assert results[2].cached_tokens == rig.encode(blue).images[0].start
    assert rig.tiles_encoded == 2
    rig.ask(blue)
    rig.ask(red)


def test_a_new_image_after_a_cached_prefix(rig):
    instructions = "Look closely. " * 30
    rig.ask(Chat([[instructions, RED, "?"]]))
    after_text, after_image = Chat([[instructions, BLUE]]), Chat([[instructions, RED, RECEIPT]])
    assert rig.ask(after_text)[0].cached_tokens == rig.encode(after_text).images[0].start
    assert rig.ask(after_image)[0].cached_tokens > rig.encode(after_image).images[0].end


def test_a_cache_hit_that_ends_inside_an_image(rig):
    chat = Chat([[RED, "What is it?"]])
    rig.ask(chat)
    inside = rig.encode(chat).images[0].start + 5
    evict_down_to(rig.engine.cache, inside)
    rig.engine.runner.images.cache.clear()
    assert rig.ask(chat)[0].cached_tokens == inside


def test_the_tower_runs_once_for_an_image_even_after_other_text(rig):
    rig.ask(Chat([["First", RED]]))
    assert rig.ask(Chat([["Second", RED]]))[0].cached_tokens < TOKENS_PER_TILE
    assert rig.tiles_encoded == 1


def test_the_tower_skips_an_image_that_the_prefix_cache_covers(rig):
    rig.ask(Chat([[RED, "First"]]))
    rig.engine.runner.images.cache.clear()
    rig.ask(Chat([[RED, "Second"]]))
    assert rig.tiles_encoded == 1


def test_detail_and_tenant_are_part_of_an_images_identity(rig):
    rig.ask(Chat([[RED]]))
    rig.ask(Chat([[RED]], detail="auto"))
    before = rig.tiles_encoded
    assert rig.ask(Chat([[RED]]), tenant="another")[0].cached_tokens == 0
    assert rig.tiles_encoded == before + 1


def test_more_images_than_the_embedding_cache_holds(tiny_model, monkeypatch):
    monkeypatch.setattr("radixq_worker.engine.startup.build.CPU_IMAGE_CACHE_BYTES", 2 * 16 * 64 * 4)
    rig = Rig(tiny_model("idefics3"))
    rig.ask(Chat([[RED, BLUE, RECEIPT]], detail="auto"))
    assert len(rig.engine.runner.images.cache) == 2 < rig.tiles_encoded


def test_a_tiles_positions_are_worked_out_once(tiny_model):
    """Some versions of transformers wait for the GPU to do that."""
    images, passes = make_engine(tiny_model("idefics3")).runner.images, []
    images.tower._vision.embeddings.register_forward_hook(lambda *_: passes.append(1))
    for count in (1, 3, 2):
        images.encode([ImageSpan(b"", 0, 0, images.tower.blank_tile(), pixels=BLANK)] * count)
    assert passes == [1]
