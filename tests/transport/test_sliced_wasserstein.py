"""Sliced Wasserstein distance: its metric properties, and agreement with SciPy."""

import numpy as np
import pytest
from scipy import optimize, stats
from scipy.spatial.distance import cdist

import omnipulse as op
from omnipulse.transport.sliced_wasserstein import compute_embedding_distances

both_orders = pytest.mark.parametrize("p", [1, 2])
all_cloud_shapes = pytest.mark.parametrize(
    ("sizes", "weighted"), [((30, 30), False), ((30, 17), False), ((1, 9), True), ((30, 17), True)]
)


def make_cloud(seed, n=30, weighted=True, centre=0):
    rng = np.random.default_rng(seed)
    weights = rng.random(n) * (np.arange(n) % 5 != 1) if weighted else None  # Some are zero.
    return op.PointCloud(rng.normal(centre, size=(n, 5)), weights)


def solve_transport(a, b, costs):
    """Solve the optimal transport linear programme, which neither sorts nor uses quantiles."""
    masses = [np.full(len(c), 1 / len(c)) if c.weights is None else c.weights for c in (a, b)]
    row_sums = np.kron(np.eye(len(a)), np.ones(len(b)))
    column_sums = np.kron(np.ones(len(a)), np.eye(len(b)))
    constraints = np.vstack([row_sums, column_sums])
    return optimize.linprog(costs.ravel(), A_eq=constraints, b_eq=np.concatenate(masses)).fun


def test_known_values():
    assert op.SlicedWasserstein(1).distance([0, 1], [0.5]) == 0.5
    assert op.SlicedWasserstein(1, p=2).distance([0, 0], [0, 2]) == pytest.approx(2**0.5)
    assert op.SlicedWasserstein(1).distance(op.PointCloud([0, 1], [3, 1]), [0]) == 0.25


@both_orders
@all_cloud_shapes
def test_distance_equals_linear_programme_on_same_directions(p, sizes, weighted):
    a, b = (make_cloud(seed, n, weighted) for seed, n in enumerate(sizes))
    sw = op.SlicedWasserstein(5, 6, p=p)
    costs = [
        solve_transport(a, b, np.abs(np.subtract.outer(a.points @ u, b.points @ u)) ** p)
        for u in sw.directions
    ]
    assert sw.distance(a, b) == pytest.approx(np.mean(costs) ** (1 / p), rel=1e-9)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("n", [17, 5_000])
def test_slice_distances_equal_scipy(n, weighted):
    a, b, sw = make_cloud(0, 30, False), make_cloud(1, n, weighted), op.SlicedWasserstein(5, 60)
    expected = [
        stats.wasserstein_distance(a.points @ u, b.points @ u, None, b.weights)
        for u in sw.directions
    ]
    np.testing.assert_allclose(sw.slice_distances(a, b), expected, rtol=1e-9)


@both_orders
@all_cloud_shapes
def test_distance_is_zero_on_self_symmetric_and_affine_equivariant(p, sizes, weighted):
    a, b = (make_cloud(seed, n, weighted) for seed, n in enumerate(sizes))
    distance = op.SlicedWasserstein(5, p=p).distance
    assert distance(a, a) == distance(b, b) == 0
    assert distance(a, b) == pytest.approx(distance(b, a), rel=1e-12)
    transformed = (op.PointCloud(3 * c.points + np.arange(5), c.weights) for c in (a, b))
    assert distance(*transformed) == pytest.approx(3 * distance(a, b), rel=1e-12)


@both_orders
def test_triangle_inequality(p):
    distance = op.SlicedWasserstein(5, p=p).distance
    for seed in range(20):
        # Collinear centres keep the inequality nearly tight, so a squared distance would fail.
        a, b, c = (make_cloud([seed, k], 20 + k, centre=4 * k) for k in range(3))
        assert 0.9 < distance(a, c) / (distance(a, b) + distance(b, c)) <= 1


def test_order_is_ignored_and_weights_equal_repetition():
    points = make_cloud(0, 3).points
    weighted = op.PointCloud(points, [2e307, 1e307, 3e307])
    assert op.SlicedWasserstein(5).distance(weighted, points[[2, 0, 2, 1, 0, 2]]) < 1e-12


def test_directions_are_seeded_cached_and_uniform():
    directions = op.SlicedWasserstein(3, 5_000).directions
    assert directions is op.SlicedWasserstein(3, 5_000).directions
    assert not np.array_equal(directions, op.SlicedWasserstein(3, 5_000, seed=1).directions)
    np.testing.assert_allclose(np.linalg.norm(directions, axis=1), 1)
    for axis in (np.eye(3)[0], np.ones(3) / 3**0.5):  # In 3-D, projections are uniform.
        assert stats.kstest(directions @ axis, stats.uniform(-1, 2).cdf).pvalue > 0.01


def test_orthogonal_directions_measure_a_translation_exactly():
    metric = op.SlicedWasserstein(16, 32, p=2, orthogonal=True)
    points, translation = np.random.default_rng(0).normal(size=(2, 9, 16))
    expected = np.sqrt(np.mean(translation[0] ** 2))
    assert metric.distance(points, points + translation[0]) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(("dim", "expected"), [(2, 0.64), (64, 0.10)])
def test_unit_translation_gives_expected_mean_projection(dim, expected):
    points = np.random.default_rng(0).normal(size=(9, dim))
    actual = op.SlicedWasserstein(dim, 20_000).distance(points, points + np.eye(dim)[0])
    assert actual == pytest.approx(expected, abs=0.01)


@both_orders
def test_distance_is_lower_bound_of_wasserstein(p):
    a, b = make_cloud(0), make_cloud(1, 17)
    cost = solve_transport(a, b, cdist(a.points, b.points) ** p)
    assert 0 < op.SlicedWasserstein(5, p=p).distance(a, b) < cost ** (1 / p)


@both_orders
@pytest.mark.parametrize("weighted", [False, True])
def test_embedding_distance_converges_from_below(p, weighted):
    a, b, sw = (
        make_cloud(0, 200, weighted),
        make_cloud(1, 90, weighted, 0.5),
        op.SlicedWasserstein(5, p=p),
    )
    ratios = [
        compute_embedding_distances(*(sw.embed(c, quantiles=q)[None] for c in (a, b)), p=p).item()
        / sw.distance(a, b)
        for q in (3, 12, 48, 960)
    ]
    assert ratios == sorted(ratios)
    assert ratios[1] > 0.95
    assert 0.999 < ratios[-1] < 1 + 1e-6


def test_embedding_distances_are_exact_for_near_duplicates():
    a = np.random.default_rng(0).normal(100, size=(3, 500))
    assert compute_embedding_distances(a, a, p=2).diagonal().tolist() == [0, 0, 0]
    np.testing.assert_allclose(
        compute_embedding_distances(a, a + 1e-7, p=2).diagonal(), 1e-7, rtol=1e-5
    )


def test_cloud_copies_its_points():
    points = np.zeros((2, 2))
    cloud = op.PointCloud(points)
    points += 1
    assert not cloud.points.any()
    assert not cloud.points.flags.writeable


@pytest.mark.parametrize(
    ("points", "weights"),
    [
        *(
            (invalid, None)
            for invalid in ([], [np.nan], [[np.inf]], [[1], [1, 2]], [1j], [[[0]]], "a")
        ),
        *(([0, 1], invalid) for invalid in ([1, -1], [0, 0], [1], [1, np.nan])),
    ],
)
def test_invalid_cloud_is_rejected(points, weights):
    with pytest.raises(op.InputError, match="points" if weights is None else "weights"):
        op.PointCloud(points, weights)


def test_invalid_options_and_dimension_mismatch_are_rejected():
    for options in ({"dim": 0}, {"n_projections": 0}, {"p": 3}, {"seed": -1}):
        with pytest.raises(op.InputError, match=f"expected {next(iter(options))} "):
            op.SlicedWasserstein(**{"dim": 2, **options})
    with pytest.raises(op.InputError, match="2 coordinates, got 3"):
        op.SlicedWasserstein(2).distance(np.zeros((4, 2)), np.zeros((4, 3)))
