"""Fit the match scorer to the candidates that the search really returns."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression

from omnipulse.recognition.identification import ClipReader
from omnipulse.recognition.matcher import Matcher, VerifiedCandidate
from omnipulse.recognition.scoring import extract_score_features, has_minimum_support
from omnipulse.recognition.search_plan import IDENTIFICATION_PASSES
from omnipulse.recognition.window_embedding import WINDOW_LENGTH
from omnipulse.recognition.window_index import WindowIndex
from tools.recognition.query_sets import Query

FALSE_POSITIVE_RATE = 0.007
MUSIC_TIERS = "standard", "hard", "realistic", "varied"
CATALOGUE_INTERFERENCE = "music", "effects"  # conditions that mix in audio of other tracks
RELATED_Z_SCORE, RELATED_CORRELATION = 20, 0.5


class Example(NamedTuple):
    """A verified candidate for the query at `query_index`, whose own track is `true_track_id`."""

    query_index: int
    true_track_id: int
    candidate: VerifiedCandidate

    @property
    def is_correct(self) -> bool:
        return self.candidate.alignment.track_id == self.true_track_id


def iter_examples(
    matcher: Matcher, soft_bits: np.ndarray, query_index: int, track_id: int
) -> Iterator[Example]:
    """Yield the right track if it is found, and the wrong ones found while it is excluded."""
    excluded = [track_id]
    for search_pass in IDENTIFICATION_PASSES:
        for candidate in matcher.run_pass(soft_bits, search_pass, 0, excluded):
            yield Example(query_index, track_id, candidate)
    right: list[VerifiedCandidate] = []
    for search_pass in IDENTIFICATION_PASSES:
        right += (
            c
            for c in matcher.run_pass(soft_bits, search_pass, 0, ())
            if c.alignment.track_id == track_id
        )
        if any(candidate.profile.statistics.relative_correlation > 0.7 for candidate in right):
            break
    if right:
        yield Example(query_index, track_id, max(right, key=lambda c: c.profile.statistics.z_score))


def drop_mislabelled(examples: Sequence[Example], queries: Sequence[Query]) -> list[Example]:
    """Drop the wrong candidates that may really contain the query's audio."""

    def is_strong(example: Example) -> bool:
        statistics = example.candidate.profile.statistics
        return (
            statistics.z_score > RELATED_Z_SCORE
            and statistics.relative_correlation > RELATED_CORRELATION
        )

    def get_pair(example: Example) -> frozenset[int]:
        return frozenset((example.true_track_id, example.candidate.alignment.track_id))

    # Some tracks are edits of each other, and some prompts were spliced from one recording.
    related = {get_pair(e) for e in examples if is_strong(e)}

    def is_reliable_negative(example: Example) -> bool:
        is_mixed = queries[example.query_index].condition in CATALOGUE_INTERFERENCE
        return not is_mixed and get_pair(example) not in related

    return [example for example in examples if example.is_correct or is_reliable_negative(example)]


def fit_model(examples: Sequence[Example], queries: Sequence[Query]) -> dict[str, np.ndarray]:
    """Fit the weights, and set the bias by the false positive rate on clips of music."""
    examples = drop_mislabelled(
        [e for e in examples if has_minimum_support(e.candidate.profile.statistics)], queries
    )
    features = np.array(
        [
            extract_score_features(e.candidate.profile.statistics, e.candidate.alignment)
            for e in examples
        ]
    )
    is_correct = np.array([example.is_correct for example in examples])
    weights = (
        LogisticRegression(alpha=0.01, solver="newton-cholesky").fit(features, is_correct).coef_[0]
    )
    query_indices = np.array([example.query_index for example in examples])
    best_wrong = np.full(len(queries), -1e9)
    np.maximum.at(best_wrong, query_indices[~is_correct], features[~is_correct] @ weights)
    is_music = [
        q.tier in MUSIC_TIERS and q.condition not in CATALOGUE_INTERFERENCE for q in queries
    ]
    threshold = np.quantile(best_wrong[is_music], 1 - FALSE_POSITIVE_RATE)
    return {"weights": weights, "bias": -threshold}


def fit_scorer(
    tracks: Sequence[Path], fingerprints: Sequence[np.ndarray], queries: Sequence[Query]
) -> dict[str, np.ndarray]:
    """Return the arrays of scoring.npz."""
    index = WindowIndex.create_empty(sum(map(len, fingerprints)) // WINDOW_LENGTH)
    index.add(enumerate(fingerprints))
    matcher, examples = Matcher(index.search, fingerprints.__getitem__), []
    queries = [query for query in queries if query.track]
    for query_index, query in enumerate(queries):
        track_id = tracks.index(query.track)
        examples += iter_examples(
            matcher, next(iter(ClipReader(query.path, None))).soft_bits, query_index, track_id
        )
    return fit_model(examples, queries)
