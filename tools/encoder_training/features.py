"""Scattering and the front end of omnipulse/similarity/encoder.py, for batches of examples."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional


def build_windows(frames: Tensor, size: int, stride: int) -> Tensor:
    """Convert (n, n_frames, n_channels) to centred windows (n, n_windows, n_channels, size)."""
    return functional.pad(frames, (0, 0, size // 2, size // 2)).unfold(1, size, stride)


class FeatureExtractor:
    """Scattering and the encoder's front end, from the constants that OmniPulse exported."""

    def __init__(self, path: Path) -> None:
        with np.load(path) as stored:
            self.constants = {
                name: torch.tensor(array) if array.ndim else array.item()
                for name, array in stored.items()
            }

    def compute_scalogram(self, audio: Tensor) -> Tensor:
        """Compute first-order scattering at every step, shape (n, n_steps, n_bands)."""
        constants, spectrum, bands = self.constants, torch.fft.fft(audio), []
        # The spectrum of a shorter example has every `stride`-th bin of the exported filters.
        stride = constants["n_samples"] // audio.shape[1]
        lowpass = constants["lowpass"][::stride]
        for band, first_bin in enumerate(constants["first_bins"].tolist()):
            response = constants[f"wavelet.{band}"][-first_bin % stride :: stride]
            bins = (-(-first_bin // stride) + torch.arange(len(response))) % audio.shape[1]
            modulus = torch.fft.ifft(spectrum[:, bins] * response).abs()
            bands.append(torch.fft.rfft(modulus)[:, : len(lowpass)] * lowpass)
        return torch.fft.irfft(torch.stack(bands, 1)).relu().mT[:, :: constants["step_frames"]]

    def __call__(self, scalogram: Tensor) -> Tensor:
        """Return (n, n_points, n_features + 2): the features, then the gate and the base weight."""
        constants, hop = self.constants, self.constants["hop_steps"]
        bands = scalogram * constants["preemphasis"]
        power = bands.double().square() @ constants["band_weights"].double()
        window = constants["level_window"]
        powers = torch.stack([power**2, power], 2)
        numerator, denominator = (build_windows(powers, len(window), 1) @ window).unbind(2)
        level = torch.where(numerator > 0, numerator / denominator, 1).sqrt().float()
        compressed = (bands / (constants["band_floor"] * level[..., None])).log1p()

        filters, stride = constants["time_filters"], constants["modulus_stride"]
        parts = build_windows(compressed, filters.shape[1], stride) @ filters.T
        moduli = (torch.complex(*parts.chunk(2, -1)).mT @ constants["band_filters"]).abs()
        pooled = (moduli @ constants["region_pooling"]).flatten(2)
        taps = constants["averaging_taps"]
        joint = (build_windows(pooled, len(taps), hop // stride) @ taps) / constants["joint_floor"]

        filters = constants["smoothing_and_slope"]
        spectra = (build_windows(compressed, filters.shape[1], hop) @ filters.T).mT.flatten(2)
        amplitudes = power.sqrt().float()[..., None]
        loudness = build_windows(amplitudes, filters.shape[1], hop) @ filters[0]
        gates = loudness / (loudness + constants["gate_loudness"] * level[:, ::hop, None])
        weights = (loudness / (loudness.amax(1, True) + 1e-20)) ** constants["loudness_exponent"]
        return torch.cat([joint.log1p(), spectra, gates, weights], 2)
