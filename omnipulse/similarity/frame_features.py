"""The ``frames`` cloud: one point of hand-designed features for each time step.

Times are counted in steps of two scattering frames, 16 ms by default. docs/frames-cloud.md gives
the reason for each feature group.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from omnipulse.similarity.auditory import LOG_FLOOR, AuditoryWeighting, get_auditory_weighting
from omnipulse.similarity.coefficients import Coefficients
from omnipulse.smoothing import get_smoothing_matrix, smooth_frames
from omnipulse.transport.point_cloud import PointCloud

SHORT_SIGMA, LONG_SIGMA = 1.5, 4.0  # steps
DECAY_TIME_CONSTANT = 30  # steps
LOUDNESS_THRESHOLD = 0.04  # Relative to the clip's level. Quieter steps are dropped.
N_NORMALIZED_COEFFICIENTS = 8
LIFTERED_GROUPS = ("cepstrum", "normalized_cepstrum")

# The typical standard deviation of each feature group within a few seconds of a sound effect.
REFERENCE_STDS = {
    "cepstrum": 0.28,
    "delta_cepstrum": 0.025,
    "normalized_cepstrum": 0.19,
    "decay_ratio": 0.64,
    "modulation_depth": 0.36,
    "tonality": 0.13,
    "flatness": 0.14,
    "percussive_harmonic": 0.45,
}
# Each group has one weight for its variation within a clip, and one for its mean over the clip.
# Stored embeddings depend on these values.
FEATURE_WEIGHTS = {
    "cepstrum": (4.44, 0.245),
    "delta_cepstrum": (46.3, 60.7),
    "normalized_cepstrum": (7.24, 0.566),
    "decay_ratio": (4.82, 1.53),
    "modulation_depth": (2.73, 0.601),
    "tonality": (10.1, 2.96),
    "flatness": (6.95, 1.5),
    "percussive_harmonic": (2.59, 1.89),
}


def build_frames_cloud(coefficients: Coefficients) -> PointCloud:
    """Make each step a point, weighted by its loudness, so that silence has no mass."""
    return scale_features(*extract_frame_features(coefficients), FEATURE_WEIGHTS)


def scale_features(
    groups: dict[str, np.ndarray],
    weights: np.ndarray,
    feature_weights: Mapping[str, Sequence[float]],
) -> PointCloud:
    """Weight each feature group. Cepstral means are liftered, as they decay with quefrency."""
    columns = []
    for name, group in groups.items():
        (within, between), mean = feature_weights[name], weights @ group
        lifter = np.arange(1, len(mean) + 1, dtype=np.float32) if name in LIFTERED_GROUPS else 1
        columns.append(within * (group - mean) + between * lifter * mean)
    return PointCloud(np.hstack(columns), weights)


def extract_frame_features(coefficients: Coefficients) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Return the unscaled feature groups, each of shape (n_points, n), and the point weights."""
    weighting = get_auditory_weighting(coefficients.scattering, coefficients.settings.sample_rate)
    first, second = np.split(weighting.apply_preemphasis(coefficients.values), [weighting.n_bands])
    rows = np.vstack([first, weighting.second_order_pooling.T @ second])
    steps, loudness = weighting.normalize_level(rows)
    bands, modulations = np.split(steps, [weighting.n_bands], axis=1)

    spectra = np.log1p(bands / LOG_FLOOR)
    cepstrum = spectra @ weighting.dct_basis
    cepstrum[:, 0] /= 2  # The level varies far more than the spectral shape does.
    spectral_peaks = spectra - _smooth_bands(spectra, 3.0)
    groups = {
        "cepstrum": cepstrum,
        "delta_cepstrum": smooth_frames(cepstrum, LONG_SIGMA, derivative=True)[:, 1:],
        "normalized_cepstrum": _compute_normalized_cepstrum(bands, weighting),
        "decay_ratio": _compute_decay_ratio(loudness),
        "modulation_depth": _compute_modulation_depth(bands, modulations, weighting),
        "tonality": np.sqrt(np.square(spectral_peaks) @ weighting.region_pooling),
        "flatness": _compute_flatness(bands, weighting),
        "percussive_harmonic": _compute_percussive_harmonic(spectra, weighting),
    }

    active = loudness > LOUDNESS_THRESHOLD
    attack_emphasis = np.exp(-0.4 * groups["decay_ratio"][active, 0])
    weights = (loudness[active] - LOUDNESS_THRESHOLD) ** 0.75 * attack_emphasis
    weights /= weights.sum()
    for name, group in groups.items():
        groups[name] = _shrink_variance(group[active], weights, REFERENCE_STDS[name])
    return groups, weights


def _shrink_variance(group: np.ndarray, weights: np.ndarray, reference_std: float) -> np.ndarray:
    """Shrink a group's variance towards the reference, so that a long decay does not dominate."""
    mean = weights @ group
    relative_variance = weights @ np.square(group - mean).sum(axis=1) / reference_std**2
    return mean + (group - mean) * (relative_variance + 0.1) ** -0.3


def _compute_normalized_cepstrum(bands: np.ndarray, weighting: AuditoryWeighting) -> np.ndarray:
    """Compute the cepstrum of each step at its own level, so that a quiet tail contributes."""
    levels = bands @ weighting.band_weights + 0.01
    spectra = np.log1p(bands / (LOG_FLOOR * levels[:, None]))
    return spectra @ weighting.dct_basis[:, :N_NORMALIZED_COEFFICIENTS]


def _compute_decay_ratio(loudness: np.ndarray) -> np.ndarray:
    """Compute the log ratio of recent to current loudness: low in an attack, high in a decay."""
    lags = np.arange(5 * DECAY_TIME_CONSTANT, dtype=np.float32)
    kernel = np.exp(-lags / DECAY_TIME_CONSTANT) / DECAY_TIME_CONSTANT
    recent = np.convolve(loudness, kernel)[: len(loudness)]
    return np.log((recent + 0.01) / (loudness + 0.15))[:, None]


def _compute_modulation_depth(
    bands: np.ndarray, modulations: np.ndarray, weighting: AuditoryWeighting
) -> np.ndarray:
    """Compute the modulation depth at each rate. Pooling first discounts empty bands."""
    depths = np.log(modulations / (bands @ weighting.first_order_pooling + 0.03) + 0.01)
    # Depths are correlated across rates, so scale their common mode to one coordinate's variance.
    n_rates = max(1, depths.shape[1])
    return depths - (1 - n_rates**-0.5) * depths.sum(axis=1, keepdims=True) / n_rates


def _compute_flatness(bands: np.ndarray, weighting: AuditoryWeighting) -> np.ndarray:
    """Compute log spectral flatness: zero for a flat spectrum, and far below zero for a sine."""
    mean_root = np.sqrt(bands) @ weighting.band_weights
    rms = np.sqrt(np.square(bands) @ weighting.band_weights)
    return np.log((mean_root**2 + 1e-4) / (rms + 1e-4))[:, None]


def _compute_percussive_harmonic(spectra: np.ndarray, weighting: AuditoryWeighting) -> np.ndarray:
    """Compute the log energy of the scalogram's percussive and harmonic components."""
    sustained = smooth_frames(spectra, LONG_SIGMA)
    percussive = _smooth_bands(smooth_frames(spectra, SHORT_SIGMA) - sustained, 4.0)
    harmonic = sustained - _smooth_bands(sustained, 1.0)
    powers = (np.square([percussive, harmonic]) @ weighting.band_weights).T
    return 0.5 * np.log(smooth_frames(powers, 2.0) + 1e-3)


def _smooth_bands(spectra: np.ndarray, sigma: float) -> np.ndarray:
    """Smooth along the bands."""
    return spectra @ get_smoothing_matrix(spectra.shape[1], sigma).T
