"""Working through blocks of cells, on all cores and with a progress bar."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache

import torch
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

MAX_THREADS = 8  # each holds a block in memory


_borrowed: ContextVar[int] = ContextVar("borrowed", default=0)


def progress[T](items: Iterable[T], description: str) -> Iterable[T]:
    """A bar that appears once the work has taken two seconds."""
    return tqdm(items, desc=description, delay=2, leave=False)


def block_entries(device: torch.device) -> int:
    """How many numbers to work on at once: what stays in a CPU's cache, or what keeps a GPU busy."""
    return 2**20 if device.type == "cpu" else 2**27


@contextmanager
def own_threads() -> Iterator[int]:
    """Run torch and BLAS on one thread each for a while, and give the number that blocks may use in their place.

    Library threads gain little on small arrays, and spin while they wait: beside a second busy process, a fit took
    fifty times as long. Callers off the main thread, such as Dask's workers, already run side by side.
    """
    if threading.current_thread() is not threading.main_thread():
        yield 1
    elif _borrowed.get():
        yield _borrowed.get()
    else:
        n_threads = torch.get_num_threads()
        token = _borrowed.set(n_threads)
        try:
            torch.set_num_threads(1)
            with _blas().limit(limits=1):
                yield n_threads
        finally:
            torch.set_num_threads(n_threads)
            _borrowed.reset(token)


def map_blocks[T, R](function: Callable[[T], R], blocks: Iterable[T], description: str) -> list[R]:
    """`function` of each block, in order.

    Blocks run side by side. They must not share a random generator, or write to a tensor that the caller made.
    """
    blocks = list(blocks)
    if len(blocks) < 2:
        return [function(block) for block in blocks]
    with own_threads() as n_threads:
        if n_threads == 1:
            return [function(block) for block in progress(blocks, description)]
        pool = ThreadPoolExecutor(min(n_threads, MAX_THREADS), initializer=torch.set_num_threads, initargs=(1,))
        try:
            futures = [pool.submit(copy_context().run, function, block) for block in blocks]  # with NumPy's error state
            return [future.result() for future in progress(futures, description)]
        finally:
            pool.shutdown(cancel_futures=True)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
