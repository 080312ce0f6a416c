"""The ways in which the engine can come to a position's logits."""

from typing import NamedTuple

from benchmarks.quality.passages import Passages
from benchmarks.quality.teacher_forcing import TeacherForcing
from radixq_shared.errors import CommandError
from radixq_shared.jobs import Sampling
from radixq_worker.engine.core import Engine
from radixq_worker.engine.protocol import Request
from radixq_worker.engine.runner.model_runner import ModelRunner


class Scenario(NamedTuple):
    decodes: bool = False  # one token a step, and not the whole passage as a prompt
    batched: bool = True
    cached: bool = False  # the passages follow a shared prefix, which the cache must supply

    @property
    def is_one_row(self) -> bool:
        return self.decodes and not self.batched


SCENARIOS = {
    "prefill": Scenario(),
    "decode": Scenario(decodes=True),
    "decode-single": Scenario(decodes=True, batched=False),
    # One passage at a time is a step small enough for a CUDA graph, unlike those of "prefill".
    "cached-prefill": Scenario(batched=False, cached=True),
    "cached-decode": Scenario(decodes=True, cached=True),
}


def run(engine: Engine[ModelRunner], scenario: Scenario, passages: Passages) -> TeacherForcing:
    prefix, length = passages.prefix, passages.length
    texts = [
        prefix + tokens + targets[-1:]
        for tokens, targets in zip(passages.tokens, passages.targets, strict=True)
    ]
    engine.clear_caches()
    if scenario.cached:
        _cache_as_an_earlier_turn(engine, prefix)

    prompt_length = len(prefix) + (1 if scenario.decodes else length)
    requests = [
        Request(
            first_id=index,
            token_ids=text[:prompt_length],
            max_tokens=len(text) - prompt_length,
            sampling=Sampling(top_logprobs=0),
            # Tenants share no cache. Scoring stops a hit where passages happen to begin alike.
            tenant="" if scenario.cached else str(index),
            scores_from=len(prefix) + 1,
        )
        for index, text in enumerate(texts)
    ]
    forcing = TeacherForcing(engine, texts, len(prefix), length)
    for batch in [requests] if scenario.batched else [[request] for request in requests]:
        forcing.run(batch)

    expected = len(prefix) if scenario.cached else 0
    if wrong := forcing.cached_tokens - {expected}:
        raise CommandError(f"The cache supplied {sorted(wrong)} tokens instead of {expected}.")
    return forcing


def _cache_as_an_earlier_turn(engine: Engine[ModelRunner], prefix: list[int]) -> None:
    """Prefill writes the first half's keys and values, and decode the second's."""
    half = len(prefix) // 2
    text = [*prefix, 0]  # an answer's last token is never computed
    request = Request(
        first_id=0, token_ids=text[:half], max_tokens=len(text) - half, sampling=Sampling()
    )
    TeacherForcing(engine, [text], start=len(prefix), length=0).run([request])
