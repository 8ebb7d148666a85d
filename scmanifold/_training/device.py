"""The device, the modes that we need, and random numbers that leave torch's global state alone."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


def pick_device(device: str | torch.device | None) -> torch.device:
    """The device asked for, or a CUDA GPU when there is one."""
    if device is None:
        device = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        probe = torch.zeros(1, device=device)
        probe.cpu()
    except (AssertionError, ImportError, NotImplementedError, RuntimeError, TypeError) as error:
        raise ValueError(f"device={device!r} is not available to torch here. Use device='cpu'.") from error
    if probe.device.type in ("cpu", "cuda") and torch.is_autocast_enabled(probe.device.type):
        raise RuntimeError("Distances between cells need float32. Call scmanifold outside `torch.autocast`.")
    return probe.device  # with its number, since "cuda" may mean another GPU in another thread


@contextmanager
def with_gradients() -> Iterator[None]:
    """For training inside a caller's `no_grad` or `inference_mode`. Both are settings of this thread only."""
    with torch.inference_mode(False), torch.enable_grad():
        yield


def torch_generator(rng: np.random.Generator, device: torch.device) -> torch.Generator:
    return torch.Generator(device).manual_seed(int(rng.integers(2**63)))


def to_tensor(array: np.ndarray, device: torch.device | str) -> torch.Tensor:
    """A float32 copy on `device`."""
    return torch.tensor(np.ascontiguousarray(array), dtype=torch.float32, device=device)


def to_array(tensor: torch.Tensor) -> np.ndarray:
    return tensor.detach().cpu().numpy().copy()
