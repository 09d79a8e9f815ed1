"""Joint time-frequency scattering of a first-order scalogram.

``|X * (psi_t x psi_f)| * phi``, after Andén, Lostanlen and Mallat, "Joint Time-Frequency
Scattering" (2019). Second-order time scattering filters each band alone, so it cannot tell a rising
chirp from a falling one. These filters are oriented in the time-frequency plane, and can.
"""

import numpy as np

RATES = (0.0, 0.0875, 0.175, 0.35)  # cycles per frame; 0 is the low-pass filter
SCALES = (-0.35, -0.175, -0.0875, 0.0, 0.0875, 0.175, 0.35)  # cycles per band
RELATIVE_BANDWIDTH = 0.35  # of a wavelet: its standard deviation in frequency over its centre
LOWPASS_SIGMA = 2.5  # in frames or bands
FILTER_RADIUS = 16  # in frames or bands; three standard deviations of the longest wavelet
MODULUS_STRIDE_FRAMES = 2
REGION_WIDTH_BANDS = 8
AVERAGING_TAPS = np.array([1, 4, 6, 4, 1], np.float32) / 16


def build_morlet_taps(frequency: float) -> np.ndarray:
    """Sample a zero-mean Morlet wavelet of unit peak gain, or a Gaussian if `frequency` is 0.

    Returns
    -------
    ndarray of complex128, shape (2 * FILTER_RADIUS + 1,)
    """
    lags = np.arange(-FILTER_RADIUS, FILTER_RADIUS + 1)
    sigma = 1 / (2 * np.pi * RELATIVE_BANDWIDTH * frequency) if frequency else LOWPASS_SIGMA
    envelope = np.exp(-0.5 * (lags / sigma) ** 2)
    envelope /= envelope.sum()
    carrier = np.exp(2j * np.pi * frequency * lags)
    return envelope * (carrier - envelope @ carrier if frequency else carrier)


def build_windows(frames: np.ndarray, size: int, stride: int = 1, dilation: int = 1) -> np.ndarray:
    """Return the zero-padded window of odd `size` centred on every `stride`-th frame.

    Parameters
    ----------
    frames : ndarray of float32, shape (n_frames, n_channels)

    Returns
    -------
    ndarray of float32, shape (ceil(n_frames / stride), size, n_channels)
        Overlapping views of one buffer. Consecutive rows of a window are `dilation` frames apart.
    """
    (n_frames, n_channels), radius = frames.shape, size // 2 * dilation
    padded = np.zeros((n_frames + 2 * radius, n_channels), np.float32)
    padded[radius : radius + n_frames] = frames
    # np.pad and sliding_window_view would take longer than filtering a short clip does.
    row, item = padded.strides
    shape = (-(-n_frames // stride), size, n_channels)
    return np.ndarray(shape, np.float32, padded, strides=(stride * row, dilation * row, item))


class JointScattering:
    """The joint filter bank for scalograms of `n_bands` bands, applied as matrix products.

    The scalogram is zero beyond its edges. Each modulus is subsampled along the bands according
    to its bandwidth, then averaged over overlapping regions of bands and over about four frames.

    Attributes
    ----------
    time_filters : ndarray of float32, shape (2 * len(RATES), 2 * FILTER_RADIUS + 1)
        Correlation kernels: the real parts, then the imaginary parts.
    band_filters : ndarray of complex64, shape (n_bands, n_positions)
        One column for each scale at each of its subsampled positions.
    region_pooling : ndarray of float32, shape (n_positions, len(SCALES) * n_regions)

    Examples
    --------
    >>> ridge = np.eye(32, dtype=np.float32)  # moves to a higher band index at every frame
    >>> coefficients = JointScattering(32)(ridge, hop_frames=4)
    >>> coefficients.shape
    (8, 4, 7, 4)
    >>> SCALES[coefficients[4, RATES.index(0.175), :, 2].argmax()]
    -0.175
    """

    def __init__(self, n_bands: int) -> None:
        kernels = np.array([build_morlet_taps(rate)[::-1] for rate in RATES])
        self.time_filters = np.vstack([kernels.real, kernels.imag], dtype=np.float32)

        bands = np.arange(n_bands)
        region_centres = bands[REGION_WIDTH_BANDS // 2 :: REGION_WIDTH_BANDS]
        filters, poolings = [], []
        for index, scale in enumerate(SCALES):
            stride = round(2 * SCALES[-1] / abs(scale)) if scale else REGION_WIDTH_BANDS
            positions = bands[stride // 2 :: stride]
            taps = np.pad(build_morlet_taps(scale), n_bands)
            filters.append(taps[len(taps) // 2 + positions - bands[:, None]])
            distances = np.abs(positions[:, None] - region_centres) / REGION_WIDTH_BANDS
            triangles = np.maximum(0, 1 - distances)
            poolings.append(np.kron(np.eye(len(SCALES))[index], triangles / triangles.sum(axis=0)))
        self.band_filters = np.hstack(filters, dtype=np.complex64)
        self.region_pooling = np.vstack(poolings, dtype=np.float32)

    def __call__(self, scalogram: np.ndarray, *, hop_frames: int) -> np.ndarray:
        """Compute the coefficients at every `hop_frames`-th frame.

        Parameters
        ----------
        scalogram : ndarray of float32, shape (n_frames, n_bands)
        hop_frames : int
            A multiple of `MODULUS_STRIDE_FRAMES`.

        Returns
        -------
        ndarray of float32, shape (ceil(n_frames / hop_frames), len(RATES), len(SCALES), n_regions)
            A ridge that moves to lower band indices excites the positive scales.
        """
        windows = build_windows(scalogram, 2 * FILTER_RADIUS + 1, MODULUS_STRIDE_FRAMES)
        parts = self.time_filters @ windows
        filtered = np.empty((len(parts), len(RATES), scalogram.shape[1]), np.complex64)
        filtered.real, filtered.imag = parts[:, : len(RATES)], parts[:, len(RATES) :]
        moduli = np.abs(filtered.reshape(-1, scalogram.shape[1]) @ self.band_filters)
        pooled = (moduli @ self.region_pooling).reshape(len(parts), -1)
        windows = build_windows(pooled, len(AVERAGING_TAPS), hop_frames // MODULUS_STRIDE_FRAMES)
        return (AVERAGING_TAPS @ windows).reshape(len(windows), len(RATES), len(SCALES), -1)
