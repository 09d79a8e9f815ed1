"""Limit BLAS and OpenMP to one thread, since work is parallelised across processes."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import lru_cache

lazy from threadpoolctl import OpenBLASController, ThreadpoolController

SINGLE_THREAD_ENV = frozendict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"
)

# The number of imported modules when the enclosing `limit_threads` began, if there is one.
_limited_module_count = ContextVar("limited_module_count", default=0)


class _SharedLimits:
    """The limits of process-wide pools. They last until no thread is inside `limit_threads`."""

    def __init__(self) -> None:
        self._lock, self._holder_count = threading.Lock(), 0
        self._limits: list[AbstractContextManager] = []

    @contextmanager
    def hold_limits(self, controller: ThreadpoolController) -> Iterator[None]:
        # threadpoolctl lets only one thread change such a pool, until that thread leaves a `limit`
        # block. The empty block here releases the pool. A caller's own block would keep it, so
        # the thread that restores it takes control by force.
        with self._lock, controller.select(filepath=[]).limit():
            if limit := _limit_pools(controller, is_openmp=False):
                self._limits.append(limit)
            self._holder_count += 1
        try:
            yield
        finally:
            with self._lock:
                self._holder_count -= 1
                while self._limits and not self._holder_count:
                    OpenBLASController.clear_controlling_thread(force=True)
                    with self._limits.pop():  # Leaving the block restores the pools.
                        pass


_shared_limits = _SharedLimits()


@contextmanager
def limit_threads() -> Iterator[None]:
    """Limit native thread pools to one thread, unless ``OMP_NUM_THREADS`` is set."""
    module_count = len(sys.modules)
    if _limited_module_count.get() == module_count or "OMP_NUM_THREADS" in os.environ:
        yield
        return
    controller = _get_controller(module_count)
    with (
        _shared_limits.hold_limits(controller),
        _limit_pools(controller, is_openmp=True) or nullcontext(),  # OpenMP's is per thread.
        _limited_module_count.set(module_count),
    ):
        yield


def _limit_pools(
    controller: ThreadpoolController, *, is_openmp: bool
) -> AbstractContextManager | None:
    """Limit the pools of one kind that have several threads. Return None if there are none."""
    paths = [
        pool["filepath"]
        for pool in controller.info()
        if pool["num_threads"] != 1
        and ("openmp" in (pool["user_api"], pool.get("threading_layer"))) == is_openmp
    ]
    return controller.select(filepath=paths).limit(limits=1) if paths else None


def iterate_with_thread_limit[T](items: Iterator[T]) -> Iterator[T]:
    """Advance `items` under `limit_threads`, but not the caller's code between two items."""
    while True:
        try:
            with limit_threads():
                item = next(items)
        except StopIteration:
            return
        yield item


@lru_cache(maxsize=1)
def _get_controller(module_count: int) -> ThreadpoolController:
    """Cache the 20 ms library scan by `module_count`: only an import loads a new thread pool."""
    return ThreadpoolController()
