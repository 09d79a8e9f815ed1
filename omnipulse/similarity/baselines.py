"""Descriptors of the baseline metrics, ``l2`` and ``mfcc``."""

import warnings

import numpy as np
lazy import librosa

from omnipulse.similarity.auditory import LOG_FLOOR, get_auditory_weighting
from omnipulse.similarity.coefficients import Coefficients
from omnipulse.similarity.excerpts import Excerpt

N_MFCC = 20


def flatten_coefficients(coefficients: Coefficients) -> np.ndarray:
    """Flatten the level-normalised log coefficients in time order. Silence maps to zero."""
    weighting = get_auditory_weighting(coefficients.scattering, coefficients.settings.sample_rate)
    steps, _ = weighting.normalize_level(weighting.apply_preemphasis(coefficients.values))
    return np.log1p(steps / LOG_FLOOR).ravel()


def compute_mfcc_statistics(excerpts: list[Excerpt], sample_rate: int) -> np.ndarray:
    """Compute the mean and standard deviation of librosa's MFCCs, shape (2 * N_MFCC,).

    As in the default cloud, the spectra are level-normalised, the logarithm has a floor, and
    frames are weighted by loudness. Otherwise trailing silence would dominate the ranking.
    """
    samples = np.concatenate([excerpt.samples for excerpt in excerpts], dtype=np.float64)
    n_fft = 2 ** round(np.log2(0.032 * sample_rate))
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of very short clips
        power = librosa.feature.melspectrogram(
            y=samples - samples.mean(),
            sr=sample_rate,
            n_fft=n_fft,
            hop_length=n_fft // 2,
            n_mels=40,
            fmin=sample_rate / n_fft,  # above the two bins that a DC offset leaks into
        )
    loudness = np.sqrt(power.mean(axis=0))
    if not loudness.any():
        return np.zeros(2 * N_MFCC, np.float32)
    spectra, weights = np.sqrt(power), loudness / loudness.sum()
    level = spectra.mean(axis=0) @ weights
    mfcc = librosa.feature.mfcc(S=np.log1p(spectra / (LOG_FLOOR * level)), n_mfcc=N_MFCC)
    mean = mfcc @ weights
    deviation = np.sqrt(np.square(mfcc - mean[:, None]) @ weights)
    return np.concatenate([mean, deviation], dtype=np.float32)
