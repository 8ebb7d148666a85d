"""Working through blocks of cells, on all cores and with a progress bar."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from functools import cache
from typing import TypeVar

import torch
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

MAX_THREADS = 8  # each holds a block in memory

T = TypeVar("T")
R = TypeVar("R")


def progress(items: Iterable[T], description: str) -> Iterable[T]:
    """A bar that appears once the work has taken two seconds."""
    return tqdm(items, desc=description, delay=2, leave=False)


def map_blocks(function: Callable[[T], R], blocks: Iterable[T], description: str) -> list[R]:
    """`function` of each block, in order. Blocks run side by side, so they must not share a random generator.

    Most steps of NumPy and SciPy use one core. So each of torch's threads takes whole blocks, and the libraries' own
    threads rest meanwhile. Callers off the main thread, such as Dask's workers, already run side by side.
    """
    blocks, n_threads = list(blocks), min(torch.get_num_threads(), MAX_THREADS)
    if min(n_threads, len(blocks) // 2) < 2 or threading.current_thread() is not threading.main_thread():
        return [function(block) for block in progress(blocks, description)]
    with _pool(n_threads) as pool:
        futures = [pool.submit(copy_context().run, function, block) for block in blocks]  # with NumPy's error state
        return [future.result() for future in progress(futures, description)]


@contextmanager
def _pool(n_threads: int) -> Iterator[ThreadPoolExecutor]:
    before = torch.get_num_threads()
    with _blas().limit(limits=1):
        pool = ThreadPoolExecutor(n_threads, initializer=torch.set_num_threads, initargs=(1,))
        try:
            yield pool
        finally:
            try:
                pool.shutdown(cancel_futures=True)
            finally:
                torch.set_num_threads(before)  # the count that threads started later get


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
