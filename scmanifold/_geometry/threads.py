"""Using the cores for whole blocks of work, in place of torch's and BLAS's own threads.

Those gain little on small arrays, and spin while they wait: beside a second busy process, fits slow down fiftyfold.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

import torch
from threadpoolctl import ThreadpoolController

MAX_THREADS = 8  # each holds a block in memory


class _Thread(threading.local):
    n_lent = 0  # how many threads this one's blocks may use, once its libraries are down to one


class _Process:
    """BLAS has one setting for all threads, so the first caller lowers it and the last one puts it back."""

    lock, limits, n_callers, n_torch_threads = threading.Lock(), ExitStack(), 0, 1


_thread = _Thread()


def pool_size() -> int:
    return _thread.n_lent or min(torch.get_num_threads(), MAX_THREADS)


@contextmanager
def own_threads() -> Iterator[int]:
    """Run torch and BLAS on one thread each for a while, and give the number of threads that blocks may use.

    Callers that come while another is at work, such as Dask's tasks, already run side by side, and get one.
    """
    if _thread.n_lent:
        yield _thread.n_lent
        return
    with ExitStack() as undo:
        with _Process.lock:
            size = 1 if _Process.n_callers else pool_size()
            if not _Process.n_callers:
                _Process.n_torch_threads = torch.get_num_threads()
                _Process.limits.enter_context(_blas().limit(limits=1))
            _Process.n_callers += 1
            undo.callback(_leave)
        start_worker(size)
        yield size


def start_worker(n_lent: int = 1) -> None:
    torch.get_num_threads()  # a thread's first use of torch would overwrite the setting below
    torch.set_num_threads(1)
    _thread.n_lent = n_lent


def _leave() -> None:
    _thread.n_lent = 0
    with _Process.lock:
        torch.set_num_threads(_Process.n_torch_threads)  # also what threads that start later get
        _Process.n_callers -= 1
        if not _Process.n_callers:
            _Process.limits.close()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
