"""Signal degradations: noise, speech, reverberation, codecs, and changes of speed, pitch and tempo.

Signals are 1-D arrays at SAMPLE_RATE_HZ. Requires ffmpeg with the rubberband filter.
"""

import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import soundfile
from numpy.random import Generator
from scipy import signal

SAMPLE_RATE_HZ = 16_000
RAW_FORMAT_OPTIONS = ("-f", "f32le", "-ar", str(SAMPLE_RATE_HZ), "-ac", "1")

# Maps samples, a random generator and speech files for interference to degraded samples.
type Degradation = Callable[[np.ndarray, Generator, Sequence[Path]], np.ndarray]


def run_ffmpeg(*arguments: str, stdin: bytes = b"") -> bytes:
    """Run ffmpeg with standard output as its output file, and return the bytes written."""
    command = ["ffmpeg", "-v", "error", "-threads", "1", *arguments, "-"]
    return subprocess.run(command, input=stdin, capture_output=True, check=True).stdout


def encode_samples(samples: np.ndarray, *output_options: str) -> bytes:
    """Return ffmpeg's output for `samples` under `output_options`."""
    stdin = samples.astype("<f4").tobytes()
    return run_ffmpeg(*RAW_FORMAT_OPTIONS, "-i", "-", *output_options, stdin=stdin)


def apply_filter_graph(samples: np.ndarray, filter_graph: str) -> np.ndarray:
    """Apply an ffmpeg audio filter graph."""
    return np.frombuffer(encode_samples(samples, "-af", filter_graph, *RAW_FORMAT_OPTIONS), "<f4")


def transcode_samples(samples: np.ndarray, container: str, *codec_options: str) -> np.ndarray:
    """Encode `samples` into `container`, and decode them again."""
    encoded = encode_samples(samples, *codec_options, "-f", container)
    decoded = run_ffmpeg("-f", container, "-i", "-", *RAW_FORMAT_OPTIONS, stdin=encoded)
    return np.frombuffer(decoded, "<f4")


def compute_rms(samples: np.ndarray) -> float:
    """Return the root mean square."""
    return float(np.sqrt(np.mean(np.square(samples))))


def mix_at_snr(samples: np.ndarray, interference: np.ndarray, snr_db: float) -> np.ndarray:
    """Add `interference`, scaled to `snr_db` below the RMS level of `samples`."""
    scaled = interference * compute_rms(samples) / compute_rms(interference)
    return samples + scaled * 10 ** (-snr_db / 20)


def generate_pink_noise(n_samples: int, rng: Generator) -> np.ndarray:
    """Generate noise with a 1/f power spectrum above 50 Hz, and a flat one below."""
    frequencies_hz = np.fft.rfftfreq(n_samples, 1 / SAMPLE_RATE_HZ)
    spectrum = np.fft.rfft(rng.normal(size=n_samples)) / np.sqrt(np.maximum(frequencies_hz, 50))
    return np.fft.irfft(spectrum, n_samples)


def sample_speech(n_samples: int, rng: Generator, speech_paths: Sequence[Path]) -> np.ndarray:
    """Concatenate randomly chosen speech files, and truncate to `n_samples`."""
    utterances: list[np.ndarray] = []
    while sum(map(len, utterances)) < n_samples:
        samples, sample_rate_hz = soundfile.read(speech_paths[rng.integers(len(speech_paths))])
        utterances.append(signal.resample_poly(samples, SAMPLE_RATE_HZ, sample_rate_hz))
    return np.concatenate(utterances)[:n_samples]


def make_pink_noise_degradation(snr_db: float) -> Degradation:
    """Return a degradation that adds pink noise at `snr_db`."""
    return lambda samples, rng, _: mix_at_snr(
        samples, generate_pink_noise(len(samples), rng), snr_db
    )


def make_speech_degradation(snr_db: float) -> Degradation:
    """Return a degradation that adds one speaker at `snr_db`."""
    return lambda samples, rng, speech_paths: mix_at_snr(
        samples, sample_speech(len(samples), rng, speech_paths), snr_db
    )


def make_codec_degradation(container: str, *codec_options: str) -> Degradation:
    """Return a degradation that transcodes through `container`."""
    return lambda samples, *_: transcode_samples(samples, container, *codec_options)


def make_warp_degradation(
    format_filter: Callable[[float], str], min_deviation: float, max_deviation: float
) -> Degradation:
    """Return a degradation that applies `format_filter(1 ± deviation)`, at a random deviation."""

    def apply_warp(samples: np.ndarray, rng: Generator, _: Sequence[Path]) -> np.ndarray:
        deviation = float(rng.choice((-1, 1)) * rng.uniform(min_deviation, max_deviation))
        return apply_filter_graph(samples, format_filter(1 + deviation))

    return apply_warp


def format_speed_filter(factor: float) -> str:
    """Return the filter graph that scales both pitch and tempo by `factor`."""
    return f"asetrate={round(SAMPLE_RATE_HZ * factor)},aresample={SAMPLE_RATE_HZ}"


def format_pitch_filter(factor: float) -> str:
    """Return the filter graph that scales only pitch by `factor`."""
    return f"rubberband=pitch={factor:.4f}"


def format_tempo_filter(factor: float) -> str:
    """Return the filter graph that scales only tempo by `factor`."""
    return f"atempo={factor:.4f}"


def simulate_room(samples: np.ndarray, rng: Generator, speech_paths: Sequence[Path]) -> np.ndarray:
    """Simulate a small loudspeaker in a room (RT60 0.4 to 0.8 s), with four-speaker babble."""
    times_s = np.arange(SAMPLE_RATE_HZ) / SAMPLE_RATE_HZ
    impulse_response = rng.normal(size=SAMPLE_RATE_HZ)
    impulse_response *= 10 ** (-3 * times_s / rng.uniform(0.4, 0.8)) * (times_s > 0.005)
    impulse_response /= np.linalg.norm(impulse_response)
    impulse_response[0] = 1
    bandpass = signal.butter(2, (200, 6000), "bandpass", fs=SAMPLE_RATE_HZ, output="sos")
    reverberant = signal.fftconvolve(samples, impulse_response)[: len(samples)]
    babble = np.sum([sample_speech(len(samples), rng, speech_paths) for _ in range(4)], axis=0)
    return mix_at_snr(signal.sosfilt(bandpass, reverberant), babble, 3)


def simulate_club(samples: np.ndarray, rng: Generator, speech_paths: Sequence[Path]) -> np.ndarray:
    """Apply a speed change of 2 to 10%, `simulate_room`, and Opus at 12 kbit/s."""
    warped = make_warp_degradation(format_speed_filter, 0.02, 0.10)(samples, rng, speech_paths)
    recorded = simulate_room(warped, rng, speech_paths)
    return transcode_samples(recorded, "ogg", "-c:a", "libopus", "-b:a", "12k")
