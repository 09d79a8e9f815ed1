"""`identify` uses the whole clip, lists every copy, and says which seconds matched."""

from pathlib import Path

import numpy as np
import pytest
from helpers import DATA
from helpers.audio_files import write_audio
from helpers.synthesis import synthesize_music

import omnipulse as op
from omnipulse.recognition.binary_fingerprint import FRAME_S

RATE = 16_000
INTRO, SONG, OTHER = (synthesize_music(22, seed=seed, rate=RATE) for seed in (1, 2, 3))
EPISODES = [np.r_[INTRO, synthesize_music(12, seed=seed, rate=RATE)] for seed in (11, 12, 13)]
JINGLE = synthesize_music(4, seed=4, rate=RATE)
N_COPIES = 40


@pytest.fixture(scope="module")
def catalogue(tmp_path_factory):
    root = tmp_path_factory.mktemp("whole-clip")
    tracks = {"song": SONG, "other": OTHER}
    tracks |= {f"episode-{index}": samples for index, samples in enumerate(EPISODES)}
    tracks |= {f"copy-{index}": np.pad(JINGLE, (index % 3 * 5_000, 0)) for index in range(N_COPIES)}
    with op.Catalogue(root / "a.db") as opened:
        opened.add([write_audio(root / f"{k}.wav", x, RATE) for k, x in tracks.items()], jobs=1)
        yield opened


def assert_intervals(matches, *expected):
    found = [(Path(match.track).stem, match.query_start, match.query_end) for match in matches]
    assert found == [pytest.approx(row, abs=0.5) for row in expected]


@pytest.mark.parametrize("index", range(3))
def test_an_episode_ranks_above_those_that_share_its_intro(catalogue, index):
    first, *others = catalogue.identify(EPISODES[index], sample_rate=RATE)
    assert_intervals([first], (f"episode-{index}", 0, 34))
    assert [19.5 < match.query_end < 22.5 for match in others] == [True, True]


@pytest.mark.parametrize("silence_s", [0, 25])
def test_both_tracks_in_a_clip_are_named_with_the_longer_first(catalogue, silence_s):
    clip = np.r_[OTHER[: 4 * RATE], np.zeros(silence_s * RATE), SONG[5 * RATE : 13 * RATE]]
    matches = catalogue.identify(clip, sample_rate=RATE)
    assert_intervals(matches, ("song", 4 + silence_s, 12 + silence_s), ("other", 0, 4))
    assert matches[0].offset == pytest.approx(1 - silence_s, abs=0.07)


def test_a_brief_match_in_a_long_clip_gives_its_seconds(catalogue):
    clip = synthesize_music(30, seed=99, rate=RATE)
    clip[24 * RATE : 27 * RATE] = SONG[: 3 * RATE]
    assert_intervals(catalogue.identify(clip, sample_rate=RATE), ("song", 24, 27))


@pytest.mark.parametrize("start_s", [14.9, 19.2])
def test_the_interval_of_a_noisy_match_crosses_a_chunk_boundary(catalogue, start_s):
    clip = synthesize_music(26, seed=99, rate=RATE)
    clip[round(start_s * RATE) :][: 6 * RATE] = SONG[: 6 * RATE]
    clip += np.random.default_rng(0).normal(0, clip.std() / 2, len(clip))
    assert_intervals(catalogue.identify(clip, sample_rate=RATE), ("song", start_s, start_s + 6))


def test_similar_audio_stays_out_of_the_interval_of_a_match(tmp_path):
    times = np.arange(18 * RATE) / RATE
    shared = op.load(DATA / "guit_e_fifths.flac", rate=RATE)[RATE : 2 * RATE]
    track, clip = (
        np.r_[0.3 * np.sin(2 * np.pi * times * (300 + (5 * times // 1) ** 2 * k % 997)), shared]
        for k in (77, 131)
    )
    with op.Catalogue(tmp_path / "a.db") as opened:
        opened.add(write_audio(tmp_path / "tones.wav", track, RATE), jobs=1)
        (match,) = opened.identify(clip, sample_rate=RATE)
    assert (match.query_start, match.query_end) == pytest.approx((18, 19), abs=0.7)


@pytest.mark.parametrize(("gap_s", "expected"), [(3, (0, 11)), (30, (33, 38))])
def test_the_interval_of_a_match_spans_a_short_gap_only(catalogue, gap_s, expected):
    gap = synthesize_music(gap_s, seed=99, rate=RATE)
    clip = np.r_[SONG[: 3 * RATE], gap, SONG[6 * RATE : 11 * RATE]]
    (match,) = catalogue.identify(clip, sample_rate=RATE)
    assert_intervals([match], ("song", *expected))
    assert match.offset == pytest.approx(3 - gap_s, abs=0.07)


@pytest.mark.parametrize("snr_db", [40, 0])
def test_every_copy_is_listed(catalogue, snr_db):
    noise = np.random.default_rng(0).normal(0, JINGLE.std() * 10 ** (-snr_db / 20), len(JINGLE))
    matches = catalogue.identify(JINGLE + noise, sample_rate=RATE)
    assert {Path(m.track).stem for m in matches} == {f"copy-{index}" for index in range(N_COPIES)}


@pytest.mark.parametrize("delay_steps", [0, 1])
def test_every_copy_is_listed_for_any_clip_start_and_copy_delay(tmp_path, delay_steps):
    samples, step_length = op.load(DATA / "guit_e_slide.flac", rate=RATE), round(2 * FRAME_S * RATE)
    copies = [np.pad(samples, (index * delay_steps * step_length, 0)) for index in range(10)]
    paths = [write_audio(tmp_path / f"{index}.wav", x, RATE) for index, x in enumerate(copies)]
    with op.Catalogue(tmp_path / "a.db") as opened:
        opened.add(paths, jobs=1)
        clips = (samples[start * step_length :] for start in range(8))
        assert [len(opened.identify(clip, sample_rate=RATE)) for clip in clips] == [10] * 8


def test_a_lone_copy_is_listed_at_an_odd_offset(tmp_path):
    samples, step_length = op.load(DATA / "guit_e_slide.flac", rate=RATE), round(2 * FRAME_S * RATE)
    copies = {"a": samples, "b": np.pad(samples, (7 * step_length, 0))}
    with op.Catalogue(tmp_path / "a.db") as opened:
        opened.add([write_audio(tmp_path / f"{k}.wav", x, RATE) for k, x in copies.items()], jobs=1)
        clips = (samples[start * step_length :] for start in range(8))
        assert [len(opened.identify(clip, sample_rate=RATE)) for clip in clips] == [2] * 8


@pytest.fixture(scope="module")
def samples_catalogue(tmp_path_factory):
    with op.Catalogue(tmp_path_factory.mktemp("samples") / "a.db") as opened:
        opened.add(DATA, jobs=1)
        yield opened


def test_each_sample_names_itself_and_no_other_however_short(samples_catalogue):
    for path in sorted(DATA.glob("*.flac")):
        assert [Path(m.track).name for m in samples_catalogue.identify(path)] == [path.name]


@pytest.mark.parametrize("name", ["drum_snare_soft", "bd_haus", "tabla_na"])
def test_a_lossy_copy_of_a_short_file_is_named(samples_catalogue, tmp_path, name):
    samples = op.load(DATA / f"{name}.flac", rate=44_100)
    (match,) = samples_catalogue.identify(write_audio(tmp_path / "a.mp3", samples, 44_100))
    assert Path(match.track).stem == name


@pytest.mark.parametrize("snr_db", [30, 20, 10, 0])
@pytest.mark.parametrize("name", ["guit_harmonics", "guit_e_slide", "loop_compus"])
def test_sparse_sounds_are_identified_in_hiss(samples_catalogue, name, snr_db):
    clip = op.load(DATA / f"{name}.flac", rate=RATE)[RATE:]
    clip += np.random.default_rng(0).normal(0, clip.std() * 10 ** (-snr_db / 20), len(clip))
    (match,) = samples_catalogue.identify(clip, sample_rate=RATE)
    assert (Path(match.track).stem, match.offset) == (name, pytest.approx(1, abs=0.1))
