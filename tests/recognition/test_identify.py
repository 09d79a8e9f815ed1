"""What `identify` and `compare` answer, and what they must not."""

import threading
from pathlib import Path

import numpy as np
import pytest
import threadpoolctl
from helpers import DATA, RATE
from helpers.audio_files import write_audio
from helpers.cli import invoke_cli, invoke_cli_json
from helpers.synthesis import synthesize_music
from scipy import signal

import omnipulse as op
from omnipulse.catalogue import identification
from omnipulse.thread_limit import limit_threads

TUNE = synthesize_music(20, seed=1)


def synthesize_featureless(seed, seconds):
    """Make sounds that many recordings hold, and that say nothing of which one this is."""
    t = np.arange(seconds * RATE) / RATE + seed / 7
    return {
        "silence": 0 * t,
        "dc": 0 * t + 0.3,
        "hum": sum(0.2 / k * np.sin(2 * np.pi * 50 * k * t) for k in (1, 2, 3, 5, 7)),
        "noise": np.random.default_rng(seed).normal(0, 0.1, len(t)),
    }


def load_padded_hit(name):
    return np.pad(op.load(DATA / name, rate=RATE)[: round(0.3 * RATE)], (0, 5 * RATE))


def add_noise(samples, snr_db):
    noise = np.random.default_rng(0).normal(size=len(samples))
    return samples + noise * samples.std() * 10 ** (-snr_db / 20)


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    root = tmp_path_factory.mktemp("identify")
    write_audio(root / "music/tune.flac", TUNE, tags={"title": "Tune", "artist": "Band"})
    write_audio(root / "music/loop.wav", np.tile(synthesize_music(1, seed=2), 60))
    write_audio(root / "music/hit.wav", load_padded_hit("drum_snare_hard.flac"))
    write_audio(root / "music/blip.wav", TUNE[: RATE // 20])
    for seed, (name, sound) in enumerate(synthesize_featureless(0, 10).items(), 3):
        write_audio(
            root / f"music/{name}.wav", np.concatenate([synthesize_music(3, seed=seed), sound])
        )
    invoke_cli_json("add", root / "music", "--db", root / "a.db")
    return root


@pytest.fixture(scope="module")
def catalogue(directory):
    with op.Catalogue(directory / "a.db") as opened:
        yield opened


def test_an_answer_gives_the_track_its_tags_and_the_offset(directory, tmp_path):
    write_audio(tmp_path / "known.mp3", add_noise(TUNE[7 * RATE : 12 * RATE], 10))
    write_audio(tmp_path / "unknown.wav", synthesize_music(5, seed=99))
    known, unknown = invoke_cli_json("identify", tmp_path, "--db", directory / "a.db")
    (match,) = known["matches"]
    assert (Path(match["track"]).name, match["title"]) == ("tune.flac", "Tune")
    assert [match["offset"], match["tempo"]] == pytest.approx([7, 1], abs=0.07)
    assert 0.5 < match["score"] <= 1
    assert unknown == {"query": str(tmp_path / "unknown.wav"), "matches": [], "reason": None}
    table = invoke_cli("identify", tmp_path, "--db", directory / "a.db").stdout
    assert ["(Band - Tune)" in table, "not in the catalogue" in table] == [True, True]


@pytest.mark.parametrize("percent", [75, 90, 110, 125])
def test_a_change_of_speed_is_found_and_measured(catalogue, percent):
    clip = signal.resample_poly(TUNE[5 * RATE : 13 * RATE], 100, percent)
    (match,) = catalogue.identify(clip, sample_rate=RATE)
    assert match.offset == pytest.approx(5, abs=0.25)
    assert match.tempo == pytest.approx(percent / 100, abs=0.02)
    assert match.pitch == pytest.approx(12 * np.log2(percent / 100), abs=0.3)


def test_a_long_track_gives_the_right_offset_and_the_score_of_a_short_cut(tmp_path):
    rate = 8_000
    whole = synthesize_music(1800, seed=7, rate=rate)
    clip, best = add_noise(whole[1500 * rate : 1504 * rate], 3), []
    for name, samples in ("whole", whole), ("cut", whole[1490 * rate : 1520 * rate]):
        with op.Catalogue(tmp_path / f"{name}.db") as catalogue:
            catalogue.add(write_audio(tmp_path / f"{name}.wav", samples, rate))
            best += catalogue.identify(clip, sample_rate=rate)
    assert [match.offset for match in best] == pytest.approx([1500, 10], abs=0.07)
    assert best[0].score == pytest.approx(best[1].score, abs=0.05)


def test_a_loop_gives_one_match_inside_the_track(catalogue):
    for start_s in 0, 0.4, 0.95:
        clip = np.tile(synthesize_music(1, seed=2), 8)[round(start_s * RATE) :][: 5 * RATE]
        (match,) = catalogue.identify(clip, sample_rate=RATE)
        assert (Path(match.track).name, 0.5 <= match.score <= 1) == ("loop.wav", True)
        assert 0 <= match.offset < 60


@pytest.mark.parametrize("name", ["silence", "dc", "hum", "noise"])
@pytest.mark.parametrize("seed", [0, 1], ids=["the very samples", "other samples"])
def test_featureless_sound_matches_nothing_though_a_track_holds_it(catalogue, name, seed):
    clip = synthesize_featureless(seed, 10)[name][2 * RATE : 8 * RATE]
    assert catalogue.identify(clip, sample_rate=RATE) == []


@pytest.mark.parametrize("name", ["drum_snare_soft.flac", "sn_dolf.flac", "bd_haus.flac"])
def test_different_drum_hits_padded_with_silence_do_not_match(catalogue, name):
    assert catalogue.identify(load_padded_hit(name), sample_rate=RATE) == []


@pytest.mark.parametrize(
    ("samples", "reason"),
    [
        (TUNE[RATE : round(1.3 * RATE)], "too short"),
        (np.zeros(3 * RATE), "silent"),
        (np.random.default_rng(0).integers(-1, 2, 3 * RATE) / 2**15, "silent"),
        (synthesize_featureless(1, 5)["noise"], "featureless"),
    ],
    ids=["short", "zeros", "dither", "noise"],
)
def test_a_clip_that_cannot_be_identified_gets_the_reason(directory, tmp_path, samples, reason):
    arguments = "identify", write_audio(tmp_path / "a.wav", samples), "--db", directory / "a.db"
    (row,) = invoke_cli_json(*arguments)
    assert (row["matches"], row["reason"]) == ([], reason)
    table = invoke_cli(*arguments).stdout
    assert (reason in table, "not in the catalogue" in table) == (True, False)


def test_a_clip_is_read_from_standard_input(directory):
    data = (directory / "music/tune.flac").read_bytes()
    (row,) = invoke_cli_json("identify", "-", "--db", directory / "a.db", input=data)
    assert (row["query"], Path(row["matches"][0]["track"]).name) == ("-", "tune.flac")


def test_a_catalogue_of_no_tracks_or_one_short_one_works(tmp_path):
    with op.Catalogue(tmp_path / "a.db") as catalogue:
        catalogue.add([])
        assert catalogue.identify(TUNE, sample_rate=RATE) == []
        assert catalogue.rank(TUNE, sample_rate=RATE) == []
        catalogue.add(write_audio(tmp_path / "a.wav", TUNE[: 3 * RATE]))
        (match,) = catalogue.identify(add_noise(TUNE[RATE : 3 * RATE], 10), sample_rate=RATE)
        assert match.offset == pytest.approx(1, abs=0.07)
        for seed in range(20, 30):
            assert catalogue.identify(synthesize_music(3, seed=seed), sample_rate=RATE) == []


def test_matching_runs_on_one_thread_and_gives_the_rest_back(catalogue, monkeypatch):
    def get_thread_counts():
        return {pool["num_threads"] for pool in threadpoolctl.threadpool_info()}

    def hold_thread_limit():
        with limit_threads():
            entered.set()
            done.wait()

    observed, entered, done = [], threading.Event(), threading.Event()
    other = threading.Thread(target=hold_thread_limit)

    def record_threads(*_):
        observed.append(get_thread_counts())
        other.start()
        entered.wait()
        return []

    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(identification, "match_chunk", record_threads)
    with threadpoolctl.threadpool_limits(2):
        catalogue.identify(TUNE[: 2 * RATE], sample_rate=RATE)
        done.set()
        other.join()
        assert (observed, get_thread_counts()) == ([{1}], {2})


def test_compare_lines_up_two_recordings(directory, tmp_path):
    a, b = (
        directory / "music/tune.flac",
        write_audio(tmp_path / "b.wav", add_noise(TUNE[6 * RATE :], 10)),
    )
    (forward,), (backward,) = invoke_cli_json("compare", a, b), invoke_cli_json("compare", b, a)
    assert [forward["offset"], backward["offset"]] == pytest.approx([6, -6], abs=0.07)
    (span,) = forward["shared"]
    assert [span["a_start"], span["a_end"]] == pytest.approx([6, 20], abs=0.5)
    assert " s after A" in invoke_cli("compare", a, b).stdout
    (unrelated,) = invoke_cli_json("compare", a, directory / "music/loop.wav")
    assert (unrelated["shared"], unrelated["offset"]) == ([], None)


def test_compare_cannot_align_a_saved_fingerprint(directory, tmp_path):
    op.fingerprint(directory / "music/tune.flac").save(tmp_path / "a.npz")
    (row,) = invoke_cli_json("compare", tmp_path / "a.npz", directory / "music/tune.flac")
    assert (row["distance"], row["shared"], row["offset"]) == (0, None, None)


@pytest.mark.filterwarnings("always")
def test_compare_warns_of_a_cut_file_once(directory, tmp_path):
    (tmp_path / "cut.wav").write_bytes((directory / "music/hit.wav").read_bytes()[:50_000])
    result = invoke_cli("compare", tmp_path / "cut.wav", directory / "music/blip.wav")
    assert (result.exit_code, result.stderr.count("warning")) == (0, 1)
