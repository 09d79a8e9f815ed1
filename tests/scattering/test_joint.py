"""Joint time-frequency scattering, against direct convolution and on oriented patterns."""

import numpy as np
import pytest
from scipy import signal

import omnipulse as op
from omnipulse.scattering import joint
from omnipulse.scattering.joint import RATES, SCALES, JointScattering, build_morlet_taps

RATE = 16_000


def convolve_directly(scalogram, rate, scale, hop_frames):
    """Compute one filter's coefficients with a 2-D convolution and explicit averages."""
    kernel = np.outer(build_morlet_taps(rate), build_morlet_taps(scale))
    modulus = np.abs(signal.convolve2d(scalogram, kernel, "same"))
    stride = {0.35: 2, 0.175: 4, 0.0875: 8, 0.0: 8}[abs(scale)]
    positions = range(stride // 2, scalogram.shape[1], stride)
    columns = []
    for centre in range(4, scalogram.shape[1], 8):
        weights = [max(0, 8 - abs(position - centre)) for position in positions]
        region = np.average(modulus[::2, positions], axis=1, weights=weights)
        columns.append(signal.convolve(region, joint.AVERAGING_TAPS, "same")[:: hop_frames // 2])
    return np.column_stack(columns)


@pytest.mark.parametrize(
    ("n_frames", "n_bands", "hop_frames"), [(41, 62, 4), (50, 21, 2), (1, 16, 4)]
)
def test_coefficients_equal_direct_convolution(n_frames, n_bands, hop_frames):
    scalogram = np.random.default_rng(0).random((n_frames, n_bands), np.float32)
    coefficients = JointScattering(n_bands)(scalogram, hop_frames=hop_frames)
    for rate_index, scale_index in np.ndindex(len(RATES), len(SCALES)):
        expected = convolve_directly(scalogram, RATES[rate_index], SCALES[scale_index], hop_frames)
        # The tolerance is float32 rounding on inputs of order 1.
        np.testing.assert_allclose(coefficients[:, rate_index, scale_index], expected, atol=1e-6)


@pytest.mark.parametrize("frequency", [*RATES[1:], SCALES[0]])
def test_wavelet_has_zero_mean_and_unit_gain_at_its_frequency(frequency):
    gains = np.abs(np.fft.fft(build_morlet_taps(frequency), 800))
    assert gains[0] < 1e-12
    assert np.fft.fftfreq(800)[gains.argmax()] == pytest.approx(frequency, rel=0.02)
    assert gains.max() == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("engine", ["fast", "kymatio"])
def test_rising_and_falling_chirps_excite_opposite_orientations(engine):
    scattering = op.Scattering(J=7, Q=8, T=256, order=1, engine=engine)
    times_s = np.arange(RATE // 2) / RATE
    chirp = signal.chirp(times_s, 400, 0.5, 6_400, "logarithmic") * np.hanning(len(times_s))
    rising, falling = scattering(chirp), scattering(chirp[::-1])
    # The first order alone cannot separate them: each band has the same energy in both.
    assert np.linalg.norm(rising.sum(1) - falling.sum(1)) < 0.01 * np.linalg.norm(rising.sum(1))

    def compute_orientation_ratio(scalogram):
        coefficients = JointScattering(scattering.n_bands)(scalogram.T, hop_frames=2)
        energies = np.square(coefficients[:, 1:]).sum(axis=(0, 1, 3))
        return energies[np.greater(SCALES, 0)].sum() / energies[np.less(SCALES, 0)].sum()

    assert compute_orientation_ratio(rising) > 50
    assert compute_orientation_ratio(falling) < 1 / 50
