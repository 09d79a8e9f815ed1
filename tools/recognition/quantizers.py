"""Train the index's product quantiser and list centroids on the windows of clean tracks."""

from collections.abc import Sequence

import faiss
import numpy as np

from omnipulse.recognition.window_embedding import embed_stored_windows, split_windows
from omnipulse.recognition.window_index import CODE_BITS, LIST_COUNTS

SUBVECTOR_DIMENSION = 4


def train_quantizers(fingerprints: Sequence[np.ndarray], seed: int) -> dict[str, np.ndarray]:
    """Return the arrays of index.npz."""
    rng, parts = np.random.default_rng(seed), []
    for bits in fingerprints:
        for first_step in 0, 4, 8, 12:  # Transposed and shifted copies multiply the data.
            shifted = np.roll(np.unpackbits(bits[first_step:], axis=1), rng.integers(-3, 4), 1)
            parts.append(embed_stored_windows(split_windows(np.packbits(shifted, axis=1))[1]))
    vectors = np.concatenate(parts)
    dimension = vectors.shape[1]
    quantizer = faiss.ProductQuantizer(dimension, dimension // SUBVECTOR_DIMENSION, CODE_BITS)
    quantizer.cp.seed = seed
    quantizer.train(vectors)
    codebook = faiss.vector_to_array(quantizer.centroids)
    arrays = {"codebook": codebook.reshape(quantizer.M, -1, SUBVECTOR_DIMENSION)}
    coarse = np.ascontiguousarray(vectors[:, ::SUBVECTOR_DIMENSION])
    for n_lists in LIST_COUNTS.values():
        kmeans = faiss.Kmeans(quantizer.M, n_lists, niter=5, spherical=True, seed=seed)
        kmeans.train(coarse)
        arrays[f"centroids_{n_lists}"] = kmeans.centroids.astype(np.float16)
    return arrays
