"""A live stream is answered soon, dated by its arrival, and survives its ends and faults."""

import io
import json
import signal
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path
from subprocess import PIPE

import numpy as np
import pytest
from helpers import RATE
from helpers.audio_files import encode_audio, write_audio
from helpers.cli import build_command, run_cli
from helpers.synthesis import synthesize_music

import omnipulse as op
from omnipulse.catalogue.stream_clock import StreamClock

A, B, OTHER = (synthesize_music(12, seed=seed) for seed in (1, 2, 50))


@pytest.fixture
def db(tmp_path):
    with op.Catalogue(tmp_path / "music.db") as catalogue:
        catalogue.add(write_audio(tmp_path / "a.flac", synthesize_music(30, seed=1)), jobs=1)
    return tmp_path / "music.db"


def encode_streamed_wav(*parts):
    """Encode as arecord does, with a header that cannot know the length."""
    data = encode_audio(".wav", np.concatenate(parts), codec="pcm_s16le")
    index = data.index(b"data") + 4
    return data[:4] + b"\xff" * 4 + data[8:index] + b"\xff" * 4 + data[index + 4 :]


class Pipe:
    """Hands out bytes a few at a time, and calls `on_midpoint` halfway through."""

    def __init__(self, data, on_midpoint=None):
        self._file, self._size, self._on_midpoint = io.BytesIO(data), len(data), on_midpoint

    @property
    def fraction_read(self):
        return self._file.tell() / self._size

    def read(self, size):
        if self._on_midpoint and self.fraction_read > 0.5:
            on_midpoint, self._on_midpoint = self._on_midpoint, None
            on_midpoint()
        return self._file.read(min(size, 1024))


@pytest.mark.parametrize("lead_s", [0, 5.5, 9.9])
@pytest.mark.parametrize("suffix", [".wav", ".mp3"])
def test_a_play_is_announced_within_five_seconds_and_reported_when_it_ends(db, suffix, lead_s):
    audio = np.concatenate([OTHER[: round(lead_s * RATE)], A, B, B])
    pipe, read_s = (
        Pipe(encode_streamed_wav(audio) if suffix == ".wav" else encode_audio(suffix, audio)),
        [],
    )

    def record_position(_):
        read_s.append(pipe.fraction_read * len(audio) / RATE - lead_s)

    with op.Catalogue(db) as catalogue:
        for play in catalogue.scan(pipe, live=True, on_start=record_position):
            record_position(play)
    announced_s, reported_s = read_s
    assert 0 < announced_s < 5
    assert 12 < reported_s < 12 + 10  # It must outwait a dropout.


def test_a_track_added_meanwhile_is_picked_up(db, tmp_path):
    def add():
        with op.Catalogue(db) as other:
            other.add(write_audio(tmp_path / "b.flac", B), jobs=1)

    with op.Catalogue(db) as catalogue:
        plays = list(catalogue.scan(Pipe(encode_streamed_wav(A, OTHER, B), add), live=True))
    assert [Path(play.track).stem for play in plays] == ["a", "b"]


@pytest.mark.parametrize(
    ("error", "raised"), [(ConnectionResetError, op.AudioError), (KeyboardInterrupt,) * 2]
)
def test_a_broken_stream_keeps_the_open_play(db, error, raised):
    def raise_error():
        raise error

    with op.Catalogue(db) as catalogue:
        plays = catalogue.scan(Pipe(encode_streamed_wav(A), raise_error), live=True)
        assert 4 < next(plays).query_end < 6.1
        with pytest.raises(raised):
            next(plays)


@pytest.mark.parametrize("suffix", [".mp3", ".ts"])
def test_garbage_in_the_middle_leaves_later_times_right(db, suffix):
    data = bytearray(encode_audio(suffix, np.concatenate([A, OTHER, A])))
    start, stop = len(data) * 15 // 36, len(data) * 18 // 36
    data[start:stop] = np.random.default_rng(0).bytes(stop - start)
    with op.Catalogue(db) as catalogue, pytest.warns(op.OmniPulseWarning, match="damaged"):
        plays = list(catalogue.scan(Pipe(data), live=True))
    assert [play.query_start for play in plays] == pytest.approx([0, 24], abs=0.5)


@pytest.mark.parametrize(
    ("arrival_time", "expected_time"),
    [
        (lambda s: s + s % 3 / 2, lambda s: s),
        (lambda s: s + 30 * (s > 100), lambda s: s + 30 * (s > 100)),
        (lambda s: s if s < 100 else max(s, 130), lambda s: s),
        (lambda s: s / 1000 * (s < 1000) + s * (s >= 1000) - 999 * (s >= 1000), lambda s: s),
    ],
    ids=["jitter", "stall that loses audio", "stall that catches up", "burst"],
)
def test_a_stream_is_dated_by_its_arrival(monkeypatch, arrival_time, expected_time):
    clock = StreamClock(None, live=True)
    for second in range(1, 300):
        monkeypatch.setattr("time.time", lambda s=second: 1e9 + arrival_time(s))
        clock.record_arrival(1)
    for second in (50, 110, 250):
        assert clock.get_timestamp(second).timestamp() - 1e9 == pytest.approx(
            expected_time(second), abs=1.1
        )


@pytest.mark.parametrize("rate", [0.9998, 1.0002])
def test_a_sound_cards_drift_does_not_add_up(monkeypatch, rate):
    clock = StreamClock(None, live=True)
    for minute in range(1, 7 * 1440):
        monkeypatch.setattr("time.time", lambda m=minute: 1e9 + 60 * m * rate)
        clock.record_arrival(60)
    assert clock.get_timestamp(clock.elapsed_s).timestamp() == pytest.approx(
        1e9 + clock.elapsed_s * rate, abs=3
    )


def test_the_end_of_input_flushes_the_open_play_with_its_time_in_utc(db):
    before = datetime.now(UTC).timestamp()
    result = run_cli("scan", "-", "--db", db, "--json", input=encode_streamed_wav(A))
    (row,) = map(json.loads, result.stdout.splitlines())
    assert (result.returncode, row["query"]) == (0, "-")
    assert row["query_end"] == pytest.approx(12, abs=0.2)
    assert row["start_time"].endswith("Z")
    started = datetime.fromisoformat(row["start_time"]).timestamp()
    assert before - 1 < started < datetime.now(UTC).timestamp()


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_flushes_the_open_play_of_a_stalled_stream(db, signal_number):
    arguments = build_command("scan", "-", "--db", db, "--json")
    with subprocess.Popen(arguments, stdin=PIPE, stdout=PIPE, stderr=PIPE) as process:
        process.stdin.write(encode_streamed_wav(A))
        process.stdin.flush()
        assert b"now playing" in process.stderr.readline()
        process.send_signal(signal_number)
        assert process.wait(60) == 0
        assert json.loads(process.stdout.read())["query_end"] > 2
        assert process.stderr.read() == b""


def test_a_closed_pipe_ends_quietly(db, tmp_path):
    arguments = build_command("scan", write_audio(tmp_path / "show.wav", A), "--db", db, "--csv")
    with subprocess.Popen(arguments, stdout=PIPE, stderr=PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""
