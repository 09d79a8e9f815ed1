"""The shards of datasets/encoder_corpus.py, decoded into one tensor."""

import json
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import soundfile
import torch
from scipy.signal import resample_poly
from torch import Tensor

OVERSAMPLING = 2  # so that linear interpolation is accurate enough for resampling
VALIDATED_KINDS = ("effects", "speech", "words")
VALIDATION_PERCENT = 5


def decode_shard(path: Path) -> np.ndarray:
    samples = soundfile.read(path, dtype="float32")[0]
    return resample_poly(samples, OVERSAMPLING, 1).astype(np.float16)


class Corpus:
    """All clips. `kinds`, `labels`, `groups`, `starts` and `lengths` have one entry per clip."""

    def __init__(self, directory: Path) -> None:
        paths = sorted(directory.glob("*.opus"))
        with ThreadPoolExecutor() as pool:
            shards = list(pool.map(decode_shard, paths))
        rows, offset = [], 0
        for path, shard in zip(paths, shards, strict=True):
            for label, group, start, length in json.loads(path.with_suffix(".json").read_text()):
                kind = path.stem.rpartition("-")[0]
                rows.append((kind, label, group, offset + OVERSAMPLING * start, length))
            offset += len(shard)
        self.kinds, self.labels, self.groups, starts, lengths = map(
            np.array, zip(*rows, strict=True)
        )
        self.starts, self.lengths = torch.tensor(starts), torch.tensor(lengths)
        self.samples = torch.cat([torch.tensor(shard) for shard in shards])

    def select_clips(self, kind: str, *, validation: bool = False) -> np.ndarray:
        """Return the indices of the clips of `kind`. `VALIDATED_KINDS` are split by label."""
        indices = np.flatnonzero(self.kinds == kind)
        if kind not in VALIDATED_KINDS:
            return indices
        hashes = np.array([zlib.crc32(label.encode()) for label in self.labels[indices]])
        return indices[(hashes % 100 < VALIDATION_PERCENT) == validation]

    def read_samples(self, clips: Tensor, positions: Tensor) -> Tensor:
        """Interpolate `clips` (n,) at fractional `positions` (n, m); zero outside each clip."""
        lengths = self.lengths[clips, None]
        is_inside = (positions >= 0) & (positions < lengths)
        positions = positions * is_inside * OVERSAMPLING
        indices = positions.long() + self.starts[clips, None]
        before, after = self.samples[indices].float(), self.samples[indices + 1].float()
        return before.lerp_(after, positions.frac().float()) * is_inside
