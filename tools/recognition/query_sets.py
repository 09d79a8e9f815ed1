"""Build the catalogue and the queries on which the scorer is fitted, from training audio only."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
from numpy.random import Generator
from scipy import signal

from datasets.debian_packages import fetch_package_audio, fetch_speech_prompts
from datasets.degradations import SAMPLE_RATE_HZ, compute_rms, mix_at_snr
from datasets.identification import TIERS, Tier, build_identification_set
from datasets.realistic import Scenes, list_music
from datasets.splits import TRAINING_MUSIC, TRAINING_VOICES, split_recordings
from omnipulse import load
from tools.recognition.corpus import EFFECT_PACKAGES, get_duration_s


class Query(NamedTuple):
    """A clip, the track that it comes from or None, and its set and degradation."""

    path: Path
    track: Path | None
    tier: str
    condition: str


def add_coloured_noise(samples: np.ndarray, rng: Generator, _: Sequence[Path]) -> np.ndarray:
    """Add white or coloured noise, from as loud as the signal to barely audible."""
    noise = signal.lfilter([1], [1, -rng.choice((0, 0, 0.7, 0.99))], rng.normal(size=len(samples)))
    return mix_at_snr(samples, noise, rng.uniform(-3, 25))


def add_synthetic_reverb(samples: np.ndarray, rng: Generator, _: Sequence[Path]) -> np.ndarray:
    """Add reverberation of 0.5 to 2 s."""
    times_s = np.arange(2 * SAMPLE_RATE_HZ) / SAMPLE_RATE_HZ
    response = rng.normal(size=len(times_s)) * 10 ** (-3 * times_s / rng.uniform(0.5, 2))
    response[0] = np.linalg.norm(response) * rng.uniform(0.2, 1)
    return signal.fftconvolve(samples, response)[: len(samples)]


def apply_clipping(samples: np.ndarray, rng: Generator, _: Sequence[Path]) -> np.ndarray:
    """Saturate."""
    return np.tanh(samples / compute_rms(samples) * rng.uniform(1, 8))


def write_joined_tracks(name: str, paths: Sequence[Path], directory: Path, gap_s: float) -> None:
    """Join `paths` into three catalogue tracks and an absent one."""
    gap = np.zeros(round(gap_s * SAMPLE_RATE_HZ), np.float32)
    for index, partition in enumerate(("absent", "catalogue", "catalogue", "catalogue")):
        sounds = (load(path, rate=SAMPLE_RATE_HZ) for path in paths[index::4])
        parts = [*(0.9 * x / (np.abs(x).max() + 1e-6), gap) for x in sounds]
        (directory / partition).mkdir(parents=True, exist_ok=True)
        path = directory / partition / f"{name}-{index}.wav"
        soundfile.write(path, np.concatenate(parts), SAMPLE_RATE_HZ)


def build_query_sets(
    work: Path, rooms: Path, ambience: Path, seed: int
) -> tuple[list[Path], list[Query]]:
    """Return the catalogue's tracks and the queries. A set that exists is not built again."""
    effects = [*fetch_package_audio(package, work) for package in EFFECT_PACKAGES[:8]]
    effects = [path for path in effects if 0.5 < get_duration_s(path) < 15]
    music = list_music(TRAINING_MUSIC, work)
    scenes = Scenes(
        split_recordings(rooms).training, split_recordings(ambience).training, effects, music
    )
    realistic = scenes.build_tier()
    varied = {"hiss": add_coloured_noise, "hall": add_synthetic_reverb, "clipped": apply_clipping}
    mixed = Tier(
        (2, 6), TIERS["standard"].conditions | varied | {"scene": realistic.conditions["ambience"]}
    )
    sets = {  # each with its tier, its queries for each cell, and its music
        "standard": (TIERS["standard"], 30, TRAINING_MUSIC),
        "hard": (TIERS["hard"], 45, TRAINING_MUSIC),
        "realistic": (realistic, 60, TRAINING_MUSIC),
        "varied": (Tier((1, 4), varied), 30, TRAINING_MUSIC),
        "speech": (mixed, 9, ()),
        "effects": (
            Tier((2, 5), {"hiss": add_coloured_noise, "hall": add_synthetic_reverb}),
            45,
            (),
        ),
    }
    tracks, queries = {}, []
    for name, (tier, queries_per_cell, packages) in sets.items():
        directory = work / name
        if not (directory / "truth.tsv").exists():
            directory.mkdir(exist_ok=True)
            (directory / "packages").symlink_to("../packages")
            if name == "effects":
                write_joined_tracks(name, effects[::3], directory, 0.7)
            for voice in TRAINING_VOICES[1:] if name == "speech" else ():
                prompts = [p for p in fetch_speech_prompts(voice, work) if get_duration_s(p) > 0.1]
                write_joined_tracks(voice, prompts, directory, 0)
            build_identification_set(
                directory, tier, queries_per_cell, packages, TRAINING_VOICES[0], {}, seed + 100
            )
        tracks = {path.name: path for path in sorted((directory / "catalogue").iterdir())} | tracks
        for row in csv.DictReader(
            (directory / "truth.tsv").read_text().splitlines(), delimiter="\t"
        ):
            queries.append(
                Query(
                    directory / "queries" / row["query"],
                    tracks.get(row["track"]),
                    name,
                    row["condition"],
                )
            )
    return sorted(tracks.values()), queries
