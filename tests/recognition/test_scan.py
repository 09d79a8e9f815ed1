"""Each play in a recording is one row, with the right times."""

import csv
import io
import tracemalloc
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

import numpy as np
import pytest
from helpers.audio_files import write_audio
from helpers.cli import invoke_cli, invoke_cli_json
from helpers.synthesis import synthesize_music
from scipy import signal

import omnipulse as op

RATE = 16_000
EDGE_S = 0.5


def synthesize_tune(seconds, seed):
    return synthesize_music(seconds, seed=seed, rate=RATE)


def synthesize_voice(seconds, seed, tempo=1, pitch_ratio=1):
    """Babble: syllables of gliding pitch through two formants, as loud as a tune."""
    rng, syllables = np.random.default_rng(seed), []
    while sum(map(len, syllables)) < seconds * RATE:
        n = int(rng.uniform(0.12, 0.35) * RATE / tempo)
        pitch_hz = np.linspace(*rng.uniform(100, 220, 2), n) * pitch_ratio
        buzz = signal.sawtooth(2 * np.pi * np.cumsum(pitch_hz) / RATE)
        formants = (signal.iirpeak(hz, 5, RATE) for hz in rng.uniform((300, 900), (800, 2500)))
        syllables.append(sum(signal.lfilter(*f, buzz) for f in formants) * np.hanning(n))
    speech = np.concatenate(syllables)[: round(seconds * RATE)]
    return 0.07 * speech / speech.std()


def slice_seconds(samples, start_s, end_s):
    return samples[round(start_s * RATE) : round(end_s * RATE)]


def make_silence(seconds):
    return np.zeros(round(seconds * RATE))


BED = synthesize_tune(10, 20)
TRACKS = {
    "sting": synthesize_tune(2, 70),
    "short-sting": synthesize_tune(1.5, 72),
    "jingle": synthesize_tune(3, 71),
    "a": synthesize_tune(40, 1),
    "b": synthesize_tune(30, 2),
    "advert": synthesize_tune(8, 3) + synthesize_voice(8, 3),
    "announcement": synthesize_voice(12, 40),
    "loop": np.tile(synthesize_tune(1.9, 4), 5),
    "short-loop": np.tile(synthesize_tune(0.75, 9), 12),
    "spot-1": BED + synthesize_voice(10, 1),
    "spot-2": BED + synthesize_voice(10, 2),
    "framed": np.concatenate(
        [synthesize_tune(5, 5), synthesize_tune(15, 6), synthesize_tune(5, 7)]
    ),
    "verses": np.concatenate(
        [
            synthesize_tune(8, 11),
            synthesize_tune(6, 12),
            synthesize_tune(8, 11),
            synthesize_tune(6, 13),
        ]
    ),
}
A, B = TRACKS["a"], TRACKS["b"]


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    directory = tmp_path_factory.mktemp("scan")
    with op.Catalogue(directory / "music.db") as catalogue:
        catalogue.add(
            [write_audio(directory / f"{k}.flac", x, RATE) for k, x in TRACKS.items()], jobs=1
        )
    return directory / "music.db"


@pytest.fixture(params=[False, True], ids=["recorded", "live"])
def scan(request, db):
    def scan_parts(*parts, **options):
        found = catalogue.scan(
            np.concatenate(parts), sample_rate=RATE, live=request.param, **options
        )
        return sorted(found, key=lambda play: play.query_start)

    with op.Catalogue(db) as catalogue:
        yield scan_parts


def assert_plays(plays, *expected):
    """Compare with rows of (track, start, end, start in the track)."""
    found = [(Path(p.track).stem, p.query_start, p.query_end, p.track_start) for p in plays]
    assert found == [pytest.approx(row, abs=EDGE_S) for row in expected]


def test_a_play_has_its_times_and_its_share_of_the_track(scan):
    (play,) = scan(synthesize_voice(7, 9), slice_seconds(A, 12, 32), synthesize_voice(9, 8))
    assert_plays([play], ("a", 7, 27, 12))
    assert (play.track_end, play.share) == (pytest.approx(32, abs=EDGE_S), pytest.approx(0.5, 0.05))
    assert (play.tempo, play.pitch) == pytest.approx((1, 0), abs=0.005)
    assert 0.5 < play.score <= 1


@pytest.mark.parametrize("speed", [0.95, 1.04, 1.2])
def test_a_play_off_speed_has_its_tempo_and_pitch(scan, speed):
    (play,) = scan(
        synthesize_voice(3, 9),
        signal.resample_poly(B, 100, round(100 * speed)),
        synthesize_voice(3, 8),
    )
    assert_plays([play], ("b", 3, 3 + 30 / speed, 0))
    assert play.tempo == pytest.approx(speed, abs=0.005)
    assert play.pitch == pytest.approx(12 * np.log2(speed), abs=0.15)


def test_other_music_speech_noise_and_silence_give_no_rows(scan):
    noise = np.random.default_rng(0).normal(0, 0.1, 5 * RATE)
    assert (
        scan(
            synthesize_tune(20, 50),
            synthesize_voice(10, 9),
            noise,
            make_silence(5),
            synthesize_tune(20, 51),
        )
        == []
    )


def test_a_play_is_one_row_through_a_voice_over(scan):
    ducked = slice_seconds(A, 10, 22) / 3 + synthesize_voice(12, 9)
    assert_plays(scan(slice_seconds(A, 0, 10), ducked, slice_seconds(A, 22, 30)), ("a", 0, 30, 0))


@pytest.mark.parametrize(
    ("dropout", "resumed_s"),
    [
        (make_silence(3), 13),
        (synthesize_voice(3, 9), 13),
        (make_silence(0), 12),
        (make_silence(2), 10),
    ],
    ids=["silence", "speech", "skip", "pause"],
)
def test_a_play_is_one_row_through_a_dropout(scan, dropout, resumed_s):
    (play,) = scan(slice_seconds(A, 0, 10), dropout, slice_seconds(A, resumed_s, resumed_s + 12))
    assert_plays([play], ("a", 0, 22 + len(dropout) / RATE, 0))
    assert play.track_end == pytest.approx(resumed_s + 12, abs=EDGE_S)


@pytest.mark.parametrize("gap_s", [0, 2, 12])
def test_a_passage_played_twice_is_two_rows(scan, gap_s):
    plays = scan(slice_seconds(A, 5, 17), make_silence(gap_s), slice_seconds(A, 5, 17))
    assert_plays(plays, ("a", 0, 12, 5), ("a", 12 + gap_s, 24 + gap_s, 5))


def test_a_track_that_repeats_itself_is_one_row(scan):
    assert_plays(scan(slice_seconds(TRACKS["verses"], 15, 28)), ("verses", 0, 13, 15))
    assert_plays(scan(TRACKS["verses"]), ("verses", 0, 28, 0))


def test_tracks_in_a_crossfade_overlap(scan):
    fade = np.linspace(0, 1, 6 * RATE)
    both = slice_seconds(A, 12, 18) * np.sqrt(1 - fade) + slice_seconds(B, 0, 6) * np.sqrt(fade)
    first, second = scan(slice_seconds(A, 0, 12), both, slice_seconds(B, 6, 18))
    assert (Path(first.track).stem, Path(second.track).stem) == ("a", "b")
    assert 12 - EDGE_S < second.query_start < first.query_end < 18 + EDGE_S


def test_a_shared_opening_and_ending_are_not_one_long_match(scan):
    plays = scan(synthesize_tune(5, 5), synthesize_tune(15, 60), synthesize_tune(5, 7))
    assert_plays(plays, ("framed", 0, 5, 0), ("framed", 20, 25, 20))


@pytest.mark.parametrize("lead_s", [0, 1.3, 4.45])
@pytest.mark.parametrize("name", ["advert", "loop", "short-loop"])
def test_back_to_back_adverts_are_a_row_each(scan, name, lead_s):
    seconds = len(TRACKS[name]) / RATE
    plays = scan(make_silence(lead_s), *[TRACKS[name]] * 3, synthesize_voice(2, 9))
    assert_plays(
        plays, *((name, lead_s + n * seconds, lead_s + (n + 1) * seconds, 0) for n in range(3))
    )


@pytest.mark.parametrize("lead_s", [0, 0.7, 1.9])
@pytest.mark.parametrize("name", ["short-sting", "sting", "jingle"])
def test_every_repeat_of_a_short_jingle_is_a_row(scan, name, lead_s):
    seconds = len(TRACKS[name]) / RATE
    plays = scan(make_silence(lead_s), *[TRACKS[name]] * 7)
    assert_plays(
        plays, *((name, lead_s + n * seconds, lead_s + (n + 1) * seconds, 0) for n in range(7))
    )


@pytest.mark.parametrize("start_s", [10, 15, 22.5])
def test_a_jingle_that_interrupts_a_song_is_a_row_too(scan, start_s):
    plays = scan(slice_seconds(A, 0, start_s), TRACKS["jingle"], slice_seconds(A, start_s + 3, 40))
    assert_plays(plays, ("a", 0, 40, 0), ("jingle", start_s, start_s + 3, 0))
    assert plays[0].share == pytest.approx(37 / 40, abs=0.02)


@pytest.mark.parametrize("snr_db", [10, 0])
def test_repeats_of_a_short_jingle_are_found_in_noise(scan, snr_db):
    recording = np.tile(TRACKS["short-sting"], 6)
    noise = np.random.default_rng(0).normal(0, recording.std(), len(recording))
    plays = scan(recording + noise * 10 ** (-snr_db / 20))
    assert_plays(plays, *(("short-sting", 1.5 * n, 1.5 * (n + 1), 0) for n in range(6)))


@pytest.mark.parametrize("speech_db", [0, 12, 18])
def test_music_under_speech_is_found_from_its_start(scan, speech_db):
    speech = synthesize_voice(26, 9)
    music = np.pad(slice_seconds(A, 10, 28), 4 * RATE) * speech.std() / A.std()
    (play,) = scan(speech + music * 10 ** (-speech_db / 20))
    assert (play.query_start, play.query_end) == pytest.approx((4, 22), abs=1)


@pytest.mark.parametrize("snr_db", [40, 0])
@pytest.mark.parametrize(("tempo", "pitch_ratio"), [(0.91, 1.05), (1.12, 0.96), (1.15, 1.04)])
def test_another_utterance_of_the_same_words_is_not_a_play(scan, tempo, pitch_ratio, snr_db):
    def scan_between_speech(words):
        recording = np.concatenate([synthesize_voice(2, 41), words, synthesize_voice(2, 42)])
        noise = np.random.default_rng(0).normal(0, recording.std(), len(recording))
        return scan(recording + noise * 10 ** (-snr_db / 20))

    assert scan_between_speech(synthesize_voice(5, 40, tempo, pitch_ratio)) == []
    excerpt = slice_seconds(TRACKS["announcement"], 0, 5)
    assert_plays(scan_between_speech(excerpt), ("announcement", 2, 7, 0))


def test_of_two_spots_over_one_bed_only_the_aired_one_is_reported(scan):
    started = []
    plays = scan(
        synthesize_voice(2, 9), *(TRACKS[f"spot-{n}"] for n in (2, 1, 1)), on_start=started.append
    )
    assert_plays(plays, ("spot-2", 2, 12, 0), ("spot-1", 12, 22, 0), ("spot-1", 22, 32, 0))
    assert [play.track for play in started] == [play.track for play in plays]


def test_a_start_time_dates_the_plays_in_utc(scan):
    start = datetime(2027, 1, 31, 23, 59, 58, tzinfo=timezone(timedelta(hours=-5)))
    (play,) = scan(synthesize_voice(4, 9), slice_seconds(A, 0, 6), start_time=start)
    assert play.start_time.tzinfo == UTC
    assert play.start_time == start + timedelta(seconds=play.query_start)
    assert play.end_time == start + timedelta(seconds=play.query_end)


@pytest.mark.parametrize("n_samples", [1, 600, RATE])
def test_a_very_short_recording_has_no_plays(scan, n_samples):
    assert scan(synthesize_tune(1, 50)[:n_samples]) == []


def test_memory_does_not_grow_with_the_recording(db):
    allocated_bytes = []
    recording = np.tile(
        np.concatenate([slice_seconds(A, 0, 10), synthesize_voice(20, 9)]).astype(np.float32), 16
    )
    with op.Catalogue(db) as catalogue:
        tracemalloc.start()
        for _ in catalogue.scan(recording, sample_rate=RATE):
            allocated_bytes.append(tracemalloc.get_traced_memory()[0])
        tracemalloc.stop()
    # Keeping the frames of four more minutes would take 3.8 MB.
    assert len(allocated_bytes) == 16
    assert max(allocated_bytes[12:]) < max(allocated_bytes[4:8]) + 1_500_000


@pytest.fixture
def broadcast_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_audio(
        "=show.flac",
        np.concatenate([synthesize_voice(2, 9), slice_seconds(A, 10, 18), slice_seconds(B, 0, 8)]),
        RATE,
    )
    return "=show.flac"


def test_every_output_gives_the_same_plays(db, broadcast_file):
    rows = invoke_cli_json(
        "scan", broadcast_file, "--db", db, "--start-time", "2027-01-31T19:00+01:00"
    )
    assert [Path(row["track"]).stem for row in rows] == ["a", "b"]
    assert rows[1]["start_time"].startswith(("2027-01-31T18:00:09.", "2027-01-31T18:00:10."))
    starts = [row["query_start"] for row in rows]

    csv_rows = list(
        csv.DictReader(io.StringIO(invoke_cli("scan", broadcast_file, "--db", db, "--csv").stdout))
    )
    assert [float(row["query_start"]) for row in csv_rows] == starts
    assert list(csv_rows[0]) == list(rows[0])
    assert csv_rows[0]["query"] == "./=show.flac"

    labels = invoke_cli("scan", broadcast_file, "--db", db, "--labels").stdout.splitlines()
    assert labels[0].split("\t") == [f"{starts[0]:.3f}", f"{rows[0]['query_end']:.3f}", "a.flac"]

    table = invoke_cli("scan", broadcast_file, "--db", db, "--plot", "plays.svg")
    assert [line.split()[-1] for line in table.stdout.splitlines()[1:]] == [
        row["track"] for row in rows
    ]
    assert "b.flac" in Path("plays.svg").read_text()


def test_a_bad_file_does_not_stop_the_others(db, broadcast_file):
    Path("bad.mp3").write_text("not audio")
    result = invoke_cli("scan", "bad.mp3", broadcast_file, "--db", db, "--json", "--jobs", 1)
    assert (result.exit_code, len(result.stdout.splitlines())) == (1, 2)
    assert "bad.mp3" in result.stderr


@pytest.mark.parametrize(
    "options", [("--json", "--csv"), ("-",), ("--start-time", "noon"), ("other.wav", "--labels")]
)
def test_wrong_usage_is_refused(db, broadcast_file, options):
    assert invoke_cli("scan", broadcast_file, *options, "--db", db).exit_code == 2


def add_reverb_and_noise(samples, seed, snr_db):
    """Record through echoes, with noise of the recorder's own."""
    rng, t = np.random.default_rng(seed), np.arange(RATE // 2) / RATE
    echoes = rng.normal(size=len(t)) * 10 ** (-3 * t / 0.4)
    recorded = (
        samples + signal.fftconvolve(samples, 0.5 * echoes / np.linalg.norm(echoes))[: -len(t) + 1]
    )
    return recorded + rng.normal(0, recorded.std() * 10 ** (-snr_db / 20), len(recorded))


@pytest.mark.parametrize("event", [A, synthesize_voice(40, 30)], ids=["music", "speech"])
def test_two_noisy_recordings_of_one_event_line_up(event):
    early, late = (
        add_reverb_and_noise(slice_seconds(event, 0, 30), 1, 10),
        add_reverb_and_noise(slice_seconds(event, 11.37, 40), 2, 10),
    )
    (span,) = op.align(early, late, sample_rate=RATE)
    assert span.offset == pytest.approx(11.37, abs=0.032)  # one frame
    assert (span.a_start, span.a_end, span.b_start) == pytest.approx((11.37, 30, 0), abs=1)
    assert op.align(late, early, sample_rate=RATE)[0].offset == pytest.approx(-11.37, abs=0.032)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (A, B),
        (synthesize_voice(20, 30), synthesize_voice(20, 31)),
        (make_silence(9), make_silence(9)),
        (A[:9], A),
        (A, A[:9]),
    ],
    ids=["music", "speech", "silence", "short a", "short b"],
)
def test_unrelated_recordings_share_nothing(a, b):
    assert op.align(a, b, sample_rate=RATE) == []
