"""These tests run compiled on a GPU, and under Triton's interpreter anywhere else."""

import pytest
import torch

from radixq_worker.kernels.fp8 import to_fp8

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
# The interpreter computes in NumPy, which has no bfloat16.
DTYPES = [torch.float32, torch.float16, pytest.param(torch.bfloat16, marks=pytest.mark.gpu)]


@pytest.fixture
def triton_kernels():
    pytest.importorskip("triton", reason="Triton exists only on Linux")
    from radixq_worker.kernels import triton

    return triton


@pytest.fixture
def fp8_kernels(triton_kernels, monkeypatch):
    """The interpreter rounds to FP8 wrongly, so PyTorch rounds for it."""
    from triton.runtime import interpreter

    def convert(array, source, target, rounding, real=interpreter._convert_float):
        if not target.is_fp8():
            return real(array, source, target, rounding)
        return to_fp8(torch.from_numpy(array)).view(torch.uint8).numpy()

    if DEVICE == "cuda" and not triton_kernels.has_fp8():
        pytest.skip("needs a GPU with FP8")
    monkeypatch.setattr(interpreter, "_convert_float", convert)
    return triton_kernels


@pytest.fixture(autouse=True)
def device():
    torch.manual_seed(0)
    with torch.device(DEVICE):
        yield DEVICE


@pytest.fixture(params=DTYPES, ids=lambda dtype: str(dtype).removeprefix("torch."))
def dtype(request):
    return request.param


@pytest.fixture
def interpret_only_in(dtype):
    """The interpreter is slow, so a costly case picks one dtype for it. A GPU runs them all."""

    def pick(chosen):
        if DEVICE == "cpu" and dtype != chosen:
            pytest.skip("needs a CUDA device: the interpreter runs this case in another dtype")

    return pick


@pytest.fixture
def assert_close(dtype):
    """Each row must be within two of the type's roundings of PyTorch's result in float32."""
    tolerance = 1e-5 if dtype == torch.float32 else 2 * torch.finfo(dtype).eps

    def check(actual, expected):
        assert actual.dtype == dtype
        assert actual.shape == expected.shape
        error = (actual.float() - expected).norm(dim=-1) / expected.norm(dim=-1)
        assert error.max() < tolerance

    return check
