"""Sensitivity and invariance of the point clouds and of the baseline metrics."""

from functools import partial

import numpy as np
import pytest
import soundfile
from helpers import DATA
from helpers.audio_files import write_audio
from helpers.synthesis import synthesize_music
from scipy import signal

import omnipulse as op
from omnipulse.settings import METRICS
from omnipulse.similarity.auditory import get_auditory_weighting
from omnipulse.similarity.encoder import POINT_DIM

RATE = 16_000


def make_fingerprint(samples, rate=RATE, **settings):
    return op.fingerprint(samples, sample_rate=rate, settings=op.Settings(**settings))


def make_noise(seconds, seed=0):
    return np.random.default_rng(seed).normal(size=round(seconds * RATE))


def make_sine(frequency_hz, seconds):
    return np.sin(2 * np.pi * frequency_hz * np.arange(round(seconds * RATE)) / RATE)


def make_hit(decay_s, seed=0):
    return make_noise(1.5, seed) * np.exp(-np.arange(round(1.5 * RATE)) / (decay_s * RATE))


@pytest.fixture(scope="module", params=["learned", "frames"])
def cloud(request):
    return request.param


@pytest.fixture(scope="module")
def recordings(cloud):
    settings = op.Settings(cloud=cloud)
    return {
        path.stem: op.fingerprint(path, settings=settings) for path in sorted(DATA.glob("*.flac"))
    }


def test_silence_sines_and_noise_are_separated(cloud):
    classes = {
        "silence": [np.zeros(2 * RATE), np.zeros(5 * RATE)],
        "sine": [make_sine(110, 2), make_sine(440, 3), make_sine(1_000, 4), make_sine(3_000, 2)],
        "noise": [
            make_noise(2),
            make_noise(5, seed=1),
            signal.lfilter([1], [1, -0.9], make_noise(3, seed=2)),
        ],
    }
    labels = np.array([name for name, clips in classes.items() for _ in clips])
    clips = [clip for members in classes.values() for clip in members]
    distances = op.matrix(clips, sample_rate=RATE, settings=op.Settings(cloud=cloud)).distances
    for label, row in zip(labels, distances, strict=True):
        assert row[labels == label].max() < row[labels != label].min()


def test_distance_increases_with_decay_time_difference(cloud):
    query = make_fingerprint(make_hit(0.03), cloud=cloud)
    hits = [make_hit(decay_s, seed=1) for decay_s in (0.03, 0.08, 0.2, 0.5)]
    distances = [op.compare(query, hit, sample_rate=RATE) for hit in hits]
    assert distances == sorted(distances)


def test_rising_and_falling_chirps_are_separated(cloud):
    def make_chirp(start_hz, end_hz, duration_s):
        t = np.arange(round(duration_s * RATE)) / RATE
        chirp = signal.chirp(t, start_hz, duration_s, end_hz, "logarithmic")
        return make_fingerprint(np.hanning(len(t)) * chirp, cloud=cloud)

    rising = make_chirp(300, 2_000, 0.5)
    slower, falling = make_chirp(300, 2_000, 0.6), make_chirp(2_000, 300, 0.5)
    assert 2 * op.compare(rising, slower) < op.compare(rising, falling)


def test_both_engines_give_nearly_the_same_cloud(cloud):
    fast, reference, other = (
        make_fingerprint(make_hit(decay_s), cloud=cloud, engine=engine).embedding
        for decay_s, engine in ((0.1, "fast"), (0.1, "kymatio"), (0.2, "fast"))
    )
    assert np.linalg.norm(fast - reference) < 0.1 * np.linalg.norm(fast - other)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("gain", [1e-20, 1e-3, 1e6])
def test_distance_is_gain_invariant(cloud, metric, gain):
    clip = make_fingerprint(make_hit(0.1), cloud=cloud)
    compare = partial(op.compare, clip, metric=metric, sample_rate=RATE)
    assert compare(gain * make_hit(0.1)) < 1e-3 * compare(make_hit(0.2))  # Only rounding remains.


@pytest.mark.parametrize("metric", METRICS)
def test_distance_is_invariant_to_trailing_silence(cloud, metric):
    clip = make_fingerprint(make_hit(0.1), cloud=cloud)
    compare = partial(op.compare, clip, metric=metric, sample_rate=RATE)
    assert compare(np.pad(make_hit(0.1), (0, 3 * RATE))) < 0.02 * compare(make_hit(0.2))


@pytest.mark.parametrize(("before", "after"), [(22_150, 0), (0, 88_200)])
def test_padding_with_low_noise_has_small_effect(cloud, recordings, before, after):
    typical = np.median(op.matrix(recordings.values()).distances)
    displacements = []
    for fingerprint in list(recordings.values())[::2]:
        samples, rate = soundfile.read(fingerprint.track, always_2d=True)
        samples = np.pad(samples.mean(axis=1), (before, after))
        samples += 1e-4 * np.abs(samples).max() * make_noise(len(samples) / RATE)
        displacements.append(op.compare(fingerprint, samples, sample_rate=rate))
    # Most are short hits, the worst case: the frame grid shifts relative to their attack.
    assert np.median(displacements) < 0.1 * typical
    assert max(displacements) < 0.25 * typical


def test_8_khz_copy_of_each_recording_ranks_near_its_original(recordings):
    for fingerprint in recordings.values():
        copy = op.load(fingerprint.track, rate=8_000)
        matches = op.rank(copy, recordings.values(), sample_rate=8_000, top=2)
        assert fingerprint.track in [match.track for match in matches]


def test_lossy_and_telephone_copies_are_nearer_than_other_music(cloud, tmp_path):
    music, *others = (synthesize_music(6, seed=seed, rate=RATE) for seed in range(9))
    original = make_fingerprint(music, cloud=cloud)
    nearest = op.rank(original, others, sample_rate=RATE)[0].distance
    lossy_copy = write_audio(tmp_path / "copy.mp3", music, RATE, bit_rate=32_000)
    assert op.compare(original, lossy_copy) < nearest
    assert op.compare(original, signal.resample_poly(music, 1, 2), sample_rate=RATE // 2) < nearest


@pytest.mark.parametrize(
    ("query", "family"),
    [
        ("bd_haus", ("bd_", "drum_heavy_kick", "drum_bass")),
        ("drum_snare_hard", ("drum_snare", "elec_hi_snare", "sn_")),
        ("drum_tom_mid_hard", ("drum_tom",)),
        ("drum_cymbal_open", ("drum_cymbal", "drum_splash")),
    ],
)
def test_nearest_drums_are_of_same_family(recordings, query, family):
    names = {fingerprint.track: name for name, fingerprint in recordings.items()}
    _, *nearest = op.rank(recordings[query], recordings.values(), top=3)
    assert [names[match.track].startswith(family) for match in nearest] == [True, True]


def test_cloud_has_full_rank(recordings):
    points = np.vstack([fingerprint.cloud.points for fingerprint in recordings.values()])
    points = points[:, :POINT_DIM]  # The highest octaves of the high band are empty at 44.1 kHz.
    weights = np.concatenate([fingerprint.cloud.weights for fingerprint in recordings.values()])
    covariance = np.cov(points.T, aweights=weights)
    deviations = np.sqrt(covariance.diagonal())
    assert deviations.min() > 0.05 * np.median(deviations)
    # An axis that merely repeated others would leave an eigenvalue of rounding size, below 1e-6.
    assert np.linalg.eigvalsh(covariance / np.outer(deviations, deviations)).min() > 1e-4


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"order": 2},
        {"cloud": "frames", "order": 1},
        {"J": 2, "Q": 1, "T": 2},
        {"J": 3, "Q": 1, "T": 16_384},
        {"J": 4, "Q": 2, "T": 4, "sample_rate": 1_000},
        {"J": 6, "Q": 1, "sample_rate": 192_000},
    ],
    ids=str,
)
def test_cloud_dimension_is_constant_for_any_settings(settings):
    clips = [
        np.zeros(500),
        np.ones(1),
        make_noise(3 / RATE),
        make_noise(0.05),
        make_sine(200, 0.05),
    ]
    fingerprints = [make_fingerprint(clip, **settings) for clip in clips]
    assert len({fingerprint.cloud.dim for fingerprint in fingerprints}) == 1
    for metric in METRICS:
        distances = op.matrix(fingerprints, metric=metric).distances
        assert np.isfinite(distances).all()
        assert distances[3, 4] > 0


def test_silence_is_one_point(cloud):
    assert len(make_fingerprint(np.zeros(RATE), cloud=cloud).cloud) == 1


def test_frames_cloud_boundary_handling_matches_zero_padding():
    tone = np.cos(2 * np.pi * np.arange(8_257) / 128)  # which reflects without a kink
    trimmed, padded = (
        make_fingerprint(tone, cloud="frames").coefficients,
        make_fingerprint(np.pad(tone, 16 * 128), cloud="frames").coefficients,
    )
    weighting = get_auditory_weighting(trimmed.scattering, RATE)
    band = trimmed.scalogram.sum(axis=1).argmax()
    actual, expected = (
        weighting.apply_preemphasis(trimmed.values)[band],
        weighting.apply_preemphasis(padded.values)[band, 16:-16],
    )
    # Truncating at the boundaries would be wrong by a half.
    np.testing.assert_allclose(actual, expected, atol=0.1 * expected.max())
