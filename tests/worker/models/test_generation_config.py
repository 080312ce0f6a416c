"""The sampling options that a model's authors recommend."""

import shutil

import pytest

from radixq_shared.errors import CommandError
from radixq_worker.models.loading.model_config import ModelConfig
from tests.support.pooling_models import write_json


@pytest.fixture
def defaults(tiny_model, tmp_path):
    shutil.copy(tiny_model("llama") / "config.json", tmp_path)

    def read(stored):
        write_json(tmp_path / "generation_config.json", stored)
        return ModelConfig.read(tmp_path).sampling_defaults

    return read


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        ({"eos_token_id": 1, "top_k": None}, {}),
        ({"do_sample": True, "temperature": 0.6, "top_k": 20}, {"temperature": 0.6, "top_k": 20}),
        ({"top_p": 0.9, "min_p": 0.1}, {"top_p": 0.9, "min_p": 0.1}),
        ({"do_sample": False, "temperature": 0.7}, {"temperature": 0}),
        ({"top_k": -1, "repetition_penalty": 1.05}, {"top_k": 0, "repetition_penalty": 1.05}),
    ],
)
def test_only_what_the_file_gives_is_a_default(defaults, stored, expected):
    assert defaults(stored) == expected


@pytest.mark.parametrize(
    ("key", "value"),
    [("temperature", -1), ("top_p", 95), ("top_k", 0.5), ("repetition_penalty", 0), ("min_p", "x")],
)
def test_a_bad_value_stops_the_start_by_name(defaults, key, value):
    with pytest.raises(CommandError, match=rf"generation_config\.json is invalid.*{key}"):
        defaults({key: value})
