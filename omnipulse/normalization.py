"""Scale vectors to unit length."""

import numpy as np

MIN_NORM = 1e-30


def normalize_rows(vectors: np.ndarray) -> np.ndarray:
    """Scale the last axis to unit length, as float32. A zero vector stays zero."""
    norms = np.sqrt(np.vecdot(vectors, vectors))[..., None]
    return (vectors / norms.clip(min=MIN_NORM)).astype(np.float32, copy=False)
