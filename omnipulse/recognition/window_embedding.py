"""Embed one second of stored or soft bits as a vector, by a linear map trained for retrieval.

The map is linear, so the embedding of soft bits is the expected embedding of the stored ones. Every
fourth coordinate is trained to survive degradation best, and those choose the inverted lists.
"""

import numpy as np

from omnipulse.normalization import normalize_rows
from omnipulse.recognition.binary_fingerprint import unpack_bits
from omnipulse.recognition.models import load_weights

WINDOW_LENGTH = 16  # steps
WINDOW_FRAMES = 2 * WINDOW_LENGTH
MIN_UNMASKED_STEPS = WINDOW_LENGTH // 3


def embed_windows(windows: np.ndarray) -> np.ndarray:
    """Map windows of shape (n, WINDOW_LENGTH, N_BANDS) to vectors, which are not normalised."""
    weights = load_weights("windows")
    terms = (weights["basis"] @ windows).reshape(len(windows), len(weights["projection"]))
    return terms @ weights["projection"]


def split_windows(bits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cut packed bits into windows. Return the indices and bits of those worth indexing."""
    windows = np.pad(bits, ((0, -len(bits) % WINDOW_LENGTH), (0, 0)))
    windows = windows.reshape(-1, WINDOW_LENGTH, bits.shape[1])
    indices = np.flatnonzero(windows.any(axis=2).sum(axis=1) >= MIN_UNMASKED_STEPS)
    return indices, windows[indices]


def embed_stored_windows(windows: np.ndarray) -> np.ndarray:
    """Map packed windows of shape (n, WINDOW_LENGTH, 16) to unit vectors."""
    return normalize_rows(embed_windows(unpack_bits(windows)))
