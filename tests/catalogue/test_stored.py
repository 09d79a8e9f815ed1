"""Files that earlier releases stored still open, and give the results that fresh ones do.

tests/stored holds the output of `add` and `fingerprint` for three files of data/.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import DATA

import omnipulse as op
from omnipulse.similarity.segments import STORED_FRAMES_PER_SEGMENT, compute_segments

STORED = Path(__file__).parents[1] / "stored"
NAMES = ["bd_haus.flac", "guit_harmonics.flac", "loop_compus.flac"]


@pytest.mark.parametrize("path", sorted(STORED.glob("*.sqlite")), ids=lambda path: path.name)
def test_stored_catalogue_lists_identifies_and_ranks(path, tmp_path):
    with op.Catalogue(shutil.copy(path, tmp_path), create=False) as catalogue:
        assert [Path(track.track).name for track in catalogue.tracks()] == NAMES
        clip = op.load(DATA / "loop_compus.flac", rate=16_000)[32_000:80_000]
        (match,) = catalogue.identify(clip, sample_rate=16_000)
        assert (Path(match.track).name, round(match.offset, 1)) == ("loop_compus.flac", 2)
        for name in NAMES:
            nearest, other = catalogue.rank(DATA / name, top=2)
            assert Path(nearest.track).name == name
            assert nearest.distance < 1e-3 * other.distance


def test_stored_segments_are_searchable_and_equal_fresh_ones(tmp_path):
    excerpt = op.load(DATA / "guit_harmonics.flac", rate=16_000)[16_000:32_000]
    with op.Catalogue(shutil.copy(STORED / "format-2.sqlite", tmp_path)) as catalogue:
        (hit,) = op.find_similar_segments(excerpt, catalogue, sample_rate=16_000, top=1)
        stored = catalogue.load_segments(2)
    fresh = compute_segments(DATA / NAMES[1], frames_per_segment=STORED_FRAMES_PER_SEGMENT)
    assert Path(hit.track).name == "guit_harmonics.flac"
    stored_bits, fresh_bits = (
        np.unpackbits(np.frombuffer(s.summarize(), np.uint8)) for s in (stored, fresh)
    )
    assert np.mean(stored_bits == fresh_bits) > 0.95  # Rounding can move a segment boundary.


@pytest.mark.parametrize("path", sorted(STORED.glob("*.npz")), ids=lambda path: path.name)
@pytest.mark.parametrize("metric", ["sw", "l2", "mean-l2", "mfcc"])
def test_stored_fingerprint_equals_a_fresh_one(path, metric):
    same, other = (op.compare(path, DATA / name, metric=metric) for name in NAMES[:2])
    assert same < 1e-3 * other
