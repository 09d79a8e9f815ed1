"""The linear map that makes the encoder's points less sensitive to background noise.

tools/fit_segment_whitening.py fits it for one set of encoder weights.
"""

import hashlib
from functools import cache

import numpy as np

from omnipulse.similarity.encoder import POINT_DIM, WEIGHTS_PATH

WHITENING_PATH = WEIGHTS_PATH.with_name("segment_whitening.npz")


@cache
def load_whitening() -> dict[str, np.ndarray]:
    """Load ``mean``, ``matrix`` and the ``encoder_digest`` of the weights that they belong to."""
    with np.load(WHITENING_PATH, allow_pickle=False) as stored:
        return dict(stored)


def compute_encoder_digest() -> str:
    """Return the SHA-256 digest of the encoder's weights file."""
    return hashlib.sha256(WEIGHTS_PATH.read_bytes()).hexdigest()


def whiten_points(points: np.ndarray) -> np.ndarray:
    """Whiten the first POINT_DIM coordinates of each point, and keep any others."""
    whitening = load_whitening()
    whitened = (points[:, :POINT_DIM] - whitening["mean"]) @ whitening["matrix"]
    return np.hstack([whitened, points[:, POINT_DIM:]])
