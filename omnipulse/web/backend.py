"""The state that all requests share: the catalogue, the worker processes and cached results."""

import asyncio
import os
from collections.abc import Callable, Sequence
from typing import Concatenate

from omnipulse.catalogue.catalogue import Catalogue, open_cached_catalogue
from omnipulse.catalogue.serialization import JsonObject
from omnipulse.parallel import count_jobs
from omnipulse.worker_pool import WorkerPool

WORKER_IDLE_TIMEOUT_S = 3600  # An idle worker then exits, which frees its copy of the indexes.

type Paths = tuple[str, ...]


class AnalysisCache:
    """The latest result of a whole-catalogue analysis.

    An analysis can take minutes, so it has a process of its own and does not delay searches.
    """

    def __init__(self) -> None:
        self.pool = WorkerPool(1)
        self._lock = asyncio.Lock()
        self._key: object = None
        self._result: JsonObject = {}

    async def get_result(
        self, compute_key: Callable[[], object], analyse: Callable[[], JsonObject]
    ) -> JsonObject:
        """Return the cached result, or run `analyse` if `compute_key` gives a new value."""
        async with self._lock:
            if (key := await asyncio.to_thread(compute_key)) != self._key:
                self._result = await asyncio.wrap_future(self.pool.submit(analyse))
                self._key = key
            return self._result


class Backend:
    """The catalogue at `paths`, and `jobs` processes that search it."""

    def __init__(self, paths: Sequence[str], jobs: int | None) -> None:
        Catalogue(*paths, create=False).close()  # Report an unusable catalogue before serving.
        self.paths: Paths = tuple(map(os.path.abspath, paths))
        self.pool = WorkerPool(max(2, count_jobs(jobs)), idle_timeout_s=WORKER_IDLE_TIMEOUT_S)
        self.background_job_count = self.pool.worker_count // 2  # The other half serves clips.
        self.scan_semaphore = asyncio.Semaphore(self.background_job_count)
        self.map_cache, self.duplicates_cache = AnalysisCache(), AnalysisCache()

    @property
    def catalogue(self) -> Catalogue:
        """The catalogue, open in this process."""
        return open_cached_catalogue(self.paths)

    def submit_task[**P, T](
        self, task: Callable[Concatenate[Paths, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> asyncio.Future[T]:
        """Call `task` in a worker, with `paths` as its first argument."""
        return asyncio.wrap_future(self.pool.submit(task, self.paths, *args, **kwargs))

    def terminate_workers(self) -> None:
        """Kill every worker process."""
        for pool in (self.pool, self.map_cache.pool, self.duplicates_cache.pool):
            pool.terminate()
