"""Load a labelled set of sounds as embeddings, for the benchmarks of label, group and compare."""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np

import omnipulse as op
from benchmarks.measurement import read_tsv


class LabelledSet(NamedTuple):
    paths: np.ndarray
    embeddings: np.ndarray
    labels: np.ndarray
    folds: np.ndarray

    def select_embeddings(self, rows: np.ndarray) -> op.Embeddings:
        """Return the embeddings at the indices `rows`."""
        return op.Embeddings(self.paths[rows].tolist(), self.embeddings[rows], op.Settings(), rows)


def create_parser(description: str) -> argparse.ArgumentParser:
    """Return a parser of the arguments of `load_labelled_set`, and of a seed."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "directory", type=Path, help="audio files; DIRECTORY.tsv has columns file, label and group"
    )
    parser.add_argument("--cache", type=Path, help="an .npz file that keeps the embeddings")
    parser.add_argument("--seed", type=int, default=0)
    return parser


def load_labelled_set(directory: Path, cache_path: Path | None) -> LabelledSet:
    """Embed the files that `directory`.tsv lists, or read their embeddings from `cache_path`."""
    rows = read_tsv(Path(f"{directory}.tsv"))
    paths = [str(directory / row["file"]) for row in rows]
    if cache_path and cache_path.exists():
        embeddings = np.load(cache_path)["embeddings"]
    else:
        result = op.embed_sounds(paths, progress=True)
        embeddings = result.embeddings
        if cache_path:
            result.save(cache_path)
    if len(embeddings) != len(rows):
        raise SystemExit(f"{directory}: expected {len(rows)} embeddings, got {len(embeddings)}")
    labels, folds = (np.array([row[key] for row in rows]) for key in ("label", "group"))
    return LabelledSet(np.array(paths), embeddings, labels, folds)
