"""Correlate a query with a track along an alignment, and estimate its offset, tempo and pitch."""

import operator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from omnipulse.chunking import slice_with_zeros
from omnipulse.recognition.binary_fingerprint import BANDS_PER_OCTAVE, FRAME_S, N_BANDS, unpack_bits

TEMPOS = 1.03 ** np.arange(-10, 9)  # 0.74 to 1.27
TEMPO_RADIUS_STEPS = 24  # on each side of an index hit, for `estimate_tempo`
LAG_FRAMES = np.arange(-3, 4)
DECISION_SLOPE = 0.42  # Below this relative correlation, chance explains a step better.
MAX_SUPPORT_SLOPE, SUPPORT_ITERATIONS = 0.5, 3
STEP_PENALTY = 0.2  # keeps masked steps out of the ends of a segment
# Most queries have the track's tempo and pitch, so any other must correlate better by a margin.
COARSE_TEMPO_PRIOR, FINE_TEMPO_PRIOR, PITCH_PRIOR = 0.93, 0.98, 0.97
REPEAT_RADIUS_STEPS = 10_000  # ten minutes
N_REPEAT_PROBES, MAX_REPEATS, MIN_REPEAT_PEAK_RATIO = 32, 8, 0.7


@dataclass(frozen=True)
class Alignment:
    """Query frame ``i`` is track frame ``offset_frames + tempo * i``, `shift` bands higher."""

    track_id: int
    offset_frames: float
    tempo: float = 1.0
    shift: float = 0.0

    @property
    def semitones(self) -> float:
        """The pitch of the query relative to the track."""
        return 12 * self.shift / BANDS_PER_OCTAVE

    def get_track_time_s(self, frame: float) -> float:
        """Return the track's time at a query frame."""
        return (self.offset_frames + self.tempo * frame) * FRAME_S

    def shift_origin(self, frame: float) -> Alignment:
        """Restate the alignment for a query that begins at `frame` of this one."""
        return replace(self, offset_frames=self.offset_frames + self.tempo * frame)

    def get_steps(self, n_frames: int, n_steps: int) -> np.ndarray:
        """List the steps of a track of `n_steps` that fall within a query of `n_frames`."""
        first = (self.offset_frames - 0.49) / 2
        last = (self.offset_frames + self.tempo * (n_frames - 0.51)) / 2
        return np.arange(max(0, int(np.ceil(first))), min(n_steps, int(np.floor(last)) + 1))

    def get_frames(self, steps: np.ndarray) -> np.ndarray:
        """Return the query frame nearest to each step of the track."""
        return np.rint((2 * steps - self.offset_frames) / self.tempo).astype(np.intp).clip(0)


@dataclass(frozen=True)
class MatchStatistics:
    """The correlation of a query with a track, summed over some steps."""

    observed: float = 0.0
    expected: float = 0.0  # for a true match, given the confidence of the soft bits
    n_steps: int = 0
    z_square_sum: float = 0.0  # of each step's own z-score

    def __add__(self, other: MatchStatistics) -> MatchStatistics:
        return MatchStatistics(
            *map(operator.add, vars(self).values(), vars(other).values(), strict=True)
        )

    @property
    def z_score(self) -> float:
        """The correlation, in standard deviations of that with independent random bits."""
        return self.observed / (self.expected + 1) ** 0.5

    @property
    def relative_correlation(self) -> float:
        """Observed over expected: about 1 for a true match, and 0 for an unrelated track."""
        return self.observed / (self.expected + 1)

    @property
    def z_score_variance(self) -> float:
        """The variance over steps. A merely similar track correlates in some steps only."""
        return max(0.0, self.z_square_sum - self.z_score**2) / max(1, self.n_steps)

    @property
    def log_likelihood_ratio(self) -> float:
        """Positive where the alignment explains the query better than chance does."""
        return self.observed - DECISION_SLOPE * self.expected


@dataclass(frozen=True, eq=False)
class CorrelationProfile:
    """The observed and expected correlation at each step of an alignment, and its query frame."""

    frames: np.ndarray
    observed: np.ndarray
    expected: np.ndarray  # zero where either side is masked

    def __getitem__(self, steps: slice | np.ndarray) -> CorrelationProfile:
        return CorrelationProfile(self.frames[steps], self.observed[steps], self.expected[steps])

    @property
    def frame_range(self) -> tuple[int, int]:
        """The first query frame, and the one after the last step."""
        return int(self.frames[0]), int(self.frames[-1]) + 2

    @cached_property
    def statistics(self) -> MatchStatistics:
        """The sums over all steps."""
        sums = float(self.observed.sum()), float(self.expected.sum())
        z_square_sum = float(self.observed @ (self.observed / (self.expected + 1e-9)))
        return MatchStatistics(*sums, int(np.count_nonzero(self.expected)), z_square_sum)

    def find_support(self) -> CorrelationProfile:
        """Select the steps that support a match, even one with a low relative correlation."""
        slope = MAX_SUPPORT_SLOPE
        for _ in range(SUPPORT_ITERATIONS):  # The slope can only fall, and the segment grow.
            segment = self.find_best_segment(slope)
            slope = min(slope, segment.statistics.relative_correlation / 2)
        return segment if len(segment.frames) else self

    def find_best_segment(self, slope: float = DECISION_SLOPE) -> CorrelationProfile:
        """Select the consecutive steps with the largest log-likelihood ratio."""
        totals = self._accumulate_likelihood(slope)
        stop = int((totals - np.minimum.accumulate(totals)).argmax())
        return self[int(totals[: stop + 1].argmin()) : stop]

    def find_best_prefix(self, slope: float = DECISION_SLOPE) -> CorrelationProfile:
        """Select the best of the segments that start at the first step."""
        return self[: int(self._accumulate_likelihood(slope).argmax())]

    def _accumulate_likelihood(self, slope: float) -> np.ndarray:
        ratios = self.observed - slope * self.expected - STEP_PENALTY
        return np.cumulative_sum(ratios, include_initial=True)


def correlate_aligned(
    soft_bits: np.ndarray, bits: np.ndarray, alignment: Alignment
) -> CorrelationProfile:
    """Correlate each track step that `alignment` covers with the nearest query frame."""
    steps = alignment.get_steps(len(soft_bits), len(bits))
    frames, signs = alignment.get_frames(steps), unpack_bits(bits[steps])
    query = undo_pitch_shift(soft_bits[frames], alignment.shift)
    expected = np.vecdot(query, query) * signs[:, 0] ** 2
    return CorrelationProfile(frames, np.vecdot(query, signs), expected)


def undo_pitch_shift(soft_bits: np.ndarray, shift: float) -> np.ndarray:
    """Move a query's soft bits to the track's bands."""
    if shift == 0:
        return soft_bits
    if shift != (bands := round(shift)):
        return soft_bits @ _build_shift_matrix(round(8 * shift) / 8)
    shifted = np.zeros_like(soft_bits)
    low, high = max(0, bands), min(N_BANDS, N_BANDS + bands)
    shifted[..., low:high] = soft_bits[..., low - bands : high - bands]
    return shifted


@lru_cache(maxsize=256)
def _build_shift_matrix(shift: float) -> np.ndarray:
    """Build a Lanczos interpolator along the bands."""
    lags = np.arange(N_BANDS)[:, None] + shift - np.arange(N_BANDS)
    return (np.sinc(lags) * np.sinc(lags / 3) * (np.abs(lags) < 3)).astype(np.float32)


# For each tempo and lag, the elements of the (query frame, track step) matrix on that diagonal.
_STEPS = np.arange(-TEMPO_RADIUS_STEPS, TEMPO_RADIUS_STEPS)
_RADIUS_FRAMES = int(2 * TEMPO_RADIUS_STEPS / TEMPOS[0]) + LAG_FRAMES[-1] + 1
_ROWS = (
    np.rint(2 * _STEPS / TEMPOS[:, None, None]).astype(int) + LAG_FRAMES[:, None] + _RADIUS_FRAMES
)
_DIAGONALS = (_ROWS * len(_STEPS) + _STEPS + TEMPO_RADIUS_STEPS).reshape(-1, len(_STEPS))
_PRIORS = np.repeat(np.where(TEMPOS == 1, 1, COARSE_TEMPO_PRIOR), len(LAG_FRAMES))


def estimate_tempo(
    soft_bits: np.ndarray, bits: np.ndarray, alignment: Alignment, frame: int
) -> tuple[float, Alignment]:
    """Try all TEMPOS on the three seconds around `frame`. Return the best z-score and alignment."""
    step = round((alignment.offset_frames + alignment.tempo * frame) / 2)
    query = slice_with_zeros(soft_bits, frame - _RADIUS_FRAMES, 2 * _RADIUS_FRAMES + 1)
    query = undo_pitch_shift(query, alignment.shift)
    signs = unpack_bits(slice_with_zeros(bits, step - TEMPO_RADIUS_STEPS, 2 * TEMPO_RADIUS_STEPS))
    correlations = (query @ signs.T).take(_DIAGONALS).sum(axis=1) * _PRIORS
    tempo_index, lag_index = divmod(int(correlations.argmax()), len(LAG_FRAMES))
    expected = np.vecdot(query, query)[_ROWS[tempo_index, lag_index]] @ np.abs(signs[:, 0])
    tempo = float(TEMPOS[tempo_index])
    offset = 2 * step - tempo * (frame + int(LAG_FRAMES[lag_index]))
    z_score = float(correlations.max() / np.sqrt(expected + 1))
    return z_score, Alignment(alignment.track_id, offset, tempo, alignment.shift)


def estimate_offset(
    soft_bits: np.ndarray, bits: np.ndarray, alignment: Alignment
) -> tuple[float, Alignment]:
    """Try nearby offsets on the whole query, at the track's tempo and pitch. Return the best."""
    first_step, parity = divmod(round(alignment.offset_frames) + 1, 2)
    n_steps = len(soft_bits) // 2
    signs = unpack_bits(slice_with_zeros(bits, first_step, n_steps))
    lags = LAG_FRAMES[1:-1] + 1 - parity
    query = slice_with_zeros(soft_bits, lags[0], lags[-1] - lags[0] + 2 * n_steps)
    views = [query[index::2][:n_steps] for index in range(len(lags))]
    correlations = [float(np.vecdot(view, signs).sum()) for view in views]
    best = int(np.argmax(correlations))
    expected = np.vecdot(views[best], views[best]) @ np.abs(signs[:, 0])
    offset = float(2 * first_step - lags[best])
    return correlations[best] / float(expected + 1) ** 0.5, replace(alignment, offset_frames=offset)


def refine_alignment(
    soft_bits: np.ndarray,
    bits: np.ndarray,
    alignment: Alignment,
    pivot_frame: float,
    tempo_tolerance: float,
) -> Alignment:
    """Fit offset, tempo and pitch to the whole query by a grid search about `pivot_frame`."""
    steps = alignment.get_steps(n_frames := len(soft_bits), len(bits))
    if len(steps) == 0:
        return alignment
    signs = unpack_bits(bits[steps])
    track_pivot = alignment.offset_frames + alignment.tempo * pivot_frame
    distances = 2 * steps - track_pivot
    # Between neighbouring tempos, the farthest step moves by less than a frame.
    n_tempos = int(tempo_tolerance * np.abs(distances).max() * 1.5) + 1
    tempos = alignment.tempo * (1 + tempo_tolerance * np.arange(-n_tempos, n_tempos + 1) / n_tempos)
    if abs(alignment.tempo - 1) <= tempo_tolerance:
        tempos[np.abs(tempos - 1).argmin()] = 1.0
    products = np.zeros((n_frames + 2, len(steps)), np.float32)  # with a zero row at each end
    np.matmul(undo_pitch_shift(soft_bits, alignment.shift), signs.T, out=products[1:-1])
    lags = LAG_FRAMES[1:-1]
    frames = np.rint(pivot_frame + distances / tempos[:, None]).astype(np.intp)
    frames = frames[:, None] + lags[:, None]
    diagonals = (frames + 1).clip(0, n_frames + 1) * len(steps) + np.arange(len(steps))
    priors = np.where(tempos == 1, 1, FINE_TEMPO_PRIOR)[:, None]
    correlations = products.take(diagonals).sum(axis=2) * priors
    best = np.unravel_index(correlations.argmax(), correlations.shape)
    tempo = float(tempos[best[0]])
    frame = (round(pivot_frame) if tempo == 1 else pivot_frame) + int(lags[best[1]])
    shift = _refine_pitch(soft_bits[frames[best].clip(0, n_frames - 1)], signs, alignment.shift)
    return Alignment(alignment.track_id, track_pivot - tempo * frame, tempo, shift)


def _refine_pitch(query: np.ndarray, signs: np.ndarray, shift: float) -> float:
    """Interpolate the correlation between whole shifts, to an eighth of a band."""
    coarse = round(shift) + np.arange(-2, 3)
    correlations = [float(np.vdot(undo_pitch_shift(query, k), signs)) for k in coarse.tolist()]
    fine = round(shift) + np.arange(-8, 9) / 8
    curve = np.sinc(fine[:, None] - coarse) @ correlations * np.where(fine == 0, 1, PITCH_PRIOR)
    return float(fine[curve.argmax()])


def find_repeated_offsets(
    soft_bits: np.ndarray, bits: np.ndarray, alignment: Alignment
) -> list[Alignment]:
    """Propose other offsets at which the query fits the track, since music repeats itself."""
    centre = max(0, round(alignment.offset_frames / 2))
    first, stop = max(0, centre - REPEAT_RADIUS_STEPS), min(len(bits), centre + REPEAT_RADIUS_STEPS)
    frames = np.rint(np.arange(0, len(soft_bits) - 0.5, 2 / alignment.tempo)).astype(np.intp)
    query = soft_bits[frames]
    probes = np.argsort(-np.vecdot(query, query)[::3])[:N_REPEAT_PROBES] * 3
    products = undo_pitch_shift(query[probes], alignment.shift) @ unpack_bits(bits[first:stop]).T
    sums = np.zeros(stop - first + len(frames), np.float32)
    for probe, row in zip(probes, products, strict=True):
        sums[len(frames) - probe :][: len(row)] += row
    is_peak = (sums >= np.roll(sums, 1)) & (sums > np.roll(sums, -1))
    peaks = np.flatnonzero(is_peak & (sums > MIN_REPEAT_PEAK_RATIO * sums.max()))
    offsets = 2.0 * (peaks[np.argsort(-sums[peaks])[:MAX_REPEATS]] - len(frames) + first)
    offsets = offsets[np.abs(offsets - alignment.offset_frames) > LAG_FRAMES[-1] + 1]
    return [replace(alignment, offset_frames=offset) for offset in offsets.tolist()]
