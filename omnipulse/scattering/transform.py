"""Scattering of a signal of any length, block by block, on either engine."""

from collections.abc import Iterable, Iterator
from dataclasses import KW_ONLY, dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.fft import next_fast_len

from omnipulse.chunking import slice_with_zeros
from omnipulse.errors import InputError
from omnipulse.scattering import fast_engine, kymatio_engine, undersampled_engine
from omnipulse.scattering.filter_bank import FilterBank
from omnipulse.settings import check_transform

MAX_BLOCK_ELEMENTS = 1 << 27  # array elements in memory at once
# Default block lengths, in multiples of the filter bank's margin. Stored values depend on them.
BLOCK_MARGINS, UNDERSAMPLED_BLOCK_MARGINS = 12, 27


@dataclass(frozen=True)
class Scattering:
    """The wavelet scattering transform, on Kymatio's filter bank.

    Order 1 is ``|x * psi1| * phi`` and order 2 is ``||x * psi1| * psi2| * phi`` (Andén and Mallat,
    "Deep Scattering Spectrum", 2014). The signal is reflected at its ends, and frame ``k`` is
    centred on sample ``k * T``. There is no order-0 row.

    Parameters
    ----------
    J : int
        The longest wavelet spans about ``2**J`` samples.
    Q : int
        First-order wavelets per octave. The second order has one.
    T : int
        Samples between frames, and the scale of ``phi``. A power of two.
    order : {1, 2}
    engine : {"fast", "kymatio"}
        Both compute the same coefficients, to within 1%.
    bands : range, optional
        Keep only these first-order filters, counted from the highest frequency down.
    undersample : bool
        At order 1, let the fast engine sample each modulus below its bandwidth before averaging
        it. At Q=8 this saves 40% of the time, and the error stays within 1%.

    Examples
    --------
    >>> scattering = Scattering(J=8, Q=8, T=256, order=1)
    >>> coefficients = scattering(np.sin(2 * np.pi * 440 * np.arange(8000) / 8000))
    >>> coefficients.shape
    (54, 32)
    >>> round(scattering.frequencies_hz(8000)[coefficients[:, 16].argmax(), 0])
    435
    """

    J: int = 8
    Q: int = 16
    T: int = 256
    _: KW_ONLY
    order: int = 2
    engine: str = "fast"
    bands: range | None = None
    undersample: bool = False

    def __post_init__(self) -> None:
        check_transform(self.J, self.Q, self.T, self.order, self.engine)
        bands = self.bands
        if bands is not None and not (isinstance(bands, range) and bands.step == 1):
            raise InputError(f"expected bands to be a range with step 1, got {bands!r}")
        # Kymatio holds each filter at full length, and the fast engine each path at every frame.
        elements_per_sample = len(self.paths) / self.T + 2 * self.n_bands * (
            self.engine == "kymatio"
        )
        if elements_per_sample * BLOCK_MARGINS * self._bank.margin > MAX_BLOCK_ELEMENTS:
            raise InputError(
                f"J={self.J}, Q={self.Q} and T={self.T} need too much memory on the {self.engine} "
                "engine: reduce J or Q, or set T closer to 2**J"
            )

    @cached_property
    def _bank(self) -> FilterBank:
        return FilterBank(self.J, self.Q, self.T, self.order, self.bands)

    @property
    def _is_undersampled(self) -> bool:
        return self.undersample and self.order == 1

    @property
    def _block_samples(self) -> int:
        return self._bank.margin * (
            UNDERSAMPLED_BLOCK_MARGINS if self._is_undersampled else BLOCK_MARGINS
        )

    @property
    def n_bands(self) -> int:
        """The number of first-order rows. They come first, from the highest frequency down."""
        return len(self._bank.first_order)

    @cached_property
    def paths(self) -> np.ndarray:
        """Each row's first and second filter, shape (n_paths, 2). The second is -1 at order 1."""
        paths = np.array([(n1, -1) for n1 in range(self.n_bands)] + self._bank.pairs)
        paths.flags.writeable = False
        return paths

    def frequencies_hz(self, sample_rate: float) -> np.ndarray:
        """Return each row's carrier and modulation frequency (0 at order 1), shape (n_paths, 2)."""
        carriers = np.array([morlet.xi for morlet in self._bank.first_order])
        modulations = np.array([morlet.xi for morlet in self._bank.second_order] + [0.0])
        first, second = self.paths.T
        return sample_rate * np.column_stack([carriers[first], modulations[second]])

    def times_s(self, n_frames: int, sample_rate: float) -> np.ndarray:
        """Return the time at the centre of each column, shape (n_frames,)."""
        return np.arange(n_frames) * self.T / sample_rate

    def __call__(self, samples: ArrayLike) -> np.ndarray:
        """Scatter a mono signal, or a batch of them.

        Parameters
        ----------
        samples : array_like, shape (..., n_samples)

        Returns
        -------
        ndarray of float32, shape (..., n_paths, ceil(n_samples / T))
        """
        signals = _validate_samples(samples)
        output = np.empty(
            (*signals.shape[:-1], len(self.paths), -(-signals.shape[-1] // self.T)), "f4"
        )
        for index in np.ndindex(signals.shape[:-1]):
            np.concatenate(list(self.stream([signals[index]])), axis=1, out=output[index])
        return output

    def stream(self, blocks: Iterable[np.ndarray], *, n_frames: int = 0) -> Iterator[np.ndarray]:
        """Scatter a signal that arrives in blocks, and yield its frames in blocks.

        Memory is constant. Each output block has at least `n_frames` frames: a smaller value
        gives lower latency, and the default gives the highest throughput.
        """
        margin = self._bank.margin
        size = n_frames * self.T + 2 * margin if n_frames else self._block_samples
        size = self._choose_fft_size(size)
        buffer, n_padding = np.empty(0, np.float32), margin  # left padding yet to be applied
        for block in blocks:
            buffer = np.concatenate([buffer, block], dtype=np.float32, casting="unsafe")
            while n_padding + len(buffer) >= size:
                if n_padding:
                    buffer, n_padding = np.pad(buffer, (n_padding, 0), "reflect"), 0
                yield self._scatter_block(buffer[:size], margin, size - 2 * margin)
                buffer = buffer[size - 2 * margin :]
        n_remaining = n_padding + len(buffer) - margin
        if n_remaining > 0:
            size = self._choose_fft_size(n_remaining + 2 * margin)
            block = np.pad(buffer, (n_padding, size - n_padding - len(buffer)), "reflect")
            yield self._scatter_block(block, margin, n_remaining)

    def scatter_padded(self, samples: np.ndarray) -> np.ndarray:
        """Scatter a float32 signal that has a third of the filters' length of zeros at each end.

        The FFT is circular, so one more third completes the margin between its ends.
        """
        if len(samples) > self._block_samples:
            return self(samples)
        size = self._choose_fft_size(len(samples) + self._bank.margin // 3)
        return self._scatter_block(slice_with_zeros(samples, 0, size), 0, len(samples))

    def _choose_fft_size(self, n_samples: int) -> int:
        """Round up to a fast size. There are few enough of them to cache a plan for each."""
        if self._is_undersampled:
            tile = undersampled_engine.TILE_FRAMES * self.T
            return tile * next_fast_len(-(-n_samples // tile), real=True)
        unit = max(2 * self.T, 1 << (n_samples.bit_length() - 3))
        return next(k * unit for k in range(4, 9) if k * unit >= n_samples)

    def _scatter_block(self, block: np.ndarray, start: int, n_samples: int) -> np.ndarray:
        """Scatter a block, and keep the frames of `n_samples` from sample `start`."""
        fastest_engine = undersampled_engine if self._is_undersampled else fast_engine
        engine = fastest_engine if self.engine == "fast" else kymatio_engine
        frames = engine.get_plan(self._bank, len(block))(block)
        return frames[:, start // self.T : -(-(start + n_samples) // self.T)]


def _validate_samples(samples: ArrayLike) -> np.ndarray:
    try:
        array = np.asarray(samples)
    except ValueError as error:
        raise InputError("expected a batch of signals of equal length") from error
    # A few samples in very many rows are the channels of a recording, as soundfile returns them.
    is_channels_last = array.ndim == 2 and array.shape[1] <= 8 and len(array) > 100 * array.shape[1]
    if not array.ndim or not array.size or array.dtype.kind not in "fiu" or is_channels_last:
        actual = f"{array.dtype} of shape {array.shape}"
        raise InputError(f"expected real samples with time on the last axis, got {actual}")
    if not -1e20 < float(array.min()) <= float(array.max()) < 1e20:  # float32 sums overflow
        raise InputError("expected finite samples below 1e20, got NaN, infinity or larger")
    return array
