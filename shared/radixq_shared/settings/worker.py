"""The worker's settings."""

from enum import StrEnum

from pydantic import ConfigDict, Field, field_validator

from radixq_shared.jobs import Task
from radixq_shared.settings.base import DrainSettings


class DType(StrEnum):
    AUTO = "auto"
    FLOAT32 = "float32"
    FLOAT16 = "float16"
    BFLOAT16 = "bfloat16"


class Quantization(StrEnum):
    FP8 = "fp8"


class KVCacheDType(StrEnum):
    AUTO = "auto"
    FP8 = "fp8"


class ModelImpl(StrEnum):
    AUTO = "auto"
    NATIVE = "native"
    TRANSFORMERS = "transformers"


class LoadFormat(StrEnum):
    AUTO = "auto"
    DUMMY = "dummy"


class SamplingDefaults(StrEnum):
    MODEL = "model"
    OPENAI = "openai"


class WorkerSettings(DrainSettings):
    model_config = ConfigDict(title="Worker")

    served_model_name: list[str] = Field(
        [],
        description="The model name that clients use. Repeat it to add aliases. Default: MODEL.",
    )
    revision: str | None = Field(
        None, description="The model's branch, tag or commit on Hugging Face. Default: main."
    )
    model_impl: ModelImpl = Field(
        ModelImpl.AUTO,
        description="native is radixq's own model, and transformers is transformers' model on "
        "radixq's attention. auto prefers native.",
    )
    task: Task | None = Field(
        None, description="What the worker does with the model. Default: from the model's files."
    )
    device: str = Field(
        "auto",
        description="cpu, cuda or cuda:N. auto uses the first GPU, if there is one. Further ranks "
        "take the next GPUs, or those of a list such as cuda:0,cuda:2.",
    )
    tensor_parallel_size: int = Field(
        1,
        ge=1,
        le=64,
        description="The ranks that the model is split among. Each is a process, with a GPU of "
        "its own or a share of the CPU's cores.",
    )
    dtype: DType = Field(
        DType.AUTO,
        description="auto is float32 on a CPU and the model's 16-bit type on a GPU. "
        "half is float16, and float is float32.",
    )
    quantization: Quantization | None = Field(
        None,
        description="fp8 rounds 16-bit weights as they load, which halves them and costs a little "
        "accuracy. Default: the weights as they are stored.",
    )
    tokenizer: str | None = Field(
        None, description="The tokenizer's Hugging Face name or folder. Default: the model's."
    )
    chat_template: str | None = Field(
        None, description="A Jinja file, the template itself, or vicuna_v1.1. Default: the model's."
    )
    sampling_defaults: SamplingDefaults = Field(
        SamplingDefaults.MODEL,
        description="The defaults for sampling options: the model's generation_config.json, "
        "or OpenAI's.",
    )
    context_length: int | None = Field(
        None, ge=2, description="The most tokens in a prompt and its answer. Default: the model's."
    )
    kv_cache_tokens: int | None = Field(
        None, ge=2, description="Tokens that the KV cache holds. Default: sized from memory."
    )
    host_cache_gb: float | None = Field(
        None,
        ge=0,
        allow_inf_nan=False,
        description="Gigabytes of host memory for the prefixes that the KV cache evicts. 0 is off. "
        "Default: sized from memory, up to 16 for each GPU, or 0 on a CPU.",
    )
    kv_cache_dtype: KVCacheDType = Field(
        KVCacheDType.AUTO,
        description="auto is --dtype. fp8 fits twice as many tokens as 16 bits, and costs some "
        "accuracy.",
    )
    deterministic: bool = Field(
        False,
        description="Give the same request and seed the same tokens and logprobs under any load. "
        "It is slower, and needs a GPU and a dense, unquantised text model.",
    )
    speculate: str = Field(
        "auto",
        min_length=1,
        description="Where speculative decoding gets its drafts: auto, off, ngram, mtp, or the "
        "name or folder of a smaller model or an EAGLE-3 drafter. auto is mtp if the model has "
        "that head, and else ngram.",
    )
    draft_tokens: int | None = Field(
        None,
        ge=1,
        le=31,
        description="The most tokens drafted for a sequence in one step. Giving it turns "
        "adaptation off. Default: up to 15, as acceptance and load allow.",
    )
    lora: list[str] = Field(
        [],
        description="NAME=PATH serves a PEFT adapter as the model NAME. PATH is a folder or a "
        "Hugging Face name. Repeat it for more adapters.",
    )
    max_loras: int = Field(
        16,
        ge=1,
        le=256,
        description="The most adapters on the device, and so in one step. The rest wait in host "
        "memory.",
    )
    mem_fraction: float = Field(
        0.9, gt=0, le=1, description="The share of each GPU's memory that the worker may take."
    )
    max_running: int | None = Field(
        None,
        ge=1,
        le=4096,
        description="The most sequences that run at once. Default: 256, or 16 on a CPU.",
    )
    max_batch_tokens: int | None = Field(
        None,
        ge=1,
        description="The most tokens in one engine step. Default: 512 on a CPU; on a GPU 8192, "
        "and fewer for a large model while answers are streaming.",
    )
    image_memory: int | None = Field(
        None,
        ge=1 << 20,
        description="Bytes of host memory for decoding images and holding their pixels. "
        "Default: 4 GiB, or 1 GiB on a CPU.",
    )
    maskers: int | None = Field(
        None,
        ge=0,
        le=64,
        description="Processes that compute grammar masks; with 0, the engine computes them. "
        "Lower it if workers share CPU cores. "
        "Default: 0 on a CPU; with a GPU, all cores but one for each rank and one more, "
        "up to 16.",
    )
    load_format: LoadFormat = Field(
        LoadFormat.AUTO,
        description="dummy uses random weights, and needs only a config and a tokenizer.",
    )
    engine_timeout: float | None = Field(
        None,
        gt=0,
        description="Seconds that a step may take before the engine is restarted. "
        "Default: 30, or 300 on a CPU.",
    )

    @property
    def adapters(self) -> dict[str, str]:
        """The path of each `--lora`, by name."""
        return {name: path for name, _, path in (each.partition("=") for each in self.lora)}

    @field_validator("lora")
    @classmethod
    def _check_adapters(cls, values: list[str]) -> list[str]:
        pairs = [value.partition("=")[::2] for value in dict.fromkeys(values)]
        if not all(1 <= len(name) <= 200 and path for name, path in pairs):
            raise ValueError("Write NAME=PATH, with a name of 1 to 200 characters")
        if len(dict(pairs)) < len(pairs):
            raise ValueError("Each adapter needs a name of its own")
        return values

    @field_validator("served_model_name")
    @classmethod
    def _check_lengths(cls, names: list[str]) -> list[str]:
        if not all(1 <= len(name) <= 200 for name in names):
            raise ValueError("A name has 1 to 200 characters")
        return names
