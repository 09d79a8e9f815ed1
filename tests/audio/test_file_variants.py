"""One signal in many file variants, intact and corrupt, through the command line."""

import json
import os
import struct
import sys

import numpy as np
import pytest
from helpers import DATA
from helpers.audio_files import write_audio, write_multistream
from helpers.cli import invoke_cli
from helpers.synthesis import synthesize_music
from scipy import signal

import omnipulse as op

RATE = 44_100
NAMES = ["no-extension", "UPPER.MP3", "two  spaces.mp3", "crème-🎵.mp3", "100%d.mp3", "-dash.mp3"]
if sys.platform == "linux":
    NAMES += ["take:2.mp3", "latin1-\udce9.mp3"]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    root = tmp_path_factory.mktemp("variants")
    same, partial, error = (root / name for name in ("same", "partial", "error"))
    music = synthesize_music(6, rate=RATE)
    suffixes = ".wav .rf64 .w64 .aiff .caf .flac .ogg .mp3 .aac .m4a .opus .webm .wma"
    data = {s: write_audio(same / f"a{s}", music, RATE).read_bytes() for s in suffixes.split()}
    write_audio(same / "alac.m4a", music, RATE, codec="alac")
    write_audio(same / "no-xing.mp3", music, RATE, write_xing="0")
    write_audio(same / "live.webm", music, RATE, live="1")
    for subtype in ("PCM_U8", "PCM_24", "PCM_32", "ULAW", "ALAW"):
        write_audio(same / f"{subtype}.wav", 3 * music, RATE, subtype=subtype)
    for rate in (8_000, 22_050, 96_000, 192_000):
        write_audio(same / f"{rate}.flac", signal.resample_poly(music, rate, RATE), rate)
    for name, samples in {
        "loud": 40 * music,
        "quiet": music / 1_000,
        "left": np.outer(music, [1, 0]),
        "anti-phase": np.outer(music, [1, -1]),
        "centre": np.outer(music, [0, 0, 1, 0, 0, 0]),
        "offset": music + 0.4,
        "not-finite": np.where(np.arange(len(music)) % 50_000 == 9, np.inf, music),
    }.items():
        write_audio(same / f"{name}.wav", samples, RATE, subtype="FLOAT")
    write_multistream(same / "film.mp4", [music], RATE, picture="video")
    write_multistream(same / "film.mkv", [music], RATE, picture="video")
    write_multistream(same / "cover.flac", [music], RATE, picture="cover")
    wav = data[".wav"]
    for size in (0, 2**32 - 1):
        field = struct.pack("<I", size)
        (same / f"size-{size}.wav").write_bytes(wav[:4] + field + wav[8:40] + field + wav[44:])
    (same / "really-m4a.mp3").write_bytes(data[".m4a"])
    for name in NAMES:
        (same / name).write_bytes(data[".mp3"])

    second_link = write_audio(same / "chained.ogg", music[::2], RATE // 2)
    second_link.write_bytes(data[".ogg"] + second_link.read_bytes())
    partial.mkdir()
    for suffix in (".wav", ".mp3", ".flac", ".ogg"):
        (partial / f"cut{suffix}").write_bytes(data[suffix][: len(data[suffix]) * 3 // 4 | 1])
    mp3 = data[".mp3"]
    (partial / "damaged.mp3").write_bytes(mp3[:30_000] + bytes(4_000) + mp3[34_000:])

    error.mkdir()
    write_multistream(error / "mute.mp4", [], picture="video")
    (error / "empty.wav").touch()
    (error / "header.wav").write_bytes(wav[:44])
    (error / "text.wav").write_text("Only notes.\n" * 50)
    (error / "no-index.m4a").write_bytes(data[".m4a"][:30_000])
    return root


def rank_directory(directory, kind):
    """Rank one kind of file among the real recordings, and check that they all come first."""
    result = invoke_cli(
        "rank", directory / "same/a.wav", directory / kind, DATA, "--top", 999, "--json"
    )
    tracks = [match["track"] for match in json.loads(result.stdout)["matches"]]
    expected = {str(path) for path in (directory / kind).iterdir()} if kind != "error" else set()
    assert set(tracks[: len(expected)]) == expected
    assert len(tracks) == len(expected) + len(list(DATA.glob("*.flac")))
    return result


def test_intact_files_rank_as_copies_without_warnings(directory):
    result = rank_directory(directory, "same")
    assert (result.exit_code, result.stderr) == (0, "")


def test_partial_files_are_used_with_one_warning_each(directory):
    result = rank_directory(directory, "partial")
    assert result.exit_code == 0
    warned = [line.split(": ")[:2] for line in result.stderr.splitlines()]
    assert warned == [["warning", str(path)] for path in sorted((directory / "partial").iterdir())]


def test_unreadable_files_get_one_line_each_and_the_batch_completes(directory):
    result = rank_directory(directory, "error")
    assert result.exit_code == 1
    assert result.stderr.replace(f"error: {directory / 'error'}{os.sep}", "").splitlines() == [
        "empty.wav: the file is empty",
        "header.wav: no audio samples could be decoded",
        "mute.mp4: there is no audio stream",
        "no-index.m4a: not audio, or damaged beyond reading",
        "text.wav: not audio, or damaged beyond reading",
    ]


@pytest.mark.parametrize("rate", [op.Settings().sample_rate, RATE])
def test_a_constant_equals_silence(rate):
    assert op.compare(np.zeros(rate), np.full(2 * rate, 0.25), sample_rate=rate) == 0
