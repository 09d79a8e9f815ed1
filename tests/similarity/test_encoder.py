"""The encoder of the learned cloud, with its shipped weights."""

import json

import numpy as np
import pytest
from helpers import DATA
from helpers.synthesis import synthesize_music
from scipy import signal

import omnipulse as op
from omnipulse.similarity import encoder
from omnipulse.similarity.encoder import CONTEXT_FRAMES, HOP_FRAMES, SCATTERING, encode_scalogram

RATE = encoder.SAMPLE_RATE_HZ


@pytest.fixture(scope="module")
def scalogram():
    return SCATTERING(synthesize_music(10, rate=RATE))


def compute_distances(clips, **settings):
    settings = op.Settings(**settings)
    fingerprints = [op.fingerprint(clip, sample_rate=RATE, settings=settings) for clip in clips]
    return op.matrix(fingerprints, jobs=1).distances


def test_weights_are_under_2_mb_and_have_a_provenance_record():
    assert encoder.WEIGHTS_PATH.stat().st_size < 2_000_000
    record = json.loads(encoder.WEIGHTS_PATH.with_suffix(".json").read_text())
    assert {"command", "seed", "training_versions", "teacher_sha256"} <= record.keys()


@pytest.mark.parametrize("gain", [1e-15, 1e15])
def test_gain_scales_the_weights_and_leaves_the_points(scalogram, gain):
    expected_points, expected_weights = encode_scalogram(scalogram)
    points, weights = encode_scalogram(scalogram * np.float32(gain))
    np.testing.assert_allclose(points, expected_points, atol=1e-3)
    np.testing.assert_allclose(weights / gain**encoder.LOUDNESS_EXPONENT, expected_weights, 1e-3)


def test_chunk_with_context_gives_the_points_of_the_whole(scalogram):
    start, stop = 8 * HOP_FRAMES, 8 * HOP_FRAMES + 2 * CONTEXT_FRAMES + 10 * HOP_FRAMES
    context = CONTEXT_FRAMES // HOP_FRAMES
    whole, chunk = encode_scalogram(scalogram), encode_scalogram(scalogram[:, start:stop])
    for expected, actual in zip(whole, chunk, strict=True):
        np.testing.assert_allclose(
            actual[context:-context], expected[8 + context :][:10], atol=1e-4
        )


@pytest.mark.parametrize("n_frames", [1, 100])
def test_silence_has_no_weight_and_becomes_one_distant_point(scalogram, n_frames):
    points, weights = encode_scalogram(np.zeros((SCATTERING.n_bands, n_frames), np.float32))
    assert np.isfinite(points).all()
    assert not weights.any()
    (point,), weights = encoder.select_audible_points(points, weights)
    assert weights.tolist() == [1]
    assert np.square(encode_scalogram(scalogram)[0] - point).mean(axis=1).min() > 1


def test_every_sine_is_nearer_to_every_sine_than_to_any_noise():
    rng = np.random.default_rng(0)
    durations_s = np.resize([0.3, 1, 4], 15)
    sines = [
        np.sin(2 * np.pi * frequency_hz * np.arange(round(duration_s * RATE)) / RATE)
        for frequency_hz, duration_s in zip(np.geomspace(30, 7_500, 15), durations_s, strict=True)
    ]
    noises = [
        signal.lfilter([1], [1, -pole], rng.standard_normal(round(duration_s * RATE)))
        for pole in (-0.5, 0, 0.9, 0.99)
        for duration_s in (0.3, 3)
    ]
    to_sines, to_noises = np.hsplit(compute_distances(sines + noises)[: len(sines)], [len(sines)])
    assert (to_sines.max(axis=1) < to_noises.min(axis=1)).all()


def test_engines_give_nearly_the_same_cloud():
    snare, tom = (
        op.load(DATA / f"drum_{name}_hard.flac", rate=RATE) for name in ("snare", "tom_hi")
    )
    fast, reference = (
        op.fingerprint(snare, sample_rate=RATE, settings=op.Settings(engine=engine)).embedding
        for engine in ("fast", "kymatio")
    )
    assert (
        np.sqrt(np.square(fast - reference).mean()) < 0.05 * compute_distances([snare, tom])[0, 1]
    )
