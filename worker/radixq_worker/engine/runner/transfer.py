"""Copies between host and device that make neither wait for the other."""

import weakref
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import torch
from numpy.typing import NDArray
from torch import Tensor

T = TypeVar("T")


def staged(array: NDArray[Any], device: torch.device) -> Tensor:
    """A snapshot of the array that the device can fetch while the host goes on."""
    tensor = torch.from_numpy(array)
    return tensor.pin_memory() if device.type == "cuda" else tensor


def pinned(pages: NDArray[Any], device: torch.device) -> Tensor:
    """The array's own memory, pinned so that the device can fetch it without a snapshot. It must
    not change until the device has fetched it."""
    tensor = torch.from_numpy(pages)
    if device.type == "cuda":
        cuda = torch.cuda.cudart()
        torch.cuda.check_error(cuda.cudaHostRegister(pages.ctypes.data, pages.nbytes, 0))
        weakref.finalize(tensor, lambda: cuda.cudaHostUnregister(pages.ctypes.data))
    return tensor


def upload(array: NDArray[Any], device: torch.device) -> Tensor:
    return staged(array, device).to(device, non_blocking=True)


class Download(Generic[T]):
    """Tensors on their way to the host, behind whatever the device has yet to run. `read` gets
    them as arrays."""

    def __init__(self, read: Callable[..., T], *tensors: Tensor) -> None:
        self._read = read
        self._tensors = [tensor.to("cpu", non_blocking=True, copy=True) for tensor in tensors]
        self._arrived = torch.cuda.Event() if tensors[0].is_cuda else None
        if self._arrived is not None:
            self._arrived.record()

    def is_ready(self) -> bool:
        return self._arrived is None or self._arrived.query()

    def wait(self) -> T:
        if self._arrived is not None:
            self._arrived.synchronize()
        return self._read(*(tensor.numpy() for tensor in self._tensors))
