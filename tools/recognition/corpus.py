"""Pack the training audio into a few small files, which any machine with PyTorch can read.

Each source becomes one Opus file of equally long, equally loud segments.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import av
import numpy as np
import soundfile
from scipy import signal

from datasets.debian_packages import fetch_package_audio, fetch_speech_prompts
from datasets.splits import TRAINING_MUSIC, TRAINING_VOICES, split_recordings
from omnipulse.recognition.binary_fingerprint import build_scattering

RATE = 8_000  # The highest band is at 3,827 Hz.
SEGMENT_SAMPLES = 15 * RATE
SEGMENT_RMS = 0.04
BIT_RATE = 14_000
ROOM_SAMPLES = 12_000
FFT_SAMPLES = 1 << 16  # the length of a training example
MIN_TRACK_S, SEGMENTS_PER_TRACK = 45, 4
WORD_PACKAGES = ("tuxpaint-stamps-default", "ktuberling-data", "klettres-data")
EFFECT_PACKAGES = (
    *("scratch", "ufoai-sound", "lincity-ng-data", "scorched3d-data", "searchandrescue-data"),
    *("wesnoth-1.16-data", "openarena-data", "enigma-data", "endless-sky-data", "boswars-data"),
    *("widelands-data", "0ad-data", "supertuxkart-data", "hydrogen-drumkits"),
)


def read_mono(path: Path, start_s: float = 0, duration_s: float = 90) -> np.ndarray:
    """Read part of a file at `RATE`."""
    with soundfile.SoundFile(path) as file:
        file.seek(round(start_s * file.samplerate))
        samples = file.read(round(duration_s * file.samplerate), "float32", always_2d=True)
    return signal.resample_poly(samples.mean(axis=1), RATE, file.samplerate)


def get_duration_s(path: Path) -> float:
    """Return 0 for a file that libsndfile cannot read."""
    try:
        return soundfile.info(path).duration
    except soundfile.LibsndfileError:
        return 0


def iter_music_segments(paths: Iterable[Path]) -> Iterator[np.ndarray]:
    """Yield evenly spaced segments of each track."""
    for path in paths:
        if (duration_s := get_duration_s(path)) >= MIN_TRACK_S:
            for start_s in np.linspace(0, duration_s - 24, SEGMENTS_PER_TRACK):
                yield read_mono(path, start_s, 16)[:SEGMENT_SAMPLES]


def iter_joined_segments(paths: Sequence[Path], rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Yield segments of short files that are adjacent in `paths`, so mostly of one speaker."""
    for first in rng.permutation(len(paths)):
        samples = np.empty(0, np.float32)
        for path in paths[first:]:
            if 0.05 < get_duration_s(path) < MIN_TRACK_S:
                sound = read_mono(path, 0, 5)
                samples = np.concatenate([samples, sound / (np.abs(sound).max() + 1e-6)])
            if len(samples) >= SEGMENT_SAMPLES:
                yield samples[:SEGMENT_SAMPLES]
                break


def iter_ambience_segments(paths: Iterable[Path]) -> Iterator[np.ndarray]:
    """Yield consecutive segments of each recording."""
    for samples in map(read_mono, paths):
        count = max(1, len(samples) // SEGMENT_SAMPLES)
        yield from np.resize(samples, (count, SEGMENT_SAMPLES))


def write_segments(path: Path, segments: Iterable[np.ndarray]) -> None:
    """Encode the non-silent segments with Opus's transform codec, which suits any sound."""
    options = {"application": "lowdelay", "compression_level": "5"}
    with av.open(path, "w") as container:
        stream = container.add_stream("libopus", RATE, options, layout="mono", bit_rate=BIT_RATE)
        for segment in segments:
            if segment.std() > 1e-4:
                samples = np.float32([segment * SEGMENT_RMS / segment.std()])
                frame = av.AudioFrame.from_ndarray(samples, "flt", "mono")
                frame.sample_rate = RATE
                container.mux(stream.encode(frame))
        container.mux(stream.encode(None))


def build_corpus(work: Path, rooms: Path, ambience: Path, seed: int) -> None:
    """Write the sources, the room responses and the filter bank to ``work/corpus``."""
    rng, corpus = np.random.default_rng(seed), work / "corpus"
    corpus.mkdir(parents=True, exist_ok=True)

    def list_files(packages: Iterable[str]) -> list[Path]:
        return [*fetch_package_audio(package, work) for package in packages]

    prompts = [*fetch_speech_prompts(package, work) for package in TRAINING_VOICES]
    words = sorted(list_files(WORD_PACKAGES), key=lambda path: path.stem.partition("_desc")[2])
    speech = [islice(iter_joined_segments(paths, rng), 140) for paths in (prompts, words)]
    sources = {
        "music": iter_music_segments(list_files(TRAINING_MUSIC)),
        "speech": (*segments for segments in speech),
        "effects": islice(iter_joined_segments(list_files(EFFECT_PACKAGES), rng), 200),
        "ambience": iter_ambience_segments(split_recordings(ambience).training),
    }
    for name, segments in sources.items():
        write_segments(corpus / f"{name}.opus", segments)

    responses = [read_mono(path)[:ROOM_SAMPLES] for path in split_recordings(rooms).training]
    frequencies = np.arange(FFT_SAMPLES // 2) / FFT_SAMPLES
    filters = [
        morlet.evaluate_response(frequencies) for morlet in build_scattering(RATE)._bank.first_order
    ]
    np.savez_compressed(
        corpus / "arrays.npz",
        rooms=np.float16(
            [np.pad(x / np.abs(x).max(), (0, ROOM_SAMPLES - len(x))) for x in responses]
        ),
        filters=np.float16(filters),
    )
