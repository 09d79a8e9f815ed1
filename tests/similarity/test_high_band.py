"""Sound above 8 kHz counts, at any sample rate, and barely moves ordinary sounds."""

import numpy as np
import pytest
from helpers.audio_files import write_audio

import omnipulse as op
from omnipulse.similarity.high_band import HighBandAnalyzer, get_high_band_frequencies_hz


def make_sine(frequency_hz, rate, duration_s=1):
    return np.sin(2 * np.pi * frequency_hz * np.arange(duration_s * rate) / rate, dtype="f8")


def make_call(start_hz, end_hz, *, rate=96_000, delay_s=0.0, seed=0):
    """Repeat a 10 ms sweep every 100 ms, above a noise floor."""
    t = (np.arange(rate) / rate - delay_s) % 0.1
    sweep = np.sin(2 * np.pi * (start_hz * t + (end_hz - start_hz) * t**2 / 0.02))
    call = 0.5 * sweep * np.sin(np.pi * t / 0.01) ** 2 * (t < 0.01)
    return op.fingerprint(
        call + np.random.default_rng(seed).normal(0, 1e-3, rate), sample_rate=rate
    )


@pytest.mark.parametrize(("rate", "band"), [(22_050, 29), (44_100, 24), (96_000, 12), (250_000, 3)])
def test_sine_has_the_gain_of_a_scattering_band(rate, band):
    sine = make_sine(get_high_band_frequencies_hz()[band], rate).astype(np.float32)
    magnitudes = np.sqrt(HighBandAnalyzer().process_block(sine, rate).mean(axis=0))
    assert magnitudes.argmax() == band
    assert magnitudes.max() == pytest.approx(0.5, rel=0.25)  # The lowest bands are under-resolved.


def test_low_frequencies_and_dc_do_not_leak():
    samples = (make_sine(1_000, 44_100) + 5).astype(np.float32)
    assert np.sqrt(HighBandAnalyzer().process_block(samples, 44_100).max()) < 1e-3


@pytest.mark.parametrize("rate", [1_000, 16_000, 44_100])
def test_frames_are_independent_of_block_boundaries(rate):
    noise = np.random.default_rng(0).normal(size=rate).astype(np.float32)
    expected, analyzer = HighBandAnalyzer().process_block(noise, rate), HighBandAnalyzer()
    actual = np.vstack([analyzer.process_block(b, rate) for b in np.array_split(noise, 173)])
    assert len(expected) == 125
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-9)


def test_ultrasonic_call_is_nearest_to_calls_of_its_kind():
    query = make_call(45_000, 25_000)
    similar = [
        make_call(44_000, 26_000, delay_s=0.013, seed=1),
        make_call(45_000, 25_000, rate=192_000),
    ]
    noise = np.random.default_rng(2).normal(0, 1e-3, 96_000)
    different = [make_call(11_000, 9_000), make_call(45_000 / 16, 25_000 / 16), noise]
    distances = op.matrix([query, *similar, *different], sample_rate=96_000).distances[0]
    assert 2 * distances[1:3].max() < distances[3:].min()


def test_sines_above_and_below_8_khz_are_nearer_to_each_other_than_to_noise():
    sines = [make_sine(frequency_hz, 44_100) for frequency_hz in (440, 3_000, 10_000, 15_000)]
    noise = np.random.default_rng(0).normal(size=44_100)
    distances = op.matrix([*sines, noise], sample_rate=44_100).distances
    assert (distances[:4, :4].max(axis=1) < distances[:4, 4]).all()
    assert distances[2, 3] > 0.05 * distances[2, 4]


def test_high_band_survives_fingerprint_file_and_catalogue(tmp_path):
    noise = np.random.default_rng(0).normal(0, 0.01, 96_000)
    paths = [
        write_audio(
            tmp_path / f"audio/{gain}.wav", noise + gain * make_sine(30_000, 96_000), 96_000
        )
        for gain in (0, 0.5)
    ]
    expected = op.compare(*paths)
    op.fingerprint(paths[1]).save(tmp_path / "tone.npz")
    assert expected > 0.3
    assert op.compare(paths[0], tmp_path / "tone.npz") == expected
    with op.Catalogue(tmp_path / "sounds.db") as catalogue:
        catalogue.add(tmp_path / "audio")
        assert catalogue.rank(paths[0])[1].distance == pytest.approx(expected, rel=1e-5)
