"""Frames of long recordings, and their compressed form."""

import numpy as np
import pytest
from helpers.synthesis import synthesize_music

import omnipulse as op
from omnipulse.normalization import normalize_rows
from omnipulse.similarity import frame_stream
from omnipulse.similarity.encoder import LOUDNESS_EXPONENT
from omnipulse.similarity.frame_stream import (
    FRAME_S,
    encode_columns,
    iter_clip_columns,
    measure_levels,
)
from omnipulse.similarity.segments import STORED_FRAMES_PER_SEGMENT
from omnipulse.similarity.whitening import compute_encoder_digest, load_whitening

RATE = 16_000


@pytest.fixture(scope="module")
def samples():
    return synthesize_music(60, rate=RATE)


@pytest.fixture(scope="module")
def blocks(samples):
    return list(encode_columns(iter_clip_columns(samples, sample_rate=RATE)))


def decompress_frames(segments):
    return np.concatenate(list(segments.iter_frames()))


def compute_cosines(a, b):
    return np.vecdot(normalize_rows(a), normalize_rows(b))


@pytest.mark.parametrize("n_samples", [1, 1024, 1025, 2048 * 128 * 2 - 2048, 2048 * 128 * 2 + 1])
def test_there_is_one_frame_per_hop(n_samples):
    noise = np.random.default_rng(0).normal(size=n_samples)
    assert len(op.compute_segments(noise, sample_rate=RATE).levels) == -(-n_samples // 1024)


def test_chunked_encoding_equals_encoding_at_once(samples, blocks, monkeypatch):
    monkeypatch.setattr(frame_stream, "CHUNK_COLUMNS", 1 << 20)
    [whole] = encode_columns(iter_clip_columns(samples, sample_rate=RATE))
    assert len(blocks) > 1
    assert compute_cosines(np.concatenate(blocks)["point"], whole["point"]).min() > 0.99


def test_background_is_attenuated_and_events_are_kept():
    columns = np.random.default_rng(0).uniform(0.9, 1.1, (4000, 94)).astype(np.float32)
    columns[2000:2160, 50:60] *= 20
    total, foreground = measure_levels(columns)
    ratios = foreground / total
    np.testing.assert_allclose(ratios[:240], frame_stream.MIN_GAIN**LOUDNESS_EXPONENT)
    assert ratios[252:268].min() > 0.95
    np.testing.assert_allclose(*measure_levels(columns[:600]))  # a short clip


def test_whitening_was_fitted_for_the_shipped_encoder():
    expected = compute_encoder_digest()
    assert load_whitening()["encoder_digest"] == expected, "run tools.fit_segment_whitening"


def test_quantisation_preserves_points_and_levels(blocks):
    expected, actual = (
        np.concatenate(blocks),
        decompress_frames(op.Segments.from_frames("", blocks)),
    )
    assert compute_cosines(expected["point"], actual["point"]).min() > 0.98
    np.testing.assert_allclose(actual["level"], expected["level"], rtol=1e-3, atol=1e-7)


def test_stored_segments_round_trip_in_under_one_megabyte_per_hour(blocks):
    segments = op.Segments.from_frames("", blocks, STORED_FRAMES_PER_SEGMENT)
    data = segments.to_bytes()
    assert (len(data) + len(segments.summarize())) * 3600 / segments.duration < 0.9e6
    assert np.array_equal(
        decompress_frames(op.Segments.from_bytes(data)), decompress_frames(segments)
    )


@pytest.mark.parametrize(("start", "stop"), [(0, 1), (7, 8), (101, 517), (900, 5000)])
def test_slicing_commutes_with_decompression(blocks, start, stop):
    segments = op.Segments.from_frames("", blocks, STORED_FRAMES_PER_SEGMENT)
    actual = decompress_frames(segments.slice_frames(start, stop))
    expected = decompress_frames(segments)[start:stop]
    assert np.array_equal(actual["level"], expected["level"])
    np.testing.assert_allclose(actual["point"], expected["point"], atol=1e-5)


def test_select_takes_seconds_and_validates_them(blocks):
    segments = op.Segments.from_frames("", blocks)
    assert np.array_equal(
        segments.select(10 * FRAME_S, 19.2 * FRAME_S).levels, segments.levels[10:20]
    )
    assert segments.select(59, 1000).duration == pytest.approx(1, abs=FRAME_S)
    for start_s, end_s in [(-1, 2), (3, 3), (61, 62), ("1", 2)]:
        with pytest.raises(op.InputError, match="start_s"):
            segments.select(start_s, end_s)
