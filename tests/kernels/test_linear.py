import pytest
import torch

from radixq_worker.kernels import Norm, twins


def upcast(value):
    if isinstance(value, Norm):
        return Norm(value.weight.float(), value.eps)
    return value.float().clone() if isinstance(value, torch.Tensor) else value


@pytest.mark.parametrize("width", [64, 576, 4096])
def test_rms_norm(triton_kernels, dtype, assert_close, width):
    # The last row is small enough for eps to matter.
    x = (torch.randn(3, width) * torch.tensor([[1], [30], [0.01]])).to(dtype)
    norm = Norm(torch.randn(width, dtype=dtype), 1e-4)
    assert_close(triton_kernels.rms_norm(x, norm), twins.rms_norm(x.float(), upcast(norm)))


@pytest.mark.parametrize("width", [48, 1536])
def test_silu_and_mul(triton_kernels, dtype, assert_close, width):
    x = 3 * torch.randn(3, 2 * width, dtype=dtype)
    assert_close(triton_kernels.silu_and_mul(x), twins.silu_and_mul(x.float()))


@pytest.mark.parametrize("rows", [1, 2, 5, 70])
@pytest.mark.parametrize("kind", [torch.float32, torch.bfloat16], ids=str)
def test_every_route_of_the_twin_is_the_product(monkeypatch, rows, kind):
    monkeypatch.setattr(twins.matmul, "WIDENED_WEIGHTS", 1000)
    x, weight = torch.randn(rows, 72, dtype=kind), torch.randn(38, 72, dtype=kind)
    expected = (x.double() @ weight.double().T).to(kind)
    torch.testing.assert_close(twins.linear(x, weight), expected)


@pytest.mark.parametrize("rows", [1, 5])
@pytest.mark.parametrize(("outputs", "inputs"), [(38, 72), (32, 2500)])
@pytest.mark.parametrize(
    "fused", ["", "norm", "add_to", "norm gated", "bias add_to", "bias norm gated"]
)
def test_linear(triton_kernels, dtype, assert_close, rows, outputs, inputs, fused):
    x = 2 * torch.randn(rows, inputs, dtype=dtype)
    weight = (torch.randn(outputs, inputs) / inputs**0.5).to(dtype)
    available = {
        "bias": torch.randn(outputs, dtype=dtype),
        "norm": Norm(torch.randn(inputs, dtype=dtype), 0.5),
        "gated": True,
        "add_to": torch.randn(rows, outputs, dtype=dtype),
    }
    options = {name: available[name] for name in fused.split()}
    expected = twins.linear(x.float(), weight.float(), **{k: upcast(v) for k, v in options.items()})
    actual = triton_kernels.linear(x, weight, **options)
    assert_close(actual, expected)
    assert actual is options.get("add_to", actual)
