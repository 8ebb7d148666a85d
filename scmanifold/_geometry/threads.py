"""Using the cores for whole blocks of work, in place of torch's and BLAS's own threads.

Those gain little on small arrays, and spin while they wait: beside a second busy process, fits slow down fiftyfold.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import torch
from threadpoolctl import OpenBLASController, ThreadpoolController, get_cached_controller

MAX_THREADS = 8  # each holds a block in memory


class _Thread(threading.local):
    n_lent = 0  # how many threads this one's blocks may use, once its libraries are down to one


class _Process:
    """Where all threads share a setting, the first caller lowers it and the last one puts it back."""

    lock, limits, n_callers, n_torch_threads = threading.RLock(), ExitStack(), 0, 1


_thread = _Thread()


def pool_size() -> int:
    with _Process.lock:  # a thread that first asked torch during a call would keep one thread
        n_threads = _Process.n_torch_threads if _Process.n_callers else torch.get_num_threads()
    return _thread.n_lent or min(n_threads, MAX_THREADS)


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
                _Process.limits.enter_context(_shared_blas_lowered())
            _Process.n_callers += 1
            undo.callback(_leave)
        undo.callback(start_worker(size))
        yield size


def start_worker(n_lent: int = 1) -> Callable[[], None]:
    """Lower this thread's torch and BLAS to one thread, and give the function that puts its BLAS back."""
    limit = _blas(per_thread=True).limit(limits=1)  # first, as it may share OpenMP's setting with torch
    torch.get_num_threads()  # a thread's first use of torch would overwrite the setting below
    torch.set_num_threads(1)
    _thread.n_lent = n_lent
    return limit.restore_original_limits


def _leave() -> None:
    _thread.n_lent = 0
    with _Process.lock:
        torch.set_num_threads(_Process.n_torch_threads)  # also what threads that start later get
        _Process.n_callers -= 1
        if not _Process.n_callers:
            _Process.limits.close()


@contextmanager
def _shared_blas_lowered() -> Iterator[None]:
    """May end in another thread. threadpoolctl ignores all but the thread that made a change, until that lets go."""
    limit = _blas(per_thread=False).limit(limits=1)
    OpenBLASController.clear_controlling_thread()
    try:
        yield
    finally:
        limit.restore_original_limits()
        OpenBLASController.clear_controlling_thread()


def _blas(*, per_thread: bool) -> ThreadpoolController:
    """MKL and OpenMP builds of OpenBLAS have a setting for each thread; other builds have one for the process."""
    loaded = get_cached_controller().select(user_api="blas")
    separate = {
        build["filepath"]: build["internal_api"] == "mkl"
        or (build["internal_api"] == "openblas" and build["threading_layer"] == "openmp")
        for build in loaded.info()
    }
    return loaded.select(filepath=[path for path in separate if separate[path] == per_thread])
