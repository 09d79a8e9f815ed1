"""Draw pairs of a clean signal and a realistically degraded recording of it, in PyTorch.

Signals have shape (BATCH_SIZE, N_SAMPLES) at RATE, and filtering is circular. Each degradation
applies to a random subset of the batch.
"""

import math
from pathlib import Path

import numpy as np
import soundfile
import torch
from torch import Tensor
from torch.fft import irfft, rfft
from torch.nn import functional

RATE, N_SAMPLES, SEGMENT_SAMPLES = 8_000, 1 << 16, 120_000
SOURCES = ("music", "speech", "effects", "ambience")
STFT_SIZE = 256


def normalize_rms(signals: Tensor) -> Tensor:
    """Scale each signal to unit power."""
    return signals / (signals.square().mean(-1, keepdim=True).sqrt() + 1e-9)


def convert_db_to_gain(decibels: Tensor) -> Tensor:
    """Convert decibels to an amplitude ratio."""
    return 10 ** (decibels / 20)


class Augmenter:
    """An endless source of training pairs, from the files that `build_corpus` wrote."""

    def __init__(self, corpus: Path, batch_size: int) -> None:
        self.batch_size, self.sources = batch_size, {}
        for name in SOURCES:
            samples, _ = soundfile.read(corpus / f"{name}.opus", dtype="float32")
            samples = samples[: len(samples) // SEGMENT_SAMPLES * SEGMENT_SAMPLES]
            self.sources[name] = torch.tensor(samples).view(-1, SEGMENT_SAMPLES)
        self.rooms = torch.tensor(np.load(corpus / "arrays.npz")["rooms"]).float()
        self.hertz = torch.fft.rfftfreq(N_SAMPLES, 1 / RATE).clamp(min=20)
        self.times_s = torch.arange(N_SAMPLES) / RATE

    def sample_pair(self) -> tuple[Tensor, Tensor]:
        """Return clean signals, and recordings of them."""
        clean = self.sample_track()
        delay_s = self.sample_uniform(-0.016, 0.016)  # Alignments are rounded to 32 ms.
        played = irfft(rfft(clean) * torch.exp(2j * math.pi * self.hertz * delay_s))
        played = self.choose_randomly(0.5, self.apply_loudspeaker(played), played)
        played = normalize_rms(self.choose_randomly(0.5, self.apply_room(played), played))
        recorded = played + self.sample_interference()
        recorded = self.choose_randomly(0.4, self.apply_equalizer(recorded, 4), recorded)
        recorded = self.choose_randomly(0.25, self.apply_gain_control(recorded), recorded)
        return clean, normalize_rms(self.apply_spectral_processing(recorded))

    def sample_uniform(self, low: float, high: float) -> Tensor:
        """Draw one value for each signal, shape (batch_size, 1)."""
        return low + (high - low) * torch.rand(self.batch_size, 1)

    def choose_randomly(
        self, probability: float, chosen: Tensor | float, other: Tensor | float
    ) -> Tensor:
        """Take each row from `chosen` with `probability`, and otherwise from `other`."""
        return torch.where(self.sample_uniform(0, 1) < probability, chosen, other)

    def sample_source(self, name: str) -> Tensor:
        """Draw excerpts, resampled by one random ratio."""
        segments, length = self.sources[name], 2048 * int(torch.randint(29, 43, (), device="cpu"))
        rows = torch.randint(len(segments), (self.batch_size,))
        starts = torch.randint(SEGMENT_SAMPLES - length, (self.batch_size,))
        return normalize_rms(irfft(rfft(segments.unfold(1, length, 1)[rows, starts]), N_SAMPLES))

    def sample_notes(self) -> Tensor:
        """Synthesise a few decaying notes, as sparse as music gets."""
        notes = torch.zeros(self.batch_size, N_SAMPLES)
        for _ in range(5):
            times_s = (self.times_s - self.sample_uniform(-1, 8)).clamp(min=0)
            phase = 2 * math.pi * 100 * 2 ** self.sample_uniform(0, 3.6) * times_s
            envelope = (times_s * 200).clamp(max=1) * (
                -times_s * 2 ** self.sample_uniform(-1, 3)
            ).exp()
            notes += envelope * sum(
                self.sample_uniform(0, 1) ** k * (k * phase).sin() for k in (1, 2, 3)
            )
        return normalize_rms(notes)

    def sample_track(self) -> Tensor:
        """Draw what a catalogue holds: mostly music, some with a voice, and any other sound."""
        music, speech, effects, ambience = map(self.sample_source, SOURCES)
        track = self.choose_randomly(
            0.12, music + speech * convert_db_to_gain(self.sample_uniform(-9, 8)), music
        )
        for probability, other in (0.05, speech), (0.06, effects), (0.02, ambience):
            track = self.choose_randomly(probability, other, track)
        if torch.rand(()) < 0.2:  # Synthesis is slow, so most batches skip it.
            track = self.choose_randomly(0.2, self.sample_notes(), track)
        return normalize_rms(self.apply_equalizer(track, 3))

    def sample_interference(self) -> Tensor:
        """Mix noise, ambience, speech, effects and music, at a level relative to unit power."""
        slope = self.sample_uniform(0, 1.1)
        noise = irfft(
            rfft(torch.randn(self.batch_size, N_SAMPLES)) * self.hertz.clamp(min=60) ** -slope
        )
        voice = self.sample_source("speech")
        babble = sum(
            voice.roll((k, 9_000 * k), (0, 1)) * self.sample_uniform(0.2, 1) for k in range(1, 5)
        )
        ambience, effects, music = map(self.sample_source, ("ambience", "effects", "music"))

        def mix_sources(*sources: tuple[float, Tensor]) -> Tensor:
            gains = (
                self.choose_randomly(p, convert_db_to_gain(self.sample_uniform(-12, 0)), 0)
                for p, _ in sources
            )
            return sum(gain * normalize_rms(x) for gain, (_, x) in zip(gains, sources, strict=True))

        nearby = mix_sources((0.3, voice), (0.3, babble), (0.25, effects), (0.08, music))
        nearby = self.choose_randomly(0.7, self.apply_room(nearby), nearby)
        scene = normalize_rms(
            nearby + mix_sources((0.5, ambience), (0.4, noise)) + 0.02 * normalize_rms(noise)
        )
        interference = scene * convert_db_to_gain(-self.sample_uniform(-11, 12))
        interference = self.choose_randomly(
            0.22, voice * convert_db_to_gain(self.sample_uniform(-3, 20)), interference
        )
        hiss = normalize_rms(noise) * convert_db_to_gain(-self.sample_uniform(10, 40))
        return self.choose_randomly(0.14, self.choose_randomly(0.5, hiss, 0), interference)

    def apply_equalizer(self, signals: Tensor, deviation_db: float, n_knots: int = 8) -> Tensor:
        """Apply a random frequency response, piecewise linear in decibels and octaves."""
        knots_db = deviation_db * torch.randn(self.batch_size, n_knots + 1)
        position = (self.hertz / 20).log() * ((n_knots - 1) / math.log(RATE / 40))
        index = position.long()
        response_db = torch.lerp(knots_db[:, index], knots_db[:, index + 1], position - index)
        return irfft(rfft(signals) * convert_db_to_gain(response_db))

    def apply_loudspeaker(self, signals: Tensor) -> Tensor:
        """Simulate a small loudspeaker: no bass, resonances, and sometimes saturation."""
        cutoff_hz, order = 100 * 2 ** self.sample_uniform(0, 3.2), self.sample_uniform(1.5, 5)
        response = (1 + (cutoff_hz / self.hertz) ** (2 * order)).rsqrt()
        signals = normalize_rms(self.apply_equalizer(irfft(rfft(signals) * response), 4, 24))
        return self.choose_randomly(0.2, (signals * self.sample_uniform(0.3, 3)).tanh(), signals)

    def apply_room(self, signals: Tensor) -> Tensor:
        """Convolve with a measured or synthetic room response, at a random distance."""
        measured = self.rooms[torch.randint(len(self.rooms), (self.batch_size,))]
        times_s = self.times_s[: measured.shape[1]]
        synthetic = torch.randn_like(measured) * convert_db_to_gain(
            -60 * times_s / self.sample_uniform(0.2, 1.5)
        )
        synthetic[:, 0] = synthetic.norm(dim=1)
        response = self.choose_randomly(0.7, measured, synthetic)
        direct_s = response.abs().argmax(1, keepdim=True) / RATE
        direct_gain = convert_db_to_gain(self.sample_uniform(-16, 4))
        response = response * torch.where(times_s < direct_s + 0.003, direct_gain, 1)
        advance = torch.exp(2j * math.pi * self.hertz * direct_s)
        spectrum = rfft(response / response.norm(dim=1, keepdim=True), N_SAMPLES) * advance
        return irfft(rfft(signals) * spectrum)

    def apply_gain_control(self, signals: Tensor) -> Tensor:
        """Reduce the dynamic range, as a phone's automatic gain control does."""
        smoothing = 1 / (
            1
            + 2j
            * math.pi
            * torch.fft.rfftfreq(N_SAMPLES, 1 / RATE)
            * self.sample_uniform(0.01, 0.5)
        )
        power = irfft(rfft(normalize_rms(signals).square()) * smoothing).clamp(min=0.01)
        return signals * power ** -self.sample_uniform(0.1, 0.5)

    def apply_spectral_processing(self, signals: Tensor) -> Tensor:
        """Imitate time stretching, noise suppression and lossy codecs on short-time spectra."""
        hop, window = STFT_SIZE // 2, torch.hann_window(STFT_SIZE).sqrt()
        starts = torch.arange(0, N_SAMPLES, hop)
        jitter = self.choose_randomly(0.07, 60.0, 0.0) * torch.randn(
            self.batch_size, len(starts) // 2
        )
        starts = (starts + jitter.repeat_interleave(2, 1).long()) % N_SAMPLES
        windows = torch.cat([signals, signals[:, :STFT_SIZE]], 1).unfold(1, STFT_SIZE, 1)
        spectra = rfft(windows[torch.arange(self.batch_size)[:, None], starts] * window)
        power = spectra.abs().square()
        floor = (
            power.mean(1, keepdim=True)
            * self.choose_randomly(0.1, self.sample_uniform(0.1, 1), 0)[..., None]
        )
        spectra = spectra * (1 - floor / (power + 1e-9)).clamp(min=0.05).sqrt()
        masking = functional.avg_pool1d(spectra.abs(), 9, 1, 4)
        error = self.choose_randomly(0.35, self.sample_uniform(0.05, 0.8), 0)[..., None]
        frames = irfft(spectra + error * masking * torch.randn_like(spectra)) * window
        return (frames[..., :hop] + frames[..., hop:].roll(1, 1)).flatten(1)
