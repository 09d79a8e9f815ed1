"""The process pool behind batches and the server."""

import atexit
import gc
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import contextmanager, suppress
from typing import Any
lazy import multiprocessing
lazy from multiprocessing.connection import Connection

lazy import loky

from omnipulse.thread_limit import SINGLE_THREAD_ENV

WORKER_DIED_MESSAGE = "a worker process died; it may have run out of memory"


class WorkerPool(Executor):
    """A pool of single-threaded processes that ignore SIGINT and exit with their parent.

    The processes start on the first `submit`, and again after one has died or after they have
    been idle for `idle_timeout_s`. loky spawns them without executing the user's ``__main__``
    module again. With `allow_fork`, they are forked instead if that is safe, which saves about a
    second of imports in each.
    """

    def __init__(
        self, worker_count: int, *, idle_timeout_s: float = 10, allow_fork: bool = False
    ) -> None:
        self.worker_count = worker_count
        self._idle_timeout_s = idle_timeout_s
        self._allow_fork = allow_fork
        self._working_directory = os.getcwd()
        self._parent_sentinel = multiprocessing.Pipe(duplex=False)
        self._create_executor()

    def submit[**P, T](
        self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs
    ) -> Future[T]:
        """Schedule a call in a worker. Its future raises `BrokenExecutor` if a worker dies."""
        try:
            return self._executor.submit(function, *args, **kwargs)
        except BrokenExecutor:
            self._create_executor()
            return self._executor.submit(function, *args, **kwargs)

    def terminate(self) -> None:
        """Kill the workers without waiting for their tasks."""
        self._executor.shutdown(kill_workers=True)

    def _create_executor(self) -> None:
        self.is_forked = self._allow_fork and _is_fork_safe()
        self._executor: Any = loky.ProcessPoolExecutor(
            self.worker_count,
            context=multiprocessing.get_context("fork") if self.is_forked else None,
            timeout=None if self.is_forked else self._idle_timeout_s,
            env=dict(SINGLE_THREAD_ENV),
            initializer=_initialize_worker,
            initargs=(*self._parent_sentinel, self._working_directory),
        )


def _is_fork_safe() -> bool:
    """Test that no other thread, such as one of OpenMP or BLAS, can hold a lock during a fork."""
    if sys.platform == "linux" and os.environ.get("OMP_NUM_THREADS") == "1":
        with suppress(OSError):
            return len(os.listdir("/proc/self/task")) == 1
    return False


def _initialize_worker(reader: Connection, writer: Connection, working_directory: str) -> None:
    def exit_with_parent() -> None:
        with suppress(EOFError, OSError):
            reader.recv_bytes()  # Nothing is sent: EOF means that the parent has exited.
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    writer.close()
    threading.Thread(target=exit_with_parent, daemon=True).start()
    os.chdir(working_directory)
    # loky would replace a worker that grows by 300 MB, as one does by loading a large index.
    loky.process_executor._MAX_MEMORY_LEAK_SIZE = sys.maxsize
    gc.freeze()  # Collecting the inherited objects would copy their pages.


# The pool of the last completed batch, by process id, working directory and worker count.
_idle_pools: dict[tuple[int, str, int], WorkerPool] = {}


@contextmanager
def acquire_pool(worker_count: int) -> Iterator[WorkerPool]:
    """Give one batch exclusive use of a pool, so that aborting it cannot affect another batch."""
    key = os.getpid(), os.getcwd(), worker_count
    pool = _idle_pools.pop(key, None) or WorkerPool(worker_count, allow_fork=True)
    try:
        yield pool
    except BaseException:
        pool.terminate()
        raise
    if pool.is_forked:  # Its copy of this process becomes stale, and forking again is cheap.
        pool.terminate()
    else:
        _terminate_idle_pools()
        _idle_pools[key] = pool


@atexit.register
def _terminate_idle_pools() -> None:
    for key in list(_idle_pools):
        # A forked child inherits the entries, but not the workers.
        if key[0] == os.getpid() and (pool := _idle_pools.pop(key, None)):
            pool.terminate()
