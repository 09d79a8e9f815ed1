"""Run commands, measure them with the operating system's resource accounting, and read results."""

import csv
import json
import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import av
import psutil

OMNIPULSE_COMMAND = (sys.executable, "-m", "omnipulse")
SINGLE_THREAD_ENV = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")


@dataclass(frozen=True)
class ResourceUsage:
    cpu_s: float  # User and system time of the process and its workers.
    wall_s: float
    peak_mb: float  # Resident size of the largest process.

    def __str__(self) -> str:
        return f"{self.cpu_s:.2f} s CPU, {self.wall_s:.2f} s wall, {self.peak_mb:.0f} MB"


def measure_command(*command: object, output_path: Path | str = os.devnull) -> ResourceUsage:
    """Run `command` with single-threaded BLAS, and write its standard output to `output_path`."""
    start_s = time.perf_counter()
    arguments = [str(argument) for argument in command]
    with open(output_path, "wb") as file:
        process = subprocess.Popen(arguments, stdout=file, env=os.environ | SINGLE_THREAD_ENV)
        _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, arguments)
    wall_s = time.perf_counter() - start_s
    return ResourceUsage(usage.ru_utime + usage.ru_stime, wall_s, usage.ru_maxrss / 1024)


def measure_omnipulse(*arguments: object, output_path: Path | str = os.devnull) -> ResourceUsage:
    """Run and measure an `omnipulse` command."""
    return measure_command(*OMNIPULSE_COMMAND, *arguments, output_path=output_path)


def report_ideal_speedup() -> None:
    """Print the speed-up of two independent loops, which bounds that of any program."""
    loop = f"{sys.executable} -c 'sum(i * i for i in range(10**8))'"
    one_loop_s, two_loops_s = (
        measure_command("sh", "-c", f"{loop} & " * n + "wait").wall_s for n in (1, 2)
    )
    print(f"two independent loops: {2 * one_loop_s / two_loops_s:.2f}x")


def report_parallel_speedup(command: str, make_arguments: Callable[[], tuple]) -> None:
    """Print the resource usage of `command` with one job and with two."""
    serial, parallel = (measure_omnipulse(command, *make_arguments(), "--jobs", n) for n in (1, 2))
    speedup = serial.wall_s / parallel.wall_s
    print(f"{command}: {serial}; on two cores {parallel}; {speedup:.2f}x", flush=True)


@contextmanager
def start_server(db: Path | str, jobs: int) -> Iterator[tuple[psutil.Process, int]]:
    """Run `omnipulse serve` on a free local port, and yield its process and the port."""
    command = [*OMNIPULSE_COMMAND, "serve", "--db", str(db), "--port=0", f"--jobs={jobs}"]
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server, int(re.search(r":(\d+)/", server.stdout.readline())[1])
        finally:
            server.terminate()


def compare_wall_times(
    command: Sequence[object], baseline: Sequence[object], n_runs: int = 7
) -> tuple[float, float, float]:
    """Alternate two commands after a warm-up. Returns the medians of both times and their ratio."""
    pairs = [
        (measure_command(*command).wall_s, measure_command(*baseline).wall_s)
        for _ in range(n_runs + 1)
    ][1:]
    command_s, baseline_s = map(statistics.median, zip(*pairs, strict=True))
    return command_s, baseline_s, statistics.median(a / b for a, b in pairs)


def delete_catalogue(db: Path) -> Path:
    """Delete the catalogue `db` and its index caches, and return `db`."""
    for path in db.parent.glob(f"{db.name}*"):
        path.unlink()
    return db


def get_catalogue_size_mb(db: Path) -> float:
    """Return the size of the catalogue `db` and its index caches."""
    return sum(path.stat().st_size for path in db.parent.glob(f"{db.name}*")) / 1e6


def get_duration_hours(directory: Path) -> float:
    """Return the total duration of the audio files in `directory`."""
    duration = 0
    for path in directory.iterdir():
        with av.open(str(path)) as container:
            duration += container.duration
    return duration / av.time_base / 3600


def read_tsv(path: Path) -> list[dict[str, str]]:
    """Read a tab-separated table with a header row."""
    return list(csv.DictReader(path.read_text().splitlines(), delimiter="\t"))


def read_json_lines(path: Path) -> list[dict[str, Any]]:
    """Read one JSON object from each non-empty line."""
    return [json.loads(line) for line in path.read_text().splitlines() if line.strip()]


def select_sections[T: Callable](
    sections: Mapping[str, T], names: Sequence[str], usage: str
) -> list[T]:
    """Return the named sections of a benchmark, or all. Exits with `usage` on an unknown name."""
    if not set(names) <= set(sections):
        sys.exit(usage)
    return [sections[name] for name in names or sections]
