"""Tell an edit from coding noise, with a small network that `tools/train_verifier.py` trains."""

from functools import cache
from pathlib import Path

import numpy as np

from omnipulse.verification.cross_spectra import CrossSpectra
from omnipulse.verification.quality import Degradation
from omnipulse.verification.residuals import CONTEXT_CELLS, compute_features, compute_levels

WEIGHTS_PATH = Path(__file__).with_name("edit_detector.npz")
CHUNK_CELLS = 512
# The worst coding noise of a whole track exceeds that of the excerpts in the training set.
TRAINING_CELLS, DURATION_PENALTY = 64, 0.75


def compute_edit_scores(spectra: CrossSpectra, degradation: Degradation) -> np.ndarray:
    """Score each cell along time. It differs by more than coding noise if its score is positive."""
    levels, scores = compute_levels(spectra, degradation), []
    for start in range(0, levels.shape[1], CHUNK_CELLS):
        margin = min(start, CONTEXT_CELLS)
        chunk = spectra.select_cells(slice(start - margin, start + CHUNK_CELLS + CONTEXT_CELLS))
        features = compute_features(chunk, degradation, levels.max())
        scores.append(_apply_network(features[:, margin : margin + CHUNK_CELLS]).max(axis=-1))
    duration_ratio = max(1, np.count_nonzero(levels.max(axis=0)) / TRAINING_CELLS)
    return np.concatenate(scores) - DURATION_PENALTY * np.log(duration_ratio)


def _apply_network(features: np.ndarray) -> np.ndarray:
    """Apply a multilayer perceptron along the first axis."""
    values = features.reshape(len(features), -1)
    for index, layer in enumerate(_load_layers()):
        values = layer[:, :-1] @ (np.maximum(values, 0) if index else values) + layer[:, -1:]
    return values.reshape(features.shape[1:])


@cache
def _load_layers() -> list[np.ndarray]:
    """Load each layer's weights, whose last column is the bias."""
    with np.load(WEIGHTS_PATH) as arrays:
        return list(arrays.values())
