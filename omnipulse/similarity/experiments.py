"""The silence/sine/noise experiment, and two in which flattened L2 saturates."""

from dataclasses import dataclass, replace

import numpy as np

from omnipulse.settings import Settings
from omnipulse.similarity.fingerprints import load_or_compute_fingerprint
from omnipulse.similarity.ranking import compare

RATE = 8_000
FIVE_SIGNALS = Settings(
    sample_rate=RATE, J=8, Q=1, T=32, order=2, cloud="coefficients", p=1, quantiles=None
)
ENERGY_SETTINGS = Settings(
    sample_rate=RATE, J=7, Q=8, T=128, order=1, cloud="energy", slices=256, p=1, quantiles=None
)
# From the blog post "L2 Distance was Giving Me Wrong Answers".
PUBLISHED = {
    "silence": 0.0,
    "sine-low": 0.001942,
    "sine-high": 0.002710,
    "sine-mid": 0.008654,
    "noise": 0.026856,
}


@dataclass(frozen=True)
class Table:
    """Distances from one signal to several, by name: SW, and L2 between raw coefficients."""

    sw: dict[str, float]
    l2: dict[str, float]


@dataclass(frozen=True)
class Experiment:
    """Distances from silence, from a burst to later ones, and from a tone to higher ones."""

    silence: Table
    shift: Table  # keyed by delay in samples
    pitch: Table  # keyed by interval in semitones


def five_signals() -> dict[str, np.ndarray]:
    """Synthesise the five signals of the blog post, 344 samples each."""
    n = np.arange(344)
    return {
        "silence": np.zeros(len(n)),
        "sine-low": np.sin(0.01 * n),
        "sine-high": np.sin(1.0 * n),
        "sine-mid": np.sin(0.1 * n),
        "noise": np.random.default_rng(42).normal(size=len(n)),
    }


def experiment(*, engine: str = "fast") -> Experiment:
    """Run the three experiments through `compare`.

    Examples
    --------
    >>> distances = experiment().silence.sw
    >>> sorted(distances, key=distances.get)
    ['silence', 'sine-low', 'sine-high', 'sine-mid', 'noise']
    """
    n = np.arange(8_192)

    def make_burst(delay: int) -> np.ndarray:
        return np.exp(-0.5 * ((n - 1_500 - delay) / 150) ** 2) * np.sin(2 * np.pi * n / 8)

    def make_tone(semitones: int) -> np.ndarray:
        return np.hanning(len(n)) * np.sin(2 * np.pi * 330 * 2 ** (semitones / 12) * n / RATE)

    five_settings, energy_settings = (
        replace(FIVE_SIGNALS, engine=engine),
        replace(ENERGY_SETTINGS, engine=engine),
    )
    signals = five_signals()
    return Experiment(
        _measure_distances(signals["silence"], signals, five_settings),
        _measure_distances(
            make_burst(0),
            {str(k): make_burst(k) for k in (250, 500, 1000, 2000, 4000)},
            energy_settings,
        ),
        _measure_distances(
            make_tone(0), {str(k): make_tone(k) for k in (1, 3, 6, 12, 24, 36)}, energy_settings
        ),
    )


def _measure_distances(
    origin: np.ndarray, others: dict[str, np.ndarray], settings: Settings
) -> Table:
    reference = load_or_compute_fingerprint(origin, settings, sample_rate=RATE)
    table = Table({}, {})
    for name, signal in others.items():
        candidate = load_or_compute_fingerprint(signal, settings, sample_rate=RATE)
        table.sw[name] = compare(reference, candidate)
        table.l2[name] = float(
            np.linalg.norm(reference.coefficients.values - candidate.coefficients.values)
        )
    return table
