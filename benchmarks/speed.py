"""Time every feature, from the command line and from Python, on small and large inputs.

    python -m benchmarks.speed SET [librosa] [rank-command] [rank-cores]
                                   [cold] [formats] [samples] [cores] [long]

For the sections on the second line, run benchmarks.identification first. Inputs are excerpts of the
tracks in SET/absent, and are kept in SET/speed. Requires ffmpeg.
"""

import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import soundfile

import omnipulse as op
from benchmarks.measurement import (
    OMNIPULSE_COMMAND,
    compare_wall_times,
    delete_catalogue,
    measure_command,
    measure_omnipulse,
    report_ideal_speedup,
    report_parallel_speedup,
    select_sections,
)
from benchmarks.ranking_speed import (
    LIBROSA_SCRIPT,
    SAMPLE_RATE_HZ,
    benchmark_against_librosa,
    benchmark_rank_command,
    benchmark_ranking_cores,
)

IMPORT_SCRIPT = "import av, click, faiss, numpy, scipy.fft, kymatio.scattering1d.filter_bank"


def create_with_ffmpeg(*arguments: object, output_path: Path) -> Path:
    """Run ffmpeg unless `output_path` exists, and return `output_path`."""
    if not output_path.exists():
        subprocess.run(["ffmpeg", "-v", "error", *map(str, arguments), output_path], check=True)
    return output_path


def measure_warm_ms(function: Callable[[], object]) -> float:
    """Return the median wall time of five calls after a warm-up call."""
    times = []
    for _ in range(6):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return 1e3 * float(np.median(times[1:]))


def create_excerpt(root: Path, suffix: str, duration_s: int, track_index: int = 0) -> Path:
    """Encode an excerpt of the absent track with the given rank in file size."""
    source = sorted((root / "absent").iterdir(), key=lambda path: -path.stat().st_size)[track_index]
    output_path = root / "speed" / f"{track_index}-{duration_s}s.{suffix}"
    return create_with_ffmpeg(
        "-ss", 20, "-t", duration_s, "-i", source, "-ar", SAMPLE_RATE_HZ, output_path=output_path
    )


def create_sample_library(root: Path) -> Path:
    """Write 10,000 one-second WAV files unless they exist, and return their directory."""
    directory = root / "speed" / "samples"
    if not directory.exists():
        directory.mkdir()
        tracks = sorted((root / "absent").iterdir())
        music = np.concatenate([op.load(track, rate=SAMPLE_RATE_HZ) for track in tracks[::2]])
        starts = np.linspace(0, len(music) - SAMPLE_RATE_HZ, 10_000).astype(int)
        for index, start in enumerate(starts):
            clip = music[start : start + SAMPLE_RATE_HZ].clip(-1, 1)
            soundfile.write(directory / f"{index:05}.wav", clip, SAMPLE_RATE_HZ)
    return directory


def benchmark_cold_start(root: Path) -> None:
    """Time single commands against a process that only imports the libraries that they need."""
    a, b = (create_excerpt(root, "mp3", 10, track_index) for track_index in (0, 1))
    db = "--db", root / "set.db"
    commands = [("identify", a, *db), ("compare", a, b), ("rank", a, *db), ("scan", a, *db)]
    for arguments in (*commands, ("list", *db)):
        ratio = compare_wall_times(
            (*OMNIPULSE_COMMAND, *arguments), (sys.executable, "-c", IMPORT_SCRIPT)
        )
        print("cold {}: {:.2f} s against {:.2f} s of imports, {:.2f}x".format(arguments[0], *ratio))


def benchmark_formats(root: Path) -> None:
    """Time Python calls after a warm-up, in milliseconds."""
    other = create_excerpt(root, "wav", 5, 1)
    with op.Catalogue(root / "set.db") as catalogue:
        features = {
            "load": lambda path: op.load(path, rate=16_000),
            "fingerprint": op.fingerprint,
            "compare": lambda path: op.compare(path, other),
            "identify (no match)": catalogue.identify,
            "rank in catalogue": catalogue.rank,
            "scan": lambda path: list(catalogue.scan(path)),
            "align": lambda path: op.align(path, path),
        }
        for suffix in ("wav", "flac", "mp3", "m4a"):
            for duration_s in (5, 120):
                path = create_excerpt(root, suffix, duration_s)
                times = [
                    f"{name} {measure_warm_ms(partial(f, path)):.0f}"
                    for name, f in features.items()
                ]
                print(f"{duration_s} s of {suffix}, ms:", ", ".join(times), flush=True)


def benchmark_sample_library(root: Path) -> None:
    """Time `rank` and `add` on 10,000 one-second files."""
    # A subprocess generates them, because on Linux children inherit this process's peak RSS.
    with ProcessPoolExecutor(1) as pool:
        directory = pool.submit(create_sample_library, root).result()
    query, db = directory / "05000.wav", delete_catalogue(root / "speed/samples.db")
    baseline = measure_command(sys.executable, "-c", LIBROSA_SCRIPT, directory)
    print("librosa load and MFCC:", baseline)
    report_parallel_speedup("rank", lambda: (query, directory))
    script = "import omnipulse, sys; omnipulse.rank(sys.argv[1], sys.argv[2])"
    print("rank from Python:", measure_command(sys.executable, "-c", script, query, directory))
    print("add:", measure_omnipulse("add", directory, "--db", db))
    print("add again:", measure_omnipulse("add", directory, "--db", db))
    print("rank --db:", measure_omnipulse("rank", query, "--db", db), flush=True)


def benchmark_parallel_speedup(root: Path) -> None:
    """Measure the two-core speed-up, and its upper bound from two independent loops."""
    work_directory = root / "speed"
    report_ideal_speedup()
    commands = {
        "add": lambda: (root / "catalogue", "--db", delete_catalogue(work_directory / "cores.db")),
        "identify": lambda: (root / "queries", "--db", root / "set.db"),
        "dupes": lambda: ("--db", root / "set.db"),
    }
    for command, make_arguments in commands.items():
        report_parallel_speedup(command, make_arguments)


def benchmark_long_recordings(root: Path) -> None:
    """Time commands on the broadcasts, repeated to one hour and to ten hours."""
    work_directory, playlist = root / "speed", root / "speed" / "broadcasts.txt"
    lines = [f"file '{path.resolve()}'\n" for path in sorted((root / "broadcasts").iterdir())]
    playlist.write_text("".join(lines * 20))
    for hours in (1, 10):
        arguments = "-f", "concat", "-safe", 0, "-i", playlist, "-c", "copy", "-t", 3600 * hours
        path = create_with_ffmpeg(*arguments, output_path=work_directory / f"{hours}h.mp3")
        for name, *options in (
            ("scan", "--db", root / "set.db"),
            ("fingerprint", "--out", work_directory / "fingerprints"),
            ("add", "--db", delete_catalogue(work_directory / "long.db")),
        ):
            print(f"{name}, {hours} h:", measure_omnipulse(name, path, *options), flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    sections = {
        "librosa": benchmark_against_librosa,
        "rank-command": benchmark_rank_command,
        "rank-cores": benchmark_ranking_cores,
        "cold": benchmark_cold_start,
        "formats": benchmark_formats,
        "samples": benchmark_sample_library,
        "cores": benchmark_parallel_speedup,
        "long": benchmark_long_recordings,
    }
    Path(sys.argv[1], "speed").mkdir(exist_ok=True)
    for run_section in select_sections(sections, sys.argv[2:], __doc__):
        run_section(Path(sys.argv[1]))
