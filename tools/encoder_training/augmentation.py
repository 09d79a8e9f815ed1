"""Random training examples: batches of audio of shape (n, n_samples).

Each random parameter has shape (n, 1), and an effect is disabled for an example by multiplying its
depth by `draw_bernoulli`.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

from .corpus import Corpus

SAMPLE_RATE_HZ = 16_000
LONG_EXAMPLE_SAMPLES, SHORT_EXAMPLE_SAMPLES = 49_152, 16_384
MARGIN_SAMPLES = 1_024  # of silence at each end, as at inference
MAX_ROOM_SAMPLES = 16_384
MAX_REPEATS = 32
# Relative frequency of each kind of audio in the foreground of a scene.
SCENE_KINDS = {"effects": 60, "ambience": 22, "notes": 7, "speech": 4, "music": 4, "drums": 3}


def draw_uniform(n: int, low: float, high: float) -> Tensor:
    return low + (high - low) * torch.rand(n, 1)


def draw_log_uniform(n: int, low: float, high: float) -> Tensor:
    return draw_uniform(n, math.log(low), math.log(high)).exp()


def draw_bernoulli(n: int, probability: float) -> Tensor:
    return torch.rand(n, 1) < probability


def convert_db_to_gain(decibels: Tensor) -> Tensor:
    return 10 ** (decibels / 20)


def draw_curves(coordinates: Tensor, n: int, n_knots: int = 64) -> Tensor:
    """Interpolate standard normal values, placed at the integers, at `coordinates`."""
    knots, coordinates = torch.randn(n, n_knots + 1), coordinates.expand(n, -1) % n_knots
    indices = coordinates.long().clamp(max=n_knots - 1)
    return knots.gather(1, indices).lerp(knots.gather(1, indices + 1), coordinates - indices)


def normalize_level(audio: Tensor) -> Tensor:
    """Scale to unit RMS over the loud parts, however much silence surrounds them."""
    audio = audio / (audio.abs().amax(1, keepdim=True) + 1e-20)
    power = audio.unflatten(1, (-1, 512)).square().mean(2)
    return audio * (power.sum(1) / (power.square().sum(1) + 1e-20)).sqrt()[:, None]


class Augmenter:
    """Makes examples from the training clips of `corpus`, or from its validation clips."""

    def __init__(self, corpus: Corpus, n_samples: int, *, validation: bool) -> None:
        self.corpus, self.n_samples = corpus, n_samples
        self.fft_size = n_samples + min(MAX_ROOM_SAMPLES, n_samples // 2)
        self.positions = torch.arange(self.n_samples, dtype=torch.float64)
        self.times_s = self.positions.float() / SAMPLE_RATE_HZ
        self.frequencies_hz = torch.fft.rfftfreq(self.fft_size, 1 / SAMPLE_RATE_HZ)
        self.octaves = (self.frequencies_hz / 60 + 1).log2()
        self.ambience = torch.tensor(corpus.select_clips("ambience"))
        rooms = torch.tensor(corpus.select_clips("rooms"))
        positions = self.positions[: self.fft_size - self.n_samples].expand(len(rooms), -1)
        responses = functional.normalize(corpus.read_samples(rooms, positions))
        self.room_spectra = torch.fft.rfft(responses, self.fft_size)
        self.scene_probabilities = torch.zeros(len(corpus.lengths))
        for kind, frequency in SCENE_KINDS.items():
            clips = torch.tensor(corpus.select_clips(kind, validation=validation))
            weights = corpus.lengths[clips].sqrt()
            self.scene_probabilities[clips] = frequency * weights / weights.sum()

    def draw_scenes(self, n: int) -> Tensor:
        """Mix one or two foreground layers, sometimes over ambience."""
        scenes = self._draw_layers(n)
        n_mixed = n // 3
        scenes[:n_mixed] += self._draw_layers(n_mixed) * draw_log_uniform(n_mixed, 0.1, 1)
        scenes += (
            self._draw_backgrounds(n) * draw_log_uniform(n, 0.01, 0.3) * draw_bernoulli(n, 0.3)
        )
        return self._crop_audio(self._saturate_audio(scenes, 0.1))

    def draw_variants(self, clips: Tensor, *, pitch_octaves: float, percussive: bool) -> Tensor:
        """Play `clips` at other speeds through other equipment, preserving their labels."""
        n = len(clips)
        speeds = 2 ** (pitch_octaves * torch.randn(n, 1).clamp(-2, 2))
        delays = MARGIN_SAMPLES * draw_uniform(n, 1, 2)
        audio = self.corpus.read_samples(clips, (self.positions - delays) * speeds)
        audio *= convert_db_to_gain(2 * draw_curves(5 * self.times_s, n))
        if percussive:
            decay_rates = draw_log_uniform(n, 0.3, 5) * draw_bernoulli(n, 0.4)
            audio = self._saturate_audio(audio * (-decay_rates * self.times_s).exp(), 0.3)
        return self._crop_audio(self._filter_audio(audio, equalizer_db=4, room_probability=0.2))

    def draw_tones(self, n: int) -> Tensor:
        """Synthesise sines of any frequency, some with faint noise."""
        phases = draw_log_uniform(n, 25, 7_500) * self.positions / SAMPLE_RATE_HZ + torch.rand(n, 1)
        noise = self.draw_noises(n) * draw_log_uniform(n, 1e-4, 1e-2)
        return self._crop_audio((2 * math.pi * phases).sin().float() + noise)

    def draw_noises(self, n: int) -> Tensor:
        """Synthesise stationary noise, from brown to blue."""
        gains = convert_db_to_gain(draw_uniform(n, -7, 3) * self.octaves)
        noise = torch.fft.irfft(gains * torch.randn_like(gains, dtype=torch.complex64))
        return normalize_level(self._crop_audio(noise[:, : self.n_samples], probability=0.2))

    def degrade_audio(self, audio: Tensor, *, narrowband_probability: float) -> Tensor:
        """Apply what should not change a distance much: delay, noise and a limited bandwidth."""
        n = len(audio)
        delays = torch.randint(MARGIN_SAMPLES // 2, (n, 1))
        audio = audio.gather(1, (self.positions.long() - delays).clamp(min=0))
        audio = self._filter_audio(audio, equalizer_db=2, room_probability=0.1)
        noise = self._draw_backgrounds(n) * draw_log_uniform(n, 3e-3, 0.25) * draw_bernoulli(n, 0.5)
        # Half of the noise ends with the sound, as it does in a trimmed file.
        is_active = (audio.abs() > 0.03).long()
        is_inside = (is_active.cumsum(1) > 0) & (is_active.flip(1).cumsum(1).flip(1) > 0)
        audio = audio + noise * (is_inside | draw_bernoulli(n, 0.5))

        is_narrowband = draw_bernoulli(n, narrowband_probability)
        upper_hz = torch.where(is_narrowband, draw_uniform(n, 3_300, 4_000), 1e5)
        lower_hz = draw_uniform(n, 100, 350) * is_narrowband * draw_bernoulli(n, 0.5)
        hz, upper_order = self.frequencies_hz + 1, draw_log_uniform(n, 4, 64)
        gains = 1 / (1 + (hz / upper_hz) ** upper_order) / (1 + (lower_hz / hz) ** 3)
        return self._crop_audio(self._apply_spectrum(audio, gains))

    def _draw_layers(self, n: int) -> Tensor:
        """Play random clips with changes of speed, repetition, modulation and filtering."""
        clips = self.scene_probabilities.multinomial(n, replacement=True)
        lengths = self.corpus.lengths[clips, None]
        octaves = torch.randn(n, 1).clamp(-2.5, 2.5) * draw_uniform(n, 0, 0.6)
        glides = draw_curves(draw_log_uniform(n, 0.5, 15) * self.times_s, n)
        speeds = 2 ** (octaves + glides * draw_uniform(n, 0, 0.3) * draw_bernoulli(n, 0.2))
        positions = speeds.double().cumsum(1)
        # A long clip gives an excerpt, and a short one is delayed.
        positions += torch.rand(n, 1) * (lengths - positions[:, -1:]) - MARGIN_SAMPLES * 2

        periods = lengths * draw_uniform(n, 0.5, 1) + draw_log_uniform(n, 500, 16_000)
        is_repeated = (lengths < self.n_samples) & draw_bernoulli(n, 0.6)
        repeats = (positions / periods).floor().long()
        jitter = torch.randn(3, n, MAX_REPEATS) * torch.rand(n, 1)
        delays, detunings, gains_db = (row.gather(1, repeats % MAX_REPEATS) for row in jitter)
        phases = positions - repeats * periods
        repeated = (phases - 0.15 * delays.abs() * periods) * (1 + 0.04 * detunings)
        gains = convert_db_to_gain(4 * gains_db) * ((periods - phases) / 400).clamp(0, 1).float()
        audio = self.corpus.read_samples(clips, torch.where(is_repeated, repeated, positions))
        audio *= torch.where(is_repeated, gains, 1)

        swells = draw_curves(draw_log_uniform(n, 1, 20) * self.times_s, n) * draw_bernoulli(n, 0.2)
        tremolos = (2 * math.pi * draw_log_uniform(n, 1, 40) * self.times_s).sin()
        depths_db = draw_uniform(n, 2, 12)
        audio *= convert_db_to_gain(depths_db * (swells + tremolos * draw_bernoulli(n, 0.12)))
        return self._filter_audio(
            self._crop_audio(audio, 0.15), equalizer_db=6, room_probability=0.35
        )

    def _draw_backgrounds(self, n: int) -> Tensor:
        """Return ambience or coloured noise."""
        clips = self.ambience[torch.randint(len(self.ambience), (n,))]
        starts = torch.rand(n, 1) * (self.corpus.lengths[clips, None] - self.n_samples)
        ambience = normalize_level(self.corpus.read_samples(clips, self.positions + starts))
        return torch.where(draw_bernoulli(n, 0.6), ambience, self.draw_noises(n))

    def _filter_audio(
        self, audio: Tensor, *, equalizer_db: float, room_probability: float
    ) -> Tensor:
        """Apply a random equaliser and a measured room."""
        n = len(audio)
        curves = draw_curves(self.octaves * draw_uniform(n, 0.3, 1.5), n)
        curves += torch.randn(n, 1) * 0.3 * self.octaves
        gains = convert_db_to_gain(curves * equalizer_db * draw_uniform(n, 0, 1.5))
        rooms = self.room_spectra[torch.randint(len(self.room_spectra), (n,))]
        spectra = torch.where(draw_bernoulli(n, room_probability), gains * rooms, gains)
        return self._apply_spectrum(audio, spectra)

    def _apply_spectrum(self, audio: Tensor, spectra: Tensor) -> Tensor:
        filtered = torch.fft.irfft(torch.fft.rfft(audio, self.fft_size) * spectra)
        return normalize_level(filtered[:, : self.n_samples])

    def _saturate_audio(self, audio: Tensor, probability: float) -> Tensor:
        n = len(audio)
        saturated = (normalize_level(audio) * draw_log_uniform(n, 0.2, 2)).tanh()
        return torch.where(draw_bernoulli(n, probability), saturated, audio)

    def _crop_audio(self, audio: Tensor, probability: float = 0) -> Tensor:
        """Silence the margins and, with `probability`, all after a random time."""
        n, last = len(audio), self.n_samples - MARGIN_SAMPLES
        ends = torch.where(draw_bernoulli(n, probability), draw_uniform(n, 6_000, last), last)
        return audio * ((self.positions >= MARGIN_SAMPLES) & (self.positions < ends))
