"""Input reaches the model or is refused by name, through real clients and a real server."""

import base64
import io

import pytest
import sglang as sgl
from PIL import Image

from tests.support.chats import PICTURES, Chat, picture


def test_a_tiff_is_answered_as_its_pages_are(server):
    pages = [picture("red_circle"), picture("blue_square")]
    first, second = (Image.open(io.BytesIO(page)).convert("RGB") for page in pages)
    tiff = io.BytesIO()
    first.save(tiff, "TIFF", save_all=True, append_images=[second], compression="tiff_lzw")

    def answer(*files):
        messages = Chat([["Compare", *files, "please."]]).for_openai()
        reply = server.client.chat.completions.create(
            model=server.model, messages=messages, max_tokens=1, temperature=0, logprobs=True
        )
        return reply.usage.prompt_tokens, reply.choices[0].logprobs.content[0].logprob

    assert answer(tiff.getvalue()) == pytest.approx(answer(*pages), abs=1e-4)
    assert answer(tiff.getvalue()) != pytest.approx(answer(*reversed(pages)), abs=1e-4)


@pytest.mark.parametrize(
    "fields",
    [
        {"input_ids": [40, 41]},
        {"input_ids": [[40, 41]], "return_logprob": True},
        {"input_ids": [40, 41], "return_logprob": True, "sampling_params": {"max_new_tokens": 0}},
    ],
    ids=["generating", "generating with scores", "scoring"],
)
def test_token_ids_have_no_place_for_an_image(server, fields):
    body = fields | {"image_data": base64.b64encode(picture("red_circle")).decode()}
    response = server.http.post(f"/sglang/{server.model}/generate", json=body)
    assert (response.status_code, response.json()["error"]["param"]) == (400, "image_data")


def test_sglang_scores_choices_with_their_image_and_without_it(server):
    @sgl.function
    def colour(s, name):
        method = sgl.unconditional_likelihood_normalized
        s += sgl.image(str(PICTURES / f"{name}.png")) + "Its colour is:"
        s += sgl.select("colour", [" dark red", " light blue"], choices_method=method)

    def scores(info, kind):
        return [score for choice in info[f"{kind}_token_logprobs"] for score, *_ in choice[1:]]

    backend = sgl.RuntimeEndpoint(f"{server.url}/sglang/{server.model}")
    red, blue = (
        colour.run(name=name, backend=backend).get_meta_info("colour")
        for name in ("red_circle", "blue_square")
    )
    assert scores(red, "input") != pytest.approx(scores(blue, "input"), abs=1e-4)
    assert scores(red, "unconditional") == pytest.approx(scores(blue, "unconditional"), abs=1e-4)
