"""Map a function over a batch of inputs: in this process, in a process pool or on an executor."""

import os
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future, wait
from contextlib import AbstractContextManager, closing, nullcontext
from functools import partial
from typing import Any, TypedDict
lazy import multiprocessing

lazy import loky
lazy from tqdm import tqdm

from omnipulse.errors import (
    AudioError,
    InputError,
    OmniPulseError,
    capture_warnings,
    check_callback,
    check_integer,
    warn,
)
from omnipulse.thread_limit import limit_threads
from omnipulse.worker_pool import WORKER_DIED_MESSAGE, acquire_pool

MAX_JOBS = 4096
MIN_PARALLEL_COST_S = 1.0  # Spawning the workers takes almost as long.
TASK_COST_S = 0.15  # Items are grouped into tasks of this cost, to amortise the IPC overhead.
MAX_PENDING_TASKS_PER_JOB = 8
FIXED_COST_PER_FILE_S = 0.002
# A second of audio costs 1 to 3 ms, so the cost of a byte depends on the compression.
COSTS_PER_BYTE_S = frozendict({".wav": 6e-9, ".aif": 6e-9, ".aiff": 6e-9, ".flac": 2e-8})
DEFAULT_COST_PER_BYTE_S = 8e-8

type Outcome = tuple[Any, list[str]]  # an item's result or AudioError, and its warnings


class Batch(TypedDict, total=False):
    """Options of every function that processes many files.

    Attributes
    ----------
    jobs : int or None
        Number of worker processes; all cores by default. With `executor`, the number of tasks
        that it can run concurrently.
    on_error : callable or None
        Receives the `AudioError` of each skipped input. By default, the error becomes a warning.
    progress : bool
        Show a progress bar on a terminal, after the first second.
    executor : concurrent.futures.Executor or None
        Run the tasks on this executor, for example a Dask cluster's.
    """

    jobs: int | None
    on_error: Callable[[AudioError], object] | None
    progress: bool
    executor: Executor | None


def map_parallel[Item, Result](
    function: Callable[[Item], Result],
    items: Sequence[Item],
    *,
    local_function: Callable[[Item], Result] | None = None,
    estimate_cost: Callable[[Item], float] | None = None,
    jobs: int | None = None,
    on_error: Callable[[AudioError], object] | None = None,
    progress: bool = False,
    executor: Executor | None = None,
) -> Generator[tuple[Item, Result]]:
    """Yield each item with its result, in order, with a bounded number of pending results.

    `local_function` replaces `function` when the batch runs in this process, and need not be
    picklable. `estimate_cost` returns an item's approximate CPU seconds; by default, items are
    paths and the estimate follows the file size. The other options are those of `Batch`.
    """
    check_callback("on_error", on_error)
    if executor is not None and not hasattr(executor, "submit"):
        raise InputError(f"expected executor to be an Executor, got {type(executor).__name__}")
    if jobs is not None:
        check_integer("jobs", jobs, 1, MAX_JOBS)
    costs_s = list(map(estimate_cost or estimate_file_cost_s, items))
    outcomes: Generator[Outcome]
    if executor is None and not _should_start_workers(jobs, costs_s):
        outcomes = ((_call_function(local_function or function, item), []) for item in items)
    else:
        tasks = _group_into_tasks(items, costs_s)
        outcomes = _run_tasks(partial(_process_task, function), tasks, count_jobs(jobs), executor)
    with closing(outcomes), _show_progress(items) if progress else nullcontext(items) as bar:
        for item, (result, warnings) in zip(bar, outcomes, strict=True):
            for warning in warnings:
                warn(warning)
            if isinstance(result, AudioError):
                (on_error or warn)(result)
            else:
                yield item, result


def count_jobs(jobs: int | None) -> int:
    """Validate `jobs`, and replace None by the number of cores available to this process."""
    if jobs is None:
        return loky.cpu_count()
    check_integer("jobs", jobs, 1, MAX_JOBS)
    return jobs


def estimate_cost_s(byte_count: int, path: str = "") -> float:
    """Estimate the CPU seconds for a file of `byte_count` bytes, to size the tasks."""
    extension = os.path.splitext(path)[1].lower()
    cost_per_byte_s = COSTS_PER_BYTE_S.get(extension, DEFAULT_COST_PER_BYTE_S)
    return FIXED_COST_PER_FILE_S + byte_count * cost_per_byte_s


def estimate_file_cost_s(item: object) -> float:
    """Estimate the CPU seconds for a path, or for an object with a `path` attribute."""
    path = _get_item_path(item) or ""
    try:
        return estimate_cost_s(os.path.getsize(path), path)
    except OSError:
        return estimate_cost_s(0)


def _show_progress[Item](items: Sequence[Item]) -> AbstractContextManager[Iterable[Item]]:
    if not (sys.stderr and sys.stderr.isatty()):
        return nullcontext(items)

    class ProgressBar(tqdm):
        monitor_interval = 0  # A monitor thread would make forking the workers unsafe.

    return ProgressBar(items, unit="file", delay=1, leave=False, miniters=1)


def _should_start_workers(jobs: int | None, costs_s: list[float]) -> bool:
    if len(costs_s) <= 1 or sum(costs_s) < MIN_PARALLEL_COST_S or count_jobs(jobs) == 1:
        return False
    # A worker of multiprocessing.Pool is a daemon, which may not have child processes.
    return not multiprocessing.current_process().daemon


def _get_item_path(item: object) -> str | None:
    """Return the path of an item that is a file: a path, or an object with a `path` attribute."""
    path = getattr(item, "path", item)
    return os.fspath(path) if isinstance(path, str | os.PathLike) else None


def _call_function[Item](function: Callable[[Item], object], item: Item) -> Any:
    """Return the result of `function`, or an `AudioError` for whatever fails on one file."""
    try:
        with limit_threads():
            return function(item)
    except AudioError as error:
        return error
    except Exception as error:
        # Other OmniPulse errors concern the whole batch, and a Warning is raised only on request.
        is_fatal = isinstance(error, OmniPulseError | Warning | CancelledError | BrokenExecutor)
        if is_fatal or (path := _get_item_path(item)) is None:
            raise
        file_error = AudioError(f"{path}: cannot be processed: {type(error).__name__}: {error}")
        file_error.__cause__ = error
        return file_error


def _process_task[Item](function: Callable[[Item], object], task: list[Item]) -> list[Outcome]:
    """Run in a worker, and return the warnings for the parent process to issue."""
    outcomes: list[Outcome] = []
    for item in task:
        with capture_warnings() as warnings:
            outcomes.append((_call_function(function, item), warnings))
    return outcomes


def _group_into_tasks[Item](items: Iterable[Item], costs_s: list[float]) -> Iterator[list[Item]]:
    task, task_cost_s = [], 0.0
    for item, cost_s in zip(items, costs_s, strict=True):
        task.append(item)
        if (task_cost_s := task_cost_s + cost_s) >= TASK_COST_S:
            yield task
            task, task_cost_s = [], 0.0
    if task:
        yield task


def _run_tasks[Item](
    process_task: Callable[[list[Item]], list[Outcome]],
    tasks: Iterable[list[Item]],
    jobs: int,
    executor: Executor | None,
) -> Generator[Outcome]:
    pending: deque[tuple[list[Item], Future[list[Outcome]]]] = deque()
    max_pending = MAX_PENDING_TASKS_PER_JOB * jobs

    def collect_oldest_task() -> list[Outcome]:
        task, future = pending.popleft()
        if executor or not isinstance(future.exception(), BrokenExecutor):
            return future.result()
        # A dead worker fails every pending task. Running each item alone identifies the cause.
        wait([future for _, future in pending])
        return [outcome for item in task for outcome in retry_item(item)]

    def retry_item(item: Item) -> list[Outcome]:
        future = pool.submit(process_task, [item])
        if isinstance(future.exception(), BrokenExecutor) and (path := _get_item_path(item)):
            return [(AudioError(f"{path}: {WORKER_DIED_MESSAGE}"), [])]
        return future.result()

    try:
        with nullcontext(executor) if executor else acquire_pool(jobs) as pool:
            for task in tasks:
                pending.append((task, pool.submit(process_task, task)))
                while pending and (len(pending) >= max_pending or pending[0][1].done()):
                    yield from collect_oldest_task()
            while pending:
                yield from collect_oldest_task()
    except BrokenExecutor as error:
        raise OmniPulseError(WORKER_DIED_MESSAGE) from error
    finally:
        for _, future in pending:
            future.cancel()
