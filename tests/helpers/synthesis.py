"""Synthesise test signals."""

import numpy as np

from helpers import RATE


def synthesize_music(seconds, *, seed=0, rate=RATE):
    """Synthesise mono music of three voices and drums. `seed` sets the key, tempo and timbres.

    It never repeats, and a shorter signal is a prefix of a longer one with the same `seed`.
    """
    rng = np.random.default_rng(seed)
    sample_count = round(seconds * rate)
    step_s, root_hz = rng.uniform(0.11, 0.19), rng.uniform(65, 110)
    scale = np.sort(rng.choice(12, 7, replace=False))
    t = np.arange(round(0.9 * rate)) / rate

    def synthesize_note(frequency_hz, partials, decay):
        audible = [
            (k, gain) for k, gain in enumerate(partials, 1) if k * frequency_hz < 0.45 * rate
        ]
        tone = sum(gain * np.sin(2 * np.pi * k * frequency_hz * t) for k, gain in audible)
        return tone * np.exp(-decay * t) * np.minimum(t / 0.005, 1)

    instruments = []
    for octave in (1, 3, 6):
        partials = rng.uniform(0.1, 1, 8) / np.arange(1, 9) ** rng.uniform(0.5, 1.5)
        decay = rng.uniform(5, 12)
        instruments.append(
            [synthesize_note(root_hz * octave * 2 ** (k / 12), partials, decay) for k in scale]
        )
    noise = np.random.default_rng([seed, 1]).normal(size=len(t))
    kick = np.sin(2 * np.pi * (50 * t + 3 * (1 - np.exp(-30 * t)))) * np.exp(-18 * t)
    snare, hat = noise * np.exp(-25 * t) / 2, np.diff(noise, prepend=0) * np.exp(-70 * t) / 5
    instruments.append([kick, snare, hat])

    mix = np.zeros(sample_count + len(t), np.float32)
    for start_s in np.arange(0, seconds, step_s):
        for instrument in instruments:
            if rng.random() < 0.55:
                sound = instrument[rng.integers(len(instrument))] * rng.uniform(0.04, 0.13)
                mix[round(start_s * rate) :][: len(t)] += sound
    return mix[:sample_count]
