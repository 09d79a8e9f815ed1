"""Learn a metric and a calibrated open-set classifier from labelled embeddings."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax
from sklearn.kernel_approximation import Nystroem
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.model_selection import PredefinedSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import normalize
from sklearn.utils import gen_batches
from sklearn.utils.extmath import randomized_svd

MAX_WHITENED_DIRECTIONS = 128
SHRINKAGE = 0.008  # Added to each direction's variance, as a fraction of the within-class total.
KERNEL_GAMMA = 1.0  # For unit vectors: orthogonal ones have a kernel value of exp(-2).
RIDGE_PENALTY = 0.2
MAX_EXACT_EXAMPLES = 5_000  # Exact kernel ridge regression takes cubic time.
N_NYSTROEM_COMPONENTS = 2_000
N_FOLDS = 5
FALSE_REJECTION_RATE = 0.05
MAX_UNKNOWN_SCORE = 0.5  # Halfway between the regression targets of members and non-members.
PRIOR_LOGIT_SCALE = 12.0  # A log-normal prior, without which separable examples give infinity.
PRIOR_LOG_STD = 0.5
BATCH_ROWS = 4_096


class ClassScorer:
    """Scores that estimate membership in each class: about 1 for members, and 0 far from all.

    Within-class covariance normalisation shrinks the directions in which examples of one class
    differ. Kernel ridge regression then maps the normalised unit vectors to one-hot targets.

    Parameters
    ----------
    embeddings : ndarray of float32, shape (n_examples, dim)
    labels : ndarray of int, shape (n_examples,)
        Class indices from 0, each of which occurs.
    """

    def __init__(self, embeddings: np.ndarray, labels: np.ndarray) -> None:
        targets = np.eye(labels.max() + 1, dtype=np.float32)[labels]
        class_means = targets.T @ embeddings / targets.sum(axis=0)[:, None]
        residuals = embeddings - class_means[labels]
        n_directions = min(MAX_WHITENED_DIRECTIONS, *residuals.shape)
        _, singular_values, self._directions = randomized_svd(
            residuals, n_directions, n_iter=2, random_state=0
        )
        floor = SHRINKAGE * np.vdot(residuals, residuals) + np.finfo(np.float32).tiny
        self._attenuations = 1 - np.sqrt(floor / (floor + singular_values**2))
        self._mean = embeddings.mean(axis=0)
        self._regressor = _build_regressor(len(labels)).fit(
            self._project_embeddings(embeddings), targets
        )

    def compute_scores(self, embeddings: np.ndarray) -> np.ndarray:
        """Return the scores of each row, shape (n_sounds, n_classes)."""
        batches = (embeddings[rows] for rows in gen_batches(len(embeddings), BATCH_ROWS))
        return np.concatenate(
            [self._regressor.predict(self._project_embeddings(each)) for each in batches]
        )

    def _project_embeddings(self, embeddings: np.ndarray) -> np.ndarray:
        centred = embeddings - self._mean
        removed = (centred @ self._directions.T * self._attenuations) @ self._directions
        return normalize(centred - removed)


def _build_regressor(n_examples: int) -> Any:
    if n_examples <= MAX_EXACT_EXAMPLES:
        return KernelRidge(RIDGE_PENALTY, kernel="rbf", gamma=KERNEL_GAMMA)
    return make_pipeline(
        Nystroem(gamma=KERNEL_GAMMA, n_components=N_NYSTROEM_COMPONENTS, random_state=0),
        Ridge(RIDGE_PENALTY, fit_intercept=False),
    )


def cross_validate_scores(embeddings: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Score each example with a `ClassScorer` that was fitted without it."""
    # Each class is split into contiguous runs, because takes of one recording usually have adjacent
    # names, and would inflate the accuracy if they were in different folds. StratifiedKFold does
    # the same, but requires N_FOLDS examples of every class.
    folds = np.empty(len(labels), int)
    for label, size in enumerate(np.bincount(labels)):
        folds[labels == label] = (np.arange(size) * N_FOLDS // size + label) % N_FOLDS
    scores = np.empty((len(labels), labels.max() + 1))
    for train, test in PredefinedSplit(folds).split():
        scores[test] = ClassScorer(embeddings[train], labels[train]).compute_scores(
            embeddings[test]
        )
    return scores


@dataclass(frozen=True)
class Calibration:
    """Temperature scaling of class scores, with a constant score for "none of these classes"."""

    logit_scale: float
    unknown_score: float

    @classmethod
    def from_scores(cls, scores: np.ndarray, labels: np.ndarray) -> Self:
        """Fit to cross-validated `scores`, shape (n_examples, n_classes), and their true labels."""
        quantile = float(np.quantile(scores.max(axis=1), FALSE_REJECTION_RATE))
        unknown_score = min(quantile, MAX_UNKNOWN_SCORE)

        def compute_loss(log_ratio: float) -> float:
            calibration = cls(PRIOR_LOGIT_SCALE * np.exp(log_ratio), unknown_score)
            log_probabilities = calibration.compute_log_probabilities(scores)
            log_likelihood = log_probabilities[np.arange(len(labels)), labels].sum()
            return (log_ratio / PRIOR_LOG_STD) ** 2 / 2 - log_likelihood

        return cls(PRIOR_LOGIT_SCALE * np.exp(minimize_scalar(compute_loss).x), unknown_score)

    def compute_log_probabilities(self, scores: np.ndarray) -> np.ndarray:
        """Return log P(class) for each of `scores`. The remaining probability is P(unknown)."""
        extended = np.column_stack([scores, np.full(len(scores), self.unknown_score)])
        return log_softmax(self.logit_scale * extended, axis=1)[:, :-1]
