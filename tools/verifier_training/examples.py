"""Pair the files of one recording: copies of one version, and copies of two different versions."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from omnipulse.recognition.waveform_alignment import align_onsets
from omnipulse.verification.comparison import orient_streams
from omnipulse.verification.cross_spectra import CrossSpectra, compute_cross_spectra
from omnipulse.verification.quality import Degradation, match_gain
from omnipulse.verification.residuals import (
    MID_RESIDUAL,
    RESIDUAL,
    compute_features,
    compute_levels,
)
from omnipulse.verification.sources import PreloadedSource

# An edit counts if its noise-to-mask ratio exceeds this in some cell, before any coding.
MIN_LOSSLESS_EDIT_DB, MIN_CODED_EDIT_DB = -20, -8
MAX_STOP_BAND = 33  # An edit above about 15 kHz does not count.
DECODED_FRACTION = 0.3  # Of the copies that an encoder has low-pass filtered.


class Example(NamedTuple):
    """Two files, oriented as `compare_streams` orients them."""

    name: str
    is_edit: bool
    spectra: CrossSpectra
    degradation: Degradation

    def compute_features(self) -> np.ndarray:
        """Return the features, of shape (n_cells * n_bands, n_features)."""
        peak_level = compute_levels(self.spectra, self.degradation).max()
        features = compute_features(self.spectra, self.degradation, peak_level)
        return features.reshape(len(features), -1).T

    def measure_difference_db(self, degradation: Degradation) -> float:
        """Return the largest noise-to-mask ratio that `degradation` would leave."""
        stop_band = min(degradation.stop_band or MAX_STOP_BAND, MAX_STOP_BAND)
        limited = self._replace(degradation=self.degradation._replace(stop_band=stop_band))
        index = MID_RESIDUAL if degradation.is_downmix else RESIDUAL
        return 10 * limited.compute_features()[:, index].max()


def iter_examples(directory: Path, rng: np.random.Generator) -> Iterator[Example]:
    """Yield the examples in the output of `Corpus.write_versions`."""
    masters = [path for path in sorted(directory.glob("*.wav")) if len(path.suffixes) == 1]
    versions = [[path, *sorted(directory.glob(f"{path.stem}.?.*"))] for path in masters]
    sources = {path: PreloadedSource(str(path)) for paths in versions for path in paths}

    def align_files(a: Path, b: Path) -> float:
        with sources[a].open_waveform() as a_waveform, sources[b].open_waveform() as b_waveform:
            return align_onsets(a_waveform, b_waveform)[0].offset_s

    def pair_files(a: Path, b: Path, is_edit: bool) -> Iterator[Example]:
        with sources[a].open_reader() as a_reader, sources[b].open_reader() as b_reader:
            spectra = match_gain(compute_cross_spectra(a_reader, b_reader, align_files(a, b)))
        if spectra is not None:
            _, spectra, degradation = orient_streams(spectra)
            if degradation.stop_band is not None and rng.random() < DECODED_FRACTION:
                spectra = replace(spectra, b=replace(spectra.b, is_lossless=True, codec="flac"))
            yield Example(f"{a} {b.name}", is_edit, spectra, degradation)

    original = versions[0]
    for master, *copies in versions:
        for copy in copies:
            yield from pair_files(master, copy, False)
    # Where each of two copies has what the other lacks, they are variants.
    for _, a, b in versions[:2]:
        yield from (each for each in pair_files(a, b, False) if _is_master_complete(each))
    for edited in versions[1:]:
        if not (lossless := next(pair_files(original[0], edited[0], True), None)):
            continue
        if (
            difference_db := lossless.measure_difference_db(lossless.degradation)
        ) > MIN_LOSSLESS_EDIT_DB:
            yield lossless
        if difference_db > MIN_CODED_EDIT_DB:
            for a, b in ((0, 1), (rng.integers(1, 3), 0), (rng.integers(1, 3), 2)):
                for example in pair_files(original[a], edited[b], True):
                    # A downmix or a low-pass filter can remove the edit.
                    if lossless.measure_difference_db(example.degradation) > MIN_CODED_EDIT_DB:
                        yield example


def _is_master_complete(example: Example) -> bool:
    a, b = example.spectra.a, example.spectra.b
    return len(a.power) >= len(b.power) and a.sample_rate_hz >= min(b.sample_rate_hz, 44_100)
