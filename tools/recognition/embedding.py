"""Fit the window embedding by canonical correlation between soft bits and the clean bits."""

from pathlib import Path

import numpy as np
from scipy import fft, linalg

from omnipulse.normalization import normalize_rows
from omnipulse.recognition.alignment import undo_pitch_shift
from omnipulse.recognition.binary_fingerprint import N_BANDS
from omnipulse.recognition.candidates import HOP_FRAMES
from omnipulse.recognition.window_embedding import WINDOW_LENGTH
from tools.recognition.quantizers import SUBVECTOR_DIMENSION

N_TERMS, DIMENSION = 7, 512  # cosines in time, and coordinates of the embedding
WARP_PROBABILITY, MAX_TEMPO_ERROR = 0.6, 0.15
SMOOTHING_RADIUS_BANDS = 8


def average_along_bands(covariance: np.ndarray) -> np.ndarray:
    """Symmetrise, and average over transpositions, under which music has the same statistics."""
    radius = SMOOTHING_RADIUS_BANDS
    blocks = (covariance + covariance.T).reshape(N_TERMS, N_BANDS, N_TERMS, N_BANDS)
    padded = np.pad(blocks, [(0, 0), (radius, radius)] * 2)
    ones = np.pad(np.ones((N_BANDS, N_BANDS)), radius)
    shifts = [slice(shift, shift + N_BANDS) for shift in range(2 * radius + 1)]
    means = sum(padded[:, s, :, s] for s in shifts) / sum(ones[s, s] for s in shifts)[:, None]
    return means.reshape(covariance.shape)


def fit_embedding(examples_path: Path, seed: int) -> dict[str, np.ndarray]:
    """Return the arrays of windows.npz. Queries get the errors that the search's grid leaves."""
    rng, examples = np.random.default_rng(seed), np.load(examples_path)
    basis = fft.dct(np.eye(WINDOW_LENGTH, dtype=np.float32), norm="ortho", axis=0)[1 : N_TERMS + 1]
    lags, queries, keys = np.arange(-WINDOW_LENGTH, WINDOW_LENGTH, 2), [], []
    for soft_bits, bits in zip(examples["soft_bits"], examples["bits"], strict=True):
        centres = np.arange(24, len(bits) - 24, 12)[:, None]
        shift, tempo_error = (
            rng.uniform(-1, 1, 2) * (0.5, MAX_TEMPO_ERROR) * (rng.random() < WARP_PROBABILITY)
        )
        frames = (
            centres + lags * (1 + tempo_error) + HOP_FRAMES * rng.uniform(-0.5, 0.5, centres.shape)
        )
        windows = undo_pitch_shift(np.float32(soft_bits), shift)[np.rint(frames).astype(int)]
        queries.append(normalize_rows((basis @ windows).reshape(len(centres), -1)))
        keys.append((basis @ bits[centres + lags]).reshape(len(centres), -1))
    query_matrix, key_matrix = np.concatenate(queries), np.concatenate(keys)
    cross, auto = (average_along_bands(m.T @ key_matrix) for m in (query_matrix, key_matrix))
    axes = linalg.eigh(cross, auto / auto.diagonal().mean() + np.eye(len(auto)))[1][:, ::-1]
    # Interleaving gives every subvector equally strong axes, with the strongest first.
    order = np.arange(DIMENSION).reshape(SUBVECTOR_DIMENSION, -1).T.ravel()
    return {"basis": basis, "projection": axes[:, order].astype(np.float16)}
