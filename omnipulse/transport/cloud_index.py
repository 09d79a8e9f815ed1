"""Nearest-neighbour search over point clouds."""

from collections.abc import Hashable
from itertools import count
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
lazy import faiss

from omnipulse.errors import InputError, check_integer
from omnipulse.transport.embedding_index import EmbeddingIndex
from omnipulse.transport.point_cloud import PointCloud
from omnipulse.transport.sliced_wasserstein import SlicedWasserstein, compute_embedding_distances


class Nearby(NamedTuple):
    """A cloud's key, and its distance from the query."""

    key: Hashable
    distance: float


class CloudIndex:
    """Point clouds of any kind, searchable by sliced Wasserstein distance.

    A cloud is stored as its quantile embedding: see `SlicedWasserstein.embed`. An HNSW graph
    selects candidates, which are re-ranked on their full embeddings. A large index occasionally
    misses a neighbour, but the distances are not approximated further.

    Parameters
    ----------
    dim, n_projections, seed, p
        The distance: see `SlicedWasserstein`.
    quantiles : int
        Values stored per direction. A cloud takes ``4 * n_projections * quantiles`` bytes.

    Examples
    --------
    >>> index = CloudIndex(dim=1)
    >>> index.insert("narrow", [-1, 1])
    >>> index.insert("wide", [-5, 5])
    >>> index.search([-2, 2], k=1)
    [Nearby(key='narrow', distance=1.0)]
    >>> index.remove("narrow")
    >>> index.search([-2, 2])
    [Nearby(key='wide', distance=3.0)]
    """

    def __init__(
        self, dim: int, n_projections: int = 100, *, seed: int = 42, p: int = 1, quantiles: int = 12
    ) -> None:
        check_integer("quantiles", quantiles, 1, 100_000)
        # One dimension has only one direction.
        self.metric = SlicedWasserstein(dim, 1 if dim == 1 else n_projections, seed=seed, p=p)
        self.quantiles = quantiles
        self._index = EmbeddingIndex(self.metric.n_projections * quantiles, p=p)
        self._new_ids = count()
        self._ids: dict[Hashable, int] = {}
        self._keys: dict[int, Hashable] = {}
        self._vectors: dict[int, np.ndarray] = {}

    def __len__(self) -> int:
        return len(self._ids)

    def __contains__(self, key: Hashable) -> bool:
        return key in self._ids

    def insert(self, key: Hashable, cloud: PointCloud | ArrayLike) -> None:
        """Add a cloud of shape (n_points, dim) under any key, replacing any with that key."""
        if not isinstance(key, Hashable):
            raise InputError(f"expected a hashable key and then a cloud, got {type(key).__name__}")
        vector = self.metric.embed(cloud, quantiles=self.quantiles)
        cloud_id = self._ids[key] if key in self else next(self._new_ids)
        self._index.insert([cloud_id], vector[None])
        self._ids[key], self._keys[cloud_id], self._vectors[cloud_id] = cloud_id, key, vector

    def remove(self, key: Hashable) -> None:
        """Remove the cloud with this key."""
        if not isinstance(key, Hashable) or key not in self:
            raise InputError(f"expected a key that is in the index, got {key!r}")
        cloud_id = self._ids.pop(key)
        self._index.remove([cloud_id])
        del self._keys[cloud_id], self._vectors[cloud_id]

    def search(self, cloud: PointCloud | ArrayLike, k: int = 10) -> list[Nearby]:
        """Find the `k` nearest clouds, nearest first. Ties go to the key inserted first."""
        query = self.metric.embed(cloud, quantiles=self.quantiles)
        ids = self._index.find_candidates(query, k).tolist()
        if len(ids) > k:  # Preselect in float32 and without copies: this step dominates.
            compute_distance = faiss.fvec_L1 if self.metric.p == 1 else faiss.fvec_L2sqr
            query_pointer, width = faiss.swig_ptr(query), len(query)
            ids.sort(
                key=lambda cloud_id: (
                    compute_distance(query_pointer, faiss.swig_ptr(self._vectors[cloud_id]), width),
                    cloud_id,
                )
            )
        ids = ids[:k]
        rows = np.array([self._vectors[cloud_id] for cloud_id in ids]).reshape(-1, len(query))
        distances = compute_embedding_distances(query[None], rows, p=self.metric.p)[0].tolist()
        return [
            Nearby(self._keys[cloud_id], d)
            for d, cloud_id in sorted(zip(distances, ids, strict=True))
        ]
