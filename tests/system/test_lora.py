"""Adapters through real processes: from the flag, and added while they run."""

import shutil

import openai
import pytest

from tests.support.adapters import make_adapters
from tests.support.deployments import embedded
from tests.support.engines import Reference
from tests.support.pooling_models import amend
from tests.support.servers import eventually

PROMPT = [20, 21, 22, 23, 24, 25]


@pytest.fixture(scope="module")
def models(tiny_model, tmp_path_factory):
    base = tiny_model("llama")
    return base, make_adapters(base, tmp_path_factory.mktemp("adapters"))


def answer(server, model):
    """The logprobs of the prompt, which tell the weights apart."""
    choice = server.complete(PROMPT, model=model, echo=True, logprobs=0, max_tokens=1).choices[0]
    return pytest.approx(choice.logprobs.token_logprobs[1 : len(PROMPT)], abs=1e-3)


def expected(reference):
    return reference.logprobs(PROMPT[:1], PROMPT[1:])[range(5), PROMPT[1:]].tolist()


def served(server):
    return [model.id for model in server.client.models.list()]


def test_adding_replacing_and_removing_with_no_restart(models, tmp_path):
    base, (first, second, third) = models
    with embedded(base, tmp_path, "--lora", f"flag={third.folder}") as server:
        assert served(server) == ["tiny", "flag"]
        assert answer(server, "flag") == expected(third.merged(base))
        for adapter in (first, second):
            added = server.radixq("lora", "add", "legal", adapter.folder)
            assert added.stdout == "legal is on 1 of the 1 workers of tiny.\n", added.stderr
            assert answer(server, "legal") == expected(adapter.merged(base))

        dora = shutil.copytree(first.folder, tmp_path / "dora")
        amend(dora / "adapter_config.json", use_dora=True)
        refused = server.radixq("lora", "add", "legal", dora).stderr
        assert "use_dora (DoRA)" in refused
        assert "1 of the 1 workers serve legal" in refused
        other = shutil.copytree(first.folder, tmp_path / "other")
        (other / "chat_template.jinja").write_text("Q: {{ messages[0].content }} A:")
        assert "chat template differs" in server.radixq("lora", "add", "legal", other).stderr
        assert "chat template differs" in server.radixq("lora", "list").stdout
        server.gateway.engine().kill()
        assert answer(server, "legal") == expected(second.merged(base))
        assert answer(server, "tiny") == expected(Reference(base))

        assert server.radixq("lora", "remove", "legal").returncode == 0
        eventually(lambda: served(server) == ["tiny", "flag"])
        with pytest.raises(openai.NotFoundError):
            answer(server, "legal")
        usage = dict(server.sql("SELECT model, count(*) FROM request_log GROUP BY model"))
        assert usage == {"flag": 1, "legal": 3, "tiny": 1}
