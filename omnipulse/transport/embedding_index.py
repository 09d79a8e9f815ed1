"""Approximate nearest-neighbour search over embeddings: a count sketch and an HNSW graph."""

import io
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
lazy import faiss

from omnipulse.errors import InputError, check_choice, check_integer

SKETCH_WIDTH = 192  # With its graph edges, a vector then takes under 1 KB.
HNSW_M = 24
HNSW_EF_CONSTRUCTION = 80
SKETCH_BATCH_SIZE = 256  # vectors
SKETCH_RELATIVE_ERROR = 0.05  # of a distance between sketches, typically
MAX_EXHAUSTIVE_SIZE = 500  # Up to this many vectors, every one is a candidate.


class EmbeddingIndex:
    """Selects candidates for exact re-ranking. It does not store the vectors themselves.

    Each vector is reduced to a count sketch: sums of its entries, permuted and with random signs.
    That preserves Euclidean distances to about 5% and needs no training (Charikar, Chen and
    Farach-Colton, "Finding Frequent Items in Data Streams", 2002). The sketches are the nodes of
    a FAISS HNSW graph.

    Parameters
    ----------
    width : int
        The dimension of a vector.
    p : {1, 2}
        The norm of the caller's distance.

    Examples
    --------
    >>> index = EmbeddingIndex(2, p=2)
    >>> index.insert([7, 8, 9], [[0, 0], [1, 0], [5, 5]])
    >>> index.remove([8])
    >>> EmbeddingIndex.from_bytes(index.to_bytes()).find_candidates([1, 1], k=1)
    array([7, 9])
    """

    def __init__(self, width: int, *, p: int) -> None:
        check_integer("width", width, 1, 10**8)
        check_choice("p", p, (1, 2))
        self.width, self.p = width, p
        # Stored sketches depend on these, and only RandomState's stream is frozen across releases.
        rng = np.random.RandomState(0)
        self._permutation = rng.permutation(width)
        self._signs = rng.choice(np.array([-1, 1], np.float32), width)
        self._reset_graph()

    def __len__(self) -> int:
        return int(np.count_nonzero(self._live))

    @property
    def ids(self) -> np.ndarray:
        """The ids that are in the index, as int64, in the order of their insertion."""
        return self._ids[self._live]

    def insert(self, ids: ArrayLike, vectors: ArrayLike) -> None:
        """Add vectors of shape (len(ids), width). An existing id's vector is replaced."""
        ids, sketches = _validate_ids(ids), self._compute_sketches(vectors)
        if not len(sketches) == len(ids) == len(np.unique(ids)):
            raise InputError(f"expected {len(sketches)} distinct ids, one for each vector")
        self.remove(ids)
        self._add_nodes(ids, sketches)

    def remove(self, ids: ArrayLike) -> None:
        """Remove vectors. Ids that are not in the index are ignored."""
        # HNSW cannot delete a node. It is tombstoned, until a third of the nodes are tombstones.
        self._live &= ~np.isin(self._ids, _validate_ids(ids))
        if 3 * len(self) < 2 * len(self._ids):
            live_ids, sketches = self.ids, self._graph.reconstruct_n()[self._live]
            self._reset_graph()
            self._add_nodes(live_ids, sketches)

    def find_candidates(self, vector: ArrayLike, k: int) -> np.ndarray:
        """Return ids that very likely include the `k` nearest to `vector`, in any order."""
        check_integer("k", k, 1)
        sketch, n_candidates = self._compute_sketches(np.asarray(vector)[None]), 100 + 4 * int(k)
        if len(self) <= max(MAX_EXHAUSTIVE_SIZE, n_candidates):
            return self.ids
        distances, rows = self._search_graph(sketch, n_candidates)
        # If the last distance is within the sketch error of the k-th, widen the search.
        if distances[-1] < (1 + 2 * SKETCH_RELATIVE_ERROR) * distances[k - 1]:
            distances, rows = self._search_graph(sketch, min(4 * n_candidates, len(self)))
        # Candidates beyond three standard errors are unlikely to be among the nearest k.
        rows = rows[
            : max(
                n_candidates // 2,
                np.count_nonzero(distances <= (1 + 3 * SKETCH_RELATIVE_ERROR) * distances[k - 1]),
            )
        ]
        return self._ids[rows[rows >= 0]]

    def to_bytes(self) -> bytes:
        """Serialise the index, with checksums."""
        file, graph = io.BytesIO(), faiss.serialize_index(self._graph)
        np.savez(file, width=self.width, p=self.p, ids=self._ids, live=self._live, graph=graph)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> EmbeddingIndex:
        """Deserialise the output of `to_bytes`. Corrupt data raises `InputError`."""
        try:
            with np.load(io.BytesIO(data), allow_pickle=False) as stored:
                index = cls(int(stored["width"]), p=int(stored["p"]))
                index._ids, index._live = stored["ids"], stored["live"]
                index._graph = faiss.deserialize_index(stored["graph"])
        except Exception as error:  # zipfile, NumPy and FAISS raise many exception types.
            raise InputError("not an embedding index, or corrupt") from error
        return index

    def _reset_graph(self) -> None:
        # The sketch preserves only the L2 norm. Over many slices, L1 is nearly proportional to it.
        exact_l1 = self.p == 1 and self.width <= SKETCH_WIDTH
        norm = faiss.METRIC_L1 if exact_l1 else faiss.METRIC_L2
        self._graph: Any = faiss.IndexHNSWFlat(min(self.width, SKETCH_WIDTH), HNSW_M, norm)
        self._graph.hnsw.efConstruction = HNSW_EF_CONSTRUCTION
        self._ids, self._live = np.empty(0, np.int64), np.empty(0, bool)  # one entry per node

    def _add_nodes(self, ids: np.ndarray, sketches: np.ndarray) -> None:
        self._graph.add(sketches)
        self._ids = np.concatenate([self._ids, ids])
        self._live = np.concatenate([self._live, np.ones(len(ids), bool)])

    def _search_graph(self, sketch: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
        """Find about the `n` nearest live nodes: their distances, in order, and their rows."""
        bits = np.packbits(self._live, bitorder="little")
        live = faiss.IDSelectorBitmap(len(bits), faiss.swig_ptr(bits))
        options = faiss.SearchParametersHNSW()
        options.efSearch, options.sel = n, live
        distances, rows = self._graph.search(sketch, n, params=options)
        if rows[0, -1] < 0:  # Tombstones or duplicate nodes trapped the graph search.
            distances, rows = self._graph.storage.search(sketch, n, params=options)
        squared = self._graph.metric_type == faiss.METRIC_L2
        return np.sqrt(distances[0]) if squared else distances[0], rows[0]

    def _compute_sketches(self, vectors: ArrayLike) -> np.ndarray:
        vectors = np.asarray(vectors, np.float32)
        if vectors.shape != (0,) and vectors.shape[1:] != (self.width,):
            raise InputError(f"expected vectors of width {self.width}, got shape {vectors.shape}")
        vectors = vectors.reshape(-1, self.width)
        sketches = np.zeros((len(vectors), self._graph.d), np.float32)
        bucket_starts = np.arange(self._graph.d) * self.width // self._graph.d
        for start in range(0, len(vectors), SKETCH_BATCH_SIZE):
            batch = slice(start, start + SKETCH_BATCH_SIZE)
            signed = vectors[batch].take(self._permutation, axis=1) * self._signs
            sketches[batch] = np.add.reduceat(signed, bucket_starts, axis=1)
        if not np.isfinite(sketches).all():
            raise InputError("expected finite vectors, got NaN or infinity")
        return sketches


def _validate_ids(ids: ArrayLike) -> np.ndarray:
    array = np.asarray(ids if isinstance(ids, np.ndarray) else list(ids))  # type: ignore[arg-type]
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise InputError(f"expected a list of integer ids, got {array.dtype} {array.shape}")
    return array.astype(np.int64)
