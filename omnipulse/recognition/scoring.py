"""Estimate the log-odds that a query is the track that it is aligned with.

The z-score alone is a poor test: it grows with the query's length, and is high for two pieces that
share a drum loop. A trained logistic model therefore also weighs whether the correlation is as
strong as the soft bits predicted, and how evenly it is spread. It sees one query and one track, and
nothing of the rest of the catalogue.
"""

import math

import numpy as np

from omnipulse.recognition.alignment import Alignment, MatchStatistics
from omnipulse.recognition.models import load_weights

MIN_STEPS = 12  # Over less than 0.8 s, any two drum hits correlate.
MIN_Z_SCORE = 7
MIN_SHIFT_BANDS, MIN_TEMPO_DEVIATION = 0.3, 0.015  # A smaller estimate is noise.
VARIANCE_FLOOR = 0.2
SCORE_SCALE = 16  # in log-odds; wide enough that strong matches still differ


def has_minimum_support(statistics: MatchStatistics) -> bool:
    """Test whether there is enough correlation to score at all."""
    return statistics.n_steps >= MIN_STEPS and statistics.z_score >= MIN_Z_SCORE


def extract_score_features(statistics: MatchStatistics, alignment: Alignment) -> np.ndarray:
    """List the inputs of the logistic model."""
    positive = statistics.z_score, statistics.relative_correlation, statistics.n_steps
    logs = map(math.log, (*positive, statistics.z_score_variance + VARIANCE_FLOOR))
    is_shifted = abs(alignment.shift) > MIN_SHIFT_BANDS
    return np.array([*logs, is_shifted, abs(alignment.tempo - 1) > MIN_TEMPO_DEVIATION])


def compute_log_odds(statistics: MatchStatistics, alignment: Alignment) -> float:
    """Apply the model. Zero is the threshold of a match."""
    if not has_minimum_support(statistics):
        return -math.inf
    model = load_weights("scoring")
    return float(extract_score_features(statistics, alignment) @ model["weights"] + model["bias"])


def convert_to_score(log_odds: float) -> float:
    """Map log-odds to the range 0 to 1."""
    return round(1 / (1 + math.exp(-4 * log_odds / SCORE_SCALE)), 3)
