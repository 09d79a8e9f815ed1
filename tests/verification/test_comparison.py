"""Two aligned files are compared over the full band and every channel."""

import numpy as np
import pytest
import soundfile
from helpers import DATA
from helpers.audio_files import write_audio
from helpers.synthesis import synthesize_music
from scipy import signal

from omnipulse.verification.comparison import compare_files
from omnipulse.verification.cross_spectra import compute_cross_spectra
from omnipulse.verification.sources import AudioSource

RATE = 44_100
LEFT, RIGHT, EXTRA = (synthesize_music(5, seed=seed, rate=RATE) for seed in (1, 2, 3))
MASTER = np.column_stack([LEFT + 0.4 * RIGHT, 0.4 * LEFT + RIGHT]) * 0.6
MONO = MASTER.mean(axis=1)
TIMES_S = np.arange(len(MASTER))[:, None] / RATE
WORD = EXTRA[:, None] * ((TIMES_S > 2) & (TIMES_S < 2.4))
NOISE = np.random.default_rng(0).normal(size=MASTER.shape) * MASTER.std()


def apply_filter(samples, order, cutoff_hz, kind):
    return signal.sosfilt(signal.butter(order, cutoff_hz, kind, fs=RATE, output="sos"), samples, 0)


def limit_bandwidth(samples):
    return signal.resample_poly(
        signal.resample_poly(samples, 1, 5, window=("kaiser", 9)), 5, 1, window=("kaiser", 9)
    )


@pytest.fixture
def compare_samples(tmp_path):
    def write_and_compare(a, b, b_suffix=".flac", **b_options):
        a_path = write_audio(tmp_path / "a.wav", a, RATE)
        b_path = write_audio(tmp_path / f"b{b_suffix}", b, RATE, **b_options)
        return compare_files(AudioSource(a_path), AudioSource(b_path), 0)

    return write_and_compare


NEAR_MISSES = {
    "overdub": MASTER + 0.5 * WORD,
    "side channel": MASTER + 0.5 * WORD * [1, -1],
    "swapped channels": MASTER[:, ::-1],
    "inverted channel": MASTER * [1, -1],
    "silent channel": MASTER * [1, 0],
    "dropout": MASTER * (abs(TIMES_S - 3) > 0.08),
    "high band": MASTER + 0.3 * apply_filter(NOISE, 8, 9_000, "high") * (TIMES_S % 1 < 0.2),
    "hiss": MASTER + 0.1 * NOISE,
    "bass boost": MASTER + apply_filter(MASTER, 1, 200, "low"),
    "treble boost": MASTER + 0.6 * apply_filter(MASTER, 1, 3_000, "high"),
    "clipping": MASTER.clip(-1.5 * MASTER.std(), 1.5 * MASTER.std()),
}


@pytest.mark.parametrize("suffix", [".flac", ".ogg"])
@pytest.mark.parametrize("name", NEAR_MISSES)
def test_audible_difference_is_variant(compare_samples, name, suffix):
    assert compare_samples(MASTER, NEAR_MISSES[name], suffix).kind == "variant"


@pytest.mark.parametrize(
    ("suffix", "bit_rate"), [(".mp3", 96_000), (".m4a", 128_000), (".opus", 64_000)]
)
@pytest.mark.parametrize("is_dual_mono", [False, True])
def test_lossy_copy_of_drum_loop_is_same(compare_samples, suffix, bit_rate, is_dual_mono):
    samples, _ = soundfile.read(DATA / "loop_compus.flac", 3 * RATE)
    samples = samples[:, [0, 0]] if is_dual_mono else samples
    verdict = compare_samples(samples, samples, suffix, bit_rate=bit_rate)
    assert (verdict.kind, verdict.first) == ("same", 0)


def test_resampled_copy_with_more_bits_does_not_outrank_master(tmp_path):
    samples = limit_bandwidth(MASTER)
    copy_samples = signal.resample_poly(samples, 1, 2)
    copy = write_audio(tmp_path / "copy.flac", copy_samples, RATE // 2, subtype="PCM_24")
    master = write_audio(tmp_path / "master.flac", samples, RATE)
    verdict = compare_files(AudioSource(copy), AudioSource(master), 0)
    assert (verdict.kind, verdict.first) == ("same", 1)


def test_treble_added_to_narrow_band_recording_is_variant(compare_samples):
    narrow = signal.resample_poly(signal.resample_poly(MASTER, 2, 5), 5, 2)
    hi_hats = 0.5 * apply_filter(NOISE, 8, 4_500, "high") * np.exp(-30 * (TIMES_S % 0.25))
    assert compare_samples(narrow + hi_hats, narrow, ".mp3", bit_rate=64_000).kind == "variant"


def test_lossless_pair_exposes_quiet_overdub(compare_samples):
    verdict = compare_samples(MASTER, MASTER + 0.05 * WORD)
    assert (verdict.kind, verdict.reason) == ("variant", "differs most at 2 s")


@pytest.mark.parametrize(
    ("copy", "reason"),
    [
        (MONO, "mono"),
        (np.column_stack([MONO, MONO]), "mono"),
        (limit_bandwidth(MASTER), "limited to"),
        (np.round(MASTER * 128) / 128, "lower resolution"),
    ],
)
def test_master_is_kept_in_either_order(compare_samples, copy, reason):
    for master_index, pair in enumerate([(MASTER, copy), (copy, MASTER)]):
        verdict = compare_samples(*pair)
        assert (verdict.kind, verdict.first) == ("same", master_index)
        assert verdict.reason.startswith(reason)


def test_lossy_full_band_file_outranks_lossless_narrow_band_file(compare_samples):
    verdict = compare_samples(limit_bandwidth(MASTER), MASTER, ".ogg")
    assert (verdict.kind, verdict.first) == ("same", 1)


def test_mono_full_band_and_stereo_narrow_band_are_both_needed(compare_samples):
    assert compare_samples(MONO, limit_bandwidth(MASTER)).kind == "variant"


def test_sound_added_to_side_of_mono_recording_is_variant(compare_samples):
    dual_mono = np.column_stack([MONO, MONO])
    assert compare_samples(dual_mono, dual_mono + WORD * [1, -1]).kind == "variant"


def test_square_wave_is_not_mistaken_for_coarse_quantisation(compare_samples):
    frequencies_hz = np.where((TIMES_S > 2) & (TIMES_S < 3), [[440, 660]], 440)
    a, b = np.where(frequencies_hz * TIMES_S % 1 < 0.5, 0.5, -0.5).T
    assert compare_samples(a, b).kind == "variant"


def test_inverted_polarity_is_same(compare_samples):
    assert compare_samples(MASTER, -MASTER).kind == "same"


def test_cells_sum_to_signal_energy(tmp_path):
    source = AudioSource(write_audio(tmp_path / "noise.wav", NOISE, RATE))
    with source.open_reader() as a, source.open_reader() as b:
        spectra = compute_cross_spectra(a, b, 0)
    energies = spectra.a.channel_power.sum(axis=(1, 2)) * spectra.times_s[1] * RATE
    np.testing.assert_allclose(energies, np.sum(NOISE**2, axis=0), rtol=0.01)  # Parseval
    np.testing.assert_allclose(spectra.cross, spectra.a.power, rtol=1e-4, atol=1e-12)


def test_clicks_at_the_cuts_do_not_raise_the_quality_of_an_excerpt(tmp_path):
    whole_path = DATA / "guit_e_fifths.flac"
    path = write_audio(tmp_path / "cut.wav", soundfile.read(whole_path)[0][RATE : 5 * RATE], RATE)
    verdict = compare_files(AudioSource(str(whole_path)), AudioSource(path), 1)
    assert (verdict.kind, verdict.first, verdict.better) == ("contains", 0, None)
