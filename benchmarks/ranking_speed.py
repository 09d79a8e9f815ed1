"""Time `rank` against librosa's MFCCs, and on two cores against one. benchmarks.speed runs this."""

import http.client
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from itertools import product
from pathlib import Path
from subprocess import PIPE

import psutil
lazy import librosa

import omnipulse as op
from benchmarks.measurement import (
    SINGLE_THREAD_ENV,
    delete_catalogue,
    measure_command,
    measure_omnipulse,
    report_ideal_speedup,
    report_parallel_speedup,
    start_server,
)
from omnipulse.thread_limit import limit_threads

SAMPLE_RATE_HZ = 44_100
SUFFIXES = ("wav", "flac", "mp3", "opus")
# libsndfile, which librosa reads with, rejects Opus with one Ogg page or with irregular timestamps.
OPUS_OPTIONS = "-ar", 48_000, "-page_duration", 500_000
FILE_COUNTS = {0.7: 40, 4: 16, 25: 4}  # by duration in seconds
N_ROUNDS = 5
COMMAND_COPIES = 25  # of each file, so that start-up is a small part of a command
# It prints the CPU time for each directory, from the arguments or else from standard input.
LIBROSA_SCRIPT = """
import librosa, pathlib, sys, time
for line in sys.argv[1:] or sys.stdin:
    start_s = time.process_time()
    for path in sorted(pathlib.Path(line.strip()).iterdir()):
        librosa.feature.mfcc(y=librosa.load(path, sr=16_000)[0], sr=16_000)
    print(time.process_time() - start_s, flush=True)
"""


def create_clips(root: Path, suffix: str, duration_s: float) -> list[Path]:
    """Cut stereo clips from the tracks in SET/absent, unless they exist."""
    directory = root / "speed" / f"{suffix}-{duration_s}s"
    paths = [directory / f"{index}.{suffix}" for index in range(FILE_COUNTS[duration_s])]
    if not all(path.exists() for path in paths):
        directory.mkdir(parents=True, exist_ok=True)
        tracks = sorted((root / "absent").glob("*.ogg"), key=lambda path: -path.stat().st_size)
        for index, path in enumerate(paths):
            start_s = 20 + duration_s * (index // 4)
            source = "-ss", start_s, "-t", duration_s, "-i", tracks[index % 4], "-ac", 2
            if suffix == "opus":  # A WAV file has regular timestamps.
                source = "-i", create_clips(root, "wav", duration_s)[index]
            encoding = OPUS_OPTIONS if suffix == "opus" else ("-ar", SAMPLE_RATE_HZ)
            subprocess.run(
                ["ffmpeg", "-v", "error", "-y", *map(str, source + encoding), path], check=True
            )
    return paths


def create_copies(paths: list[Path], n_copies: int) -> Path:
    """Fill a directory with `n_copies` of each of `paths`, and return it."""
    directory = paths[0].parent.with_name(f"{paths[0].parent.name}-x{n_copies}")
    if not directory.exists():
        directory.mkdir()
        for index, path in enumerate(paths * n_copies):
            (directory / f"{index}{path.suffix}").hardlink_to(path)
    return directory


def compute_mfccs(paths: list[Path]) -> None:
    for path in paths:
        librosa.feature.mfcc(y=librosa.load(path, sr=16_000)[0], sr=16_000)


def measure_cpu_s(function: Callable[[], object]) -> float:
    start_s = time.process_time()
    with limit_threads():
        function()
    return time.process_time() - start_s


def measure_librosa_cpu_s(process: subprocess.Popen[str], directory: Path) -> float:
    print(directory, file=process.stdin, flush=True)
    return float(process.stdout.readline())


def measure_http_cpu_s(server: psutil.Process, port: int, paths: list[Path]) -> float:
    """Upload each file to /api/rank, and return the CPU time of the server and its workers."""

    def get_cpu_s() -> float:
        processes = [server, *server.children(recursive=True)]
        return sum(sum(process.cpu_times()[:2]) for process in processes)

    start_s = get_cpu_s()
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        for path in paths:
            connection.request("POST", f"/api/rank?name={path.name}", path.read_bytes())
            with connection.getresponse() as response:
                if (body := response.read()) and response.status != 200:
                    raise RuntimeError(f"{path}: status {response.status}: {body!r}")
    return get_cpu_s() - start_s


def report_file_times(paths: list[Path], server: psutil.Process, port: int) -> None:
    """Alternate librosa, `op.rank` and HTTP requests, and print the median CPU time per file.

    The baseline runs in a process of its own. In this one, librosa has fewer page faults, because
    omnipulse/audio/samples.py raises the thresholds of the C allocator.
    """
    command, environment = [sys.executable, "-c", LIBROSA_SCRIPT], os.environ | SINGLE_THREAD_ENV
    with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, text=True, env=environment) as baseline:
        measurements = {
            "librosa": partial(measure_librosa_cpu_s, baseline, paths[0].parent),
            "librosa in this process": partial(measure_cpu_s, partial(compute_mfccs, paths)),
            "Python": partial(measure_cpu_s, partial(op.rank, paths[0], paths, jobs=1)),
            "HTTP": partial(measure_http_cpu_s, server, port, paths),
        }
        _, *rounds = (
            {name: measure() for name, measure in measurements.items()} for _ in range(N_ROUNDS + 1)
        )
    cells = [
        f"{name} {1e3 * statistics.median(r[name] for r in rounds) / len(paths):.1f} ms"
        f" ({statistics.median(r['librosa'] / r[name] for r in rounds):.2f}x)"
        for name in measurements
    ]
    print(f"{paths[0].parent.name}:", ", ".join(cells), flush=True)


def benchmark_against_librosa(root: Path) -> None:
    """Time files of each format and duration."""
    db = delete_catalogue(root / "speed" / "ranking.db")
    with op.Catalogue(db) as catalogue:
        catalogue.add(create_clips(root, "wav", 0.7))
    with start_server(db, jobs=1) as (server, port):
        for suffix, duration_s in product(SUFFIXES, FILE_COUNTS):
            report_file_times(create_clips(root, suffix, duration_s), server, port)


def benchmark_rank_command(root: Path) -> None:
    """Time the whole `rank` command against a whole librosa script, on WAV files."""
    for duration_s in FILE_COUNTS:
        paths = create_clips(root, "wav", duration_s)
        directory = create_copies(paths, COMMAND_COPIES)
        baseline = measure_command(sys.executable, "-c", LIBROSA_SCRIPT, directory)
        usage = measure_omnipulse("rank", paths[0], directory, "--jobs", 1)
        label = f"{COMMAND_COPIES * len(paths)} files of {duration_s} s"
        print(f"{label}: librosa {baseline}; rank {usage}; {baseline.cpu_s / usage.cpu_s:.2f}x")


def benchmark_ranking_cores(root: Path) -> None:
    """Measure the two-core speed-up of `rank` and `matrix` on 2,400 WAV files of 4 s."""
    report_ideal_speedup()
    paths = create_clips(root, "wav", 4)
    directory = create_copies(paths, 150)
    report_parallel_speedup("rank", lambda: (paths[0], directory))
    report_parallel_speedup("matrix", lambda: (directory, "--out", root / "speed" / "matrix.csv"))
