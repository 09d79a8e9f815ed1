"""Build an identification dataset: real music, degraded excerpts and their ground truth.

    python -m datasets.identification DIRECTORY [--tier standard|hard] [--per-cell 100] [--seed 1]

Requires apt-get, dpkg, and ffmpeg with the rubberband filter. The audio comes from Debian packages
and keeps their licences, so build it outside any repository.

    DIRECTORY/catalogue/   the tracks to index
    DIRECTORY/absent/      tracks by the same composers that are excluded from the index
    DIRECTORY/queries/     excerpts of both kinds, under random names
    DIRECTORY/truth.tsv    query, condition, seconds, track (empty if absent), offset, related
"""

import argparse
import csv
import hashlib
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
from numpy.random import Generator
from scipy import signal

from datasets.debian_packages import fetch_package_audio, fetch_speech_prompts
from datasets.degradations import (
    SAMPLE_RATE_HZ,
    Degradation,
    compute_rms,
    format_pitch_filter,
    format_speed_filter,
    format_tempo_filter,
    make_codec_degradation,
    make_pink_noise_degradation,
    make_speech_degradation,
    make_warp_degradation,
    simulate_club,
    simulate_room,
)

EXCERPT_DURATION_S = 13  # Leaves 10 s after the largest speed-up.
EXCERPT_RMS = 0.08
MIN_AUDIBLE_RMS = 0.003
MIN_TRACK_DURATION_S = 45
ABSENT_TRACK_INTERVAL = 8  # Every eighth track is excluded from the catalogue.
MUSIC_PACKAGES = (
    *("wesnoth-1.16-music", "singularity-music", "nexuiz-music", "warzone2100-music"),
    *("ufoai-music", "drascula-music", "asc-music"),
)
SPEECH_PACKAGE = "asterisk-core-sounds-en-wav"
# Absent tracks that reuse audio of a catalogue track, confirmed by waveform correlation.
RELATED_TRACKS = {
    "072-warzone2100.opus": "087-warzone2100.opus",
    "080-warzone2100.opus": "085-warzone2100.opus",
    "096-warzone2100.opus": "067-warzone2100.opus",
    "120-ufoai.ogg": "124-ufoai.ogg",
}


@dataclass(frozen=True)
class Tier:
    """A difficulty level: each condition is evaluated at each query duration."""

    durations_s: tuple[int, ...]
    conditions: dict[str, Degradation]


TIERS = {
    "standard": Tier(
        (2, 5, 10),
        {
            "clean": lambda samples, *_: samples,
            "mp3": make_codec_degradation("mp3", "-b:a", "24k"),
            "phone": make_codec_degradation(
                "gsm", "-af", "highpass=300,lowpass=3400", "-ar", "8000"
            ),
            "noise": make_pink_noise_degradation(0),
            "voiceover": make_speech_degradation(-6),
            "room": simulate_room,
            "speed": make_warp_degradation(format_speed_filter, 0.02, 0.10),
            "pitch": make_warp_degradation(format_pitch_filter, 0.02, 0.10),
            "tempo": make_warp_degradation(format_tempo_filter, 0.02, 0.10),
        },
    ),
    "hard": Tier(
        (1, 3, 10),
        {
            "noise-5dB": make_pink_noise_degradation(-5),
            "voice-15dB": make_speech_degradation(-15),
            "club": simulate_club,
            "speed-25%": make_warp_degradation(format_speed_filter, 0.10, 0.25),
            "pitch-25%": make_warp_degradation(format_pitch_filter, 0.10, 0.25),
            "tempo-25%": make_warp_degradation(format_tempo_filter, 0.10, 0.25),
        },
    ),
}


def link_tracks(packages: Sequence[str], output_directory: Path) -> None:
    """Hard-link each distinct track of MIN_TRACK_DURATION_S or more into catalogue/ or absent/."""
    digests: set[bytes] = set()
    for package in packages:
        for path in fetch_package_audio(package, output_directory):
            digest = hashlib.sha256(path.read_bytes()).digest()
            if digest in digests or soundfile.info(path).duration < MIN_TRACK_DURATION_S:
                continue
            digests.add(digest)
            partition = "catalogue" if len(digests) % ABSENT_TRACK_INTERVAL else "absent"
            name = f"{len(digests):03}-{package.split('-')[0]}{path.suffix}"
            link = output_directory / partition / name
            link.parent.mkdir(exist_ok=True)
            if not link.exists():
                link.hardlink_to(path)


def sample_audible_excerpt(
    tracks: Sequence[Path], rng: Generator
) -> tuple[Path, float, np.ndarray]:
    """Draw an excerpt whose first 2 s are audible. Returns its track, offset in s and samples."""
    while True:
        track = tracks[rng.integers(len(tracks))]
        with soundfile.SoundFile(track) as source:
            rate_hz = source.samplerate
            start = int(rng.integers(source.frames - (EXCERPT_DURATION_S + 2) * rate_hz))
            source.seek(start)
            samples = source.read(EXCERPT_DURATION_S * rate_hz, always_2d=True).mean(axis=1)
        if len(samples) < EXCERPT_DURATION_S * rate_hz:
            continue
        rms = compute_rms(samples)
        if compute_rms(samples[: 2 * rate_hz]) > max(MIN_AUDIBLE_RMS, 0.3 * rms):
            resampled = signal.resample_poly(samples, SAMPLE_RATE_HZ, rate_hz)
            return track, start / rate_hz, resampled * EXCERPT_RMS / rms


def build_identification_set(
    output_directory: Path,
    tier: Tier,
    queries_per_cell: int,
    music_packages: Sequence[str] = MUSIC_PACKAGES,
    speech_package: str = SPEECH_PACKAGE,
    related_tracks: Mapping[str, str] = RELATED_TRACKS,
    seed: int = 1,
) -> None:
    """Write the tracks, queries and truth.tsv. A cell is one condition at one duration."""
    link_tracks(music_packages, output_directory)
    speech_paths = fetch_speech_prompts(speech_package, output_directory)
    query_counts = {"catalogue": queries_per_cell, "absent": queries_per_cell // 3}
    tracks = {name: sorted((output_directory / name).iterdir()) for name in query_counts}
    (output_directory / "queries").mkdir(exist_ok=True)

    def write_queries(task: tuple[str, str, int]) -> list[tuple[object, ...]]:
        partition, condition, _ = task
        rng = np.random.default_rng(list(hashlib.sha256(repr((seed, task)).encode()).digest()))
        track, offset_s, samples = sample_audible_excerpt(tracks[partition], rng)
        degraded = tier.conditions[condition](samples, rng, speech_paths)
        expected = track.name if partition == "catalogue" else ""
        related = related_tracks.get(track.name, "")
        rows: list[tuple[object, ...]] = []
        for duration_s in tier.durations_s:
            path = output_directory / "queries" / f"{rng.integers(2**48):012x}.wav"
            clip = degraded[: duration_s * SAMPLE_RATE_HZ]
            soundfile.write(path, 0.9 * clip / np.abs(clip).max(), SAMPLE_RATE_HZ)
            rows.append((path.name, condition, duration_s, expected, f"{offset_s:.3f}", related))
        return rows

    tasks = [
        (partition, condition, index)
        for partition, query_count in query_counts.items()
        for condition in tier.conditions
        for index in range(query_count)
    ]
    with ThreadPoolExecutor(2) as pool, open(output_directory / "truth.tsv", "w", newline="") as f:
        writer = csv.writer(f, delimiter="\t", lineterminator="\n")
        writer.writerow(("query", "condition", "seconds", "track", "offset", "related"))
        for rows in pool.map(write_queries, tasks):
            writer.writerows(rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("directory", type=Path)
    parser.add_argument("--tier", choices=TIERS, default="standard")
    parser.add_argument("--per-cell", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    build_identification_set(args.directory, TIERS[args.tier], args.per_cell, seed=args.seed)
