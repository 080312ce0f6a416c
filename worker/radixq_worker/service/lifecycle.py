"""Loads a model, and runs a worker for it."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing

from radixq_shared.broker import Broker
from radixq_shared.errors import CommandError
from radixq_shared.fair_executor import FairExecutor
from radixq_shared.settings import LoadFormat, SamplingDefaults, WorkerSettings
from radixq_shared.store import Store
from radixq_shared.tracing import open_tracer
from radixq_worker.inputs.adapter_tokenizer import AdapterTokenizerCheck
from radixq_worker.inputs.grammar_costs import GrammarCosts
from radixq_worker.inputs.prompts import PromptEncoder
from radixq_worker.models.loading.hub import locate, locate_tokenizer
from radixq_worker.models.loading.identity import model_digest
from radixq_worker.models.loading.model_config import ModelConfig
from radixq_worker.models.loading.pooling_config import read_pooling
from radixq_worker.service.adapters import identify_all
from radixq_worker.service.attempts.pipeline import Pipeline
from radixq_worker.service.engine_client.client import EngineClient
from radixq_worker.service.pool import describe_pool
from radixq_worker.service.tokenizer_service import serving_tokenizer
from radixq_worker.service.worker import Worker


@asynccontextmanager
async def running_worker(
    engine: EngineClient, model: str, settings: WorkerSettings, store: Store, broker: Broker
) -> AsyncIterator[Worker]:
    """A worker that takes jobs until the block ends. Raises if the engine cannot restart."""
    # The config comes first, so that nobody downloads weights that cannot be served.
    folder = await asyncio.to_thread(locate, model, settings.revision)
    config = await asyncio.to_thread(ModelConfig.for_settings, folder, settings)
    await asyncio.to_thread(read_pooling, config)
    tokenizer = await asyncio.to_thread(locate_tokenizer, settings.tokenizer, model, folder)
    name, *aliases = dict.fromkeys(settings.served_model_name or [model])
    if taken := settings.adapters.keys() & {name, *aliases}:
        raise CommandError(f"{min(taken)!r} names both the model and an adapter.")
    check = AdapterTokenizerCheck(config, tokenizer, settings.chat_template)
    adapters = await asyncio.to_thread(identify_all, settings.adapters, check)
    lora = [f"{own}={each.folder}" for own, each in adapters.items()]
    # For the engine.
    settings = settings.model_copy(update={"tokenizer": str(tokenizer), "lora": lora})
    if settings.load_format != LoadFormat.DUMMY:
        folder = await asyncio.to_thread(locate, model, settings.revision, weights=True)
        if folder != config.folder:
            raise CommandError(f"{model} changed on the hub while it was fetched. Start again.")

    def digest_of(config: ModelConfig) -> str:
        return model_digest(config, settings.load_format, settings.tensor_parallel_size)

    def check_model() -> None:
        """Only called after a restart, when `digest` has long been known."""
        current = ModelConfig.for_settings(folder, settings)
        if digest_of(current) != digest:
            raise CommandError(f"The model in {folder} has changed since this worker started.")

    encoder, digest, _ = await asyncio.gather(
        asyncio.to_thread(PromptEncoder, config, tokenizer, settings.chat_template),
        asyncio.to_thread(digest_of, config),
        engine.load(folder, settings, check_model, adapters.values()),
    )
    threads = 2 if engine.capacity.device == "cpu" else min(os.cpu_count() or 1, 16)
    from_model = settings.sampling_defaults == SamplingDefaults.MODEL
    defaults = config.sampling_defaults
    with closing(GrammarCosts()) as costs, closing(FairExecutor(threads, "prompts")) as executor:
        pipeline = Pipeline(encoder, executor, engine, costs)
        pool = await describe_pool(name, digest, defaults if from_model else {}, pipeline, store)
        async with open_tracer("worker") as tracer:
            worker = Worker(pool, model, pipeline, store, broker, aliases, tracer, adapters, check)
            async with (
                serving_tokenizer(worker.id, pipeline, broker),
                worker.serving(settings.drain_timeout),
            ):
                yield worker
