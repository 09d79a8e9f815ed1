"""Build the realistic tier: a small loudspeaker in a measured room, recorded by a phone.

    python -m datasets.realistic DIRECTORY ROOMS AMBIENCE EFFECTS [--per-cell 60]

ROOMS, AMBIENCE and EFFECTS are directories of impulse responses, recordings of places, and sound
events. This uses the rooms, ambience, voice and interfering music that training does not.
"""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
from numpy.random import Generator
from scipy import signal

from datasets.debian_packages import fetch_package_audio
from datasets.degradations import SAMPLE_RATE_HZ, Degradation, mix_at_snr, sample_speech
from datasets.identification import Tier, build_identification_set
from datasets.splits import OTHER_MUSIC, split_recordings

SNR_RANGE_DB = (-8, 6)
MIN_MUSIC_BYTES = 500_000

type Interference = Callable[[int, Generator, Sequence[Path]], np.ndarray]


def sample_excerpt(paths: Sequence[Path], n_samples: int, rng: Generator) -> np.ndarray:
    """Draw a non-silent excerpt of at most `n_samples` from one of `paths`."""
    while True:
        with soundfile.SoundFile(paths[rng.integers(len(paths))]) as file:
            n_frames = n_samples * file.samplerate // SAMPLE_RATE_HZ
            file.seek(int(rng.integers(max(1, file.frames - n_frames - file.samplerate))))
            samples = file.read(n_frames, always_2d=True).mean(axis=1)
        if len(samples) and samples.std() > 1e-4:
            return signal.resample_poly(samples / samples.std(), SAMPLE_RATE_HZ, file.samplerate)


def sample_sequence(paths: Sequence[Path], n_samples: int, rng: Generator) -> np.ndarray:
    """Concatenate excerpts of `paths` to `n_samples`."""
    samples = np.empty(0)
    while len(samples) < n_samples:
        samples = np.concatenate([samples, sample_excerpt(paths, n_samples + 64, rng)])
    return samples[:n_samples]


@dataclass(frozen=True)
class Scenes:
    """The files from which acoustic scenes are drawn."""

    rooms: Sequence[Path]
    ambience: Sequence[Path]
    effects: Sequence[Path]
    music: Sequence[Path]

    def build_tier(self) -> Tier:
        """Create one condition for each kind of interference."""
        sources: dict[str, Interference] = {
            "ambience": lambda n, rng, _: sample_sequence(self.ambience, n, rng),
            "effects": lambda n, rng, _: sample_sequence(self.effects, n, rng),
            "music": lambda n, rng, _: sample_sequence(self.music, n, rng),
            "talk": lambda n, rng, speech: sum(sample_speech(n, rng, speech) for _ in range(2)),
        }
        return Tier((2, 5, 10), {name: self._make_scene(each) for name, each in sources.items()})

    def _make_scene(self, sample_interference: Interference) -> Degradation:
        def record_scene(samples: np.ndarray, rng: Generator, speech: Sequence[Path]) -> np.ndarray:
            band_hz = rng.uniform(200, 700), rng.uniform(3_000, 7_000)
            speaker = signal.butter(3, band_hz, "bandpass", fs=SAMPLE_RATE_HZ, output="sos")
            played = self._apply_room(signal.sosfilt(speaker, samples), rng)
            interference = self._apply_room(sample_interference(len(samples), rng, speech), rng)
            recorded = mix_at_snr(played, interference, rng.uniform(*SNR_RANGE_DB))
            recorded = mix_at_snr(recorded, sample_sequence(self.ambience, len(samples), rng), 12)
            return apply_gain_control(recorded)

        return record_scene

    def _apply_room(self, samples: np.ndarray, rng: Generator) -> np.ndarray:
        """Convolve with a measured response, whose direct path is attenuated as by distance."""
        response = sample_excerpt(self.rooms, 2 * SAMPLE_RATE_HZ, rng)
        peak = int(np.abs(response).argmax())
        response[: peak + 48] *= rng.uniform(0.2, 1)
        return signal.fftconvolve(samples, response)[peak : peak + len(samples)]


def apply_gain_control(samples: np.ndarray) -> np.ndarray:
    """Compress the level by 3 to 1, with a time constant of 125 ms."""
    mean_power = np.mean(samples**2)
    power = signal.lfilter([0.0005], [1, -0.9995], samples**2, zi=[mean_power])[0]
    return samples * (power + 0.01 * mean_power) ** (-1 / 3)


def list_music(packages: Sequence[str], directory: Path) -> list[Path]:
    """List the files of `packages` that are long enough to be music."""
    paths = (*fetch_package_audio(package, directory) for package in packages)
    return [p for p in paths if p.suffix == ".ogg" and p.stat().st_size > MIN_MUSIC_BYTES]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for name in "directory", "rooms", "ambience", "effects":
        parser.add_argument(name, type=Path)
    parser.add_argument("--per-cell", type=int, default=60)
    args = parser.parse_args()
    scenes = Scenes(
        split_recordings(args.rooms).held_out,
        split_recordings(args.ambience).held_out,
        sorted(args.effects.iterdir()),
        list_music(OTHER_MUSIC, args.directory),
    )
    build_identification_set(args.directory, scenes.build_tier(), args.per_cell)
