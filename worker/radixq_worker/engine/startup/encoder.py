"""Building an encoder's engine, which has no KV cache to size and no graphs to capture."""

import logging
from pathlib import Path

import torch

from radixq_shared.errors import CommandError
from radixq_shared.jobs import Sampling
from radixq_shared.settings import LoadFormat, WorkerSettings
from radixq_worker.engine.encoding.core import EncoderEngine
from radixq_worker.engine.encoding.runner import EncoderRunner
from radixq_worker.engine.protocol import Capacity, Request
from radixq_worker.engine.startup.backend import choose_backend
from radixq_worker.engine.startup.memory import available_bytes, format_size, require_memory
from radixq_worker.models.encoders.families import ENCODERS
from radixq_worker.models.encoders.model import Encoder
from radixq_worker.models.loading import loader
from radixq_worker.models.loading.hub import read_json
from radixq_worker.models.loading.model_config import ModelConfig
from radixq_worker.models.loading.pooling_config import read_pooling

log = logging.getLogger(__name__)


def is_encoder(folder: Path) -> bool:
    return str(read_json(folder / "config.json").get("model_type")) in ENCODERS


@torch.inference_mode()
def build_encoder_engine(folder: Path, settings: WorkerSettings) -> EncoderEngine:
    """An engine that is ready to serve, or a `CommandError`."""
    config = ModelConfig.for_settings(folder, settings)
    try:
        return _build(config, settings)
    except torch.OutOfMemoryError as error:
        raise CommandError("The GPU ran out of memory. Lower --max-batch-tokens.") from error


def _build(config: ModelConfig, settings: WorkerSettings) -> EncoderEngine:
    pooling, backend = read_pooling(config), choose_backend(config, settings)
    device, context = backend.device, config.architecture.context_length
    gpu = device.type == "cuda"
    max_batch_tokens = settings.max_batch_tokens or (8192 if gpu else 1024)
    capacity = Capacity(
        device=str(device),
        dtype=str(backend.dtype).removeprefix("torch."),
        context_length=context,
        max_length=context,
        pool_sizes=(),
        max_running=settings.max_running or (256 if gpu else 16),
        max_batch_tokens=max_batch_tokens,
        max_mixed_tokens=max_batch_tokens,
        pooling=pooling,
    )
    outline = loader.ModelAndTower.allocate(config, backend._replace(device=torch.device("meta")))
    weight_bytes = sum(weight.nbytes for weight in outline.weights().values())
    require_memory(weight_bytes, 0, available_bytes(device, settings.mem_fraction))

    size = format_size(weight_bytes)
    log.info("Loading %s of weights on %s, to compute in %s", size, device, capacity.dtype)
    loaded = loader.ModelAndTower.allocate(config, backend)
    if settings.load_format == LoadFormat.DUMMY:
        loader.randomise(loaded)
    else:
        loader.load(loaded, config)
    model: object = loaded.model
    assert isinstance(model, Encoder)
    assert pooling
    runner = EncoderRunner(model, pooling)
    if gpu:
        _warm_up(runner, capacity)
        torch.set_num_threads(1)  # or each copy on the host would leave threads spinning
    return EncoderEngine(capacity, runner)


def _warm_up(runner: EncoderRunner, capacity: Capacity) -> None:
    """The largest step takes the most memory. One token, or one input, has kernels of its own."""
    longest = capacity.context_length
    for count, length in ((-(-capacity.max_batch_tokens // longest), longest), (2, 1), (1, 1)):
        request = Request(first_id=0, token_ids=[0] * length, max_tokens=0, sampling=Sampling())
        runner.run([request] * count).wait()
