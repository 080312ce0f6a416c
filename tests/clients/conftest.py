"""A real model behind `radixq serve`, for clients that are given only its URL, name and key."""

import json
import os
import re
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import pytest
from huggingface_hub import snapshot_download

# These would call their makers' servers.
os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
os.environ["OPENAI_AGENTS_DISABLE_TRACING"] = "1"


@dataclass(frozen=True)
class Server:
    url: str
    model: str = "smol"
    key: str = "a-key-for-the-client-tests"

    @property
    def v1(self):
        return f"{self.url}/v1"


@pytest.fixture(scope="session")
def greedy_model(tmp_path_factory):
    """Its default is not to sample, because some clients will not send a temperature."""
    folder = tmp_path_factory.mktemp("model")
    files = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]
    snapshot = Path(snapshot_download("HuggingFaceTB/SmolLM2-360M-Instruct", allow_patterns=files))
    for name in files:
        (folder / name).symlink_to(snapshot / name)
    (folder / "generation_config.json").write_text(json.dumps({"do_sample": False}))
    return folder


@pytest.fixture(scope="session")
def server(greedy_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    command = ["radixq", "serve", greedy_model, "--port", "0"]
    command += ["--served-model-name", Server.model, "--api-key", Server.key]
    command += ["--max-model-len", "1024", "--data-dir", folder / "data"]
    log = folder / "serve.log"
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as serve:
        try:
            while not (ready := re.search(r"is serving at (\S+)\. Try", log.read_text())):
                assert serve.poll() is None, log.read_text()
                time.sleep(0.2)
            yield Server(ready[1])
        finally:
            serve.terminate()
    assert "Traceback" not in log.read_text(), log.read_text()


class Weather:
    """A question that only the tool can answer.

    The model is too small to judge when to call. So the first turn requires one call, and the
    second allows none.
    """

    question = "What is the temperature in Paris?"
    too_long = "word " * 2000

    def __init__(self):
        city = {"city": {"type": "string"}}
        self.schema = {"type": "object", "properties": city, "required": ["city"]}
        cities = self._cities = []

        def get_temperature(city: str) -> str:
            """Get the temperature in a city."""
            cities.append(city)
            return "The temperature in Paris is 37 degrees."

        self.tool = get_temperature

    @property
    def is_answered(self):
        return bool(self._cities)

    def check(self, pieces):
        """The tool was called properly, and its result came back in a streamed answer."""
        assert self._cities == ["Paris"]
        assert "37" in "".join(pieces)
        assert len([piece for piece in pieces if piece]) > 3


@pytest.fixture
def weather():
    return Weather()
