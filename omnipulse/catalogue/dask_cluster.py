"""Add and identify on many machines, with Dask as the scheduler."""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import (
    CancelledError,
    Executor,
    Future,
    InvalidStateError,
    ThreadPoolExecutor,
)
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from typing import Any, Self, Unpack

from omnipulse import parallel
from omnipulse.audio.discovery import find_audio
from omnipulse.catalogue.catalogue import Paths, list_paths, run_on_shards
from omnipulse.catalogue.identification import TrackMatch, identify_clip, search_chunk
from omnipulse.catalogue.records import Matches
from omnipulse.catalogue.shards import Shards, to_global_id
from omnipulse.errors import CatalogueError, InputError, OmniPulseError, make_missing_extra_error
from omnipulse.parallel import Batch
from omnipulse.recognition.identification import QueryChunk

try:
    from distributed import Client, KilledWorker
    from distributed.client import ClosedClientError
    from distributed.comm import CommClosedError
    from distributed.utils import silence_logging_cmgr
except ImportError as error:
    raise make_missing_extra_error("cluster") from error

LIVENESS_INTERVAL_S = 1  # between checks that the worker of a pending result is alive
MAX_CONCURRENT_CLIPS = 64
MAX_THREAD_COUNT = 4096


class _ClusterExecutor(Executor):
    """Dask's executor, whose futures fail once the client has closed.

    Dask never completes a future that is submitted while the client is closing.
    """

    def __init__(self, client: Any) -> None:
        # Not pure: a file may change between two calls with equal arguments.
        self._client, self._executor = client, client.get_executor(pure=False)
        self._pending: set[Future[Any]] = set()
        threading.Thread(target=self._fail_after_close, daemon=True).start()

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future = self._executor.submit(function, *args, **kwargs)
        self._pending.add(future)
        future.add_done_callback(self._pending.discard)
        return future

    def _fail_after_close(self) -> None:
        while self._client.status != "closed":
            time.sleep(LIVENESS_INTERVAL_S)
        time.sleep(LIVENESS_INTERVAL_S)  # Dask first cancels the futures that it knows of.
        for future in self._pending.copy():
            with suppress(InvalidStateError):
                future.set_exception(ClosedClientError())


class Cluster:
    """A connection to a Dask scheduler whose workers have OmniPulse installed.

    Use it in a ``with`` statement, which also turns the loss of the cluster into an
    `OmniPulseError`.

    Parameters
    ----------
    address : str
        The scheduler's address, such as ``"tcp://127.0.0.1:8786"``.
    timeout_s : float
        How long to wait for the scheduler, and then for its first worker.
    """

    def __init__(self, address: str, *, timeout_s: float = 5) -> None:
        if not address:  # Dask would start a cluster of its own.
            raise InputError("expected the address of a Dask scheduler")
        self.address, self._timeout_s = address, timeout_s
        self._shard_workers: dict[str, str] = {}  # the worker that keeps each shard open
        self._lock = threading.Lock()
        try:
            self._client: Any = Client(address, timeout=timeout_s, set_as_default=False)
        except (OSError, ValueError) as error:
            raise OmniPulseError(f"{address}: no Dask scheduler answers at this address") from error
        try:
            self._check_workers()
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self.close()
        self._translate_error(error)

    def close(self) -> None:
        """Disconnect. The cluster keeps running."""
        with silence_logging_cmgr(logging.CRITICAL):  # Dask logs a traceback for cancelled work.
            self._client.close()

    def batch(self) -> Batch:
        """Return the options that run `Catalogue.add`, or any batch, on the workers."""
        return {"executor": _ClusterExecutor(self._client), "jobs": self._count_threads()}

    def identify_all(
        self, paths: Paths, dbs: Paths, **options: Unpack[Batch]
    ) -> Iterator[tuple[str, Matches]]:
        """Identify as `Catalogue.identify_all` does, with each of `dbs` open on one worker.

        The clips are decoded locally, `jobs` at a time. `dbs` are paths as the workers see them.
        """
        shard_paths = list(dict.fromkeys(map(os.path.abspath, list_paths(dbs))))
        if not shard_paths:
            raise InputError("expected at least one catalogue")
        # An invalid shard is an error even if no clip is searched for in it.
        self._query_shards(shard_paths, Shards.update_indexes)
        default_jobs = min(MAX_CONCURRENT_CLIPS, 2 * self._count_threads())
        jobs = parallel.count_jobs(options.get("jobs") or default_jobs)
        executor = ThreadPoolExecutor(jobs)
        options |= {"executor": executor, "jobs": jobs}
        identify = partial(identify_clip, partial(self._search_chunk, shard_paths))
        try:
            yield from parallel.map_parallel(identify, find_audio(paths), **options)
        finally:
            executor.shutdown(wait=False, cancel_futures=True)

    def _search_chunk(self, shard_paths: list[str], chunk: QueryChunk) -> list[TrackMatch]:
        results = self._query_shards(shard_paths, search_chunk, chunk)
        return [
            (replace(track, id=to_global_id(track.id, index, len(results))), match)
            for index, matches in enumerate(results)
            for track, match in matches
        ]

    def _query_shards[*Arguments, Result](
        self,
        shard_paths: list[str],
        function: Callable[[Shards, *Arguments], Result],
        *arguments: *Arguments,
    ) -> list[Result]:
        """Call `function` on every shard concurrently, each on its assigned worker."""

        def submit_task(path: str) -> tuple[str, Any]:
            # Without this restriction, idle workers steal tasks until each holds every shard.
            worker = self._assign_worker(path)
            task = run_on_shards, (path,), function, *arguments
            return worker, self._client.submit(*task, workers=[worker], pure=False)

        def wait_for_result(path: str, worker: str, future: Any) -> Result:
            while True:
                with suppress(TimeoutError):
                    return future.result(LIVENESS_INTERVAL_S)
                if self._client.status != "running":
                    raise ClosedClientError
                if worker not in self._client.nthreads():  # Dask would wait for it indefinitely.
                    future.cancel()
                    with self._lock:
                        assignments = self._shard_workers.items()
                        self._shard_workers = {p: w for p, w in assignments if w != worker}
                    worker, future = submit_task(path)

        try:
            submitted = [(path, *submit_task(path)) for path in shard_paths]
            return [wait_for_result(*task) for task in submitted]
        except Exception as error:  # `map_parallel` would attribute a Dask error to one clip.
            self._translate_error(error)
            raise

    def _translate_error(self, error: BaseException | None) -> None:
        if isinstance(error, KilledWorker):
            raise OmniPulseError(f"{self.address}: workers keep dying on one task") from error
        if isinstance(error, CancelledError | ClosedClientError | CommClosedError):
            raise OmniPulseError(f"{self.address}: the scheduler was lost") from error

    def _assign_worker(self, shard_path: str) -> str:
        """Return a shard's worker: of those that can read its file, the least loaded."""
        with self._lock:
            if shard_path not in self._shard_workers:
                has_file = self._client.run(os.path.isfile, shard_path, on_error="ignore")
                if not (workers := sorted(filter(has_file.get, has_file))):
                    raise CatalogueError(f"{shard_path}: no worker can reach this catalogue")
                count_shards = list(self._shard_workers.values()).count
                self._shard_workers[shard_path] = min(workers, key=count_shards)
            return self._shard_workers[shard_path]

    def _count_threads(self) -> int:
        return min(MAX_THREAD_COUNT, max(1, sum(self._client.nthreads().values())))

    def _check_workers(self) -> None:
        try:
            self._client.wait_for_workers(1, timeout=self._timeout_s)
        except TimeoutError as error:
            raise OmniPulseError(f"{self.address}: the scheduler has no workers") from error
        expected = version("omnipulse")
        for worker, actual in self._client.run(version, "omnipulse", on_error="return").items():
            # Another version may compute other fingerprints. A worker that has died is harmless.
            if actual != expected and not isinstance(actual, OSError):
                raise OmniPulseError(f"{worker}: this worker needs OmniPulse {expected} installed")
