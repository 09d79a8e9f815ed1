"""Each kind of deviation from a Gaussian appears in its own term."""

from dataclasses import astuple

import numpy as np
import pytest
from helpers import DATA

import omnipulse as op
from omnipulse.similarity.encoder import POINT_DIM

NORMAL = np.random.default_rng(0).normal(size=(2_000, 2))
RING = 2**0.5 * NORMAL / np.linalg.norm(NORMAL, axis=1, keepdims=True)


@pytest.mark.parametrize(
    ("cloud", "expected"),
    [
        pytest.param(NORMAL, (0, 0, 0), id="gaussian"),
        pytest.param(NORMAL + np.array([1, 0]), (0.5, 0, 0), id="translated"),
        pytest.param(0.05 * NORMAL, (0, 0.95**2, 0), id="collapsed"),
        pytest.param(NORMAL * [1.5, 0.08], (0, (0.5**2 + 0.92**2) / 2, 0), id="anisotropic"),
        # Projections of the ring follow the arcsine law, whose squared W2 to N(0, 1) is 0.103.
        pytest.param(RING, (0, 0, 0.103), id="ring"),
        # The projections of a diagonal line are normal, with deviation sqrt(2) * |cos|.
        pytest.param(NORMAL[:, [0, 0]], (0, 0, 2 - 4 * 2**0.5 / np.pi), id="diagonal"),
        pytest.param(np.full((2_000, 2), 0.1), (0.01, 1, 1), id="one point"),
    ],
)
def test_terms_match_closed_forms(cloud, expected):
    # The tolerance is the sampling error of 2,000 points and 200 slices.
    assert astuple(op.gaussianity(cloud))[:3] == pytest.approx(expected, abs=0.01, rel=0.15)


def test_total_is_weighted_sum():
    result = op.gaussianity(3 * RING + 1, weights=(2, 3, 5))
    assert result.total == pytest.approx(2 * result.centre + 3 * result.scale + 5 * result.shape)
    with pytest.raises(op.InputError, match="three"):
        op.gaussianity(RING, weights=(1, -1, 1))


def test_gaussian_weights_make_uniform_grid_gaussian():
    grid = np.linspace(-40, 40, 8_001)  # so wide that the outer weights are zero
    assert op.gaussianity(op.PointCloud(grid, np.exp(-(grid**2) / 2))).total < 1e-4
    assert op.gaussianity(grid).shape > 0.04


def test_default_cloud_has_no_collapsed_axis():
    clouds = [op.fingerprint(path).cloud for path in op.find_audio(DATA)]
    points = np.vstack([cloud.points[:, :POINT_DIM] for cloud in clouds])
    weights = np.concatenate([cloud.weights for cloud in clouds])
    axes = points.T / np.median(np.sqrt(np.diag(np.cov(points.T, aweights=weights))))

    def is_collapsed(axis):
        """Return whether an axis has shrunk to a twentieth of the typical one."""
        result = op.gaussianity(op.PointCloud(axis, weights), n_projections=1)
        return result.scale > 0.95**2 and axis.std() < 1

    assert is_collapsed(axes[0] / 1_000)
    assert [k for k, axis in enumerate(axes) if is_collapsed(axis)] == []
