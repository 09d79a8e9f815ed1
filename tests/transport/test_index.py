"""Recall of the indexes against exhaustive search, after insertions and removals."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import omnipulse as op
from omnipulse.similarity.experiments import FIVE_SIGNALS, RATE, five_signals
from omnipulse.transport.embedding_index import EmbeddingIndex

NORMS = {1: "cityblock", 2: "euclidean"}


def make_vectors(n, width=600, *, seed=0, n_factors=12):
    """Sample low-rank vectors of high dimension, like embeddings."""
    mixing = np.random.default_rng(99).normal(size=(n_factors, width))
    return (np.random.default_rng(seed).normal(size=(n, n_factors)) @ mixing).astype(np.float32)


def build_index(rows, p=2):
    index = EmbeddingIndex(rows.shape[1], p=p)
    index.insert(range(len(rows)), rows)
    return index


def measure_recall(index, rows, queries):
    ids = index.ids
    true_neighbours = ids[cdist(queries, rows[ids], NORMS[index.p]).argsort()[:, :10]]
    results = [index.find_candidates(query, 10) for query in queries]
    assert all(np.isin(subset, ids).all() and len(set(subset)) == len(subset) for subset in results)
    return np.mean(
        [
            np.isin(expected, subset)
            for expected, subset in zip(true_neighbours, results, strict=True)
        ]
    )


@pytest.mark.parametrize("p", [1, 2])
@pytest.mark.parametrize("width", [12, 600])
def test_candidates_include_true_top_ten(width, p):
    rows, queries = make_vectors(3_000, width), make_vectors(30, width, seed=1)
    index = build_index(rows, p)
    assert measure_recall(index, rows, queries) >= 0.99
    assert len(index.find_candidates(queries[0], 10)) < len(rows) / 3


def test_recall_holds_for_high_rank_vectors():
    rows, queries = make_vectors(3_000, n_factors=200), make_vectors(30, seed=1, n_factors=200)
    assert measure_recall(build_index(rows), rows, queries) >= 0.97


@pytest.mark.parametrize(("scale", "shift"), [(1e-8, 0), (1e8, 0), (1, 1e4)])
def test_recall_is_invariant_to_scale_and_offset(scale, shift):
    rows, queries = make_vectors(1_500) * scale + shift, make_vectors(20, seed=1) * scale + shift
    assert measure_recall(build_index(rows), rows, queries) >= 0.99


@pytest.mark.parametrize("n_removed", [900, 2_000, 2_990])
def test_recall_holds_after_removing_nearest_neighbours(n_removed):
    rows, queries = make_vectors(3_000), make_vectors(1, seed=1) + 0.05 * make_vectors(10, seed=2)
    index, removed = build_index(rows), cdist(queries[:1], rows)[0].argsort()[:n_removed]
    for subset in np.array_split(removed, 9):
        index.remove(subset)
    assert set(index.ids) == set(range(3_000)) - set(removed)
    assert measure_recall(index, rows, queries) >= 0.98


def test_duplicate_vectors_do_not_reduce_recall():
    rows = make_vectors(3_000)
    rows[:1_500] = 0
    index = build_index(rows)
    assert (
        np.mean(
            [
                position in index.find_candidates(rows[position], 1)
                for position in range(1_500, 3_000, 15)
            ]
        )
        >= 0.98
    )
    assert np.sum(index.find_candidates(rows[0], 10) < 1_500) >= 10


def test_reinserting_id_replaces_its_vector():
    rows = make_vectors(2_000)
    index = build_index(rows)
    index.insert([5], -rows[5:6])
    assert len(index) == 2_000
    assert 5 in index.find_candidates(-rows[5], 1)
    assert 5 not in index.find_candidates(rows[5], 1)


def test_serialization_is_compact_and_round_trips():
    rows = make_vectors(1_000, 3_072)
    index = build_index(rows)
    index.remove(range(100))
    data = index.to_bytes()
    copy = EmbeddingIndex.from_bytes(data)
    assert len(data) < 1_024 * len(rows)
    np.testing.assert_array_equal(
        copy.find_candidates(rows[7], 10), index.find_candidates(rows[7], 10)
    )
    copy.insert([2**40], rows[7:8])
    assert 2**40 in copy.find_candidates(rows[7], 1)


def test_corrupt_bytes_are_rejected():
    data = build_index(make_vectors(100)).to_bytes()
    position = len(data) // 2
    for corrupt in (
        b"",
        data[:position],
        data[:position] + bytes([data[position] ^ 1]) + data[position + 1 :],
    ):
        with pytest.raises(op.InputError, match="corrupt"):
            EmbeddingIndex.from_bytes(corrupt)


@pytest.mark.parametrize(
    ("ids", "rows"),
    [
        ([0], [[1, 2, 3]]),
        ([0], [[np.nan, 0]]),
        ([0, 0], np.eye(2)),
        ([0], np.eye(2)),
        ([0.5], [[0, 0]]),
    ],
)
def test_rejected_insert_leaves_index_unchanged(ids, rows):
    index = build_index(np.eye(2))
    with pytest.raises(op.InputError):
        index.insert(ids, rows)
    assert index.ids.tolist() == [0, 1]


@pytest.mark.parametrize("p", [1, 2])
def test_cloud_search_equals_exact_distances(p):
    # With as many points as quantiles, the embedding loses nothing.
    rng = np.random.default_rng(0)
    query, *clouds = rng.normal(size=(901, 12, 5)) + rng.normal(size=(901, 1, 5))
    index = op.CloudIndex(5, 20, p=p)
    for key, cloud in enumerate(clouds):
        index.insert(key, cloud)
    exact = np.array([op.SlicedWasserstein(5, 20, p=p).distance(query, cloud) for cloud in clouds])
    keys, distances = zip(*index.search(query), strict=True)
    assert list(keys) == exact.argsort()[:10].tolist()
    np.testing.assert_allclose(distances, np.sort(exact)[:10], rtol=1e-5)


def test_cloud_index_supports_weights_replacement_and_removal():
    index = op.CloudIndex(1)
    assert index.search([0]) == []
    index.insert("a", op.PointCloud([0, 4], weights=[3, 1]))
    index.insert(("b", 2), [9])
    index.insert(("b", 2), [2])
    assert dict(index.search([0])) == pytest.approx({"a": 1, ("b", 2): 2})
    index.remove("a")
    assert (len(index), "a" in index, index.search([0])) == (1, False, [(("b", 2), 2)])
    with pytest.raises(op.InputError, match="'a'"):
        index.remove("a")
    with pytest.raises(op.InputError, match="coordinates"):
        index.insert("c", [[0, 0]])
    assert "c" not in index


def test_five_signals_are_returned_in_published_order():
    index, clouds = op.CloudIndex(1, p=1), {}
    for name, signal in sorted(five_signals().items()):
        clouds[name] = op.fingerprint(signal, sample_rate=RATE, settings=FIVE_SIGNALS).cloud
        index.insert(name, clouds[name])
    results = [key for key, _ in index.search(clouds["silence"])]
    assert results == ["silence", "sine-low", "sine-high", "sine-mid", "noise"]
