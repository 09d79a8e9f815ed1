"""Score `omnipulse dupes` on planted copies, near misses and one-shots, and time it.

    python -m benchmarks.dupes SET ONE_SHOTS WORK_DIRECTORY [SECTION]...

A SECTION is archive, near-misses, one-shots or scaling. SET is the output of
datasets.identification, with its catalogue SET/set.db, and ONE_SHOTS is that of datasets.one_shots.
Neither is modified: new files are kept in WORK_DIRECTORY. Requires ffmpeg.
"""

import sqlite3
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
from scipy import signal

import omnipulse as op
from benchmarks.measurement import measure_omnipulse, read_json_lines, select_sections
from datasets import near_misses
from datasets.debian_packages import fetch_speech_prompts
from datasets.degradations import run_ffmpeg
from datasets.near_misses import NEAR_MISSES
from datasets.transcodes import CODECS, LOSSLESS_CONVERSIONS, transcode_file

COPIES_PER_MODIFICATION = 12
ARCHIVE_CODECS = (
    (".mp3", "-b:a", "64k"),
    (".opus", "-b:a", "32k"),
    (".m4a", "-b:a", "64k", "-aac_coder", "fast"),
    (".ogg", "-q:a", "0"),
)
ARCHIVE_KINDS = {"excerpt": "contains", "faster": "variant"}  # The other copies are "same".
SAMPLE_RATE_HZ = 8_000
MIN_SHARED_CORRELATION = 0.3  # One second of unrelated music stays below it.
N_MASTERS, MASTER_DURATION_S = 48, 20
MIN_SIDE_RATIO = 0.1  # Swapping the channels of a narrower image is inaudible.
ONE_SHOT_SETS, ONE_SHOT_STRIDE = ("kits", "held-out", "notes"), 4
MIN_EQUAL_CORRELATION = 0.99
COPY_COUNTS = (4, 8, 16)

type Pairs = dict[tuple[str, str], dict[str, Any]]


def find_pairs(directory: Path) -> tuple[Pairs, float]:
    """Add `directory` to the catalogue beside it. Returns its pairs by stem, and the CPU time."""
    options = ("--db", directory.with_suffix(".db"), "--json", "--jobs", 1)
    measure_omnipulse("add", directory, *options)
    usage = measure_omnipulse("dupes", *options, output_path=directory.with_suffix(".jsonl"))
    records = read_json_lines(directory.with_suffix(".jsonl"))
    return {(Path(r["a"]).stem, Path(r["b"]).stem): r for r in records}, usage.cpu_s


def pop_pair(pairs: Pairs, a: str, b: str) -> dict[str, Any]:
    """Remove and return the pair of two stems, in either order."""
    return pairs.pop((a, b), None) or pairs.pop((b, a), {"kind": "not found", "reason": ""})


def score_copies(pairs: Pairs, originals: dict[Path, Path]) -> None:
    """Remove the pair of each copy and its original, and print how many are "same"."""
    counts: Counter[str] = Counter()
    for copy, original in originals.items():
        pair = pop_pair(pairs, original.stem, copy.stem)
        counts[pair["kind"]] += 1
        if pair["kind"] != "same":
            print(f"missed: {copy.name}: {pair['kind']}, {pair['reason']}")
        elif pair["keep"] != str(original):
            counts["same, but the copy is kept"] += 1
            print(f"kept: {copy.name}: the original is {pair['reason']}")
    print(f"{counts['same'] / len(originals):.1%} of {len(originals)} copies:", dict(counts))


def plant_copies(tracks: list[Path], output_directory: Path, seed: int = 0) -> dict[Path, Path]:
    """Encode the copies that do not exist yet, and map each copy to its original."""
    rng = np.random.default_rng(seed)
    output_directory.mkdir(parents=True, exist_ok=True)
    originals = {}
    for index, track_index in enumerate(
        rng.permutation(len(tracks))[: 5 * COPIES_PER_MODIFICATION]
    ):
        track = tracks[track_index]
        start_s = rng.uniform(0, soundfile.info(track).duration - 25)
        delay_ms = rng.integers(500, 8_000)
        modification, filter_graph = [
            ("transcoded", "anull"),
            ("quieter", "volume=-15dB"),
            ("padded", f"adelay={delay_ms}:all=1,apad=pad_dur=6"),
            ("excerpt", f"atrim=start={start_s}:duration=20,asetpts=N/SR/TB"),
            ("faster", "aresample=50000,asetrate=52000"),
        ][index // COPIES_PER_MODIFICATION]
        suffix, *codec_options = ARCHIVE_CODECS[index % len(ARCHIVE_CODECS)]
        copy = output_directory / f"{modification}-{index}{suffix}"
        if not copy.exists():
            command = ["ffmpeg", "-v", "error", "-i", track, "-vn", "-af", filter_graph]
            subprocess.run([*command, "-ar", "48000", *codec_options, copy], check=True)
        originals[copy] = track
    return originals


def load_highpassed_segment(path: str, start_s: float, duration_s: float) -> np.ndarray:
    """Decode and differentiate a segment, because unrelated low notes correlate."""
    input_options = "-ss", f"{max(start_s, 0):.3f}", "-t", f"{duration_s:.3f}", "-i", path
    decoded = run_ffmpeg(*input_options, "-ac", "1", "-ar", str(SAMPLE_RATE_HZ), "-f", "f32le")
    return np.diff(np.frombuffer(decoded, "<f4"))


def compute_pair_correlation(pair: dict[str, Any]) -> float:
    """Return the median peak cross-correlation of five 1 s probes of the longest span."""
    span = max(pair["spans"], key=lambda span: span["b_end"] - span["b_start"])
    speeds = [1.0] if abs(span["tempo"] - 1) < 0.01 else span["tempo"] + np.arange(-20, 21) / 1e4
    peaks = []
    for start_s in np.linspace(span["b_start"], span["b_end"] - 1, 7)[1:-1]:
        b = load_highpassed_segment(pair["b"], start_s, 1)
        a_start_s = span["offset"] + span["tempo"] * start_s
        a = load_highpassed_segment(pair["a"], a_start_s - 0.5, 2.5).astype(float)
        peak = 0.0
        for speed in speeds:
            probe = signal.resample(b, round(len(b) * speed))
            energy = signal.correlate(a**2, np.ones(len(probe)), "valid").clip(0) * (probe @ probe)
            peak = max(peak, *np.abs(signal.correlate(a, probe, "valid")) / np.sqrt(energy + 1e-12))
        peaks.append(peak)
    return float(np.median(peaks))


def measure_archive(root: Path, _: Path, directory: Path) -> None:
    """Plant whole tracks in the catalogue. Other pairs are checked by waveform correlation."""
    originals = plant_copies(sorted((root / "catalogue").iterdir()), directory)
    if not (db := directory.with_suffix(".db")).exists():
        with (
            closing(sqlite3.connect(root / "set.db")) as source,
            closing(sqlite3.connect(db)) as copy,
        ):
            source.backup(copy)
    pairs, cpu_s = find_pairs(directory)
    correct_counts: Counter[str] = Counter()
    for planted, original in originals.items():
        modification, pair = (
            planted.stem.split("-")[0],
            pop_pair(pairs, original.stem, planted.stem),
        )
        is_correct = pair["kind"] == ARCHIVE_KINDS.get(modification, "same")
        correct_counts[modification] += is_correct
        if not is_correct:
            print(f"wrong: {original.name} {planted.name}: {pair['kind']}, {pair['reason']}")
    n_correlated = 0
    for stems, pair in pairs.items():
        peak = compute_pair_correlation(pair)
        n_correlated += peak > MIN_SHARED_CORRELATION
        shared_s = sum(span["b_end"] - span["b_start"] for span in pair["spans"])
        print(f"other: {pair['kind']:8} {shared_s:4.0f} s, correlation {peak:.2f}:", *stems)
    print(", ".join(f"{name} {n}/{COPIES_PER_MODIFICATION}" for name, n in correct_counts.items()))
    print(f"correct kind {correct_counts.total() / len(originals):.1%}, {cpu_s:.1f} s of CPU")
    print(f"{len(pairs)} other pairs; {n_correlated} correlate above {MIN_SHARED_CORRELATION}")


def iter_masters(root: Path) -> Iterator[np.ndarray]:
    """Yield a stereo excerpt of each catalogue track, of shape (n, 2) and with a peak of 0.4."""
    tracks = sorted((root / "catalogue").iterdir())
    for index in np.random.default_rng(1).permutation(len(tracks)):
        input_options = "-ss", "30", "-t", str(MASTER_DURATION_S), "-i", str(tracks[index])
        output_options = "-ac", "2", "-ar", str(near_misses.SAMPLE_RATE_HZ), "-f", "f32le"
        samples = np.frombuffer(run_ffmpeg(*input_options, *output_options), "<f4").reshape(-1, 2)
        is_complete = len(samples) > (MASTER_DURATION_S - 1) * near_misses.SAMPLE_RATE_HZ
        if is_complete and np.std(samples @ [1, -1]) > MIN_SIDE_RATIO * np.std(samples @ [1, 1]):
            yield 0.4 * samples / np.abs(samples).max()


def write_samples(path: Path, samples: np.ndarray) -> Path:
    """Write a 16-bit file, unless it exists."""
    if not path.exists():
        soundfile.write(path, samples, near_misses.SAMPLE_RATE_HZ, "PCM_16")
    return path


def measure_near_misses(root: Path, _: Path, directory: Path) -> None:
    """Give each master two copies, one lossless near miss and one lossy near miss."""
    rng, originals, modified = np.random.default_rng(0), {}, {}
    prompts = fetch_speech_prompts("asterisk-core-sounds-en-wav", root)
    formats, modifications = cycle(CODECS | LOSSLESS_CONVERSIONS), list(NEAR_MISSES)
    for index, samples in enumerate(islice(iter_masters(root), N_MASTERS)):
        master = write_samples(directory / f"{index}.wav", samples)
        for name in islice(formats, 2):
            originals[transcode_file(master, directory / f"{index}_{name}", name)] = master
        speech = op.load(rng.choice(prompts), rate=near_misses.SAMPLE_RATE_HZ)
        speech = np.resize(speech, near_misses.SAMPLE_RATE_HZ)
        for offset, codec in enumerate(("flac", list(CODECS)[index % len(CODECS)])):
            name = modifications[(index + 5 * offset) % len(modifications)]
            near_miss = NEAR_MISSES[name](samples, speech / speech.std())
            source = write_samples(directory.with_name("source.wav"), near_miss)
            modified[transcode_file(source, directory / f"{index}_{name}_{codec}", codec).stem] = (
                name
            )
            source.unlink()
    pairs, cpu_s = find_pairs(directory)
    print(f"{len(pairs)} pairs in {cpu_s:.1f} s of CPU")
    score_copies(pairs, originals)
    near_pairs = {stems: pair for stems, pair in pairs.items() if modified.keys() & stems}
    # A downmix of the master is also a downmix of these two near misses.
    false_pairs = [
        (a, b)
        for (a, b), pair in near_pairs.items()
        if pair["kind"] == "same"
        and not (b.endswith("mono") and modified.get(a) in ("swapped", "side-voice"))
    ]
    kinds = Counter(pair["kind"] for pair in near_pairs.values())
    print(
        f"{len(modified)} near misses: {dict(kinds)}; {len(false_pairs)} false same", *false_pairs
    )


def measure_one_shots(_: Path, root: Path, directory: Path) -> None:
    """Copy some of the one-shots. Any other "same" pair is false, unless its originals agree."""
    paths = [path for name in ONE_SHOT_SETS for path in sorted((root / name).iterdir())]
    formats, originals = cycle(CODECS | LOSSLESS_CONVERSIONS), {}
    for index, path in enumerate(paths):
        original = path.copy(directory / f"{index}-{path.name}", preserve_metadata=True)
        if index % ONE_SHOT_STRIDE == 0:
            name = next(formats)
            originals[transcode_file(original, directory / f"{index}-{name}", name)] = original
    pairs, cpu_s = find_pairs(directory)
    print(f"{len(paths)} one-shots in {cpu_s:.1f} s of CPU")
    score_copies(pairs, originals)
    correlations = []
    for stems, pair in pairs.items():
        if pair["kind"] == "same":  # Sound banks reuse samples, so compare the originals.
            sources = (originals.get(path := Path(pair[key]), path) for key in "ab")
            a, b = (op.load(source, rate=SAMPLE_RATE_HZ) for source in sources)
            correlations.append(abs(np.corrcoef(a[: len(b)], b[: len(a)])[0, 1]))
            if correlations[-1] < MIN_EQUAL_CORRELATION:
                print(f"false same, correlation {correlations[-1]:.4f}:", *stems)
    print(f"lowest correlation of the other same pairs: {min(correlations, default=1):.4f}")
    print("other pairs:", dict(Counter(pair["kind"] for pair in pairs.values())))


def measure_scaling(root: Path, _: Path, directory: Path) -> None:
    """Time a growing number of copies of one excerpt, whose pairs grow with its square."""
    samples = next(iter_masters(root))[: 10 * near_misses.SAMPLE_RATE_HZ]
    for count in COPY_COUNTS:
        (directory / str(count)).mkdir(exist_ok=True)
        for index in range(count):
            write_samples(directory / str(count) / f"{index}.flac", samples * 0.95**index)
        pairs, cpu_s = find_pairs(directory / str(count))
        print(f"{count} copies: {len(pairs)} pairs in {cpu_s:.1f} s of CPU")


SECTIONS = {
    "archive": measure_archive,
    "near-misses": measure_near_misses,
    "one-shots": measure_one_shots,
    "scaling": measure_scaling,
}

if __name__ == "__main__":
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    set_root, one_shot_root, work_directory = (Path(name).absolute() for name in sys.argv[1:4])
    for measure_section in select_sections(SECTIONS, sys.argv[4:], __doc__):
        section_directory = work_directory / measure_section.__name__.removeprefix("measure_")
        section_directory.mkdir(parents=True, exist_ok=True)
        measure_section(set_root, one_shot_root, section_directory)
