"""Long recordings of ambience with labelled clips mixed in at known times."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.random import Generator

import omnipulse as op
from datasets.degradations import SAMPLE_RATE_HZ, compute_rms

GAP_RANGE_S = (2.0, 10.0)  # ambience alone, between two clips
AMBIENCE_RMS = 0.01
ENVELOPE_SAMPLES = 320
AUDIBLE_RANGE_DB = 30.0  # An event lasts while its envelope is this close to its peak.


@dataclass(frozen=True)
class PlantedEvent:
    """The label of a clip, and the interval of the recording in which it is audible."""

    label: str
    start_s: float
    end_s: float


def find_audible_interval(samples: np.ndarray) -> slice:
    """Return the samples from the first to the last frame within AUDIBLE_RANGE_DB of the peak."""
    energies = np.add.reduceat(np.square(samples), np.arange(0, len(samples), ENVELOPE_SAMPLES))
    frames = np.flatnonzero(energies >= energies.max() * 10 ** (-AUDIBLE_RANGE_DB / 10))
    return slice(frames[0] * ENVELOPE_SAMPLES, (frames[-1] + 1) * ENVELOPE_SAMPLES)


def plant_events(
    clip_labels: Mapping[Path, str],
    ambience_path: Path,
    snr_range_db: Sequence[float],
    rng: Generator,
) -> tuple[np.ndarray, list[PlantedEvent]]:
    """Mix clips into looped ambience, in random order, with random gaps and levels.

    The signal-to-noise ratio compares a clip's audible interval with the whole ambience file.
    Returns the samples at SAMPLE_RATE_HZ, and the events in time order.
    """
    paths = list(clip_labels)
    parts, events = [np.zeros(round(GAP_RANGE_S[1] * SAMPLE_RATE_HZ), np.float32)], []
    for index in rng.permutation(len(paths)):
        clip = op.load(paths[index], rate=SAMPLE_RATE_HZ)
        audible, offset = find_audible_interval(clip), sum(map(len, parts))
        start_s, end_s = ((offset + k) / SAMPLE_RATE_HZ for k in (audible.start, audible.stop))
        events.append(PlantedEvent(clip_labels[paths[index]], start_s, end_s))
        target_rms = AMBIENCE_RMS * 10 ** (rng.uniform(*snr_range_db) / 20)
        gap = np.zeros(round(rng.uniform(*GAP_RANGE_S) * SAMPLE_RATE_HZ), np.float32)
        parts += [clip * (target_rms / compute_rms(clip[audible])), gap]
    foreground = np.concatenate(parts, dtype=np.float32)
    ambience = op.load(ambience_path, rate=SAMPLE_RATE_HZ)
    background = np.resize(ambience * (AMBIENCE_RMS / compute_rms(ambience)), len(foreground))
    return foreground + background, events
