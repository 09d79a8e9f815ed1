"""Random edits of a recording, from barely audible to obvious."""

import numpy as np
import soxr
from scipy import signal


class Editor:
    """Make edited versions of `samples`, of shape (n, n_channels).

    Each method that starts with `apply_` returns one. `overdub` is another mono recording.
    """

    def __init__(
        self, samples: np.ndarray, rate: int, overdub: np.ndarray, rng: np.random.Generator
    ) -> None:
        self.samples, self.rate, self.rng = samples, rate, rng
        self.overdub = np.resize(overdub, len(samples))
        self.times_s = np.arange(len(samples)) / rate

    def draw_version(self) -> tuple[str, np.ndarray]:
        """Return the name and the result of a random edit."""
        names = [name for name in dir(self) if name.startswith("apply_")]
        name = str(self.rng.choice([*names, *["apply_overdub"] * 4, "apply_local_gain"]))
        return name, getattr(self, name)()

    def apply_overdub(self) -> np.ndarray:
        """Add a voice, an instrument or an effect, over the full band or a part of it."""
        sound = self.overdub
        if self.rng.random() < 0.3:
            sound = self._filter_samples(
                sound, 4, self._draw_hz(100, 7_000), self.rng.choice(["hp", "lp"])
            )
        return self._mix_sound(sound * self._draw_gate(0.1, 20), -28, -5)

    def apply_hi_hats(self) -> np.ndarray:
        phases_s = self.times_s % self._draw_log_uniform(0.12, 2)
        noise = self.rng.normal(size=len(phases_s)) * np.exp(
            -self._draw_log_uniform(10, 80) * phases_s
        )
        return self._mix_sound(
            self._filter_samples(noise, 8, self._draw_hz(3_000, 9_000), "hp"), -32, -10
        )

    def apply_noise(self) -> np.ndarray:
        """Add hiss, rumble or a click."""
        noise = self.rng.normal(size=len(self.samples))
        if self.rng.random() < 0.3:
            return self._mix_sound(noise * self._draw_gate(0.002, 0.05), -10, 10)
        return self._mix_sound(
            self._filter_samples(noise, 1, self._draw_hz(200, 20_000), "lp"), -30, -10
        )

    def apply_tone(self) -> np.ndarray:
        """Add a bleep, a hum or a bass note."""
        tone = np.sin(2 * np.pi * self._draw_hz(50, 8_000) * self.times_s)
        return self._mix_sound(tone * self._draw_gate(0.05, 10), -25, 0)

    def apply_local_gain(self) -> np.ndarray:
        """Mute or attenuate an interval, in every channel or in one."""
        depth = self.rng.choice([1, self.rng.uniform(0.35, 1)])
        gate = self._draw_gate(0.02 if depth == 1 else 0.2, 2)
        return self.samples * (1 - depth * np.outer(gate, np.abs(self._draw_pan())))

    def apply_replacement(self) -> np.ndarray:
        """Replace an interval by another passage, or by one in reverse."""
        shift = self.rng.integers(len(self.samples))
        other = np.roll(self.samples, shift, axis=0)[:: self.rng.choice([1, -1])]
        return np.where(self._draw_gate(0.1, 3)[:, None], other, self.samples)

    def apply_envelope(self) -> np.ndarray:
        """Fade in or out, shorten the decay, or cut the end off."""
        start_s = self.rng.uniform(0, 0.7) * self.times_s[-1]
        elapsed = np.maximum(self.times_s - start_s, 0) / self.times_s[-1]
        envelope = np.exp(-self._draw_log_uniform(1.5, 200) * elapsed)
        return self.samples * envelope[:: self.rng.choice([1, 1, -1]), None]

    def apply_equaliser(self) -> np.ndarray:
        """Boost or cut a shelf or an octave by 3 to 15 dB, with or without a phase shift."""
        kind, cutoff_hz = self.rng.choice(["lp", "hp", "bp"]), self._draw_hz(100, 8_000)
        cutoffs_hz = [cutoff_hz / 2, cutoff_hz] if kind == "bp" else cutoff_hz
        band = self._filter_samples(self.samples, 1, cutoffs_hz, kind)
        if self.rng.random() < 0.3:
            band = self._filter_samples(band[::-1], 1, cutoffs_hz, kind)[::-1]
        gain_db = self._draw_log_uniform(3, 15) * self.rng.choice([1, -1])
        return self.samples + (10 ** (gain_db / 20) - 1) * band

    def apply_filter(self) -> np.ndarray:
        """Remove the bass, or muffle the treble."""
        kind, *range_hz = [("hp", 100, 600), ("lp", 800, 7_000)][self.rng.integers(2)]
        return self._filter_samples(
            self.samples, self.rng.integers(1, 4), self._draw_hz(*range_hz), kind
        )

    def apply_stereo_image(self) -> np.ndarray:
        """Change the width, the balance or one channel's polarity, or swap the channels."""
        if self.samples.shape[1] == 1:
            return self.apply_overdub()
        side, gain = self.rng.choice([0.5, -0.25, -0.35]), self.rng.uniform(0, 0.7)
        width = [[1 + side, -side], [-side, 1 + side]]
        matrices = width, np.diag([1, gain]), np.diag([1, -1]), [[0, 1], [1, 0]]
        return self.samples @ matrices[self.rng.integers(4)]

    def apply_distortion(self) -> np.ndarray:
        """Clip the peaks, or compress the dynamic range."""
        if self.rng.random() < 0.5:
            limit = np.quantile(np.abs(self.samples), self.rng.uniform(0.6, 0.97))
            return self.samples.clip(-limit, limit)
        power = self._filter_samples(
            np.mean(self.samples**2, axis=1), 1, self._draw_log_uniform(1, 10), "lp"
        )
        return self.samples / (0.1 + power[:, None] / power.mean()) ** self.rng.uniform(0.2, 0.5)

    def apply_reverberation(self) -> np.ndarray:
        """Add a reverberant tail or one echo, or keep only a short tail, like another take."""
        is_other_take = self.rng.random() < 0.25
        length = round(
            self.rate * self._draw_log_uniform(*(0.005, 0.05) if is_other_take else (0.05, 1.5))
        )
        response = self.rng.normal(size=length) * np.logspace(0, -3, length)
        if not is_other_take and self.rng.random() < 0.3:
            response[: length // 4] = response[length // 4 + 1 :] = 0
        response /= np.linalg.norm(response)
        wet = signal.fftconvolve(self.samples, response[:, None], axes=0)[: len(self.samples)]
        return wet if is_other_take else self.samples + self._draw_log_uniform(0.15, 0.8) * wet

    def apply_speed(self) -> np.ndarray:
        change = self._draw_log_uniform(0.02 / self.rng.choice([1, 20]), 0.06) * self.rng.choice(
            [1, -1]
        )
        return soxr.resample(self.samples, 1 + change, 1)

    def _draw_log_uniform(self, low: float, high: float) -> float:
        return low * (high / low) ** self.rng.random()

    def _draw_hz(self, low_hz: float, high_hz: float) -> float:
        return min(self._draw_log_uniform(low_hz, high_hz), 0.4 * self.rate)

    def _draw_gate(self, min_s: float, max_s: float) -> np.ndarray:
        """Return a mask of one interval, centred on a sample that is drawn by its magnitude."""
        magnitudes = np.abs(self.samples[:, 0]) + 1e-9
        centre_s = self.rng.choice(self.times_s, p=magnitudes / magnitudes.sum())
        return np.abs(self.times_s - centre_s) < self._draw_log_uniform(min_s, max_s) / 2

    def _draw_pan(self) -> np.ndarray:
        pans = np.array([[1, 1], [1, 1], [1, 1], [1, 0], [1, -1]])
        return self.rng.choice(pans)[: self.samples.shape[1]]

    def _filter_samples(
        self, samples: np.ndarray, order: int, cutoff_hz: float | list[float], kind: str
    ) -> np.ndarray:
        sections = signal.butter(order, cutoff_hz, kind, fs=self.rate, output="sos")
        return signal.sosfilt(sections, samples, axis=0)

    def _mix_sound(self, sound: np.ndarray, min_db: float, max_db: float) -> np.ndarray:
        """Add `sound` at a level relative to the recording's, both measured where it is nonzero."""
        if not (is_active := sound != 0).any():
            return self.samples
        power_ratio = np.mean(self.samples[is_active] ** 2) / np.mean(sound[is_active] ** 2)
        gain = np.sqrt(power_ratio) * 10 ** (self.rng.uniform(min_db, max_db) / 20)
        return self.samples + gain * np.outer(sound, self._draw_pan())
