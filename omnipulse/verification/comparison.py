"""Classify two aligned files by comparing every channel of every audio stream."""

from dataclasses import dataclass, replace
from itertools import permutations

import numpy as np

from omnipulse.verification.cross_spectra import CrossSpectra, compute_cross_spectra
from omnipulse.verification.edit_detector import compute_edit_scores
from omnipulse.verification.quality import Degradation, describe_degradation, match_gain
from omnipulse.verification.residuals import compute_levels, is_equalised
from omnipulse.verification.sources import AudioSource

MIN_PRESENCE_RATIO = 0.8  # Below this fraction of the whole's power, a part has ended or fades.
BOUNDARY_CELLS = 3  # A cut affects this many cells inside an excerpt.


@dataclass(frozen=True)
class Verdict:
    """The relation between two files or streams, with the indices 0 and 1.

    Attributes
    ----------
    kind : {"same", "contains", "variant"}
    reason : str
        How the other one differs from `first`.
    first : int
        The master of "same", or the longer one of "contains".
    better : int or None
        The one of higher quality, if either is.
    """

    kind: str
    reason: str
    first: int = 0
    better: int | None = None


def compare_files(a: AudioSource, b: AudioSource, offset_s: float) -> Verdict:
    """Compare two files, where `offset_s` is A's time at B's start. A is first on a tie.

    The streams `a` and `b` are compared with each other, and then the files' remaining streams in
    their order.
    """
    with a.open_reader() as a_reader, b.open_reader() as b_reader:
        verdict = compare_streams(compute_cross_spectra(a_reader, b_reader, offset_s))
    if verdict.kind == "variant":
        return verdict
    decoders = a_reader.decoder, b_reader.decoder
    a_streams, b_streams = (
        [index for index in range(decoder.stream_count) if index != decoder.stream_index]
        for decoder in decoders
    )
    for a_stream, b_stream in zip(a_streams, b_streams, strict=False):
        with (
            AudioSource(a.path, a_stream).open_reader() as a_other,
            AudioSource(b.path, b_stream).open_reader() as b_other,
        ):
            other = compare_streams(compute_cross_spectra(a_other, b_other, offset_s))
        verdict = _combine_verdicts(verdict, other, "another audio stream differs")
    if len(a_streams) != len(b_streams):
        extra = Verdict("contains", "fewer audio streams", int(len(b_streams) > len(a_streams)))
        verdict = _combine_verdicts(verdict, extra, "different audio streams")
    for index, decoder in enumerate(decoders):
        if decoder.has_video:
            video = Verdict("contains", "no video", index)
            verdict = _combine_verdicts(verdict, video, "video is not compared")
    return verdict


def _combine_verdicts(verdict: Verdict, other: Verdict, conflict_reason: str) -> Verdict:
    """Combine the verdicts on two parts of a pair of files."""
    if verdict.kind == "variant":
        return verdict
    longer = {each.first for each in (verdict, other) if each.kind == "contains"}
    better = {verdict.better, other.better} - {None}
    if other.kind == "variant" or len(longer) > 1 or len(better) > 1:
        return Verdict("variant", conflict_reason)
    decisive = max(verdict, other, key=lambda v: (v.kind == "contains", v.better is not None))
    return replace(decisive, better=next(iter(better), None))


def orient_streams(spectra: CrossSpectra) -> tuple[int, CrossSpectra, Degradation]:
    """Return the index of the master, `spectra` with the master as A, and the copy's deficiency."""
    orientations = enumerate((spectra, spectra.swap_streams()))
    candidates = [(index, each, describe_degradation(each)) for index, each in orientations]
    return max(candidates, key=lambda each: (each[2].rank, -(each[2].stop_band or 0)))


def compare_streams(spectra: CrossSpectra) -> Verdict:
    """Classify two streams. Any doubt gives "variant"."""
    if (matched := match_gain(spectra)) is None:
        return Verdict("variant", "different waveform")
    master, spectra, degradation = orient_streams(matched)
    better = master if degradation.rank else None
    scores = compute_edit_scores(spectra, degradation)
    if not (differs := ~(scores <= 0)).any():
        if is_equalised(spectra, degradation):
            return Verdict("variant", "different equalisation")
        if spectra.a.is_complete and spectra.b.is_complete:
            return Verdict("same", degradation.description or "equal quality", master, better)
        return Verdict("variant", "damaged, or not comparable to the end")
    levels = compute_levels(spectra, degradation)
    for whole, part in permutations((0, 1)):
        cells = _find_excerpt(levels[whole], levels[part], differs)
        if cells and compute_edit_scores(spectra.select_cells(cells), degradation).max() <= 0:
            # The clicks at its cuts would give the excerpt a wider band than the whole.
            index, _, deficiency = orient_streams(spectra.select_cells(cells))
            better = index ^ master if deficiency.rank else None
            return Verdict("contains", "excerpt", whole ^ master, better)
    if differs.sum() > np.count_nonzero(levels.max(axis=0)) / 2:
        return Verdict("variant", "differs throughout")
    return Verdict("variant", f"differs most at {spectra.times_s[scores.argmax()]:.0f} s")


def _find_excerpt(
    whole_levels: np.ndarray, part_levels: np.ndarray, differs: np.ndarray
) -> slice | None:
    """Return the cells that hold most of the part, if the whole has more before or after them."""
    present = np.flatnonzero(part_levels > MIN_PRESENCE_RATIO * whole_levels)
    if not len(present):
        return None
    start, stop = present[0], present[-1] + 1
    is_lacking = differs & (whole_levels > 0)
    has_head, has_tail = is_lacking[:start].any(), is_lacking[stop:].any()
    interior = slice(start + BOUNDARY_CELLS * has_head, max(0, stop - BOUNDARY_CELLS * has_tail))
    is_excerpt = (has_head or has_tail) and part_levels[interior].sum() > part_levels.sum() / 2
    return interior if is_excerpt else None
