"""PyTorch versions of the scalogram and the soft-bit network.

They mirror omnipulse/recognition, and `export_weights` gives the arrays that it loads.
"""

import math
from functools import cache

import numpy as np
import torch
from torch import Tensor, nn

from omnipulse.recognition.binary_fingerprint import (
    BANDS_PER_OCTAVE,
    DETAIL_SIGMA_FRAMES,
    ENVELOPE_SIGMA_BANDS,
    LEVEL_SIGMA_FRAMES,
    LOG_FLOOR,
    N_BANDS,
    SILENT_LEVEL,
    TREND_SIGMA_FRAMES,
)
from omnipulse.recognition.soft_bits import (
    CONTEXT_SIGMA_STEPS,
    CONTEXT_STRIDE_STEPS,
    LOG_RMS_OFFSET,
    MIN_LOCAL_POWER,
    N_GATED_FEATURES,
    PEAK_GAIN,
    RMS_SIGMA,
    WIDE_LOG_FLOOR,
)
from omnipulse.smoothing import get_smoothing_matrix

FRAME_SAMPLES, LOWPASS_SIGMA_SAMPLES = 256, 128 / (2 * math.pi * 0.1)
MIN_BAND_BINS, MAX_BAND_BINS = 512, 4096
PATCH_FRAMES, N_FEATURES = 2, 5


class Scalogram:
    """First-order scattering of circular signals, to shape (batch, n_frames, N_BANDS)."""

    def __init__(self, filters: np.ndarray) -> None:
        responses, n_samples = torch.tensor(filters).float(), 2 * filters.shape[1]
        self.octaves = []
        for index, octave in enumerate(responses.split(BANDS_PER_OCTAVE)):
            n_bins = max(MIN_BAND_BINS, MAX_BAND_BINS >> index)
            starts = (octave.argmax(1) - n_bins // 2).clamp(0, n_samples // 2 - n_bins)
            bins = starts[:, None] + torch.arange(n_bins)
            times = torch.arange(0, n_samples, n_samples // n_bins)
            lags = times - torch.arange(0, n_samples, FRAME_SAMPLES)[:, None]
            lowpass = (-0.5 * (lags / LOWPASS_SIGMA_SAMPLES) ** 2).softmax(1) * n_bins / n_samples
            self.octaves.append((bins, octave.gather(1, bins), lowpass))

    def __call__(self, signals: Tensor) -> Tensor:
        spectra, parts = torch.fft.rfft(signals), []
        for bins, responses, lowpass in self.octaves:
            bands = torch.fft.ifft(spectra[:, bins] * responses)
            parts.append((bands.real.square() + bands.imag.square()).sqrt() @ lowpass.T)
        return torch.cat(parts, 1).mT


@cache
def build_smoothing_matrix(size: int, sigma: float) -> Tensor:
    """Build a Gaussian filter that mirrors the ends."""
    return torch.tensor(get_smoothing_matrix(size, sigma))


def smooth_time(frames: Tensor, sigma: float) -> Tensor:
    return build_smoothing_matrix(frames.shape[1], sigma) @ frames


def smooth_frequency(frames: Tensor, sigma: float) -> Tensor:
    return frames @ build_smoothing_matrix(N_BANDS, sigma).T


def compute_contrast(frames: Tensor, log_floor: float = LOG_FLOOR) -> tuple[Tensor, Tensor, Tensor]:
    """Return the logarithms, their spectral peaks, and the contrast whose sign is stored."""
    level = smooth_time(frames.mean(2, keepdim=True), LEVEL_SIGMA_FRAMES)
    logs = (frames / (level + SILENT_LEVEL) + log_floor).log()
    peaks = logs - smooth_frequency(logs, ENVELOPE_SIGMA_BANDS)
    smoothed = smooth_time(peaks, DETAIL_SIGMA_FRAMES)
    return logs, peaks, smoothed - smooth_time(smoothed, TREND_SIGMA_FRAMES)


def extract_bit_features(frames: Tensor) -> Tensor:
    """Return shape (batch, n_frames, N_BANDS, N_FEATURES)."""

    def compute_local_rms(values: Tensor) -> Tensor:
        return (
            smooth_frequency(smooth_time(values.square(), RMS_SIGMA), RMS_SIGMA) + MIN_LOCAL_POWER
        ).sqrt()

    contrast = compute_contrast(frames)[2]
    logs, peaks, wide_contrast = compute_contrast(frames, WIDE_LOG_FLOOR)
    rms = compute_local_rms(wide_contrast)
    features = contrast / compute_local_rms(contrast), wide_contrast / rms, PEAK_GAIN * peaks / rms
    return torch.stack([*features, logs, LOG_RMS_OFFSET + rms.log()], -1)


class SoftBitNetwork(nn.Module):
    """A residual network over patches of cells, whose output gates the first features."""

    def __init__(self, width: int, patch_bands: int, layers: tuple[tuple[int, int], ...]) -> None:
        super().__init__()
        self.patch_bands, self.layers = patch_bands, layers
        n_cells = PATCH_FRAMES * patch_bands
        self.stem = nn.Conv2d(n_cells * N_FEATURES, width, (1, 3), padding="same", bias=False)
        self.position = nn.Parameter(torch.zeros(N_BANDS // patch_bands, width))
        self.convolutions = nn.ModuleList(
            nn.Conv2d(
                width,
                width,
                (1, 3) if axis else (3, 1),
                padding=(0, d) if axis else (d, 0),
                dilation=d,
                bias=False,
            )
            for axis, d in layers
        )
        self.band_context, self.frame_context = (
            nn.Linear(2 * width, 2 * width),
            nn.Linear(width, width),
        )
        self.context_output = nn.Linear(2 * width, width)
        self.head = nn.Linear(width, n_cells * (N_GATED_FEATURES + 1))
        self.head.weight.data *= 0.1

    def forward(self, features: Tensor) -> Tensor:
        """Return the inverse hyperbolic tangent of the soft bits."""
        patches = features.unflatten(2, (-1, self.patch_bands)).unflatten(1, (-1, PATCH_FRAMES))
        patches = patches.permute(0, 1, 3, 5, 2, 4)  # (batch, step, patch, feature, frame, band)

        def apply_convolution(layer: nn.Module, values: Tensor) -> Tensor:
            return layer(values.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)

        hidden = apply_convolution(self.stem, patches.flatten(3))
        hidden = hidden + self.position.to(hidden.dtype)
        for index, layer in enumerate(self.convolutions):
            if index == len(self.layers) // 2:
                hidden = hidden + self.compute_context(hidden.relu())
            hidden = hidden + apply_convolution(layer, hidden.relu())
        gates = (
            self.head(hidden.relu()).float().unflatten(3, (N_GATED_FEATURES + 1, PATCH_FRAMES, -1))
        )
        logits = gates[:, :, :, 0] + (gates[:, :, :, 1:] * patches[:, :, :, :N_GATED_FEATURES]).sum(
            3
        )
        return logits.transpose(2, 3).reshape(features.shape[:3])

    def compute_context(self, hidden: Tensor) -> Tensor:
        """Summarise each band over several seconds, and each step over all bands."""
        steps = torch.arange(hidden.shape[1])
        lags = steps - (steps[::CONTEXT_STRIDE_STEPS, None] + (CONTEXT_STRIDE_STEPS - 1) / 2)
        pooling = (-0.5 * (lags / CONTEXT_SIGMA_STEPS) ** 2).softmax(1)
        bands = (pooling @ hidden.flatten(2)).unflatten(2, hidden.shape[2:])
        bands = torch.cat([bands, bands.mean(2, keepdim=True).expand_as(bands)], 3)
        bands = self.context_output(self.band_context(bands).relu())
        bands = bands.repeat_interleave(CONTEXT_STRIDE_STEPS, 1)[:, : len(steps)]
        return bands + self.frame_context(hidden.mean(2, keepdim=True))

    def export_weights(self) -> dict[str, Tensor]:
        """Name the arrays. A convolution has shape (3 * n_outputs, n_inputs)."""
        kernels = [
            layer.weight.flatten(2).permute(2, 0, 1).flatten(0, 1)
            for layer in (self.stem, *self.convolutions)
        ]
        arrays = {
            "stem": kernels[0],
            "convolutions": torch.stack(kernels[1:]),
            "position": self.position.T,
            "layers": torch.tensor(self.layers),
        }
        for name in "band_context", "frame_context", "context_output", "head":
            layer = getattr(self, name)
            arrays[name] = layer.weight
            arrays[f"{name}_bias"] = layer.bias
        return arrays
