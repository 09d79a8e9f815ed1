"""Summarise weighted points by a few of them."""

import numpy as np

from omnipulse.transport.sliced_wasserstein import compute_embedding_distances

# Weights enter the objective to this power, so that a heavy cluster cannot displace all outliers.
WEIGHT_EXPONENT = 0.5


def select_medoids(
    points: np.ndarray, weights: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """Select up to `k` medoids greedily, and move each point's weight to its nearest medoid.

    This is the BUILD step of PAM (Kaufman and Rousseeuw, 1990), on squared distances.

    Returns
    -------
    indices : ndarray of int
        The medoids' rows in `points`, ascending.
    weights : ndarray of float64
        The total weight of each medoid's cluster.

    Examples
    --------
    >>> select_medoids(np.array([[0.0], [1], [2], [9]]), np.ones(4), 2)
    (array([2, 3]), array([3., 1.]))
    """
    costs = compute_embedding_distances(points, points, p=2) ** 2 * weights**WEIGHT_EXPONENT
    nearest_costs = np.full(len(points), np.inf)
    selected = []
    for _ in range(k):
        selected.append(np.minimum(costs, nearest_costs).sum(axis=1).argmin())
        np.minimum(nearest_costs, costs[selected[-1]], out=nearest_costs)
    indices = np.unique(selected)
    totals = np.bincount(costs[indices].argmin(axis=0), weights, len(indices))
    return indices, totals
