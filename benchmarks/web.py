"""Load-test `omnipulse serve` with valid and corrupt uploads, against the Python API.

    python -m benchmarks.web CATALOGUE.db CLIPS/ [--seconds 60] [--clients 16] [--jobs N]

The API's processes loop over `Catalogue.identify` with no queue between them, which is its maximum
throughput. It is timed for half the duration before the server and half after, which cancels drift
in the machine's speed. The clients share the machine's cores with the server.
"""

import argparse
import http.client
import statistics
import sys
import tempfile
import time
import warnings
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import cycle
from pathlib import Path

import loky
import numpy as np
import psutil

import omnipulse as op
from benchmarks.measurement import start_server
from omnipulse.thread_limit import SINGLE_THREAD_ENV

WARM_UP_S = 5
MIN_THROUGHPUT_RATIO = 0.8
MAX_MEMORY_GROWTH = 0.02  # Fraction of the resident memory; allows for requests in flight.


def make_uploads(clips: str, directory: Path) -> list[Path]:
    """Draw up to 400 clips, and add a corrupt version of every fourth."""
    rng = np.random.default_rng(0)
    valid = [Path(path) for path in rng.permutation(op.find_audio(clips))[:400]]
    corrupt = []
    for index, path in enumerate(valid[::4]):
        data = np.fromfile(path, np.uint8)
        flipped = data.copy()
        flipped[rng.integers(0, min(64, len(data)), 4)] ^= 0x55
        noise = rng.integers(0, 256, len(data), np.uint8)
        corrupt.append(directory / f"{index}{path.suffix}")
        [data[:0], data[:20], data[: len(data) // 2], flipped, noise][index % 5].tofile(corrupt[-1])
    files = valid + corrupt
    return [files[index] for index in rng.permutation(len(files))]


def run_api_loop(db: str, files: list[Path], duration_s: float) -> tuple[int, float]:
    """Return the number of files that one process identifies, and its CPU time in seconds."""
    warnings.simplefilter("ignore")
    with op.Catalogue(db, create=False) as catalogue:
        for period_s in (WARM_UP_S, duration_s):
            count, end, cpu_s = 0, time.monotonic() + period_s, time.process_time()
            while time.monotonic() < end:
                with suppress(op.AudioError):
                    catalogue.identify(files[count % len(files)])
                count += 1
    return count, time.process_time() - cpu_s


def measure_api(db: str, files: list[Path], duration_s: float, jobs: int) -> np.ndarray:
    """Sum the results of `run_api_loop` over `jobs` processes."""
    with loky.ProcessPoolExecutor(jobs, env=SINGLE_THREAD_ENV) as pool:
        futures = [
            pool.submit(run_api_loop, db, files[index::jobs], duration_s) for index in range(jobs)
        ]
        return np.sum([future.result() for future in futures], axis=0)


def run_client(port: int, files: list[Path], end: float) -> list[tuple[int, float]]:
    """Upload until `end`. Returns each status (0 for a lost connection) and latency."""
    responses, queue = [], cycle(files)
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        while (start := time.monotonic()) < end:
            path = next(queue)
            try:
                connection.request("POST", f"/api/identify?name=a{path.suffix}", path.read_bytes())
                with connection.getresponse() as response:
                    response.read()
                    status = response.status
            except OSError, http.client.HTTPException:
                connection.close()
                status = 0
            responses.append((status, time.monotonic() - start))
    return responses


def measure_server(
    db: str, files: list[Path], duration_s: float, jobs: int, n_clients: int
) -> dict:
    """Start a server, warm it up, apply load, and sample its memory once a second."""
    with start_server(db, jobs) as (server, port):
        run_client(port, files, time.monotonic() + 1)  # Waits for a worker to start.
        for period_s in (WARM_UP_S, duration_s):
            server_processes = [server, *server.children(recursive=True)]
            processes = [*server_processes, psutil.Process()]
            cpu_s = -sum(sum(process.cpu_times()[:2]) for process in processes)
            start, memory_mb = time.monotonic(), []
            with ThreadPoolExecutor(n_clients) as pool:
                partitions = [files[index::n_clients] or files for index in range(n_clients)]
                futures = [
                    pool.submit(run_client, port, each, start + period_s) for each in partitions
                ]
                while time.monotonic() < start + period_s - 1:
                    time.sleep(1)
                    memory_mb.append(sum(each.memory_info().rss for each in server_processes) / 1e6)
            wall_s = time.monotonic() - start
            cpu_s += sum(sum(process.cpu_times()[:2]) for process in processes)
    statuses, latencies_s = zip(
        *(response for each in futures for response in each.result()), strict=True
    )
    return {
        "statuses": Counter(statuses),
        "latencies_s": latencies_s,
        "throughput": len(latencies_s) / wall_s,
        "cpu_s": cpu_s / len(latencies_s),
        "memory_mb": [statistics.median(part) for part in np.array_split(memory_mb, 4)],
    }


def main() -> None:
    """Print the figures, and exit with 1 if one misses its target."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("db")
    parser.add_argument("clips")
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument("--jobs", type=int, default=max(2, loky.cpu_count()))
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        files = make_uploads(args.clips, Path(directory))
        before = measure_api(args.db, files, args.seconds / 2, args.jobs)
        server = measure_server(args.db, files, args.seconds, args.jobs, args.clients)
        count, cpu_s = before + measure_api(args.db, files, args.seconds / 2, args.jobs)

    ratio = server["throughput"] / (count / args.seconds)
    failures = sum(n for status, n in server["statuses"].items() if not 200 <= status < 500)
    growth = server["memory_mb"][3] / server["memory_mb"][1] - 1
    median, p99 = 1000 * np.percentile(server["latencies_s"], [50, 99])
    print(f"{args.clients} clients, {args.jobs} workers, {args.seconds:g} s, {len(files)} files")
    print(f"Python API  {count / args.seconds:.1f} files/s, {1000 * cpu_s / count:.1f} ms CPU each")
    cpu_ms = 1000 * server["cpu_s"]
    print(f"server      {server['throughput']:.1f} files/s, {cpu_ms:.1f} ms CPU with clients")
    print(f"ratio       {ratio:.0%} by wall time, {cpu_s / count / server['cpu_s']:.0%} by CPU")
    print(f"latency     median {median:.0f} ms, 99th percentile {p99:.0f} ms")
    print(f"statuses    {dict(sorted(server['statuses'].items()))}: {failures} 5xx or lost")
    quarters = ", ".join(f"{each:.0f}" for each in server["memory_mb"])
    print(f"memory      {quarters} MB by quarter: {growth:+.1%} from the second to the last")
    sys.exit(bool(failures or ratio < MIN_THROUGHPUT_RATIO or growth > MAX_MEMORY_GROWTH))


if __name__ == "__main__":
    main()
