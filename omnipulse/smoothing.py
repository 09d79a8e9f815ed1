"""Gaussian smoothing as matrix products, which on wide arrays is many times faster than ndimage."""

from functools import lru_cache

import numpy as np

TILE_FRAMES = 64  # output frames per matrix product


def smooth_frames(frames: np.ndarray, sigma: float, *, derivative: bool = False) -> np.ndarray:
    """Filter float32 `frames` of shape (n, m) along the first axis, with reflected boundaries."""
    n, margin = len(frames), get_kernel_radius(sigma)
    if n <= TILE_FRAMES + 2 * margin:
        return get_smoothing_matrix(n, sigma, derivative) @ frames
    span = TILE_FRAMES + 2 * margin
    matrix = get_smoothing_matrix(span, sigma, derivative)
    out = np.empty(frames.shape, np.float32)
    out[:margin] = matrix[:margin] @ frames[:span]
    for start in range(0, n - span, TILE_FRAMES):
        out[start + margin :][:TILE_FRAMES] = (
            matrix[margin : margin + TILE_FRAMES] @ frames[start : start + span]
        )
    out[margin - span :] = matrix[margin:] @ frames[-span:]
    return out


def get_kernel_radius(sigma: float) -> int:
    """Count the frames on each side of the kernel's centre."""
    return round(3 * sigma)


@lru_cache(maxsize=512)
def get_smoothing_matrix(n: int, sigma: float, derivative: bool = False) -> np.ndarray:
    """Build the (n, n) matrix that smooths n values, or takes their smoothed derivative."""
    radius = get_kernel_radius(sigma)
    lags = np.arange(-radius, radius + 1)
    taps = np.exp(-0.5 * (lags / sigma) ** 2)
    taps *= (lags / sigma**2 if derivative else 1) / taps.sum()
    rows = np.arange(n)[:, None]
    columns = np.pad(np.arange(n), radius, "symmetric")[rows + radius + lags]
    matrix = np.bincount((n * rows + columns).ravel(), np.tile(taps, n), n * n)
    return matrix.reshape(n, n).astype(np.float32)
