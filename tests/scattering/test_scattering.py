"""The fast engine against Kymatio, and both against the properties of scattering."""

import numpy as np
import pytest
from helpers import DATA
from scipy import ndimage

import omnipulse as op
from omnipulse.smoothing import get_kernel_radius, smooth_frames

N = 12_000


@pytest.fixture(scope="module")
def signals():
    n = np.arange(N)
    recordings = ("loop_breakbeat", "guit_e_fifths", "ambi_choir")
    return {
        "noise": np.random.default_rng(0).normal(size=N),
        "tone": np.sin(0.3 * n),
        "tones": np.sin(0.05 * n) + np.sin(0.055 * n) + np.sin(2.1 * n),
        "clicks": 1.0 * (n % 1_777 == 500),
        **{name: op.load(DATA / f"{name}.flac", rate=16_000)[:N] for name in recordings},
    }


def compute_relative_error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize(
    ("J", "Q", "T", "order"),
    [
        (*shape, order)
        for shape in [(8, 1, 32), (6, 4, 64), (5, 2, 256), (8, 16, 256), (9, 8, 128), (10, 8, 256)]
        for order in (1, 2)
    ]
    + [(10, 24, 256, 1)],
)
def test_fast_engine_matches_kymatio(signals, J, Q, T, order):
    fast, reference = (op.Scattering(J, Q, T, order=order, engine=e) for e in ("fast", "kymatio"))
    for name, samples in signals.items():
        actual, expected = fast(samples), reference(samples)
        assert actual.shape == expected.shape == (len(fast.paths), -(-N // T))
        assert compute_relative_error(actual, expected) < 0.01, name
        if order == 2 and name not in ("tone", "tones", "clicks"):
            assert (
                compute_relative_error(actual[fast.n_bands :], expected[fast.n_bands :]) < 0.02
            ), name


@pytest.mark.parametrize(("J", "Q", "T"), [(9, 8, 128), (8, 16, 256), (6, 1, 8)])
def test_undersampled_engine_matches_kymatio(signals, J, Q, T):
    undersampled = op.Scattering(J, Q, T, order=1, undersample=True)
    reference = op.Scattering(J, Q, T, order=1, engine="kymatio")
    for name, samples in signals.items():
        assert compute_relative_error(undersampled(samples), reference(samples)) < 0.01, name


@pytest.mark.parametrize("engine", ["fast", "kymatio"])
@pytest.mark.parametrize("n_samples", [100, 12_288, 100_000])
def test_padded_signal_equals_one_between_long_silences(engine, n_samples):
    scattering = op.Scattering(9, 8, 128, order=1, engine=engine, undersample=True)
    samples = np.random.default_rng(0).normal(size=n_samples).astype(np.float32)
    expected = scattering(np.pad(samples, 4_096))[:, 24:-24]
    assert (
        compute_relative_error(scattering.scatter_padded(np.pad(samples, 1_024)), expected) < 0.02
    )


@pytest.mark.parametrize("engine", ["fast", "kymatio"])
def test_band_range_selects_rows_of_full_transform(signals, engine):
    full = op.Scattering(8, 8, 128, order=1, engine=engine)(signals["noise"])
    subset = op.Scattering(8, 8, 128, order=1, engine=engine, bands=range(9, 30))(signals["noise"])
    assert compute_relative_error(subset, full[9:30]) < 1e-3


@pytest.mark.parametrize("engine", ["fast", "kymatio"])
def test_tone_has_equal_gain_in_every_octave(engine):
    scattering = op.Scattering(9, 8, 256, order=1, engine=engine)
    for band in (4, 12, 20, 28, 36):
        frequency_hz = scattering.frequencies_hz(8_000)[band, 0]
        frame = scattering(np.sin(2 * np.pi * frequency_hz * np.arange(N) / 8_000))[:, 23]
        assert frame.argmax() == band
        assert frame.max() == pytest.approx(0.5, rel=0.01)  # An analytic filter passes one half.


def test_second_order_detects_tremolo_rate():
    scattering, t = op.Scattering(10, 4, 512), np.arange(2 * N) / 8_000
    frame = scattering((1 + np.sin(2 * np.pi * 44 * t)) * np.sin(2 * np.pi * 2_000 * t))[:, 23]
    strongest = scattering.n_bands + frame[scattering.n_bands :].argmax()
    assert scattering.frequencies_hz(8_000)[strongest] == pytest.approx([2_000, 44], rel=0.1)


@pytest.mark.parametrize("engine", ["fast", "kymatio"])
@pytest.mark.parametrize("n", [3_000, 4_321, 40_000])
def test_frame_k_is_centred_on_sample_k_times_t(engine, n):
    scattering = op.Scattering(6, 2, 64, order=1, engine=engine)
    row = scattering(1.0 * (np.arange(n) == 20 * 64))[0]
    assert scattering.times_s(len(row), 64)[row.argmax()] == 20
    assert row[19] == pytest.approx(row[21], rel=1e-3)


@pytest.mark.parametrize("order", [1, 2])
def test_output_is_independent_of_block_boundaries(order):
    noise = np.random.default_rng(1).normal(size=100_000).astype(np.float32)
    scattering = op.Scattering(8, 8, 128, order=order)
    (full,) = scattering.stream([noise], n_frames=2_000)
    for n_frames in (0, 5):
        blocks = list(scattering.stream(np.array_split(noise, 37), n_frames=n_frames))
        assert len(blocks) > 2
        errors = np.linalg.norm(np.hstack(blocks) - full, axis=0) / np.linalg.norm(full, axis=0)
        assert errors.max() < 2e-3  # in every frame, a fifth of what the engines may differ by


@pytest.mark.parametrize("engine", ["fast", "kymatio"])
@pytest.mark.parametrize("n", [1, 2, 3, 63, 64, 65])
def test_any_length_is_accepted(engine, n):
    actual = op.Scattering(6, 2, 64, engine=engine)(np.random.default_rng(n).normal(size=n))
    assert actual.shape[1] == -(-n // 64)
    assert (actual >= 0).all()


@pytest.mark.parametrize(
    "options",
    [
        *({"J": 0}, {"J": 40}, {"J": 8.5}, {"Q": 0}, {"T": 100}, {"T": 0}, {"order": 3}),
        *({"engine": "gpu"}, {"bands": range(900, 999)}, {"bands": range(0, 9, 2)}),
        *({"J": 14, "Q": 48, "T": 2}, {"J": 14, "Q": 48, "T": 2**14, "engine": "kymatio"}),
    ],
)
def test_invalid_parameters_are_rejected(options):
    with pytest.raises(op.InputError, match=next(iter(options))):
        op.Scattering(**options)


@pytest.mark.parametrize(
    "samples", [[], [np.nan], [1e39], 1.0, [[1], [1, 2]], np.zeros((9_000, 2)), [1j], ["a"]]
)
def test_invalid_samples_are_rejected(samples):
    with pytest.raises(op.InputError, match="expected"):
        op.Scattering()(samples)


@pytest.mark.parametrize("shape", [(3,), (2, 3), (1,)])
def test_batch_equals_separate_calls(shape):
    batch, scattering = np.random.default_rng(0).normal(size=(*shape, 900)), op.Scattering(6, 2, 64)
    actual = scattering(batch)
    assert actual.shape == (*shape, len(scattering.paths), 15)
    for index in np.ndindex(shape):
        np.testing.assert_array_equal(actual[index], scattering(batch[index]))


@pytest.mark.parametrize("n", [1, 5, 70, 76, 77, 140, 141, 500])
@pytest.mark.parametrize("derivative", [False, True])
def test_smoothing_matches_scipy(n, derivative):
    frames = np.random.default_rng(n).normal(size=(n, 3)).astype(np.float32)
    expected = ndimage.gaussian_filter1d(
        frames, 2.0, 0, int(derivative), radius=get_kernel_radius(2.0)
    )
    np.testing.assert_allclose(
        smooth_frames(frames, 2.0, derivative=derivative), expected, atol=1e-6
    )
