"""Auditory weighting: pre-emphasis, a mel-like frequency axis and level normalisation."""

from functools import lru_cache

import numpy as np

from omnipulse.scattering.transform import Scattering
from omnipulse.smoothing import smooth_frames

LOG_FLOOR = 0.25  # Relative to the clip's level. Below it, log compression is linear.
N_CEPSTRAL_COEFFICIENTS = 12  # Enough for formants, too few for the harmonics of one pitch.
N_REGIONS = 4
EDGE_FRAMES = 12  # zero padding, so that smoothing does not reflect the clip at its boundaries


class AuditoryWeighting:
    """Weights and pooling matrices for the rows of one scattering transform.

    Attributes
    ----------
    preemphasis : ndarray of float32, shape (n_paths, 1)
        The gain of each row.
    band_weights : ndarray of float32, shape (n_bands,)
        Each band's fraction of the frequency axis. They sum to one.
    dct_basis : ndarray of float32, shape (n_bands, n_terms)
        A DCT-II basis along that axis.
    region_pooling : ndarray of float32, shape (n_bands, n_regions)
        Triangular averaging filters along that axis.
    second_order_pooling : ndarray of float32, shape (n_paths - n_bands, n_rates)
        The average of the second-order rows at each modulation rate.
    first_order_pooling : ndarray of float32, shape (n_bands, n_rates)
        The same average of those rows' parent bands.
    """

    def __init__(self, scattering: Scattering, sample_rate: int) -> None:
        self.n_bands = n_bands = scattering.n_bands
        carriers_hz = scattering.frequencies_hz(sample_rate)[:, :1].astype(np.float32)
        # +3 dB per octave; otherwise low frequencies dominate.
        self.preemphasis = np.sqrt(carriers_hz / 1_000)

        hz = carriers_hz[:n_bands, 0]
        widths = -np.gradient(np.log(hz + 200)) if n_bands > 1 else np.ones_like(hz)
        # Down-weight high bands, for robustness to the low-pass filters of telephones and codecs.
        widths /= 1 + (hz / 4_000) ** 4
        self.band_weights = widths / widths.sum()
        band_weights = self.band_weights[:, None]
        positions = band_weights.cumsum(axis=0) - band_weights / 2

        terms = np.arange(min(N_CEPSTRAL_COEFFICIENTS, n_bands), dtype=np.float32)
        self.dct_basis = (
            band_weights * np.cos(np.pi * positions * terms) * np.sqrt(1 + np.sign(terms))
        )
        offsets = positions * (N_REGIONS - 1) - np.arange(N_REGIONS, dtype=np.float32)
        self.region_pooling = _normalize_columns(band_weights * np.maximum(0, 1 - np.abs(offsets)))

        bands, rates = scattering.paths[n_bands:].T
        self.second_order_pooling = _normalize_columns(
            band_weights[bands] * (rates[:, None] == np.unique(rates))
        )
        self.first_order_pooling = (
            np.arange(n_bands)[:, None] == bands
        ) @ self.second_order_pooling

    def apply_preemphasis(self, values: np.ndarray) -> np.ndarray:
        """Apply pre-emphasis, and pad each side with `EDGE_FRAMES` zero frames."""
        rows = np.zeros((len(values), values.shape[1] + 2 * EDGE_FRAMES), np.float32)
        np.multiply(values, self.preemphasis, out=rows[:, EDGE_FRAMES:-EDGE_FRAMES])
        return rows

    def normalize_level(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Smooth and decimate the frames by 2, and divide by the clip's level.

        Parameters
        ----------
        rows : ndarray of float32, shape (n_rows, n_frames)
            The bands from `apply_preemphasis`, then any other rows that scale with them.

        Returns
        -------
        steps : ndarray of float32, shape (n_steps, n_rows)
        loudness : ndarray of float32, shape (n_steps,)
            About 1 on active steps. A silent clip gives one step of zeros, with loudness 1.
        """
        peak = rows[: self.n_bands].max()
        if peak < np.finfo(np.float32).tiny:
            return np.zeros((1, len(rows)), np.float32), np.ones(1, np.float32)
        steps = smooth_frames(rows.T, 1.0)[::2] / peak
        bands = steps[:, : self.n_bands]
        loudness = np.sqrt(np.square(bands) @ self.band_weights)
        weights = loudness / loudness.sum()
        return steps / (weights @ bands @ self.band_weights), loudness / (weights @ loudness)


get_auditory_weighting = lru_cache(maxsize=8)(AuditoryWeighting)


def _normalize_columns(weights: np.ndarray) -> np.ndarray:
    """Scale each column to sum to one, and drop all-zero columns."""
    weights = weights[:, weights.any(axis=0)]
    return weights / weights.sum(axis=0)
