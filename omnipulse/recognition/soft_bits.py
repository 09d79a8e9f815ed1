"""Estimate, from a degraded query, the binary fingerprint of the clean recording.

A soft bit is the expected value of a stored bit of 1 or -1: near either where the track dominates a
cell of the scalogram, and near 0 where noise, a voice or reverberation masks it. A small
convolutional network estimates it. Its arrays have shape (n_channels, n_steps, n_patches), where a
patch is the two frames of a step in a few adjacent bands.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from omnipulse.chunking import iter_overlapping_chunks
from omnipulse.recognition.binary_fingerprint import (
    CHUNK_FRAMES,
    CONTEXT_FRAMES,
    N_BANDS,
    bandpass_time,
    compress_log,
    detect_informative_frames,
    highpass_frequency,
    smooth_frequency,
    unpack_bits,
)
from omnipulse.recognition.models import load_weights
from omnipulse.smoothing import smooth_frames

WIDE_LOG_FLOOR = 0.03  # resolves the bands that interference or equalisation makes relatively weak
RMS_SIGMA = 4.0  # frames and bands
MIN_LOCAL_POWER = 1e-5
PEAK_GAIN, LOG_RMS_OFFSET = 0.5, 2  # give all features a similar range
N_GATED_FEATURES = 3
CONTEXT_STRIDE_STEPS, CONTEXT_SIGMA_STEPS = 8, 24.0
HARD_BIT_CONFIDENCE = 0.55  # the correlation between the bits of a track and of a poor copy
INTERPOLATION_WEIGHT = 0.6  # of each adjacent step, for the frame between two steps


def extract_bit_features(frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return features of shape (5, n_frames, N_BANDS), and the mask of informative frames."""

    def compute_local_rms(values: np.ndarray) -> np.ndarray:
        return np.sqrt(
            smooth_frequency(smooth_frames(values * values, RMS_SIGMA), RMS_SIGMA) + MIN_LOCAL_POWER
        )

    contrast = bandpass_time(highpass_frequency(compress_log(frames)))
    logs = compress_log(frames, WIDE_LOG_FLOOR)
    wide_contrast = bandpass_time(peaks := highpass_frequency(logs))
    rms = compute_local_rms(wide_contrast)
    gated = contrast / compute_local_rms(contrast), wide_contrast / rms, PEAK_GAIN * peaks / rms
    return np.stack([*gated, logs, LOG_RMS_OFFSET + np.log(rms)]), detect_informative_frames(
        frames, contrast
    )


def estimate_soft_bits(frames: np.ndarray) -> np.ndarray:
    """Convert a scalogram of shape (n_frames, N_BANDS) to soft bits of the same shape."""
    weights, n_frames = load_weights("soft_bits"), len(frames)
    frames = np.concatenate([frames, frames[-1:][: n_frames % 2]])
    features, is_informative = extract_bit_features(np.ascontiguousarray(frames))
    n_steps, n_patches = len(frames) // 2, weights["position"].shape[-1]
    patches = features.reshape(len(features), n_steps, 2, n_patches, -1).transpose(0, 2, 4, 1, 3)
    patches = patches.reshape(len(features), -1, n_steps, n_patches)

    hidden = np.repeat(weights["position"][:, None], n_steps, axis=1)
    _add_convolution(hidden, weights["stem"], patches.reshape(-1, n_steps, n_patches), 1, 1)
    for index, (axis, dilation) in enumerate(weights["layers"].astype(int).tolist()):
        if index == len(weights["layers"]) // 2:
            _add_context(hidden)
        _add_convolution(hidden, weights["convolutions"][index], hidden.clip(0), axis, dilation)
    outputs = _apply_layer("head", hidden.clip(0)).reshape(-1, *patches.shape[1:])
    outputs[1:] *= patches[:N_GATED_FEATURES]
    cells = np.tanh(outputs.sum(axis=0)).reshape(2, -1, n_steps, n_patches)
    soft_bits = cells.transpose(2, 0, 3, 1).reshape(-1, N_BANDS)
    soft_bits[~is_informative] = 0
    return soft_bits[:n_frames]


def stream_soft_bits(
    frames: Iterable[np.ndarray],
    chunk_frames: int = CHUNK_FRAMES,
    lookahead_frames: int = CONTEXT_FRAMES,
) -> Iterator[np.ndarray]:
    """Convert a streamed scalogram to chunks of soft bits."""
    for chunk, new in iter_overlapping_chunks(
        frames, chunk_frames, CONTEXT_FRAMES, lookahead_frames
    ):
        yield estimate_soft_bits(chunk)[new]


def convert_to_soft_bits(bits: np.ndarray) -> np.ndarray:
    """Convert a stored fingerprint to soft bits, so that it can be a query."""
    steps = HARD_BIT_CONFIDENCE * unpack_bits(bits)
    soft_bits = np.repeat(steps, 2, axis=0)
    soft_bits[1:-1:2] = INTERPOLATION_WEIGHT * (steps[:-1] + steps[1:])
    return soft_bits


def _apply_layer(name: str, inputs: np.ndarray) -> np.ndarray:
    """Apply the affine layer `name` along the first axis."""
    weights = load_weights("soft_bits")
    outputs = weights[name] @ inputs.reshape(len(inputs), -1)
    outputs += weights[f"{name}_bias"][:, None]
    return outputs.reshape(-1, *inputs.shape[1:])


def _add_convolution(
    hidden: np.ndarray, kernel: np.ndarray, inputs: np.ndarray, axis: int, dilation: int
) -> None:
    """Add a zero-padded convolution of three taps, along steps (`axis` 0) or patches (1)."""
    taps = (kernel @ inputs.reshape(len(inputs), -1)).reshape(3, *hidden.shape)
    if axis == 1:  # Zeroed edges let the shift run over the flattened array, which is faster.
        taps[0, ..., -dilation:] = taps[2, ..., :dilation] = 0
    shift = dilation if axis == 1 else dilation * hidden.shape[2]
    outputs, (earlier, centre, later) = (
        hidden.reshape(len(hidden), -1),
        taps.reshape(3, len(hidden), -1),
    )
    outputs += centre
    outputs[:, shift:] += earlier[:, :-shift]
    outputs[:, :-shift] += later[:, shift:]


def _add_context(hidden: np.ndarray) -> None:
    """Add summaries of each band over several seconds, and of each step over all bands."""
    inputs, steps = hidden.clip(0), np.arange(hidden.shape[1], dtype=np.float32)
    lags = steps - (steps[::CONTEXT_STRIDE_STEPS, None] + (CONTEXT_STRIDE_STEPS - 1) / 2)
    pooling = np.exp(-0.5 * np.minimum((lags / CONTEXT_SIGMA_STEPS) ** 2, 50))  # no denormals
    bands = pooling / pooling.sum(axis=1, keepdims=True) @ inputs
    averaging = np.full((hidden.shape[2],) * 2, 1 / hidden.shape[2], np.float32)
    bands = _apply_layer("band_context", np.concatenate([bands, bands @ averaging]))
    bands = _apply_layer("context_output", bands.clip(0))
    hidden += bands.repeat(CONTEXT_STRIDE_STEPS, axis=1)[:, : len(steps)]
    hidden += _apply_layer("frame_context", inputs @ averaging[:, :1])
