"""`align` and `compare` measure the offset and the clock drift on the waveforms."""

import io

import numpy as np
import pytest
from helpers import RATE
from helpers.audio_files import write_audio
from helpers.cli import invoke_cli, invoke_cli_json
from helpers.synthesis import synthesize_music
from scipy import signal

import omnipulse as op
from omnipulse.recognition import waveform_alignment
from omnipulse.recognition.pairwise import complete_spans
from omnipulse.recognition.waveform_alignment import (
    TimeMap,
    WaveformBuffer,
    open_waveform,
    refine_time_map,
)

SONG = synthesize_music(20, seed=1)
OFFSET_SAMPLES = 73_001
OFFSET_S = OFFSET_SAMPLES / RATE


def add_reverb(samples, *, seed=0, direct_gain=0.5, echo_gain=0.0):
    """Convolve with a direct path at lag 0, an echo after 17 ms, and a tail of unit energy."""
    times_s = np.arange(round(0.6 * RATE)) / RATE
    response = np.random.default_rng(seed).normal(size=len(times_s))
    response *= 10 ** (-5 * times_s) * (times_s > 0.003)
    response /= np.linalg.norm(response)
    response[0], response[round(0.017 * RATE)] = direct_gain, echo_gain
    return signal.fftconvolve(samples, response)[: len(samples)]


CONDITIONS = {
    "dry": (SONG, SONG),
    "inverted": (SONG, -SONG),
    "weak direct path": (SONG, add_reverb(SONG, direct_gain=0.2)),
    "echo above the direct path in b": (SONG, add_reverb(SONG, echo_gain=1)),
    "echo above the direct path in a": (add_reverb(SONG, echo_gain=1), SONG),
    "both reverberant": (add_reverb(SONG, seed=1), add_reverb(SONG, seed=2)),
}


@pytest.mark.parametrize("condition", CONDITIONS)
def test_offset_is_within_one_millisecond(condition):
    a, b = CONDITIONS[condition]
    span = op.align(a, b[OFFSET_SAMPLES:], sample_rate=RATE)[0]
    assert span.offset == pytest.approx(OFFSET_S, abs=0.001)
    assert span.drift_ppm == pytest.approx(0, abs=5)


@pytest.mark.parametrize("drift_ppm", [-40, 300, 30_000])
def test_drift_is_within_five_ppm(drift_ppm):
    b = add_reverb(SONG)[OFFSET_SAMPLES:]
    b = np.interp(np.arange(0, len(b), 1 + drift_ppm / 1e6), np.arange(len(b)), b)
    span = op.align(SONG, b, sample_rate=RATE)[0]
    assert span.drift_ppm == pytest.approx(drift_ppm, abs=5)
    assert span.tempo == pytest.approx(1 + drift_ppm / 1e6, abs=5e-6)
    assert span.offset == pytest.approx(OFFSET_S, abs=0.001)


@pytest.mark.parametrize(("is_replaced", "expected_count"), [(False, 1), (True, 2)])
def test_spans_are_joined_only_across_coherent_audio(is_replaced, expected_count):
    samples = SONG.copy()
    if is_replaced:
        samples[8 * RATE : 12 * RATE] = synthesize_music(4, seed=2)
    spans = [op.Span(start, end, start, end, 0, 1, 0, 1) for start, end in ((0, 8), (12, 20))]
    with open_waveform(SONG, RATE) as a, open_waveform(samples, RATE) as b:
        assert len(complete_spans(spans, a, b, (20, 20))) == expected_count


def test_span_is_extended_only_over_coherent_audio():
    samples = np.append(SONG[: 14 * RATE], synthesize_music(6, seed=2))
    with open_waveform(SONG, RATE) as a, open_waveform(samples, RATE) as b:
        (span,) = complete_spans([op.Span(5, 8, 5, 8, 0, 1, 0, 1)], a, b, (20, 20))
    assert (span.a_start, span.b_start) == (0, 0)
    assert 12 <= span.b_end <= 14  # A probe must be coherent for most of its length.


def test_unrelated_waveforms_have_no_time_map():
    other = synthesize_music(20, seed=2)
    with WaveformBuffer([SONG]) as a, WaveformBuffer([other]) as b:
        assert refine_time_map(a, b, TimeMap(0, 1), 0, 20) is None


def test_buffer_spills_to_disk_and_pads_with_zeros(monkeypatch):
    monkeypatch.setattr(waveform_alignment, "MAX_BUFFER_MEMORY_BYTES", 16)
    samples = np.arange(1, 101, dtype=np.float32)
    with WaveformBuffer(np.split(samples, 10)) as buffer:
        for start in (-30, -5, 40, 10, 95, 200):
            expected = np.pad(samples, (30, 200))[start + 30 :][:20]
            np.testing.assert_array_equal(buffer.read_samples(start, 20), expected)


def test_file_objects_are_read_once(tmp_path):
    a = write_audio(tmp_path / "a.flac", SONG[: 10 * RATE]).read_bytes()
    b = write_audio(tmp_path / "b.flac", SONG[OFFSET_SAMPLES : 10 * RATE]).read_bytes()
    assert op.align(io.BytesIO(a), io.BytesIO(b))[0].offset == pytest.approx(OFFSET_S, abs=1e-4)


def test_compare_prints_drift_and_labels(tmp_path):
    a = write_audio(tmp_path / "a.wav", SONG[: 10 * RATE])
    b = write_audio(tmp_path / "b.ogg", SONG[OFFSET_SAMPLES : 10 * RATE])
    (result,) = invoke_cli_json("compare", a, b)
    assert (result["offset"], result["drift_ppm"]) == pytest.approx((OFFSET_S, 0), abs=0.001)
    start, end, text = invoke_cli("compare", a, b, "--labels").stdout.split("\t")
    assert (float(start), float(end)) == pytest.approx((OFFSET_S, 10), abs=0.3)
    assert text.startswith("b.ogg 0:00.")
