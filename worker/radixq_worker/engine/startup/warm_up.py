"""Made-up requests that take the most memory a step can, and compile every kernel on the way."""

from collections.abc import Iterator
from functools import partial
from itertools import count, islice

import torch
from msgspec.structs import replace
from torch import Tensor

from radixq_shared.jobs import Sampling
from radixq_worker.engine.core import Engine
from radixq_worker.engine.parallel.group import ALONE, Group
from radixq_worker.engine.plan import Runner
from radixq_worker.engine.protocol import BLANK, Capacity, ImageSpan, Request
from radixq_worker.engine.runner.cuda_graphs import MIXED_SIZES
from radixq_worker.engine.runner.logprobs import ROWS_PER_PASS
from radixq_worker.engine.runner.model_runner import ModelRunner
from radixq_worker.engine.runner.token_head import TokenHead
from radixq_worker.models.vision.pixels import Part

_PLAIN = Sampling()
_COSTLY = Sampling(top_p=0.5, frequency_penalty=1, logit_bias={0: 1}, top_logprobs=20)


def warm_up(engine: Engine[ModelRunner], group: Group = ALONE) -> None:
    capacity, ids = engine.capacity, count()
    longest = capacity.max_length - 1

    def run(
        requests: int, length: int, sampling: Sampling, image: Part | None = None, adapter: str = ""
    ) -> None:
        batch = []
        for _ in range(requests):
            first_id = next(ids)
            tenant = f"warm-up {first_id}"  # or the cache would spare them the work
            request = Request(
                first_id=first_id,
                token_ids=[0] * min(length, longest),
                max_tokens=1,
                sampling=sampling,
                images=(_blank(image, tenant),) if image else (),
                tenant=tenant,
                adapter=adapter,
            )
            batch.append(request)
        group.drive(engine, partial(_complete, batch))

    rows = capacity.max_running
    filling = -(-capacity.max_batch_tokens // rows)
    features = _costliest_passes(engine)
    run(rows, filling, _COSTLY)
    del features
    if capacity.max_decodes > rows:
        group.drive(engine, partial(_complete, [*_drafted_requests(capacity, ids)]))
    for requests, length in ((rows, 1), (2, 2), (1, 2), (1, 1)):
        run(min(requests, rows), length, _PLAIN)
    # Tiles vary with the number of tokens, and not every engine has CUDA graphs to reach them all.
    for power in range(3, min(capacity.max_batch_tokens, MIXED_SIZES[-1]).bit_length()):
        run(1, 2**power, _PLAIN)
    run(1, capacity.max_batch_tokens, _PLAIN)  # long chunks have a tile of their own
    for adapter in engine.runner.adapters.digests[:1] if engine.runner.adapters else ():
        for requests, length in ((rows, filling), (rows, 1), (1, 2), (1, 1)):
            run(requests, length, _PLAIN, adapter=adapter)
    if engine.runner.images and (tile := engine.runner.images.tower.blank_tile()).tokens < longest:
        run(1, tile.tokens + 1, _PLAIN, tile)
    engine.scheduler.preemptions = 0  # in a small pool, these requests cause some
    model = engine.runner.model
    # The LM head is in no CUDA graph, and its kernel may differ for each power of two of rows.
    hidden = torch.zeros(max(capacity.max_decodes, ROWS_PER_PASS), model.hidden_size)
    hidden = hidden.to(model.device, model.dtype)
    for power in range(len(hidden).bit_length() + 1):
        model.logits(hidden[: 2**power])
    if isinstance(head := engine.runner.head, TokenHead):
        head.warm_up()


def _complete(requests: list[Request], engine: Engine[Runner]) -> None:
    for request in requests:
        engine.add(request)
    while not engine.is_idle:
        engine.step()
    engine.clear_caches()


def _drafted_requests(capacity: Capacity, ids: Iterator[int]) -> Iterator[Request]:
    """Drafts make a step sample more tokens than it has rows. These answers are all zeros, as
    their predictions say."""
    assert capacity.speculation
    length = min(capacity.speculation.max_drafts + 2, capacity.max_length - 1)
    for first_id in islice(ids, min(capacity.max_running, -(-capacity.max_decodes // 2))):
        yield Request(
            first_id=first_id,
            token_ids=[0],
            max_tokens=length,
            sampling=replace(_COSTLY, logit_bias={0: 10_000}),
            prediction=[0] * length,
        )


def _costliest_passes(engine: Engine[ModelRunner]) -> list[Tensor]:
    """A step may finish one image of the largest size, begin another, and fill a pass between
    them. These go straight to the tower, since a trial run's pool is too small for them."""
    if not (images := engine.runner.images):
        return []
    images.tiles.warm_up()
    largest = images.tower.blank_image(engine.capacity.context_length)
    passes = [largest], [images.tower.blank_tile()] * images.tiles_per_pass, [largest]
    return [each for parts in passes for each in images.encode([*map(_blank, parts)])]


def _blank(part: Part, name: str = "") -> ImageSpan:
    return ImageSpan(name.encode(), 0, part.tokens, part, pixels=BLANK)
