"""Point clouds built from scattering coefficients, and their distance and embedding."""

from functools import lru_cache

import numpy as np

from omnipulse.errors import InputError, check_type
from omnipulse.settings import Settings
from omnipulse.similarity.coefficients import Coefficients
from omnipulse.similarity.encoder import HOP_FRAMES, encode_scalogram, select_audible_points
from omnipulse.similarity.frame_features import build_frames_cloud
from omnipulse.similarity.high_band import fold_high_band
from omnipulse.transport.point_cloud import PointCloud
from omnipulse.transport.sliced_wasserstein import SlicedWasserstein


def encode_frames(scalogram: np.ndarray, high_band: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the points and unnormalised weights of `encode_scalogram`, with the high band."""
    folded, coordinates = fold_high_band(scalogram, high_band)
    points, weights = encode_scalogram(folded)
    return np.concatenate([points, coordinates], 1), weights


def build_learned_cloud(coefficients: Coefficients) -> PointCloud:
    """Make a point every 64 ms with the trained encoder."""
    points, weights = encode_frames(coefficients.scalogram, coefficients.high_band)
    return PointCloud(*select_audible_points(points, weights * coefficients.weights[::HOP_FRAMES]))


def build_energy_cloud(coefficients: Coefficients) -> PointCloud:
    """Make each scalogram cell a point (seconds, octaves above 1 Hz), weighted by its energy."""
    energy = np.square(coefficients.scalogram, dtype=np.float64)
    if not energy.any():
        raise InputError('cloud="energy" requires non-silent audio; use cloud="frames"')
    octaves = np.log2(coefficients.frequencies_hz[: len(energy), 0])
    points = np.stack(np.meshgrid(coefficients.times_s, octaves), axis=-1)
    return PointCloud(points.reshape(-1, 2), energy.ravel())


def build_coefficients_cloud(coefficients: Coefficients) -> PointCloud:
    """Make each raw coefficient a one-dimensional point."""
    return PointCloud(coefficients.values.ravel())


def build_point_cloud(coefficients: Coefficients) -> PointCloud:
    """Build the cloud that ``settings.cloud`` selects."""
    builders = {
        "learned": build_learned_cloud,
        "frames": build_frames_cloud,
        "energy": build_energy_cloud,
        "coefficients": build_coefficients_cloud,
    }
    return builders[coefficients.settings.cloud](coefficients)


@lru_cache(maxsize=8)
def build_metric(dim: int, settings: Settings) -> SlicedWasserstein:
    """Build the distance between clouds of `dim` coordinates. One dimension needs one slice."""
    slices = settings.slices if dim > 1 else 1
    orthogonal = settings.cloud == "learned"
    return SlicedWasserstein(dim, slices, seed=settings.seed, p=settings.p, orthogonal=orthogonal)


def compute_embedding(cloud: PointCloud, settings: Settings) -> np.ndarray:
    """Compute the quantile embedding that rankings and catalogues compare."""
    return build_metric(cloud.dim, settings).embed(cloud, quantiles=_get_quantiles(settings))


def get_embedding_width(settings: Settings) -> int:
    """Return the number of values in an embedding."""
    return _get_quantiles(settings) * (1 if settings.cloud == "coefficients" else settings.slices)


def _get_quantiles(settings: Settings) -> int:
    check_type("settings", settings, Settings)
    if settings.quantiles is None:
        raise InputError("settings with quantiles=None have no embedding")
    return settings.quantiles
