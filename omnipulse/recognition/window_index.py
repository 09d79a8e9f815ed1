"""An inverted index of window embeddings, on FAISS.

The centroids and the codebook ship with the weights, so the index is a function of its tracks, and
not of the order in which they were added and removed.
"""

import math
from collections.abc import Iterable, Iterator
from itertools import batched
from typing import Any, NamedTuple, Self

import faiss
import numpy as np

from omnipulse.recognition.models import load_weights
from omnipulse.recognition.window_embedding import (
    WINDOW_LENGTH,
    embed_stored_windows,
    split_windows,
)

# The number of inverted lists, by the least number of windows that uses it.
LIST_COUNTS = {0: 1, 4_000: 256, 250_000: 4096}
CODE_BITS = 4  # for each subquantiser
WINDOW_INDEX_BITS = 24  # A label is a track id, followed by the index of a window in the track.
EMBEDDING_BATCH_SIZE, BATCHES_PER_INSERT = 256, 32


class Hits(NamedTuple):
    """The most similar stored windows for each query. Each array has shape (n_queries, k)."""

    similarity: np.ndarray
    track_id: np.ndarray  # negative where there were fewer than k
    step: np.ndarray


class WindowIndex:
    """Product-quantised windows, in lists chosen by the first coordinate of each subvector."""

    def __init__(self, ivf: Any) -> None:
        self._ivf = ivf
        self._centroids = load_centroids(ivf.nlist)

    @classmethod
    def create_empty(cls, n_windows: int) -> Self:
        """Create an index with the number of lists that suits `n_windows`."""
        codebook, centroids = (
            load_weights("index")["codebook"],
            load_centroids(get_list_count(n_windows)),
        )
        dimension = codebook.shape[0] * codebook.shape[2]
        flat = faiss.IndexFlatIP(centroids.shape[1])
        flat.add(centroids)
        selection = faiss.RemapDimensionsTransform(dimension, flat.d, True)  # evenly spaced
        quantizer = faiss.IndexPreTransform(selection, flat)
        ivf = faiss.IndexIVFPQFastScan(
            quantizer, dimension, flat.ntotal, len(codebook), CODE_BITS, faiss.METRIC_INNER_PRODUCT
        )
        faiss.copy_array_to_vector(codebook.ravel(), ivf.pq.centroids)
        ivf.is_trained = True
        return cls(ivf)

    def __len__(self) -> int:
        return self._ivf.ntotal

    def has_capacity(self, n_windows: int) -> bool:
        """Test whether the index has the number of lists that a new one for `n_windows` would."""
        return self._ivf.nlist == get_list_count(n_windows)

    def add(self, fingerprints: Iterable[tuple[int, np.ndarray]]) -> None:
        """Index binary fingerprints, each after its track id."""
        for batches in batched(_embed_batches(fingerprints), BATCHES_PER_INSERT, strict=False):
            labels, vectors = map(np.concatenate, zip(*batches, strict=True))
            self._ivf.add_with_ids(vectors, labels)

    def remove(self, tracks: Iterable[tuple[int, int]]) -> None:
        """Remove tracks, each given as its id and its number of steps."""
        labels = [(i << WINDOW_INDEX_BITS) + np.arange(n // WINDOW_LENGTH + 1) for i, n in tracks]
        if not labels:
            return
        lists, packer = self._ivf.invlists, self._ivf.get_CodePacker()
        old_sizes = [lists.list_size(index) for index in range(lists.nlist)]
        self._ivf.remove_ids(np.concatenate(labels))
        # FAISS leaves stale codes in a list's last block, and would OR later additions into them.
        zeros = np.zeros(packer.code_size, np.uint8)
        for index, old_size in enumerate(old_sizes):
            size = lists.list_size(index)
            for slot in range(size, min(old_size, size + -size % packer.nvec)):
                packer.pack_1_c(faiss.swig_ptr(zeros), slot, lists.get_codes(index))

    def search(self, vectors: np.ndarray, *, k: int, budget: float) -> Hits:
        """Search the lists nearest to each vector, reading `budget` times √len(self) codes for it.

        A degraded window is often not in the nearest few lists, so a constant number of codes
        would lose recall as the catalogue grows, and a constant fraction would cost too much.
        """
        n_lists = len(self._centroids)
        self._ivf.nprobe = n = min(n_lists, math.ceil(n_lists * budget / math.sqrt(len(self) + 1)))
        scores = vectors[:, :: self._ivf.pq.dsub].copy() @ self._centroids.T
        lists = np.ascontiguousarray(scores.argpartition(-n)[:, -n:])
        similarity, labels = self._ivf.search_preassigned(vectors, k, lists, None)
        track_ids, window_indices = np.divmod(labels, 1 << WINDOW_INDEX_BITS)
        return Hits(similarity, track_ids, WINDOW_LENGTH * window_indices)

    def write(self, file: Any) -> None:
        """Serialise to a binary file."""
        faiss.write_index(self._ivf, faiss.PyCallbackIOWriter(file.write))

    @classmethod
    def read(cls, file: Any) -> Self:
        """Deserialise. FAISS does not detect corruption, so verify the bytes first."""
        return cls(faiss.read_index(faiss.PyCallbackIOReader(file.read)))


def get_list_count(n_windows: int) -> int:
    """Balance the cost of choosing lists against the cost of reading them."""
    return max(count for minimum, count in LIST_COUNTS.items() if n_windows >= minimum)


def load_centroids(n_lists: int) -> np.ndarray:
    """Load the trained centroids of an index with `n_lists` lists."""
    return load_weights("index")[f"centroids_{n_lists}"]


def _embed_batches(
    fingerprints: Iterable[tuple[int, np.ndarray]],
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield labels and vectors, in bounded memory however long a track is."""
    for track_id, bits in fingerprints:
        indices, windows = split_windows(bits)
        for start in range(0, len(indices), EMBEDDING_BATCH_SIZE):
            batch = slice(start, start + EMBEDDING_BATCH_SIZE)
            yield (
                (track_id << WINDOW_INDEX_BITS) + indices[batch],
                embed_stored_windows(windows[batch]),
            )
