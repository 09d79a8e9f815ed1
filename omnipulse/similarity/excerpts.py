"""Reduce a signal of any length to a bounded number of excerpts, in one pass."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np
from scipy import fft
lazy from scipy.linalg import block_diag

from omnipulse.chunking import slice_with_zeros
from omnipulse.settings import Settings
from omnipulse.similarity.encoder import LOUDNESS_EXPONENT, SAMPLE_RATE_HZ
from omnipulse.similarity.high_band import FRAME_SAMPLES, N_HIGH_BANDS, N_OCTAVES
from omnipulse.transport.medoids import select_medoids

SUBSAMPLING_STRIDE = 7  # It divides no usual sample rate, so a round frequency does not alias to 0.
MAX_CLICK_S = 0.05  # A constant shorter than this is an audible click, not a DC offset.

N_UNIFORM_EXCERPTS = 16
UNIFORM_EXCERPT_S = 2.048
MIN_REPLACEMENT_POWER_RATIO = 100

# 1.54 s. With its context and the scattering margins, a segment fills an FFT of 32,768 samples.
SEGMENT_SAMPLES, CONTEXT_SAMPLES = 24_576, 1_024
MAX_UNSAMPLED_SEGMENTS = 22
MIN_MEDOIDS, MAX_MEDOIDS, SEGMENTS_PER_MEDOID = 16, 48, 13
DCT_LENGTH = 64
DCT_BAND_EDGES = (1, 2, 3, 4, 6, 8, 11, 16, 23, 32, 45, 64)  # half octaves, in bins of 125 Hz
N_SUBFRAMES = 48  # of 32 ms
DESCRIPTOR_LOG_FLOOR = 0.03  # relative to a segment's mean loudness
MIN_RELATIVE_LOUDNESS = 1e-5  # A segment this far below the loudest one is silent.


@dataclass(frozen=True, eq=False)
class Excerpt:
    """A part of a mono signal.

    Attributes
    ----------
    start : int
        The index of its first sample in the signal.
    samples : ndarray of float32, shape (n_samples,)
    high_band : ndarray of float32, shape (ceil(n_samples / FRAME_SAMPLES), N_HIGH_BANDS)
        The output of `HighBandAnalyzer`. It is empty unless the cloud is ``learned``.
    weight : float
        The mass of the audio that it represents, divided by its own mass.
    before, after : ndarray of float32
        The adjacent samples, if any. Without them, scattering would see a click at each end.
    """

    start: int
    samples: np.ndarray
    high_band: np.ndarray = field(default_factory=lambda: np.empty((0, N_HIGH_BANDS), np.float32))
    weight: float = 1.0
    before: np.ndarray = field(default_factory=lambda: np.empty(0, np.float32))
    after: np.ndarray = field(default_factory=lambda: np.empty(0, np.float32))

    @property
    def stop(self) -> int:
        """The index after its last sample."""
        return self.start + len(self.samples)


class UniformSampler:
    """Keeps one segment in every `stride`, and doubles `stride` whenever it holds too many.

    It serves every cloud but ``learned``, and stored embeddings of those depend on its choices.
    """

    def __init__(self, settings: Settings) -> None:
        n_frames = min(512, max(1, round(UNIFORM_EXCERPT_S * settings.sample_rate / settings.T)))
        self.segment_samples = n_frames * settings.T
        self.context_samples = 0
        self._stride = 1
        self._selected: list[tuple[float, Excerpt]] = []  # with each one's power

    def add_segment(self, segment: Excerpt) -> None:
        """Consider the next segment of the signal."""
        subsampled = segment.samples[::SUBSAMPLING_STRIDE]
        self._select_segment(float(subsampled.var()) * len(subsampled), segment)
        if len(self._selected) > N_UNIFORM_EXCERPTS:
            self._stride *= 2
            previous, self._selected = self._selected, []
            for power, segment in previous:
                self._select_segment(power, segment)

    def get_excerpts(self) -> list[Excerpt]:
        """Return the excerpts in time order. A short signal is returned whole, as one excerpt."""
        segments = [segment for _, segment in self._selected]
        return _join_adjacent(segments) if self._stride == 1 else segments

    def _select_segment(self, power: float, segment: Excerpt) -> None:
        span = self._stride * self.segment_samples
        if not self._selected or self._selected[-1][1].start // span != segment.start // span:
            self._selected.append((power, segment))
        elif power > MIN_REPLACEMENT_POWER_RATIO * self._selected[-1][0]:
            self._selected[-1] = (power, segment)  # a short sound in a long silence


@dataclass(frozen=True, eq=False)
class _Cluster:
    """A medoid segment, its descriptor and mass, and the total mass of the cluster."""

    segment: Excerpt
    descriptor: np.ndarray
    segment_mass: float
    mass: float


class MedoidSampler:
    """Clusters all segments by a cheap descriptor, and keeps the weighted medoids.

    Every audible segment adds its mass to a cluster, and one unlike the others becomes a medoid.
    So the weighted cloud of the medoids estimates the cloud of the whole signal.
    """

    segment_samples, context_samples = SEGMENT_SAMPLES, CONTEXT_SAMPLES

    def __init__(self) -> None:
        self._pending: list[Excerpt] = []
        self._clusters: list[_Cluster] = []
        self._n_segments = 0  # audible ones

    def add_segment(self, segment: Excerpt) -> None:
        """Consider the next segment of the signal."""
        self._pending.append(segment)
        if len(self._pending) > MAX_MEDOIDS:
            self._flush_pending()
            self._merge_clusters(MAX_MEDOIDS)

    def get_excerpts(self) -> list[Excerpt]:
        """Return the excerpts in time order. Up to 33 s of audible signal are all returned."""
        if not self._clusters and len(self._pending) <= MAX_UNSAMPLED_SEGMENTS:
            return _join_adjacent(self._pending)
        self._flush_pending()
        if self._n_segments > MAX_UNSAMPLED_SEGMENTS:
            self._merge_clusters(max(MIN_MEDOIDS, self._n_segments // SEGMENTS_PER_MEDOID))
        return _join_adjacent(
            replace(cluster.segment, weight=cluster.mass / cluster.segment_mass)
            for cluster in self._clusters
        )

    def _flush_pending(self) -> None:
        """Make each pending segment a cluster, and drop the silent clusters."""
        clusters = self._clusters + [_describe_segment(segment) for segment in self._pending]
        max_mass = max(cluster.segment_mass for cluster in clusters)
        threshold = max_mass * MIN_RELATIVE_LOUDNESS**LOUDNESS_EXPONENT
        self._clusters = [c for c in clusters if c.segment_mass >= threshold]
        self._n_segments += len(self._pending) - (len(clusters) - len(self._clusters))
        self._pending = []

    def _merge_clusters(self, n_clusters: int) -> None:
        if len(self._clusters) > n_clusters:
            descriptors = np.array([cluster.descriptor for cluster in self._clusters])
            masses = np.array([cluster.mass for cluster in self._clusters])
            indices, masses = select_medoids(descriptors, masses, n_clusters)
            self._clusters = [
                replace(self._clusters[index], mass=mass)
                for index, mass in zip(indices, masses.tolist(), strict=True)
            ]


def _describe_segment(segment: Excerpt) -> _Cluster:
    """Compute the mean and standard deviation of a coarse, level-normalised log spectrogram."""
    basis, pooling = _build_descriptor_matrices()
    samples = slice_with_zeros(segment.samples, 0, SEGMENT_SAMPLES)
    high_band = slice_with_zeros(segment.high_band, 0, SEGMENT_SAMPLES // FRAME_SAMPLES)
    spectra = (samples.reshape(-1, DCT_LENGTH) @ basis).reshape(N_SUBFRAMES, -1, DCT_LENGTH)
    bin_power = np.einsum("stk,stk->sk", spectra, spectra)
    power = np.hstack([bin_power, high_band.reshape(N_SUBFRAMES, -1)]) @ pooling
    power += np.finfo(np.float32).tiny  # Digital silence gets a positive, negligible mass.
    loudness = np.sqrt(power.sum(axis=1))
    log_floor = DESCRIPTOR_LOG_FLOOR * loudness.sum() / N_SUBFRAMES
    log_spectra = np.log(np.sqrt(power) / log_floor + 1)
    mean = log_spectra.sum(axis=0) / N_SUBFRAMES
    deviations = log_spectra - mean
    std = np.sqrt(np.vecdot(deviations.T, deviations.T) / N_SUBFRAMES)
    mass = float((loudness**LOUDNESS_EXPONENT).sum())
    return _Cluster(segment, np.concatenate([mean, std]), mass, mass)


@cache
def _build_descriptor_matrices() -> tuple[np.ndarray, np.ndarray]:
    """Return a DCT basis, and the matrix that pools a subframe's powers into bands."""
    basis = fft.dct(np.eye(DCT_LENGTH), norm="forward")
    bins = np.arange(DCT_LENGTH)[:, None]
    in_band = np.digitize(bins, DCT_BAND_EDGES) == np.arange(1, len(DCT_BAND_EDGES))
    preemphasis = bins * (SAMPLE_RATE_HZ / 2 / DCT_LENGTH) / 1_000
    in_octave = np.eye(N_OCTAVES).repeat(N_HIGH_BANDS // N_OCTAVES, axis=0)
    frames_per_subframe = SEGMENT_SAMPLES // N_SUBFRAMES // FRAME_SAMPLES
    pooling = block_diag(in_band * preemphasis, np.tile(in_octave, (frames_per_subframe, 1)))
    return basis.astype(np.float32), pooling.astype(np.float32)


def find_extent(mask: np.ndarray) -> tuple[int, int]:
    """Return the start and stop of the true values, or of the whole mask if it has none."""
    return int(mask.argmax()), len(mask) - int(mask[::-1].argmax())


def _join_adjacent(segments: Iterable[Excerpt]) -> list[Excerpt]:
    """Concatenate each run of contiguous segments of equal weight."""
    runs: list[list[Excerpt]] = []
    for segment in segments:
        if runs and (runs[-1][-1].stop, runs[-1][-1].weight) == (segment.start, segment.weight):
            runs[-1].append(segment)
        else:
            runs.append([segment])
    return [
        replace(
            run[0],
            samples=np.concatenate([segment.samples for segment in run]),
            high_band=np.concatenate([segment.high_band for segment in run]),
            after=run[-1].after,
        )
        for run in runs
    ]
