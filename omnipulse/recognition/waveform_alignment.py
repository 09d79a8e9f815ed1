"""Refine the alignment of two recordings on their waveforms, to a fraction of a sample.

Probes along the shared interval are compared by generalised cross-correlation (Knapp and Carter,
1976). The shift between the correlations of distant probes gives the clock drift. The impulse
response from one recording to the other gives the direct path, which under reverberation need not
be the strongest.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from tempfile import SpooledTemporaryFile
from typing import NamedTuple, Self

import numpy as np
import soxr
from scipy import fft, ndimage

from omnipulse.audio.loading import Clip, decode_clip
from omnipulse.errors import OmniPulseError
from omnipulse.recognition.binary_fingerprint import RATE

MAX_BUFFER_MEMORY_BYTES = 16 << 20
STORED_DTYPE = np.dtype(np.float16)
MAX_PROBE_SAMPLES = 1 << 16
MAX_PROBES = 48
MAX_DRIFT_ITERATIONS = 3
MAX_LAG_SAMPLES = round(0.6 * RATE)  # The coarse error, including untracked drift.
MIN_DRIFT_SAMPLES = 0.5  # A smaller shift between distant probes is measurement noise.
MIN_PEAK_Z_SCORE = 7.0  # The highest of all lags has about 4 for unrelated recordings.
SMOOTHING_BANDWIDTH_HZ = 200
DECONVOLUTION_REGULARISATION = 0.1  # Relative to the smoothed power spectrum.
MAX_REFLECTION_SAMPLES = round(0.1 * RATE)  # From the direct path to the strongest.
PEAK_WIDTH_SAMPLES = round(0.001 * RATE)
MIN_DIRECT_PATH_RATIO = 0.3  # Amplitude, relative to the strongest path.
MAX_PRECURSOR_RATIO = 0.15  # Energy before the onset of a causal response, over that after it.
ONSET_AMPLITUDE = 3e-4  # -70 dB of full scale
ONSET_PROBE_SAMPLES = 6 * RATE
PEAK_RADIUS_SAMPLES = 512  # The part of a correlation that interpolates its peak.
WHITENING_FLOOR = 1e-5  # Power, relative to the strongest band.
MEDIAN_TO_STD = 1.4826  # For the magnitudes of a zero-mean Gaussian.
EPSILON = 1e-30

type ProbeSpectra = tuple[np.ndarray, np.ndarray]  # A's and B's, shape (n_probes, n_bins).


class TimeMap(NamedTuple):
    """The time in A of a time t in B: ``offset_s + tempo * t``."""

    offset_s: float
    tempo: float

    def convert_time(self, b_time_s: float) -> float:
        """Return the time in A."""
        return self.offset_s + self.tempo * b_time_s


class WaveformBuffer:
    """Random access to a stream of mono blocks at `RATE`, in bounded memory.

    Blocks are consumed on demand, and spill to a temporary file.
    """

    def __init__(self, blocks: Iterable[np.ndarray]) -> None:
        self._blocks, self._sample_count = iter(blocks), 0
        self._file = SpooledTemporaryFile(MAX_BUFFER_MEMORY_BYTES)  # noqa: SIM115

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()
        self._blocks = iter(())  # Releasing a decoder's generator closes its file.

    def __iter__(self) -> Iterator[np.ndarray]:
        """Store and yield the blocks that have not been consumed yet."""
        limit = np.finfo(STORED_DTYPE).max
        for block in self._blocks:
            try:
                self._file.seek(self._sample_count * STORED_DTYPE.itemsize)
                self._file.write(block.clip(-limit, limit).astype(STORED_DTYPE).tobytes())
            except OSError as error:
                raise OmniPulseError(f"cannot write a temporary file: {error.strerror}") from error
            self._sample_count += len(block)
            yield block

    @property
    def duration_s(self) -> float:
        """The duration of the blocks that have been consumed."""
        return self._sample_count / RATE

    def iter_stored_blocks(self) -> Iterator[np.ndarray]:
        """Yield the samples that have been consumed, again."""
        for start in range(0, self._sample_count, MAX_PROBE_SAMPLES):
            yield self.read_samples(start, min(MAX_PROBE_SAMPLES, self._sample_count - start))

    def read_samples(self, start: int, count: int) -> np.ndarray:
        """Return `count` float32 samples from index `start`, with zeros outside the stream."""
        blocks = iter(self)
        while self._sample_count < start + count and next(blocks, None) is not None:
            pass
        samples, padding = np.zeros(count, np.float32), min(count, max(0, -start))
        self._file.seek(max(0, start) * STORED_DTYPE.itemsize)
        data = self._file.read((count - padding) * STORED_DTYPE.itemsize)
        samples[padding:][: len(data) // STORED_DTYPE.itemsize] = np.frombuffer(data, STORED_DTYPE)
        return samples


@contextmanager
def open_waveform(clip: Clip, sample_rate: float | None = None) -> Iterator[WaveformBuffer]:
    """Decode `clip` into a buffer, as far as it is read. An array needs its `sample_rate`."""
    with WaveformBuffer(decode_clip(clip, rate=RATE, sample_rate=sample_rate)) as waveform:
        yield waveform


def align_onsets(a: WaveformBuffer, b: WaveformBuffer) -> tuple[TimeMap, float]:
    """Align the first seconds of sound in A and B, assuming equal speeds.

    Returns the time map, and the magnitude of the waveforms' correlation coefficient under it.
    """
    (a_start, a_probe), (b_start, b_probe) = _read_onset_probe(a), _read_onset_probe(b)
    n_fft = 2 * fft.next_fast_len(max(len(a_probe), len(b_probe)), real=True)
    cross = fft.rfft(a_probe, n_fft) * fft.rfft(b_probe, n_fft).conj()
    envelope = _smooth_spectrum(np.abs(cross))
    response = fft.irfft(cross * (1 / (envelope + WHITENING_FLOOR * envelope.max())))
    lag = (int(np.abs(response).argmax()) + n_fft // 2) % n_fft - n_fft // 2
    a_common, b_common = a_probe[max(0, lag) :], b_probe[max(0, -lag) :]
    length = min(len(a_common), len(b_common))
    products = np.cov(a_common[:length], b_common[:length]) if length > 1 else np.zeros((2, 2))
    correlation = abs(products[0, 1]) / np.sqrt(products[0, 0] * products[1, 1] + EPSILON)
    taps = np.arange(-PEAK_RADIUS_SAMPLES, PEAK_RADIUS_SAMPLES)
    peak = response.take(lag + taps, mode="wrap") * np.hanning(len(taps) + 1)[:-1]
    fraction = _interpolate_peak(fft.rfft(fft.ifftshift(peak)), 0)
    return TimeMap((a_start - b_start + lag + fraction) / RATE, 1.0), float(correlation)


def _read_onset_probe(waveform: WaveformBuffer) -> tuple[int, np.ndarray]:
    """Return the index at which the leading silence ends, and the samples from there on."""
    start = 0
    while not (is_loud := np.abs(waveform.read_samples(start, RATE)) > ONSET_AMPLITUDE).any():
        if (start := start + RATE) >= waveform.duration_s * RATE:
            return 0, waveform.read_samples(0, RATE)
    start += int(is_loud.argmax())
    probe = waveform.read_samples(start, ONSET_PROBE_SAMPLES)
    return start, probe[: round(waveform.duration_s * RATE) - start]


def refine_time_map(
    a: WaveformBuffer, b: WaveformBuffer, time_map: TimeMap, b_start_s: float, b_end_s: float
) -> TimeMap | None:
    """Refine `time_map` over an interval of B. Return None if the waveforms are not coherent."""
    start, length = round(b_start_s * RATE), round((b_end_s - b_start_s) * RATE)
    if length < 4 * PEAK_WIDTH_SAMPLES:
        return None
    probe_length = min(MAX_PROBE_SAMPLES, length // 3)
    half_count = min(MAX_PROBES // 2, length // probe_length)
    hop = (length - probe_length) // (2 * half_count - 1)
    probe_starts = start + hop * np.arange(2 * half_count)
    centre_s = (b_start_s + b_end_s) / 2

    spectra = _compute_probe_spectra(a, b, time_map, probe_starts, probe_length)
    for _ in range(MAX_DRIFT_ITERATIONS):  # Each one reduces the drift within a probe.
        drift_samples = _measure_drift_samples(spectra)
        has_converged = abs(drift_samples) < MIN_DRIFT_SAMPLES
        if time_map.tempo != 1 or not has_converged:
            change = time_map.tempo * drift_samples / (half_count * hop)
            time_map = TimeMap(time_map.offset_s - change * centre_s, time_map.tempo + change)
        if has_converged:
            break
        spectra = _compute_probe_spectra(a, b, time_map, probe_starts, probe_length)
    if (lag := _find_direct_path(spectra)) is None:
        return None
    return TimeMap(time_map.offset_s + lag * time_map.tempo / RATE, time_map.tempo)


def _compute_probe_spectra(
    a: WaveformBuffer, b: WaveformBuffer, time_map: TimeMap, b_starts: np.ndarray, length: int
) -> ProbeSpectra:
    """Transform windowed probes of B, and the same intervals of A resampled to B's clock."""
    offset, tempo = time_map.offset_s * RATE, time_map.tempo
    a_starts, fractions = np.divmod(offset + tempo * b_starts, 1)
    a_probes = np.stack([a.read_samples(int(i), round(length * tempo) + 2) for i in a_starts])
    b_probes = np.stack([b.read_samples(start, length) for start in b_starts])
    if tempo != 1:
        a_probes = np.stack([soxr.resample(probe, tempo, 1) for probe in a_probes])
    window = np.hanning(length).astype(np.float32)
    n_fft = min(MAX_PROBE_SAMPLES, 2 << length.bit_length())
    a_spectra = fft.rfft(a_probes[:, :length] * window, n_fft)
    a_spectra *= compute_phase_ramp(fractions[:, None] / tempo, a_spectra.shape[1])
    return a_spectra, fft.rfft(b_probes * window, n_fft)


def _measure_drift_samples(spectra: ProbeSpectra) -> float:
    """Return the lag that accumulates over half of the probes, or 0 if it is insignificant.

    An impulse response that is common to all probes cancels in the product of two cross-spectra.
    """
    cross = spectra[0] * spectra[1].conj()
    early, late = np.split(cross / (np.abs(cross) + EPSILON), 2)
    lag, z_score = _find_peak(np.sum(late * early.conj(), axis=0))
    return lag if z_score > MIN_PEAK_Z_SCORE else 0.0


def _find_direct_path(spectra: ProbeSpectra) -> float | None:
    """Return the samples by which A lags B along the direct path, or None without coherence."""
    a_magnitudes, b_magnitudes = map(np.abs, spectra)
    weights = 1 / _smooth_spectrum(a_magnitudes.astype(float) * b_magnitudes)
    a_power = np.sum(weights * a_magnitudes**2, axis=0) + EPSILON
    b_power = np.sum(weights * b_magnitudes**2, axis=0) + EPSILON
    cross = np.sum(weights * (spectra[0] * spectra[1].conj()), axis=0)
    coherency = cross / np.sqrt(a_power * b_power)
    band_weights = np.sqrt(_smooth_spectrum(np.abs(coherency) ** 2))
    lag, z_score = _find_peak(coherency * band_weights)
    if z_score < MIN_PEAK_Z_SCORE:
        return None

    def estimate_impulse_response(input_power: np.ndarray) -> np.ndarray:
        regularisation = DECONVOLUTION_REGULARISATION * _smooth_spectrum(input_power)
        response = cross / (input_power + regularisation)
        response *= band_weights / np.sqrt(_smooth_spectrum(np.abs(response) ** 2))
        return np.abs(np.roll(fft.irfft(response), len(cross) - 1 - round(lag)))

    # If one recording is a reverberated copy of the other, the response towards it is causal. If
    # neither direction is, both are reverberant, and the strongest path is the best estimate.
    a_advance, a_precursor = _find_onset(estimate_impulse_response(b_power))
    b_advance, b_precursor = _find_onset(np.roll(estimate_impulse_response(a_power)[::-1], 1))
    (precursor, shift), (other_precursor, _) = sorted(
        [(a_precursor, -a_advance), (b_precursor, b_advance)]
    )
    is_causal = precursor < min(MAX_PRECURSOR_RATIO, other_precursor / 2)
    return lag + shift if is_causal and abs(shift) > PEAK_WIDTH_SAMPLES / 2 else lag


def _find_onset(response: np.ndarray) -> tuple[int, float]:
    """Find the first strong tap of a magnitude response whose strongest path is at its centre.

    Returns its distance before the centre, and the ratio of the energy before it to that after it.
    """
    centre = len(response) // 2
    reach = min(MAX_REFLECTION_SAMPLES, centre // 2)
    noise_std = MEDIAN_TO_STD * np.median(response[max(0, centre - MAX_LAG_SAMPLES) : centre])
    threshold = max(MIN_DIRECT_PATH_RATIO * response.max(), MIN_PEAK_Z_SCORE * noise_std)
    is_strong = np.append(response[centre - reach : centre] >= threshold, True)
    onset = centre - reach + int(is_strong.argmax())
    precursor = response[onset - reach : max(0, onset - PEAK_WIDTH_SAMPLES)]
    before, after = (
        np.sum(np.maximum(taps - noise_std, 0) ** 2)
        for taps in (precursor, response[onset : onset + reach])
    )
    return centre - onset, float(before / (after + EPSILON))


def _find_peak(cross: np.ndarray) -> tuple[float, float]:
    """Return the fractional lag of the largest magnitude of ``irfft(cross)``, and its z-score."""
    max_lag = min(MAX_LAG_SAMPLES, len(cross) // 4)
    lags = np.arange(-max_lag, max_lag + 1)
    magnitudes = np.abs(fft.irfft(cross)[lags])
    z_score = magnitudes.max() / (MEDIAN_TO_STD * np.median(magnitudes) + EPSILON)
    return _interpolate_peak(cross, int(lags[magnitudes.argmax()])), float(z_score)


def _interpolate_peak(cross: np.ndarray, lag: int) -> float:
    """Locate the extremum of ``irfft(cross)`` near `lag` between samples, by Newton's method."""
    frequencies, position = np.linspace(0, np.pi, len(cross)), float(lag)
    for _ in range(3):
        shifted = cross * np.exp(1j * frequencies * position)
        if curvature := shifted.real @ frequencies**2:
            position -= float(np.clip(shifted.imag @ frequencies / curvature, -0.5, 0.5))
    return position


def compute_phase_ramp(advance_samples: np.ndarray, n_bins: int) -> np.ndarray:
    """Return the complex64 factors that advance a signal in the frequency domain."""
    phases = np.float32(advance_samples) * np.linspace(0, np.pi, n_bins, dtype=np.float32)
    return np.cos(phases) + 1j * np.sin(phases)


def _smooth_spectrum(spectrum: np.ndarray) -> np.ndarray:
    """Average over `SMOOTHING_BANDWIDTH_HZ` along the last axis. The result is positive."""
    size = round(SMOOTHING_BANDWIDTH_HZ * spectrum.shape[-1] / (RATE / 2))
    return np.abs(ndimage.uniform_filter1d(spectrum, max(1, size))) + EPSILON
