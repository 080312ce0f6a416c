"""Greedy float32 output on real weights equals transformers', token for token."""

import io

import pytest
from PIL import Image

from radixq_worker.inputs.prompts import PromptEncoder
from radixq_worker.models.loading.hub import locate
from radixq_worker.models.loading.model_config import ModelConfig
from tests.support.chats import Chat, picture
from tests.support.engines import Reference, encode_chat, generate, make_engine, request

pytestmark = [pytest.mark.slow, pytest.mark.long, pytest.mark.timeout(900)]

MAX_TOKENS = 16
RED, BLUE = map(picture, ["red_circle", "blue_square"])


def wide(data):
    """At 2:1 an image is split into two rows of four tiles: half the work of a square one."""
    file = io.BytesIO()
    Image.open(io.BytesIO(data)).resize((800, 400)).save(file, "PNG")
    return file.getvalue()


TEXT = [
    Chat([["What is the capital of France?"]]),
    Chat([["Write a haiku about 3 cafés in 東京 😀"]]),
    Chat([["Name a fruit."], [" A pear."], ["Describe its taste."]]),
]
IMAGES = [
    Chat([[RED, "Describe this image."]]),
    Chat([[wide(picture("receipt")), "What is the total?"]], detail="auto"),
    Chat([[RED, BLUE, "How do the two images differ?"]]),
    Chat([[RED, "Describe this image."], ["A red circle."], ["What is behind it?"]]),
]
CASES = {
    "HuggingFaceTB/SmolLM2-135M-Instruct": TEXT,
    "HuggingFaceTB/SmolVLM-256M-Instruct": TEXT + IMAGES,
}


class Rig:
    def __init__(self, name):
        self.folder = locate(name, weights=True)
        self.encoder = PromptEncoder(ModelConfig.read(self.folder), self.folder, None)
        self.requests = [self.request(chat) for chat in CASES[name]]
        self.tile_features = {}
        reference, self.prompts, self.answers = Reference(self.folder), [], []
        for chat in CASES[name]:
            messages = chat.for_transformers(as_parts=reference.processor is not None)
            inputs = reference.inputs(messages, chat.pictures, split=chat.detail != "low")
            self.prompts.append(inputs["input_ids"][0].tolist())
            self.answers.append(reference.generate(inputs, MAX_TOKENS))

    def request(self, chat):
        prompt = encode_chat(self.encoder, chat)
        return request(prompt.token_ids, MAX_TOKENS, prompt.images, self.encoder.eos_token_ids)


@pytest.fixture(scope="module", params=CASES)
def rig(request):
    return Rig(request.param)


def test_prompts_are_the_same_tokens(rig):
    assert [each.token_ids for each in rig.requests] == rig.prompts


def check_alone(engine, rig):
    for each, answer in zip(rig.requests, rig.answers, strict=True):
        engine.cache.clear()
        [cold], [cached] = generate(engine, [each]), generate(engine, [each])
        assert (cold.cached_tokens, cached.cached_tokens) == (0, len(each.token_ids) - 1)
        assert cold.token_ids == cached.token_ids == answer


def check_in_a_batch(engine, rig):
    engine.cache.clear()
    for _cold_then_cached in range(2):
        assert [result.token_ids for result in generate(engine, rig.requests)] == rig.answers


# The vision tower is most of the cost. It runs in an engine's first check, and the second finds
# its features cached. Of the split image's nine tiles, a later engine works out only the last.
@pytest.mark.parametrize(
    ("max_batch_tokens", "checks"),
    [(2048, (check_alone, check_in_a_batch)), (50, (check_in_a_batch, check_alone))],
    ids=["unchunked", "chunked"],
)
def test_answers_are_the_same_tokens(rig, max_batch_tokens, checks):
    engine = make_engine(rig.folder, max_batch_tokens=max_batch_tokens)
    if engine.runner.images:
        engine.runner.images.cache.update(rig.tile_features)
    for check in checks:
        check(engine, rig)
    for tile in max((each.images for each in rig.requests), key=len)[:-1]:
        rig.tile_features[tile.digest] = engine.runner.images.cache[tile.digest]
