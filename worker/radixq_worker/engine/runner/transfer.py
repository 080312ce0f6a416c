"""Copies between host and device that make neither wait for the other."""

import weakref
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor


def staged(array: NDArray[Any], device: torch.device) -> Tensor:
    """A snapshot of the array that the device can fetch while the host goes on."""
    tensor = torch.from_numpy(array)
    return tensor.pin_memory() if device.type == "cuda" else tensor


def pinned(pages: NDArray[Any], device: torch.device) -> Tensor:
    """The memory itself, which the device can then fetch without a snapshot. It must not change
    until the device has."""
    tensor = torch.from_numpy(pages)
    if device.type == "cuda":
        cuda = torch.cuda.cudart()
        torch.cuda.check_error(cuda.cudaHostRegister(pages.ctypes.data, pages.nbytes, 0))
        weakref.finalize(tensor, lambda: cuda.cudaHostUnregister(pages.ctypes.data))
    return tensor


def upload(array: NDArray[Any], device: torch.device) -> Tensor:
    return staged(array, device).to(device, non_blocking=True)


class Download:
    """Tensors on their way to the host, behind whatever the device has yet to run."""

    def __init__(self, *tensors: Tensor) -> None:
        self._tensors = [tensor.to("cpu", non_blocking=True) for tensor in tensors]
        self.is_from_gpu = tensors[0].is_cuda
        self._arrived = torch.cuda.Event() if self.is_from_gpu else None
        if self._arrived is not None:
            self._arrived.record()

    def is_ready(self) -> bool:
        return self._arrived is None or self._arrived.query()

    def wait(self) -> list[Any]:
        return [array.tolist() for array in self.arrays()]

    def arrays(self) -> list[NDArray[Any]]:
        if self._arrived is not None:
            self._arrived.synchronize()
        return [tensor.numpy() for tensor in self._tensors]
