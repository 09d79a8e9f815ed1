"""Train the network with which `dupes` tells an edit from coding noise.

    python -m tools.train_verifier WORK_DIRECTORY

Writes omnipulse/verification/edit_detector.npz, in about 25 minutes on one core, with 4 GB of disk
and 8 GB of memory. No benchmark uses the training audio. Requires ffmpeg and PyTorch, and apt-get
unless WORK_DIRECTORY/packages already holds the packages.
"""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile
import torch

from omnipulse.errors import AudioError
from omnipulse.verification.edit_detector import WEIGHTS_PATH
from tools.verifier_training.corpus import RECORDING_COUNT, Corpus
from tools.verifier_training.examples import iter_examples
from tools.verifier_training.training import LabelledPair, score_points, train_network

HELD_OUT_STRIDE = 5
COPY_QUANTILE = 0.975  # Of the held-out copies, which include pairs of two poor ones.


def iter_pairs(corpus: Corpus, seeds: list[int], directory: Path) -> Iterator[LabelledPair]:
    """Yield the pairs of one recording for each seed, skipping those that cannot be encoded."""
    for seed in seeds:
        versions_directory = directory / "versions" / str(seed)
        try:
            if not versions_directory.exists():
                versions_directory.mkdir(parents=True)
                corpus.write_versions(seed, versions_directory)
            for example in iter_examples(versions_directory, np.random.default_rng(seed)):
                features = torch.from_numpy(example.compute_features()).half().contiguous()
                yield LabelledPair(features, example.is_edit)
        except (
            AudioError,
            ValueError,
            soundfile.SoundFileError,
            subprocess.SubprocessError,
        ) as error:
            print(f"skipped recording {seed}: {error}")


def main(directory: Path) -> None:
    corpus, seeds = Corpus(directory), range(RECORDING_COUNT)
    training_seeds = [seed for seed in seeds if seed % HELD_OUT_STRIDE]
    layers = train_network(list(iter_pairs(corpus, training_seeds, directory)))
    held_out = list(iter_pairs(corpus, list(seeds[::HELD_OUT_STRIDE]), directory))
    scores = np.array([score_points(pair.features.float(), layers).max() for pair in held_out])
    is_edit = np.array([pair.is_edit for pair in held_out])
    threshold = float(np.quantile(scores[~is_edit], COPY_QUANTILE))
    layers[-1][0, -1] -= threshold
    np.savez(WEIGHTS_PATH, *layers)
    print(f"detected {np.mean(scores[is_edit] > threshold):.1%} of {is_edit.sum()} held-out edits")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
