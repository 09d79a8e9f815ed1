"""Audible modifications of a stereo recording, after which it is no longer a copy."""

from collections.abc import Callable

import numpy as np
from scipy import signal

SAMPLE_RATE_HZ = 44_100

# Maps samples of shape (n, 2), and one second of speech with a deviation of 1, to new samples.
type Modification = Callable[[np.ndarray, np.ndarray], np.ndarray]


def mix_in(samples: np.ndarray, sound: np.ndarray, level_db: float, pan=(1, 1)) -> np.ndarray:
    """Add `sound`, of deviation 1, in the middle of `samples` and at `level_db` relative to it."""
    mixture, start = samples.copy(), (len(samples) - len(sound)) // 2
    region = mixture[start : start + len(sound)]
    region += np.outer(sound, pan) * region.std() * 10 ** (level_db / 20)
    return mixture


def replace_word(samples: np.ndarray, edit: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Apply `edit` to 0.3 s in the middle of `samples`."""
    edited, start = samples.copy(), len(samples) // 2
    word = slice(start, start + round(0.3 * SAMPLE_RATE_HZ))
    edited[word] = edit(samples[word])
    return edited


def apply_filter(samples: np.ndarray, order: int, cutoff_hz: float, kind: str) -> np.ndarray:
    """Apply a Butterworth filter along the first axis."""
    sections = signal.butter(order, cutoff_hz, kind, fs=SAMPLE_RATE_HZ, output="sos")
    return signal.sosfilt(sections, samples, axis=0)


def add_hi_hats(samples: np.ndarray, _: np.ndarray) -> np.ndarray:
    """Add decaying noise above 4.5 kHz four times a second, at -15 dB."""
    decay = np.exp(-30 * (np.arange(len(samples)) / SAMPLE_RATE_HZ % 0.25))
    noise = np.random.default_rng(0).normal(size=len(samples))
    hats = apply_filter(noise * decay, 8, 4_500, "highpass")
    return mix_in(samples, hats / hats.std(), -15)


def add_reverberation(samples: np.ndarray, _: np.ndarray) -> np.ndarray:
    """Add a reverberant tail of 1 s, 6 dB below the direct sound."""
    response = np.random.default_rng(0).normal(size=SAMPLE_RATE_HZ)
    response *= np.logspace(0, -3, SAMPLE_RATE_HZ)
    response *= 0.5 / np.linalg.norm(response)
    return samples + signal.fftconvolve(samples, response[:, None], axes=0)[: len(samples)]


NEAR_MISSES: dict[str, Modification] = {
    "word": lambda samples, speech: mix_in(samples, speech, -10),
    "narration": lambda samples, speech: mix_in(samples, np.tile(speech, 10), -10),
    "side-voice": lambda samples, speech: mix_in(samples, np.tile(speech, 3), -10, pan=(1, -1)),
    "muted-word": lambda samples, _: replace_word(samples, np.zeros_like),
    "reversed-word": lambda samples, _: replace_word(samples, np.flipud),
    "hi-hats": add_hi_hats,
    "swapped": lambda samples, _: samples[:, ::-1],
    "truncated": lambda samples, _: samples[:-SAMPLE_RATE_HZ],
    "bass-boost": lambda samples, _: samples + apply_filter(samples, 1, 200, "lowpass"),
    "clipped": lambda samples, _: samples.clip(-1.5 * samples.std(), 1.5 * samples.std()),
    "reverberant": add_reverberation,
    "faster": lambda samples, _: signal.resample_poly(samples, 1000, 1001),
}
