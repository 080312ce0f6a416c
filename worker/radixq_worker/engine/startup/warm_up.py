"""Made-up requests that take the most memory a step can, and compile every kernel on the way."""

from itertools import count

import torch
from torch import Tensor

from radixq_shared.jobs import Sampling
from radixq_worker.engine.core import Engine
from radixq_worker.engine.image_span import ImageSpan
from radixq_worker.engine.protocol import Request
from radixq_worker.engine.scheduling.sequence import Sequence, cache_keys
from radixq_worker.models.vision.pixels import Pixels

_PLAIN = Sampling()
_COSTLY = Sampling(top_p=0.5, frequency_penalty=1, logit_bias={0: 1}, top_logprobs=20)


def warm_up(engine: Engine) -> None:
    capacity, ids = engine.capacity, count()
    longest = min(capacity.context_length, capacity.kv_tokens) - 1

    def run(requests: int, length: int, sampling: Sampling, image: Pixels | None = None) -> None:
        for _ in range(requests):
            first_id = next(ids)
            tenant = f"warm-up {first_id}"  # or the cache would spare them the work
            request = Request(
                first_id=first_id,
                token_ids=[0] * min(length, longest),
                max_tokens=1,
                sampling=sampling,
                images=(ImageSpan(tenant.encode(), 0, image.tokens, image),) if image else (),
                tenant=tenant,
            )
            engine.add(request)
        while not engine.is_idle:
            engine.step()
        engine.clear_caches()

    rows = capacity.max_running
    filling = -(-capacity.max_batch_tokens // rows)
    held = _costliest_passes(engine)
    run(rows, filling, _COSTLY)
    del held
    for requests, length in ((rows, 1), (2, 2), (1, 2), (1, 1)):
        run(min(requests, rows), length, _PLAIN)
    if engine.images and (tile := engine.images.tower.blank_tile()).tokens < longest:
        run(1, tile.tokens + 1, _PLAIN, tile)
    if not capacity.pooling:
        like = engine.decoder.embeddings
        request = Request(first_id=next(ids), token_ids=[0], max_tokens=1, sampling=_PLAIN)
        free = Sequence(request, 0, cache_keys(request))
        for dtype in (like.dtype, torch.float32):  # the second is what penalties leave
            logits = like.new_zeros(rows, engine.decoder.spec.vocab_size, dtype=dtype)
            engine.sampler.constrain(logits, [free] * rows)


def _costliest_passes(engine: Engine) -> list[Tensor]:
    """A step may end one of the largest images, begin another and fill a pass between them. They
    go straight to the tower, since the pool of a trial run is too small for them."""
    if not (images := engine.images):
        return []
    largest = images.tower.blank_image(engine.capacity.context_length)
    passes = [largest], [images.tower.blank_tile()] * images.tiles_per_pass, [largest]
    return [each for parts in passes for each in images.encode(parts, engine.runner.device)]
