"""The examples of a segment search, and the distance from them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from omnipulse.normalization import normalize_rows
from omnipulse.similarity.events import find_audible_extents, measure_chords
from omnipulse.similarity.frame_stream import FRAME_S

MAX_WINDOW_FRAMES = round(30 / FRAME_S)
# A hinge penalty applies where a negative is nearer than NEGATIVE_MARGIN times the examples.
NEGATIVE_WEIGHT, NEGATIVE_MARGIN = 0.5, 1.3
DIFFUSION_NEIGHBOURS = 3
DIFFUSION_EXPONENT = 4  # of the inverse distance that weights an edge
MAX_EDGE_LENGTH = 0.8  # Unrelated events are not linked.
MIN_RELATIVE_EDGE_LENGTH = 0.8  # of the event's distance, so that it always has some effect
MIN_DISTANCE = 0.02  # below the quantisation error of a segment


@dataclass(frozen=True, eq=False)
class Example:
    """An example, encoded both as an isolated sound and as an excerpt with a background.

    Attributes
    ----------
    directions : ndarray of float32, shape (2, FRAME_DIM)
        The centroid of each encoding, as a unit vector.
    n_frames : int
        The audible duration.
    """

    directions: np.ndarray
    n_frames: int

    @classmethod
    def from_frames(cls, isolated: np.ndarray, excerpt: np.ndarray) -> Example:
        """Summarise two arrays of FRAME_DTYPE."""
        start, stop = find_audible_extents(isolated["level"], noise_floor=0)
        sums = np.array([frames["point"].sum(axis=0) for frames in (isolated, excerpt)])
        return cls(normalize_rows(sums), int(stop - start))

    def measure_distances(self, directions: np.ndarray) -> np.ndarray:
        """Return the distance of each unit vector from the nearer encoding."""
        return measure_chords(self.directions, directions).min(axis=0)


@dataclass(frozen=True)
class Query:
    """The sounds to find, and the sounds to rank lower."""

    examples: Sequence[Example]
    negatives: Sequence[Example] = ()

    @property
    def window_frames(self) -> int:
        """The length of the sliding window."""
        return min(max(example.n_frames for example in self.examples), MAX_WINDOW_FRAMES)

    @property
    def centroid(self) -> np.ndarray:
        """The mean direction of the examples."""
        return np.mean([example.directions for example in self.examples], axis=(0, 1))

    def measure_distances(self, directions: np.ndarray) -> np.ndarray:
        """Return the distance of each unit vector, shape (len(directions),)."""
        distances, penalty_factors = self._measure_terms(directions)
        return distances * penalty_factors

    def rerank_distances(self, distances: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """Apply `diffuse_distances` to events, without averaging away a negative's penalty."""
        _, penalty_factors = self._measure_terms(directions)
        return diffuse_distances(distances / penalty_factors, directions) * penalty_factors

    def _measure_terms(self, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean distance from the examples, and the factor for the nearest negative."""
        positive, negative = (
            [example.measure_distances(directions) for example in examples]
            for examples in (self.examples, self.negatives)
        )
        distances = np.mean(positive, axis=0)
        ratios = np.min(negative, axis=0, initial=np.inf) / distances.clip(min=MIN_DISTANCE)
        return distances, 1 + NEGATIVE_WEIGHT * np.maximum(NEGATIVE_MARGIN - ratios, 0)


def diffuse_distances(distances: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Smooth the events' distances from the query over their nearest-neighbour graph.

    This is manifold ranking: an atypical event of the searched kind moves up with the events that
    it resembles. Each result is a weighted mean of the event's own distance and its neighbours'
    results. The weights are inverse distances, so a copy of the example keeps its distance.
    """
    lengths = measure_chords(directions, directions).astype(np.float64)
    np.fill_diagonal(lengths, np.inf)
    is_neighbour = lengths.argsort(axis=1).argsort(axis=1) < DIFFUSION_NEIGHBOURS
    is_neighbour &= lengths < MAX_EDGE_LENGTH
    query_lengths = distances.clip(min=MIN_DISTANCE)
    lengths = lengths.clip(min=MIN_RELATIVE_EDGE_LENGTH * query_lengths[:, None])
    edges = is_neighbour / lengths**DIFFUSION_EXPONENT
    edges = (edges + edges.T) / 2
    query_edges = 1 / query_lengths**DIFFUSION_EXPONENT
    system = np.diag(query_edges + edges.sum(axis=1)) - edges
    return np.linalg.solve(system, query_edges * distances)
