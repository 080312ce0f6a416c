"""Made-up requests that take the most memory a step can, and compile every kernel on the way."""

from itertools import count

from msgspec.structs import replace

from radixq_shared.jobs import Sampling
from radixq_worker.engine.core import Engine
from radixq_worker.engine.image_span import ImageSpan
from radixq_worker.engine.protocol import Request

_PLAIN = Sampling()
_COSTLY = Sampling(top_p=0.5, frequency_penalty=1, logit_bias={0: 1}, top_logprobs=20)


def warm_up(engine: Engine) -> None:
    capacity, ids = engine.capacity, count()
    longest = min(capacity.context_length, capacity.kv_tokens) - 1

    def run(requests: int, length: int, sampling: Sampling, with_images: bool = False) -> None:
        for _ in range(requests):
            first_id = next(ids)
            request = Request(
                first_id=first_id,
                token_ids=[0] * min(length, longest),
                max_tokens=1,
                sampling=sampling,
                tenant=f"warm-up {first_id}",  # or the cache would spare them the work
            )
            engine.add(_illustrate(request, engine) if with_images else request)
        while not engine.is_idle:
            engine.step()
        engine.clear_caches()

    rows = capacity.max_running
    filling = -(-capacity.max_batch_tokens // rows)
    run(rows, filling, _COSTLY)
    for requests, length in ((rows, 1), (2, 2), (1, 2), (1, 1)):
        run(min(requests, rows), length, _PLAIN)
    if engine.images and engine.images.tower.tokens_per_tile < longest:
        length = engine.images.tower.tokens_per_tile + 1
        run(engine.images.tiles_per_pass, length, _PLAIN, with_images=True)
        run(1, length, _PLAIN, with_images=True)


def _illustrate(request: Request, engine: Engine) -> Request:
    assert engine.images
    tower = engine.images.tower
    tile = ImageSpan(request.tenant.encode(), 0, tower.tokens_per_tile, bytes(3 * tower.side**2))
    return replace(request, images=(tile,))
