"""Blocks that run side by side."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import permutations

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_info, threadpool_limits

import scmanifold as scm
from scmanifold._adata import matrix
from scmanifold._geometry import threads
from scmanifold._geometry.arrays import dense, rows_of
from scmanifold._geometry.blocks import map_blocks, progress
from scmanifold._geometry.reduction import leading_axes


@pytest.fixture(autouse=True)
def _two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


def thread_counts():
    with ThreadPoolExecutor(1) as later:
        in_a_new_thread = later.submit(torch.get_num_threads).result()
    return torch.get_num_threads(), in_a_new_thread, [library["num_threads"] for library in threadpool_info()]


def blas_counts():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


class Caller(ThreadPoolExecutor):
    """A thread that outlives its calls, as Dask's do, and takes each step when it is told to."""

    def __init__(self):
        super().__init__(1)
        self.call = ExitStack()

    def run(self, function, *args):
        return self.submit(function, *args).result()

    def enter(self):
        return self.run(self.call.enter_context, threads.own_threads())

    def leave(self):
        self.run(self.call.close)

    def shutdown(self, wait):
        self.leave()
        super().shutdown(wait)


def test_blocks_run_side_by_side_on_one_core_each():
    before, both = thread_counts(), threading.Barrier(2, timeout=60)

    def meet(block):
        both.wait()
        return block, torch.get_num_threads(), blas_counts()

    assert map_blocks(meet, range(6), "") == [(block, 1, {1}) for block in range(6)]
    assert thread_counts() == before


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_an_error_ends_the_work_and_restores_the_thread_counts(error):
    before, started = thread_counts(), []

    def fail(block):
        started.append(block)
        threading.Event().wait(0.01)
        raise error

    with pytest.raises(error):
        map_blocks(fail, range(1000), "")
    assert len(started) < 1000
    assert thread_counts() == before


def test_a_long_loop_in_a_block_ends_with_the_call():
    both, done = threading.Barrier(2, timeout=60), []

    def work(block):
        both.wait()
        for step in progress(range(5000), ""):
            if not block:
                raise KeyboardInterrupt
            done.append(threading.Event().wait(0.001) or step)

    with pytest.raises(KeyboardInterrupt):
        map_blocks(work, range(2), "")
    assert len(done) < 5000


def test_callers_in_other_threads_get_the_same_result_and_restore_the_counts():
    before, (panel, rna) = thread_counts(), scm.datasets.simulate(400, 60)

    def embedding(_):
        scm.tl.align(own := panel.copy(), rna.copy(), max_steps=10)
        return own.obsm["X_magan"]

    with ThreadPoolExecutor(2) as pool:
        found = list(pool.map(embedding, range(3)))
    assert thread_counts() == before
    np.testing.assert_array_equal(found, [embedding(0)] * 3)


@pytest.mark.parametrize("leaving", list(permutations(range(3))))
def test_callers_leave_in_any_order(leaving):
    before, callers = thread_counts(), [Caller() for _ in range(3)]
    with ExitStack() as stack:
        for caller in callers:
            stack.enter_context(caller).enter()
        for n_left, index in enumerate(leaving):
            assert all(callers[busy].run(blas_counts) == {1} for busy in leaving[n_left:])
            callers[index].leave()
        assert [caller.run(thread_counts) for caller in callers] == [before] * 3
        assert thread_counts() == before
        with threadpool_limits(1):  # none of them still has the say
            assert blas_counts() == {1}


def test_a_caller_that_checks_its_memory_during_another_call_keeps_its_threads():
    before = thread_counts()
    with Caller() as second:
        with threads.own_threads():
            assert second.run(threads.pool_size) == 2
        assert second.enter() == 2
        second.leave()
        assert second.run(thread_counts) == before


def test_the_limits_of_the_user_are_kept():
    before = thread_counts()
    with threadpool_limits(1):
        limited = thread_counts()
        assert map_blocks(lambda _: threading.current_thread(), range(2), "") == [threading.current_thread()] * 2
        assert thread_counts()[::2] == limited[::2]
    assert thread_counts()[::2] == before[::2]


def test_numpy_error_settings_reach_the_blocks():
    with np.errstate(divide="ignore"):
        assert map_blocks(np.log, np.zeros(8), "") == [-np.inf] * 8


def test_blocks_work_in_inference_mode():
    panel = scm.datasets.simulate(3000, 12)[0]
    with torch.inference_mode():
        found = scm.tl.sugar(panel).X
    np.testing.assert_array_equal(found, scm.tl.sugar(panel).X)


def test_results_do_not_depend_on_the_number_of_threads(contain, monkeypatch):
    monkeypatch.setattr(matrix, "MAX_BLOCK_ROWS", 64)
    simulated, results = scm.datasets.simulate(600, 600)[1], []
    for n_threads in (1, 2):
        monkeypatch.setattr(threads, "MAX_THREADS", n_threads)
        rna = contain(simulated)
        scm.tl.denoise(rna, max_steps=0)
        results.append((np.asarray(rna.layers["mfcgan"]), dense(scm.tl.sugar(rna).X)))
    np.testing.assert_allclose(results[0][0], results[1][0], rtol=1e-3, atol=1e-3)
    assert np.mean(results[0][1] == results[1][1]) > 0.999


@given(st.integers(0, 30), st.integers(0, 40), st.sampled_from([sp.csr_matrix, sp.csr_array]))
def test_a_slice_of_sparse_rows(start, length, container):
    values = np.random.default_rng(0).poisson(0.2, (30, 7))
    found = rows_of(container(values), slice(start, start + length))
    assert type(found) is container
    np.testing.assert_array_equal(found.toarray(), values[start : start + length])


@pytest.mark.parametrize("shape", [(500, 400), (12, 400), (400, 12)])
def test_leading_axes_are_those_of_a_full_svd(shape):
    rng = np.random.default_rng(0)
    signal = rng.normal(size=(shape[0], 8)) * np.geomspace(100, 1, 8) @ rng.normal(size=(8, shape[1]))
    values = (signal + rng.normal(size=shape)).astype(np.float32)
    squares, axes = leading_axes(values, 8, 4, rng)
    _, singular, rows = np.linalg.svd(values.astype(np.float64))
    np.testing.assert_allclose(squares, singular[:8] ** 2, rtol=1e-3)
    np.testing.assert_allclose(np.abs(rows[:8] @ axes), np.eye(8), atol=1e-2)
