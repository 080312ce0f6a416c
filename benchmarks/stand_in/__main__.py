"""`python -m benchmarks.stand_in worker MODEL`, which takes the flags of `radixq worker`."""

import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing
from pathlib import Path
from typing import Any, cast

import msgspec
import typer

from benchmarks.stand_in.encoder import ByteEncoder
from radixq import process
from radixq.flags import with_flags
from radixq_shared.broker import RabbitBroker
from radixq_shared.broker.calls import CallServer
from radixq_shared.deltas import Delta
from radixq_shared.errors import CommandError
from radixq_shared.fair_executor import FairExecutor
from radixq_shared.settings import Backends, LogSettings, Settings, WorkerSettings
from radixq_shared.store import Database, Store
from radixq_shared.tokenizing import Tokenize, Tokens, tokenizer_address
from radixq_shared.tracing import open_tracer
from radixq_worker.service.attempts.checkpointing import (
    Checkpointer,
    GatewayCheckpointer,
    SqlCheckpointer,
)
from radixq_worker.service.attempts.end import EndSignal
from radixq_worker.service.attempts.pipeline import Pipeline
from radixq_worker.service.engine_client.client import EngineClient
from radixq_worker.service.pool import describe_pool
from radixq_worker.service.worker import Worker


class StandIn(Settings):
    step_ms: float = 25
    forget_checkpoints: bool = False  # break a guarantee, to show that the audit notices
    leak_bytes: int = 0  # for each prompt, for the same reason


@asynccontextmanager
async def _role(
    model: str, stand_in: StandIn, settings: WorkerSettings, backends: Backends
) -> AsyncIterator[str]:
    command = [sys.executable, "-m", "benchmarks.stand_in.engine", str(stand_in.step_ms / 1000)]
    async with AsyncExitStack() as stack:
        engine = stack.enter_context(closing(EngineClient(command)))
        broker = await RabbitBroker.connect(backends.broker_urls)
        stack.push_async_callback(broker.close)
        database = stack.enter_context(closing(Database(backends.database_url)))
        store = stack.enter_context(closing(Store(database)))
        await engine.load(Path(), settings)
        executor = stack.enter_context(closing(FairExecutor(1)))
        pipeline = Pipeline(cast(Any, ByteEncoder(stand_in.leak_bytes)), executor, engine)
        pool = await describe_pool(model, "stand-in", {}, pipeline, store)
        tracer = await stack.enter_async_context(open_tracer("worker"))
        running = Worker(pool, model, pipeline, store, broker, tracer=tracer)
        counter = CallServer(broker, tokenizer_address(running.id), _count_tokens)
        await stack.enter_async_context(counter.serving())
        await stack.enter_async_context(running.serving(settings.drain_timeout))
        yield f"Worker {running.id} is ready."


async def _count_tokens(body: bytes) -> bytes:
    prompts = msgspec.msgpack.decode(body, type=Tokenize).request.prompts
    ids = [id for prompt in prompts for id in ByteEncoder().encode(prompt, {}).token_ids]
    return msgspec.msgpack.encode(Tokens(len(ids), ids, {}))


def _forget_checkpoints(checkpointer: type[Checkpointer]) -> None:
    recover = checkpointer.recover

    async def start_over(self: Checkpointer, end_signal: EndSignal) -> list[Delta]:
        await recover(self, end_signal)
        return []

    checkpointer.recover = start_over  # type: ignore[method-assign]


app = typer.Typer(pretty_exceptions_enable=False)


@app.callback()
def main() -> None:
    """A worker whose engine needs no model."""


@app.command()
@with_flags
def worker(
    model: str, stand_in: StandIn, settings: WorkerSettings, backends: Backends, logs: LogSettings
) -> None:
    if stand_in.forget_checkpoints:
        _forget_checkpoints(GatewayCheckpointer)
        _forget_checkpoints(SqlCheckpointer)
    process.run(_role(model, stand_in, settings, backends), logs)


if __name__ == "__main__":
    try:
        app()
    except CommandError as error:
        sys.exit(str(error))
