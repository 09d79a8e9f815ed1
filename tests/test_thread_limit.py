"""Native thread pools stay limited while any thread computes, and are then restored."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy  # noqa: F401 (It loads BLAS.)
import pytest
from threadpoolctl import ThreadpoolController

from omnipulse.thread_limit import limit_threads


def test_limit_lasts_until_the_last_thread_leaves(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    blas = ThreadpoolController().select(threading_layer="pthreads")

    def get_thread_counts():
        return {pool["num_threads"] for pool in blas.info()}

    if (initial_counts := get_thread_counts()) <= {1}:
        pytest.skip("requires a BLAS with a process-wide pool of several threads")
    with ThreadPoolExecutor(1) as other_thread, ExitStack() as other_stack:
        other_thread.submit(other_stack.enter_context, limit_threads()).result()
        with limit_threads():
            other_thread.submit(other_stack.close).result()
            assert get_thread_counts() == {1}
        assert get_thread_counts() == initial_counts
