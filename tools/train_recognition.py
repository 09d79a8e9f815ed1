"""Train everything in omnipulse/recognition/weights.

    python -m tools.train_recognition WORK ROOMS AMBIENCE [--seed 0] [--stage NAME]...

ROOMS and AMBIENCE are directories of room impulse responses and of recordings of places. The rest
of the audio is downloaded from Debian to WORK. Requires PyTorch, and what
datasets.identification requires. Each stage depends on those before it. Stored fingerprints depend
on none, so new weights only make catalogues rebuild their index.
"""

import argparse
import json
import platform
import shutil
from importlib.metadata import version
from pathlib import Path

import numpy as np

from omnipulse.audio.loading import decode_clip
from omnipulse.recognition.binary_fingerprint import (
    RATE,
    compute_binary_fingerprint,
    stream_scalogram,
)
from omnipulse.recognition.models import WEIGHTS_DIRECTORY, load_weights
from tools.recognition.corpus import build_corpus
from tools.recognition.embedding import fit_embedding
from tools.recognition.quantizers import train_quantizers
from tools.recognition.query_sets import build_query_sets
from tools.recognition.scorer import fit_scorer
lazy from tools.recognition.soft_bit_training import train_soft_bits

STAGES = "corpus", "soft-bits", "index", "scorer"
RECORDED_PACKAGES = "av", "faiss-cpu", "numpy", "scikit-learn", "scipy", "soundfile"


def save_weights(name: str, arrays: dict[str, np.ndarray]) -> None:
    """Write one model into the package, where the later stages load it."""
    np.savez(WEIGHTS_DIRECTORY / f"{name}.npz", **arrays)
    load_weights.cache_clear()


def load_fingerprints(work: Path, tracks: list[Path]) -> list[np.ndarray]:
    """Fingerprint the training catalogue, once for each work directory."""
    if not (path := work / "fingerprints.npz").exists():
        scalograms = (stream_scalogram(decode_clip(track, rate=RATE)) for track in tracks)
        np.savez(path, *map(compute_binary_fingerprint, scalograms))
    return list(np.load(path).values())


def main(work: Path, rooms: Path, ambience: Path, seed: int, stages: list[str] | None) -> None:
    stages = stages or list(STAGES)
    if "corpus" in stages:
        build_corpus(work, rooms, ambience, seed)
    if "soft-bits" in stages:
        train_soft_bits(work, seed)
    shutil.copy(work / "soft_bits.npz", WEIGHTS_DIRECTORY)
    tracks, queries = build_query_sets(work, rooms, ambience, seed)
    fingerprints = load_fingerprints(work, tracks)
    if "index" in stages:
        save_weights("windows", fit_embedding(work / "examples.npz", seed))
        save_weights("index", train_quantizers(fingerprints, seed))
    if "scorer" in stages:
        save_weights("scoring", fit_scorer(tracks, fingerprints, queries))
    versions = {"python": platform.python_version()} | {p: version(p) for p in RECORDED_PACKAGES}
    versions["torch"] = np.load(work / "examples.npz")["torch"].item()
    record = {"command": "python -m tools.train_recognition", "seed": seed, "versions": versions}
    (WEIGHTS_DIRECTORY / "provenance.json").write_text(json.dumps(record, indent=2) + "\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for argument in "work", "rooms", "ambience":
        parser.add_argument(argument, type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--stage", dest="stages", action="append", choices=STAGES)
    main(**vars(parser.parse_args()))
