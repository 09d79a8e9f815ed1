"""The ``learned`` cloud: a small network maps joint scattering features to weighted points.

Every stage is local in time, level normalisation included, so a long scalogram can be encoded in
overlapping chunks. tools/train_encoder.py trains the weights; docs/sounds-like.md has the method.
"""

from functools import cache
from pathlib import Path

import numpy as np

from omnipulse.scattering.joint import JointScattering, build_windows
from omnipulse.scattering.transform import Scattering
from omnipulse.similarity.auditory import get_auditory_weighting

WEIGHTS_PATH = Path(__file__).with_name("weights") / "encoder.npz"
SAMPLE_RATE_HZ = 16_000
SCATTERING = Scattering(J=9, Q=8, T=128, order=1, undersample=True)
POINT_DIM = 128

# Frames are the scalogram's 8 ms columns. Steps are 16 ms: every second frame.
STEP_FRAMES = 2
HOP_FRAMES = 8
HOP_STEPS = HOP_FRAMES // STEP_FRAMES
CONTEXT_FRAMES = 360  # A point depends on no frame further away than this.
LEVEL_RADIUS_STEPS = 80
SMOOTHING_SIGMA_STEPS = 1.5
DILATIONS_HOPS = (2, 2, 4)  # of the temporal convolution in each residual block

BAND_FLOOR = 0.01  # Relative to the local level. Below it, log compression is linear.
JOINT_FLOOR = 0.01
GATE_LOUDNESS = 0.02  # Relative to the local level. At it, a point passes on half its activations.
LOUDNESS_EXPONENT = 0.75
MIN_RELATIVE_WEIGHT = 1e-3
SILENCE_COORDINATE = 2.0  # Other points have an RMS of 1, so silence is far from all of them.


class FeatureExtractor:
    """The fixed front end of the encoder. Training reproduces it from these attributes."""

    def __init__(self) -> None:
        weighting = get_auditory_weighting(SCATTERING, SAMPLE_RATE_HZ)
        self.preemphasis, self.band_weights = weighting.preemphasis[:, 0], weighting.band_weights
        self.joint = JointScattering(SCATTERING.n_bands)
        self.level_window = np.hanning(2 * LEVEL_RADIUS_STEPS + 1)
        lags = np.linspace(-4, 4, 9, dtype=np.float32) / SMOOTHING_SIGMA_STEPS
        gaussian = np.exp(-0.5 * lags**2)
        self.smoothing_and_slope = np.stack([gaussian, lags * gaussian]) / gaussian.sum()

    def __call__(self, scalogram: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the features (n_points, n_features), loudness and local level (n_points,)."""
        n_taps = self.smoothing_and_slope.shape[1]
        bands = np.multiply(scalogram.T[::STEP_FRAMES], self.preemphasis, order="C")
        power = np.square(bands, dtype=np.float64) @ self.band_weights
        level = self._compute_local_level(power)
        compressed = _compress_log(bands, BAND_FLOOR * level[:, None])

        joint = _compress_log(self.joint(compressed, hop_frames=HOP_STEPS), JOINT_FLOOR)
        spectra = self.smoothing_and_slope @ build_windows(compressed, n_taps, HOP_STEPS)
        features = np.concatenate([part.reshape(len(joint), -1) for part in (joint, spectra)], 1)
        amplitudes = build_windows(np.sqrt(power)[:, None], n_taps, HOP_STEPS)[..., 0]
        return features, amplitudes @ self.smoothing_and_slope[0], level[::HOP_STEPS]

    def _compute_local_level(self, power: np.ndarray) -> np.ndarray:
        """Return the RMS around each step, weighted by power so that silence does not lower it."""
        steps = slice(LEVEL_RADIUS_STEPS, -LEVEL_RADIUS_STEPS)
        numerator = np.correlate(power * power, self.level_window, "full")[steps]
        denominator = np.correlate(power, self.level_window, "full")[steps]
        return np.sqrt(numerator / (denominator + 1e-300) + 1e-60).astype(np.float32)


get_feature_extractor = cache(FeatureExtractor)


@cache
def load_encoder_weights() -> dict[str, np.ndarray]:
    """Load the network's parameters, which are stored as float16, as float32."""
    with np.load(WEIGHTS_PATH, allow_pickle=False) as stored:
        return {name: stored[name].astype(np.float32) for name in stored}


def encode_scalogram(scalogram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Compute a point and a weight for every `HOP_FRAMES`-th frame of a scalogram.

    Parameters
    ----------
    scalogram : ndarray of float32, shape (n_bands, n_frames)
        The output of `SCATTERING` at `SAMPLE_RATE_HZ`. It is taken to lie between silences.

    Returns
    -------
    points : ndarray of float32, shape (ceil(n_frames / HOP_FRAMES), POINT_DIM)
        Each has an RMS of 1, and does not depend on the gain.
    weights : ndarray of float32, shape (len(points),)
        A learned salience times loudness to the power `LOUDNESS_EXPONENT`. They are not
        normalised, so they are comparable between chunks of one recording.

    Examples
    --------
    >>> noise = np.random.default_rng(0).standard_normal(SAMPLE_RATE_HZ)
    >>> points, weights = encode_scalogram(SCATTERING(noise))
    >>> points.shape, weights.shape
    ((16, 128), (16,))
    """
    features, loudness, level = get_feature_extractor()(scalogram)
    # Gated silence equals the zero padding beyond the ends, so its length changes nothing.
    gates = (loudness / (loudness + GATE_LOUDNESS * level))[:, None]
    outputs = _apply_network(features, gates)
    points, salience = outputs[:, :POINT_DIM], 1 + np.tanh(outputs[:, POINT_DIM])
    points = points / np.sqrt(np.vecdot(points, points) / POINT_DIM)[:, None]
    return points, salience * loudness**LOUDNESS_EXPONENT


def select_audible_points(points: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Drop points of negligible weight. Silence becomes one point."""
    is_audible = weights > MIN_RELATIVE_WEIGHT * weights.max()
    if not is_audible.any():
        return np.full_like(points[:1], SILENCE_COORDINATE), np.ones(1, np.float32)
    return points[is_audible], weights[is_audible]


def _compress_log(values: np.ndarray, floor: np.ndarray | float) -> np.ndarray:
    """Compute ``log(1 + values / floor)`` in place. np.log1p is nine times slower than np.log."""
    values /= floor
    values += 1
    return np.log(values, out=values)


def _apply_network(features: np.ndarray, gates: np.ndarray) -> np.ndarray:
    """Apply residual blocks of a depthwise temporal convolution and a two-layer perceptron."""
    parameters = load_encoder_weights()

    def apply_linear(name: str, inputs: np.ndarray) -> np.ndarray:
        outputs = inputs @ parameters[f"{name}.weight"]
        outputs += parameters[f"{name}.bias"]
        return outputs

    hidden = np.maximum(apply_linear("input", features), 0)
    for index, dilation in enumerate(DILATIONS_HOPS):
        kernel = parameters[f"kernels.{index}"]
        windows = build_windows(gates * hidden, len(kernel), dilation=dilation)
        expanded = apply_linear(f"expansions.{index}", np.einsum("ntc,tc->nc", windows, kernel))
        hidden += apply_linear(f"projections.{index}", np.maximum(expanded, 0, out=expanded))
    return apply_linear("output", hidden)
