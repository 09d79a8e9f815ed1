"""`compare_sets` is unbiased and calibrated, and grows with the difference between two sets."""

from itertools import combinations, pairwise, permutations, product

import numpy as np
import pytest
from helpers import DATA
from helpers.embeddings import sample_clusters, wrap_embeddings
from scipy import signal, stats
from scipy.spatial.distance import pdist, squareform

import omnipulse as op
from omnipulse.similarity import set_distance

SAMPLE_RATE_HZ = 16_000
POPULATION = sample_clusters((500,) * 4, spread=0.7)[0]


def compare_vectors(a, b, **options):
    return op.compare_sets(wrap_embeddings(a), wrap_embeddings(b), **options)


def compute_reference_mmd(distances, a, b, bandwidth):
    """Average the kernel over the pairs of the index lists `a` and `b`, one pair at a time."""
    aa, bb, ab = (
        np.mean([np.exp(-((distances[pair] / bandwidth) ** 2) / 2) for pair in pairs])
        for pairs in (permutations(a, 2), permutations(b, 2), product(a, b))
    )
    return aa + bb - 2 * ab


def test_results_equal_brute_force_on_sliced_wasserstein_distances():
    sounds = [op.fingerprint(path) for path in sorted(DATA.glob("*.flac"))[3:12]]
    distances, a, b = op.matrix(sounds).distances, set(range(4)), set(range(4, 9))
    result = op.compare_sets(sounds[:4], sounds[4:])
    bandwidth = np.median(squareform(distances[:4, :4], checks=False))
    assert result.bandwidth == pytest.approx(bandwidth, rel=1e-4)
    assert result.distance == pytest.approx(compute_reference_mmd(distances, a, b, bandwidth), 1e-3)

    variance = sum(
        (len(rows) - 1)
        * np.var([compute_reference_mmd(distances, a - {i}, b - {i}, bandwidth) for i in rows])
        for rows in (a, b)
    )
    assert result.standard_error == pytest.approx(variance**0.5, rel=1e-3)


def test_p_value_approximates_the_exhaustive_permutation_test():
    vectors = POPULATION[[0, 1, 2, 500, 3, 501, 502, 503, 1000]]
    distances, rows = squareform(pdist(vectors)), set(range(9))
    bandwidth = np.median(pdist(vectors))
    statistics = [
        compute_reference_mmd(distances, a, rows - set(a), bandwidth) for a in combinations(rows, 4)
    ]
    expected = np.mean(np.array(statistics) >= statistics[0])
    # 999 permutations have a standard error of 0.016 at most.
    assert compare_vectors(vectors[:4], vectors[4:]).p_value == pytest.approx(expected, abs=0.04)


@pytest.mark.parametrize(("n_a", "n_b"), [(5, 5), (4, 40), (50, 50)])
def test_samples_of_one_source_have_zero_mean_and_uniform_p_values(n_a, n_b):
    rng = np.random.default_rng(0)
    samples = (np.split(rng.choice(POPULATION, n_a + n_b, False), [n_a]) for _ in range(100))
    results = [compare_vectors(a, b, seed=seed) for seed, (a, b) in enumerate(samples)]
    distances = [result.distance for result in results]
    assert abs(np.mean(distances)) < 3 * stats.sem(distances)
    assert stats.kstest([result.p_value for result in results], "uniform").pvalue > 0.01


def test_sounds_in_both_sets_do_not_lower_the_distance():
    vectors = POPULATION[[0, 0, 1, 500, 501, 1000]]
    assert compare_vectors(vectors, vectors[::-1]).distance == 0
    rng = np.random.default_rng(0)
    samples = (rng.choice(POPULATION, 12, False) for _ in range(100))
    distances = [compare_vectors(rows[:8], rows[4:]).distance for rows in samples]
    assert abs(np.mean(distances)) < 3 * stats.sem(distances)


def test_standard_error_matches_the_spread_over_samples():
    rng = np.random.default_rng(0)
    results = [
        compare_vectors(rng.choice(POPULATION, 60), rng.choice(POPULATION[:1000], 60))
        for _ in range(80)
    ]
    spread = np.std([result.distance for result in results])
    assert np.mean([result.standard_error for result in results]) == pytest.approx(spread, rel=0.3)


def test_large_set_is_sampled(monkeypatch):
    monkeypatch.setattr(set_distance, "MAX_SAMPLE_SIZE", 100)
    result = compare_vectors(POPULATION[::2], POPULATION[1::40])
    assert (result.a_count, result.b_count) == (100, 50)
    assert abs(result.distance) < 3 * result.standard_error


def test_sets_of_identical_sounds_have_finite_results():
    first, second = POPULATION[[0] * 5], POPULATION[[500] * 5]
    same, different = compare_vectors(first, first), compare_vectors(first, second)
    assert (same.distance, same.p_value) == (pytest.approx(0, abs=1e-4), 1)
    assert different.distance == pytest.approx(2 - 2 * np.exp(-0.5), rel=1e-3)


@pytest.fixture(scope="module")
def excerpts():
    """Embeddings of half-second excerpts, and other excerpts, shape (recording, excerpt, time)."""
    names = ("loop_compus", "guit_e_fifths", "guit_e_slide", "loop_breakbeat")
    rng, clips = np.random.default_rng(0), []
    for name in names:
        samples = op.load(DATA / f"{name}.flac", rate=SAMPLE_RATE_HZ)[: 4 * SAMPLE_RATE_HZ]
        starts = rng.integers(len(samples) - 8_000, size=16)
        clips.append([samples[start : start + 8_000] for start in starts])
    first, second = np.split(np.array(clips), 2, axis=1)
    return op.embed_sounds(np.concatenate(first), sample_rate=SAMPLE_RATE_HZ), second


def add_noise(clips, level):
    noise = np.random.default_rng(0).normal(size=clips.shape)
    return clips + noise * clips.std(axis=-1, keepdims=True) * (0, 0.2, 2)[level]


def apply_lowpass(clips, level):
    lowpass = signal.butter(8, (7_900, 1_500, 300)[level], fs=SAMPLE_RATE_HZ, output="sos")
    return signal.sosfilt(lowpass, clips)


def drop_recordings(clips, level):
    return clips[(0, 2, 3)[level] :]


@pytest.mark.parametrize("degrade", [add_noise, apply_lowpass, drop_recordings])
def test_distance_grows_with_degradation(excerpts, degrade):
    reference, clips = excerpts
    results = [
        op.compare_sets(
            reference, np.concatenate(degrade(clips, level)), sample_rate=SAMPLE_RATE_HZ
        )
        for level in range(3)
    ]
    assert all(first.distance < second.distance for first, second in pairwise(results))
    assert results[0].p_value > 0.05 > results[-1].p_value


def test_small_set_and_mixed_settings_name_the_cause():
    with pytest.raises(op.InputError, match="set b: a set needs at least 3 usable sounds, got 2"):
        compare_vectors(POPULATION[:5], POPULATION[:2])
    with pytest.raises(op.InputError, match="different settings: slices=8"):
        compare_vectors(POPULATION[:5], POPULATION[:5], settings=op.Settings(quantiles=4))
