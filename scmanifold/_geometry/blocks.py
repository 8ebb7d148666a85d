"""Working through blocks of cells, on all cores and with a progress bar."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextvars import copy_context

import torch
from tqdm import tqdm

from .threads import own_threads, start_worker


class _Worker(threading.local):
    abandoned: threading.Event | None = None  # in a pool's thread: set once nobody waits for its result


_worker = _Worker()


def progress[T](items: Iterable[T], description: str) -> Iterable[T]:
    """A bar that appears once the work has taken two seconds. Within a block there is none, and the loop can be cut."""
    if _worker.abandoned is None:
        return tqdm(items, desc=description, delay=2, leave=False)
    return _until(_worker.abandoned, items)


def block_entries(device: torch.device) -> int:
    """How many numbers to work on at once: what stays in a CPU's cache, or what keeps a GPU busy."""
    return 2**20 if device.type == "cpu" else 2**27


def shared_tensor(shape: tuple[int, ...], dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    """For blocks to fill, even if the caller is in inference mode. Kept one by one, their results fragment the heap."""
    with torch.inference_mode(False):
        return torch.empty(shape, dtype=dtype, device=device)


def map_blocks[T, R](function: Callable[[T], R], blocks: Iterable[T], description: str) -> list[R]:
    """`function` of each block, in order.

    Blocks run side by side. They must not share a random generator, or write to any but a `shared_tensor`.
    """
    blocks = list(blocks)
    if len(blocks) < 2:
        return [function(block) for block in blocks]
    with own_threads() as n_threads:
        if n_threads == 1:
            return [function(block) for block in progress(blocks, description)]
        abandoned = threading.Event()
        pool = ThreadPoolExecutor(n_threads, initializer=_start, initargs=(abandoned,))
        try:
            futures = [pool.submit(copy_context().run, function, block) for block in blocks]  # with NumPy's error state
            return [future.result() for future in progress(futures, description)]
        finally:
            abandoned.set()
            pool.shutdown(cancel_futures=True)


def _start(abandoned: threading.Event) -> None:
    start_worker()
    _worker.abandoned = abandoned


def _until[T](abandoned: threading.Event, items: Iterable[T]) -> Iterator[T]:
    for item in items:
        if abandoned.is_set():
            raise CancelledError
        yield item
