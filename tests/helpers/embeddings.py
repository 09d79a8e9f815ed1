"""Synthesise embeddings with known clusters."""

import numpy as np

import omnipulse as op

SETTINGS = op.Settings(slices=8, quantiles=4)
DIM = SETTINGS.slices * SETTINGS.quantiles


def sample_clusters(sizes, *, spread=0.3, seed=0):
    """Draw `sizes[k]` vectors around centre k, which `seed` does not change, and their labels."""
    centres = np.random.default_rng(1234).normal(size=(len(sizes), DIM))
    labels = np.repeat(np.arange(len(sizes)), sizes)
    noise = np.random.default_rng(seed).normal(size=(len(labels), DIM))
    return (centres[labels] + spread * noise).astype(np.float32), labels


def wrap_embeddings(vectors):
    """Return `vectors` as the result of `embed_sounds`."""
    tracks = [f"{index}.wav" for index in range(len(vectors))]
    return op.Embeddings(tracks, np.asarray(vectors, np.float32), SETTINGS, np.arange(len(vectors)))
