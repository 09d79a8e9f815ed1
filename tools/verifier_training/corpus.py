"""Write the training audio: versions of each recording, and each version in several formats."""

import subprocess
from pathlib import Path

import numpy as np
import soundfile
import soxr

import omnipulse as op
from datasets.debian_packages import fetch_package_audio
from datasets.splits import TRAINING_MUSIC, TRAINING_VOICES
from tools.verifier_training.edits import Editor

EFFECT_PACKAGES = (
    *("klettres-data", "ktuberling-data", "scratch", "ufoai-sound", "openarena-data"),
    *("wesnoth-1.16-data", "tuxpaint-stamps-default", "scorched3d-data", "endless-sky-data"),
    *("searchandrescue-data", "lincity-ng-data", "0ad-data", "redeclipse-data", "supertux-data"),
)
DRUM_PACKAGES = ("hydrogen-drumkits", "hydrogen-data")
MIN_MUSIC_BYTES = 1_000_000
MIN_DURATION_S, MAX_DURATION_S = 0.06, 6
EDITED_COUNT, RECORDING_COUNT = 1_050, 1_300  # The other recordings have several takes.
MAX_TAKE_S, TAKE_RATE_HZ = 2, 44_100
EDIT_COUNT, FORMATS_PER_VERSION = 3, 2

# A file suffix and ffmpeg's output options. A format that occurs twice is drawn twice as often.
# WMA is left out, because FFmpeg's encoder and decoder lose the attack of a short sound.
FORMATS = (
    *(f".mp3 -b:a {rate}k" for rate in (48, 64, 64, 96, 128, 128, 192, 320)),
    *(f".mp3 -q:a {quality}" for quality in (0, 2, 4, 7)),
    *(f".m4a -b:a {rate}k" for rate in (64, 96, 96, 128, 128, 128, 128, 192, 256)),
    *(f".m4a -aac_coder fast -b:a {rate}k" for rate in (64, 64, 128, 192, 256)),
    *(f".opus -b:a {rate}k" for rate in (24, 32, 32, 48, 64, 64, 96, 96, 128, 192)),
    *(f".ogg -q:a {quality}" for quality in (0, 0, 2, 3, 5, 8)),
    *(".ac3 -b:a 192k", ".mp2 -b:a 192k -ar 48000"),
    *(f".wav -ar {rate}" for rate in (8_000, 16_000, 22_050, 32_000, 44_100, 48_000, 96_000)),
    *(".wav -ar 8000 -ac 1 -c:a pcm_mulaw", ".wav -c:a pcm_u8", ".wav -ac 1"),
    ".wav -ar 44100 -resampler soxr -dither_method triangular",
)

type Versions = list[tuple[str, np.ndarray]]


class Corpus:
    """Draw recordings from the packages that `directory` caches."""

    def __init__(self, directory: Path) -> None:
        def list_files(packages: tuple[str, ...], *, is_music: bool = False) -> list[list[Path]]:
            groups = (fetch_package_audio(package, directory) for package in packages)
            return [
                [path for path in paths if (path.stat().st_size > MIN_MUSIC_BYTES) == is_music]
                for paths in groups
            ]

        self.music = [*paths for paths in list_files(TRAINING_MUSIC, is_music=True)]
        self.drums = [*paths for paths in list_files(DRUM_PACKAGES)]
        self.effects, self.voices = list_files(EFFECT_PACKAGES), list_files(TRAINING_VOICES)

    def write_versions(self, seed: int, directory: Path) -> None:
        """Write VERSION.wav and its copies VERSION.N.SUFFIX. Version 0 is the unedited one."""
        rng = np.random.default_rng(seed)
        draw_versions = self._draw_edits if seed < EDITED_COUNT else self._draw_takes
        versions, rate = draw_versions(rng)
        gain = 10 ** rng.uniform(-1, 0) / max(np.abs(version).max() for _, version in versions)
        inputs, outputs = [], []
        for index, (name, version) in enumerate(versions):
            inputs += ["-i", path := directory / f"{index}-{name}.wav"]
            soundfile.write(path, gain * version, rate, rng.choice(["PCM_16", "PCM_16", "PCM_24"]))
            for copy_index in range(FORMATS_PER_VERSION):
                suffix, *options = _draw_format(rng).split()
                outputs += [
                    "-map",
                    str(index),
                    *options,
                    path.with_suffix(f".{copy_index}{suffix}"),
                ]
        subprocess.run(["ffmpeg", "-nostdin", "-v", "error", *inputs, *outputs], check=True)

    def _draw_edits(self, rng: np.random.Generator) -> tuple[Versions, int]:
        samples, rate = self._draw_recording(rng)
        overdub_paths = [self.music, self.drums, *self.voices[:2], *self.effects[:3]]
        overdub, overdub_rate = _read_excerpt(rng.choice(overdub_paths[rng.integers(7)]), rng)
        editor = Editor(samples, rate, op.load(overdub, rate=rate, sample_rate=overdub_rate), rng)
        return [("original", samples), *(editor.draw_version() for _ in range(EDIT_COUNT))], rate

    def _draw_takes(self, rng: np.random.Generator) -> tuple[Versions, int]:
        """Draw files that are adjacent by name, which are mostly hits on one drum."""
        start, versions = rng.integers(len(self.drums) - EDIT_COUNT), []
        for path in self.drums[start : start + EDIT_COUNT + 1]:
            samples, rate = soundfile.read(path, always_2d=True)
            samples = samples[: MAX_TAKE_S * rate, :2] / (np.abs(samples).max() or 1)
            versions.append(("take", soxr.resample(samples, rate, TAKE_RATE_HZ)))
        return [versions.pop(rng.integers(len(versions))), *versions], TAKE_RATE_HZ

    def _draw_recording(self, rng: np.random.Generator) -> tuple[np.ndarray, int]:
        effects, voices = (each[rng.integers(len(each))] for each in (self.effects, self.voices))
        category = rng.choice(4, p=(0.42, 0.28, 0.28, 0.02))
        paths = (self.music, self.drums, effects, voices)[category]
        samples, rate = _read_excerpt(rng.choice(paths), rng)
        if paths is self.music:  # A higher speed fills the band that its own encoder has removed.
            speed, output_rate = rng.uniform(0.95, 1.3), int(rng.choice([44_100, 44_100, 48_000]))
            return soxr.resample(samples, speed * rate, output_rate), output_rate
        if samples.shape[1] == 1 and rng.random() < 0.3:
            samples = samples * [1, rng.choice([1, rng.uniform(0.3, 1)])]
        return samples, rate


def _read_excerpt(path: Path, rng: np.random.Generator) -> tuple[np.ndarray, int]:
    """Read the start, the end or a random part of a file, which must be long enough and audible."""
    with soundfile.SoundFile(path) as file:
        length = MAX_DURATION_S * file.samplerate
        file.seek(round(np.clip(rng.uniform(-0.1, 1.1), 0, 1) * max(0, file.frames - length)))
        samples = file.read(length, always_2d=True)[:, :2]
    if len(samples) < MIN_DURATION_S * file.samplerate or not samples.any():
        raise ValueError(f"{path}: too short or silent")
    return samples, file.samplerate


def _draw_format(rng: np.random.Generator) -> str:
    options = str(rng.choice(FORMATS))
    if rng.random() < 0.3:
        options += f" -af volume={rng.uniform(-15, 0):.1f}dB,adelay={rng.integers(200)}:all=1"
    if rng.random() < 0.08:
        options += " -ac 1"
    if rng.random() < 0.12 and options.startswith((".mp3", ".m4a", ".ogg")):
        options += f" -ar {rng.choice([22_050, 44_100, 48_000])}"
    return options
