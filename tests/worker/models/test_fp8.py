"""Which models have their activations rounded to FP8, and `--quantization fp8`."""

import pytest
import torch
from safetensors.torch import load_file, save_file

from benchmarks.quality.rounding import through_fp8
from benchmarks.quantisers import LAYOUTS, Layout, quantise
from radixq_shared.errors import CommandError
from radixq_worker.kernels import pytorch
from radixq_worker.models.layers.backend import Backend
from radixq_worker.models.layers.linear import Projections
from radixq_worker.models.quantised import read_quantisation
from tests.support.comparisons import TOLERANCE
from tests.support.engines import Reference, make_engine
from tests.worker.models.test_quantised import error

STATIC, BLOCKS, CHANNEL = (LAYOUTS[n].config for n in ("fp8", "fp8-blocks", "compressed-channel"))


def asking(**changes):
    """A compressed-tensors config with other input_activations, or with none."""
    group = CHANNEL["config_groups"]["group_0"]
    inputs = group["input_activations"] | changes if changes else None
    return CHANNEL | {"config_groups": {"0": group | {"input_activations": inputs}}}


@pytest.fixture
def inputs_seen(tmp_path, monkeypatch):
    """What two stacked identity matrices, with those input scales, make of their input."""
    monkeypatch.setattr(pytorch, "has_fp8", lambda: True)

    def run(options, x, input_scales=(0.01, 0.02)):
        scheme = read_quantisation(tmp_path, {"quantization_config": options})
        backend = Backend(pytorch, torch.device("cpu"), x.dtype)
        linear = scheme.linear(backend, Projections(256, {"a": 256, "b": 256}))
        shape = [
            256 // (size or 256) for size in (scheme.format.block_rows, scheme.format.group_size)
        ]
        stored = {
            "weight": torch.eye(256).to(torch.float8_e4m3fn),
            "weight_scale": torch.ones(shape),
        }
        for (_, weight), scale in zip(linear.named_weights(), input_scales, strict=True):
            weight.fill(stored | ({} if scale is None else {"input_scale": torch.tensor(scale)}))
        return linear(x)[:, :256]

    return run


@pytest.fixture
def x():
    return 5 * torch.randn(3, 256, generator=torch.Generator().manual_seed(0)).half()


def by_groups(x):
    return through_fp8(x.view(-1, 128)).view_as(x)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (STATIC, lambda x: through_fp8(x, 0.02)),
        (LAYOUTS["modelopt"].config, lambda x: through_fp8(x, 0.02)),
        (LAYOUTS["compressed-tensor"].config, lambda x: through_fp8(x, 0.02)),
        (STATIC | {"activation_scheme": "dynamic"}, through_fp8),
        (CHANNEL, through_fp8),
        (BLOCKS, by_groups),
        (LAYOUTS["compressed-blocks"].config, by_groups),
        (asking(), torch.clone),
        (asking(type="int"), torch.clone),
        (asking(strategy="group", group_size=64), torch.clone),
        (BLOCKS | {"weight_block_size": [64, 64]}, torch.clone),
    ],
)
def test_inputs_are_rounded_as_the_config_asks(inputs_seen, x, options, expected):
    torch.testing.assert_close(inputs_seen(options, x), expected(x))


@pytest.mark.parametrize("unusable", [None, 0.0, torch.inf])
def test_without_a_static_scale_rounding_is_dynamic(inputs_seen, x, unusable):
    torch.testing.assert_close(inputs_seen(STATIC, x, (0.01, unusable)), through_fp8(x))


def test_nothing_is_rounded_in_float32_or_without_fp8_arithmetic(inputs_seen, x, monkeypatch):
    assert torch.equal(inputs_seen(CHANNEL, x.float()), x.float())
    monkeypatch.setattr(pytorch, "has_fp8", lambda: False)
    assert torch.equal(inputs_seen(CHANNEL, x), x)


@pytest.mark.parametrize("family", ["llama-biased", "qwen3_moe"])
def test_rounding_on_load_equals_transformers_on_rounded_weights(decoder_family, tmp_path, family):
    def by_row(weight, _):
        return {}, through_fp8(weight, weight.abs().amax(1, keepdim=True) * (1 / 448))

    folder, _ = decoder_family(family)
    _, rounded = quantise(folder, Layout({}, by_row), tmp_path)
    assert error(folder, Reference(rounded), quantization="fp8") < TOLERANCE
    assert error(folder, Reference(rounded)) > 100 * TOLERANCE


def test_the_flag_leaves_an_fp8_model_as_it_is(tiny_model, tmp_path):
    packed, rounded = quantise(tiny_model("llama"), LAYOUTS["fp8-blocks"], tmp_path)
    assert error(packed, Reference(rounded), quantization="fp8") < TOLERANCE


def test_the_flag_refuses_a_model_in_another_format(tiny_model, tmp_path):
    packed, _ = quantise(tiny_model("llama"), LAYOUTS["awq"], tmp_path)
    with pytest.raises(CommandError, match="already quantised in another format"):
        make_engine(packed, quantization="fp8")


def test_the_flag_refuses_codes_that_the_config_does_not_mention(tiny_model, tmp_path):
    _, folder = quantise(tiny_model("llama"), LAYOUTS["fp8"], tmp_path)
    stored, name = load_file(folder / "model.safetensors"), "model.layers.0.mlp.up_proj.weight"
    save_file(stored | {name: stored[name].to(torch.float8_e4m3fn)}, folder / "model.safetensors")
    with pytest.raises(CommandError, match=r"up_proj.weight is torch.float8_e4m3fn, but"):
        make_engine(folder, quantization="fp8")
