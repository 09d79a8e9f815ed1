"""Long signals are summarised in constant memory, and every part of them can count."""

import tracemalloc

import numpy as np
import pytest
import soundfile
from helpers import DATA

import omnipulse as op
from omnipulse.similarity.collector import ExcerptCollector
from omnipulse.similarity.excerpts import N_UNIFORM_EXCERPTS
from omnipulse.similarity.fingerprints import load_or_compute_fingerprint
from omnipulse.transport.medoids import select_medoids

RATE = 16_000


def make_fingerprint(samples, **settings):
    return load_or_compute_fingerprint(samples, op.Settings(**settings), sample_rate=RATE)


def make_noise(duration_s, seed=0):
    return 0.02 * np.random.default_rng(seed).standard_normal(duration_s * RATE, np.float32)


@pytest.fixture(scope="module")
def guitar():
    samples = op.load(DATA / "guit_e_fifths.flac", rate=RATE)[: 2 * RATE]
    return 0.1 * samples / samples.std()


def test_short_event_counts_wherever_it_is(guitar):
    noise, with_event = make_noise(200), []
    for start_s in (0, 33, 123, 198):
        samples = noise.copy()
        samples[start_s * RATE :][: len(guitar)] += guitar
        with_event.append(make_fingerprint(samples))
    without_event = [make_fingerprint(noise), make_fingerprint(make_noise(200, seed=1))]
    distances = op.matrix([*with_event, *without_event]).distances
    assert distances[:4, 4].min() > distances[4, 5]
    for start_s, fingerprint in zip((0, 33, 123, 198), with_event, strict=True):
        assert np.abs(fingerprint.coefficients.times_s - start_s - 1).min() < 0.5


def test_excerpts_are_weighted_by_the_duration_that_they_represent():
    tone = 0.03 * np.sin(0.4 * np.arange(45 * RATE))
    coefficients = make_fingerprint(np.concatenate([make_noise(135), tone])).coefficients
    is_tone = coefficients.times_s >= 135
    durations_s = np.bincount(is_tone, coefficients.weights) * coefficients.settings.T / RATE
    assert len(is_tone) * coefficients.settings.T / RATE < 33
    assert durations_s == pytest.approx([135, 45], abs=1.6)  # one segment


@pytest.mark.parametrize("cloud", ["learned", "frames"])
def test_memory_is_constant(cloud):
    def measure_peak_bytes(n_blocks):
        block = make_noise(10)[None]
        chunks = (((1 + k % 7) * block, RATE) for k in range(n_blocks))
        tracemalloc.start()
        collector = ExcerptCollector(chunks, op.Settings(cloud=cloud))
        for _ in collector.blocks:
            pass
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak_bytes

    assert measure_peak_bytes(200) < 1.1 * measure_peak_bytes(20) + 1e6


def test_frames_cloud_samples_evenly():
    times_s = make_fingerprint(make_noise(300), cloud="frames").coefficients.times_s
    gaps_s = np.diff([0, *times_s, 300])
    assert np.count_nonzero(gaps_s > 1) >= N_UNIFORM_EXCERPTS / 2
    assert gaps_s.max() <= 300 / (N_UNIFORM_EXCERPTS / 2)


@pytest.mark.parametrize("silence_s", [0.0031, 0.51, 40, 200])
def test_silence_of_any_length_has_no_effect(silence_s):
    hit = op.load(DATA / "drum_snare_hard.flac", rate=RATE)
    padded = make_fingerprint(np.pad(hit, round(silence_s * RATE)))
    assert op.compare(make_fingerprint(hit), padded) < 1e-3


@pytest.mark.parametrize("name", ["drum_cymbal_closed", "drum_snare_soft", "bd_808"])
def test_digital_silence_at_native_rate_has_no_effect(name):
    hit, rate = soundfile.read(DATA / f"{name}.flac", always_2d=True)
    padded = op.fingerprint(np.pad(hit, ((12_345, 777), (0, 0))), sample_rate=rate)
    assert op.compare(DATA / f"{name}.flac", padded) == 0
    assert padded.duration == pytest.approx((len(hit) + 13_122) / rate, abs=2 / RATE)


@pytest.mark.parametrize("rate", [16_000, 96_000])
@pytest.mark.parametrize("width", [1, 40])
def test_click_between_digital_silences_is_audible(rate, width):
    click = op.fingerprint(np.pad(np.ones(width), rate), sample_rate=rate)
    assert not click.is_silent
    assert op.compare(click, np.zeros(rate), sample_rate=rate) > 1
    assert op.compare(click, np.ones(width), sample_rate=rate) == 0


def test_long_silence_is_silent():
    fingerprint = make_fingerprint(np.zeros(200 * RATE, np.float32))
    assert fingerprint.is_silent
    assert op.compare(fingerprint, make_fingerprint(np.full(RATE, 0.3))) == 0


def test_medoids_conserve_weight_and_include_an_outlier():
    points = np.vstack([np.random.default_rng(0).normal(size=(99, 3)), [[30, 0, 0]]])
    weights = np.append(np.full(99, 100.0), 1)
    indices, totals = select_medoids(points, weights, 8)
    assert (indices[-1], totals[-1]) == (99, 1)
    assert totals.sum() == weights.sum()
    assert select_medoids(np.zeros((5, 2)), np.ones(5), 3)[1].tolist() == [5]


def test_excerpt_boundaries_add_no_clicks_to_a_tone():
    tone = np.sin(0.17 * np.arange(100 * RATE))
    coefficients = make_fingerprint(tone).coefficients
    is_interior = (coefficients.times_s > 0.5) & (coefficients.times_s < 99.5)
    assert coefficients.weights.max() > 1
    assert coefficients.scalogram[:16, is_interior].max() < 1e-3  # two octaves above the tone
