"""Fit the whitening that `find` applies to the encoder's points. Run it after training the encoder.

    python -m tools.fit_segment_whitening PACKAGES AMBIENCE

PACKAGES holds the extracted Debian packages of datasets/encoder_corpus.py. Game sound effects are
encoded alone and mixed with the recordings in AMBIENCE. The whitening equalises the variance that
the ambience adds to a clip's centroid, so the directions that it disturbs most count least.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import omnipulse as op
from datasets.degradations import mix_at_snr
from datasets.encoder_corpus import find_game_audio, load_audio, trim_silence
from omnipulse.similarity.encoder import SAMPLE_RATE_HZ, SCATTERING, encode_scalogram
from omnipulse.similarity.frame_stream import FRAME_SAMPLES
from omnipulse.similarity.whitening import WHITENING_PATH, compute_encoder_digest

N_FILES = 2000
MIN_DURATION_S, MAX_DURATION_S = 0.4, 4.0
SNR_RANGE_DB = (5, 20)
REGULARIZATION = 0.004  # added to each eigenvalue, as a fraction of the trace


def compute_centroid(samples: np.ndarray) -> np.ndarray:
    """Return the weighted mean of the encoder's points."""
    points, weights = encode_scalogram(SCATTERING(samples))
    return np.average(points, axis=0, weights=weights)


def iter_centroid_pairs(packages: Path, ambience: Path) -> Iterator[list[np.ndarray]]:
    """Yield the centroids of random sound effects, without and with ambience."""
    rng = np.random.default_rng(0)
    backgrounds = [op.load(path, rate=SAMPLE_RATE_HZ) for path in op.find_audio(ambience)]
    for path in rng.permutation(sorted(find_game_audio(packages, music=False)))[:N_FILES]:
        samples = trim_silence(load_audio(path), MAX_DURATION_S)
        if len(samples) >= MIN_DURATION_S * SAMPLE_RATE_HZ:
            samples = np.pad(samples, FRAME_SAMPLES)
            background = backgrounds[rng.integers(len(backgrounds))]
            indices = rng.integers(len(background)) + np.arange(len(samples))
            excerpt = background.take(indices, mode="wrap")
            if excerpt.any():
                mixture = mix_at_snr(samples, excerpt, rng.uniform(*SNR_RANGE_DB))
                yield [compute_centroid(samples), compute_centroid(mixture)]


def main() -> None:
    """Write the mean, the matrix and the digest of the encoder's weights."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("packages", type=Path)
    parser.add_argument("ambience", type=Path)
    arguments = parser.parse_args()
    pairs = np.array(list(iter_centroid_pairs(arguments.packages, arguments.ambience)), np.float64)
    mean, differences = pairs.mean(axis=(0, 1)), pairs[:, 0] - pairs[:, 1]
    eigenvalues, eigenvectors = np.linalg.eigh(differences.T @ differences)
    matrix = eigenvectors / np.sqrt(eigenvalues / eigenvalues.sum() + REGULARIZATION)
    # The centroids keep their scale, and so their weight relative to the high band's coordinates.
    matrix *= np.linalg.norm(pairs) / np.linalg.norm((pairs - mean) @ matrix)
    np.savez(
        WHITENING_PATH,
        mean=mean.astype(np.float32),
        matrix=matrix.astype(np.float32),
        encoder_digest=compute_encoder_digest(),
    )
    print(f"fitted on {len(pairs)} sound effects")


if __name__ == "__main__":
    main()
