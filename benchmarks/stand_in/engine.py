"""The stand-in's engine: `python -m benchmarks.stand_in.engine STEP_SECONDS SOCKET_FD`."""

import sys

from benchmarks.stand_in.runner import FakeRunner
from radixq_shared.settings import WorkerSettings
from radixq_worker.engine.core import Engine
from radixq_worker.engine.grammars.manager import GrammarManager
from radixq_worker.engine.protocol import Capacity
from radixq_worker.engine.server import EngineServer
from radixq_worker.models.cache_spec import CacheSpec

BATCH_TOKENS = 8192


def build_engine(settings: WorkerSettings, step_seconds: float) -> Engine[FakeRunner]:
    context, kv_tokens = settings.context_length or 32_768, settings.kv_cache_tokens or 1 << 18
    capacity = Capacity(
        device="stand-in",
        dtype="no type",
        context_length=context,
        max_length=min(context, kv_tokens),
        pool_sizes=(kv_tokens,),
        max_running=settings.max_running or 32,
        max_batch_tokens=BATCH_TOKENS,
        max_mixed_tokens=BATCH_TOKENS,
    )
    specs = [CacheSpec("full_attention", shapes=())]
    return Engine(capacity, specs, FakeRunner(step_seconds), GrammarManager([]))


if __name__ == "__main__":
    server = EngineServer(int(sys.argv[2]))
    server.serve(lambda _, settings: build_engine(settings, float(sys.argv[1])))
