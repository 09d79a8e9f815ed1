"""Measure the sounds-like core against Kymatio and POT, in CPU time on one core.

    python -m benchmarks.core [scattering] [distance] [matrix] [embedding] [startup] [memory]

`distance` and `matrix` require POT, from the `benchmarks` extra.
"""

import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import soundfile
from kymatio.scattering1d.frontend.numpy_frontend import ScatteringNumPy1D
from scipy.stats import spearmanr
from threadpoolctl import threadpool_limits
lazy import ot

import omnipulse as op
from benchmarks.measurement import select_sections
from omnipulse.similarity.clouds import build_metric

AUDIO_PATHS = sorted((Path(__file__).parent.parent / "data").glob("*.flac"))
SAMPLE_RATE_HZ = 16_000


def measure_cpu_time(function: Callable[[], object], n_runs: int) -> float:
    """Return the minimum CPU time in seconds over `n_runs` calls, including child processes."""

    def get_cpu_time() -> float:
        return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    times = []
    for _ in range(n_runs):
        start = get_cpu_time()
        function()
        times.append(get_cpu_time() - start)
    return min(times)


def report_speedup(name: str, candidate_s: float, baseline_s: float) -> None:
    """Print both times and their ratio."""
    speedup = baseline_s / candidate_s
    print(f"{name}: {1e3 * candidate_s:.1f} ms against {1e3 * baseline_s:.1f} ms, {speedup:.1f}x")


def load_recordings(duration_s: int) -> np.ndarray:
    """Concatenate the bundled recordings, repeated or truncated to `duration_s`."""
    return np.resize(
        np.concatenate([op.load(path, rate=SAMPLE_RATE_HZ) for path in AUDIO_PATHS]),
        duration_s * SAMPLE_RATE_HZ,
    )


def benchmark_scattering() -> None:
    """Transform 60 s of audio. Neither time includes building the filter bank."""
    samples = load_recordings(60)
    for J, Q, T, order in ((10, 24, 256, 1), (9, 8, 128, 2)):
        candidate = op.Scattering(J, Q, T, order=order)
        baseline = ScatteringNumPy1D(J=J, shape=len(samples), Q=Q, T=T, max_order=order)
        name = f"scattering J={J} Q={Q} T={T} order {order}"
        report_speedup(
            name,
            measure_cpu_time(partial(candidate, samples), 5),
            measure_cpu_time(partial(baseline, samples), 1),
        )
        excerpt = samples[: 3 * SAMPLE_RATE_HZ]
        exact = op.Scattering(J, Q, T, order=order, engine="kymatio")(excerpt)
        residual = candidate(excerpt) - exact
        for label, first_path in (("all paths", 0), ("order 2", candidate.n_bands))[:order]:
            error = np.linalg.norm(residual[first_path:]) / np.linalg.norm(exact[first_path:])
            print(f"  relative error on the first 3 s, {label}: {error:.2%}")


def benchmark_distance() -> None:
    """Compare clouds of 1,000 points in 64 dimensions, on the same 100 projection directions."""
    a, b = np.random.default_rng(0).normal(size=(2, 1_000, 64))
    for p in (1, 2):
        candidate = op.SlicedWasserstein(64, 100, p=p)
        baseline = partial(
            ot.sliced_wasserstein_distance, a, b, p=p, projections=candidate.directions.T
        )
        report_speedup(
            f"one distance, p={p}",
            measure_cpu_time(partial(candidate.distance, a, b), 20),
            measure_cpu_time(baseline, 20),
        )


def benchmark_matrix() -> None:
    """Compare 400 five-second clips. POT is timed on 100 of the 79,800 pairs, and extrapolated."""
    samples, rng = load_recordings(60), np.random.default_rng(0)
    starts = rng.integers(55 * SAMPLE_RATE_HZ, size=400)
    fingerprints = [
        op.fingerprint(samples[start:][: 5 * SAMPLE_RATE_HZ], sample_rate=SAMPLE_RATE_HZ)
        for start in starts
    ]
    # One run, because the fingerprints cache their point clouds.
    candidate_s = measure_cpu_time(partial(op.matrix, fingerprints, jobs=1), 1)
    metric = build_metric(fingerprints[0].cloud.dim, fingerprints[0].settings)
    pairs = [[fingerprints[k].cloud for k in rng.choice(400, 2, replace=False)] for _ in range(100)]
    pot_distance = partial(
        ot.sliced_wasserstein_distance, p=metric.p, projections=metric.directions.T
    )
    loop_s = measure_cpu_time(
        lambda: [pot_distance(a.points, b.points, a.weights, b.weights) for a, b in pairs], 1
    )
    report_speedup("400-clip matrix", candidate_s, loop_s * 798)


def benchmark_embedding() -> None:
    """Compare the default embedding with exact SW, over all pairs of the bundled recordings."""
    upper = np.triu_indices(len(AUDIO_PATHS), 1)
    exact = op.matrix(AUDIO_PATHS, settings=op.Settings(quantiles=None), jobs=1).distances
    approximate = op.matrix(AUDIO_PATHS, jobs=1).distances
    relative_error = 1 - approximate[upper] / exact[upper]
    agreement = np.mean(approximate.argsort()[:, 1] == exact.argsort()[:, 1])
    correlation = spearmanr(approximate[upper], exact[upper])[0]
    print(
        f"embedding: below exact SW by {np.median(relative_error):.2%} (median), "
        f"{relative_error.max():.2%} (maximum); Spearman {correlation:.4f}; "
        f"same nearest clip for {agreement:.0%}"
    )


def benchmark_startup() -> None:
    """Time `--help` against importing NumPy."""
    candidate, baseline = (
        partial(subprocess.run, [sys.executable, *arguments], check=True, capture_output=True)
        for arguments in (["-m", "omnipulse", "--help"], ["-c", "import numpy"])
    )
    report_speedup(
        "--help, against importing NumPy",
        measure_cpu_time(candidate, 7),
        measure_cpu_time(baseline, 7),
    )


def benchmark_memory() -> None:
    """Measure the peak resident size, on Linux, of fingerprinting two hours of 44.1 kHz stereo."""
    minute = op.load(load_recordings(60), sample_rate=SAMPLE_RATE_HZ, rate=44_100).clip(-1, 1)
    code = "import omnipulse, sys; omnipulse.fingerprint(sys.argv[1]); print(*open(sys.argv[2]))"
    with tempfile.NamedTemporaryFile(suffix=".wav") as wav_file:
        with soundfile.SoundFile(wav_file.name, "w", 44_100, 2) as file:
            for _ in range(120):
                file.write(np.column_stack([minute, minute]))
        command = [sys.executable, "-c", code, wav_file.name, "/proc/self/status"]
        status = subprocess.check_output(command, text=True)
    print(f"two-hour file: {int(status.partition('VmHWM:')[2].split()[0]) / 1024:.0f} MB")


if __name__ == "__main__":
    sections = {
        "scattering": benchmark_scattering,
        "distance": benchmark_distance,
        "matrix": benchmark_matrix,
        "embedding": benchmark_embedding,
        "startup": benchmark_startup,
        "memory": benchmark_memory,
    }
    with threadpool_limits(1):
        for run_section in select_sections(sections, sys.argv[1:], __doc__):
            run_section()
