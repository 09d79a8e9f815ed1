"""A small library of music, and a real server for it, for the tests of the API and the page."""

import json
import os
import re
import shutil
import subprocess
import time
from contextlib import contextmanager
from types import SimpleNamespace

import httpx
import numpy as np
import pytest
import soundfile

import omnipulse as op
from helpers import DATA, RATE
from helpers.audio_files import write_audio
from helpers.cli import build_command
from helpers.synthesis import synthesize_music

MARKUP = "<img src=x onerror=document.title=1>"
TRACK_DURATION_S = 30
# A file's seed is its index here. No browser plays WMA, and missing.flac is deleted once added.
TRACK_TAGS = {
    "harbour.flac": {"title": "Harbour Lights", "artist": "Öresund"},
    "meadow.wma": {},
    f"{MARKUP}.flac": {"artist": "<b>bold</b>"},
    "missing.flac": {},
    os.fsdecode(b"caf\xe9.wav"): {},
}
SAMPLE_NAMES = ["drum_snare_soft.flac", "guit_e_fifths.flac", "loop_compus.flac", "misc_crow.flac"]
CROW_TIMES_S, SNARE_TIMES_S, EVENTS_DURATION_S = [2, 8, 15], [5, 11, 18], 20
TRACK_COUNT = len(TRACK_TAGS) + len(SAMPLE_NAMES)


def build_library(directory):
    """Write and add the tracks, and write clips of them and a long recording."""
    signals = [synthesize_music(TRACK_DURATION_S, seed=seed) for seed in range(len(TRACK_TAGS))]
    for (name, tags), signal in zip(TRACK_TAGS.items(), signals, strict=True):
        write_audio(directory / "music" / name, signal, tags=tags)
    for name in SAMPLE_NAMES:
        shutil.copy(DATA / name, directory / "music")
    with op.Catalogue(directory / "music.db") as catalogue:
        ids = {os.path.basename(t.track): t.id for t in catalogue.add(directory / "music", jobs=1)}
    (directory / "music" / "missing.flac").unlink()
    unknown_signal = synthesize_music(25, seed=99)
    broadcast = np.concatenate(
        [signals[0][5 * RATE : 25 * RATE], unknown_signal, signals[1][: 20 * RATE]]
    )
    return SimpleNamespace(
        db=directory / "music.db",
        audio_directory=directory / "music",
        ids=ids,
        signals=signals,
        clips=[
            write_audio(directory / f"clip-{seed}.wav", signal[12 * RATE : 18 * RATE])
            for seed, signal in enumerate(signals)
        ],
        unknown=write_audio(directory / "unknown.wav", unknown_signal[: 6 * RATE]),
        broadcast=write_audio(directory / "broadcast.flac", broadcast),
        events=write_events(directory / "events.flac"),
        long_broadcast=write_long_broadcast(directory / "long.flac", signals[0]),
    )


def write_events(path):
    """Write crow calls and snare hits over quiet noise."""
    samples = np.random.default_rng(0).normal(0, 0.001, EVENTS_DURATION_S * RATE)
    for name, times_s in [("misc_crow", CROW_TIMES_S), ("drum_snare_soft", SNARE_TIMES_S)]:
        event = op.load(DATA / f"{name}.flac", rate=RATE)
        for time_s in times_s:
            samples[time_s * RATE :][: len(event)] += 0.5 * event
    return write_audio(path, samples)


def write_long_broadcast(path, signal):
    """Write `signal`, then silence to five hours, so that a test can interrupt its scan."""
    rate = 4_000
    samples = op.load(signal, sample_rate=RATE, rate=rate)
    with soundfile.SoundFile(path, "w", rate, 1, compression_level=0) as file:
        file.write(samples)
        file.write(np.zeros(5 * 3600 * rate - len(samples), np.int16))
    return path


@contextmanager
def run_server(db, *options, env=None, expected_status=0):
    """Run ``omnipulse serve``, by default on a free port. It must print no traceback."""
    pytest.importorskip("fastapi")
    arguments = build_command("serve", "--db", db, "--port", 0, "--jobs", 2, *options)
    log_path = db.with_suffix(".log")
    with (
        log_path.open("a") as log_file,
        subprocess.Popen(
            arguments,
            stdout=subprocess.PIPE,
            stderr=log_file,
            text=True,
            env=os.environ | (env or {}),
        ) as process,
    ):
        try:
            match = re.search(r"http://\S+:(\d+)/\S*", process.stdout.readline())
            assert match, log_path.read_text()
            url = f"http://127.0.0.1:{match[1]}"
            with httpx.Client(base_url=url, timeout=120, trust_env=False) as client:
                client.link, client.url, client.process = match[0], url, process
                yield client
        finally:
            process.terminate()
    assert "Traceback" not in log_path.read_text(), log_path.read_text()
    assert process.returncode == expected_status


def post_file(server, route, path, **query):
    """Upload a file to a route under /api."""
    return server.post(f"/api/{route}", content=path.read_bytes(), params={"name": path, **query})


def parse_lines(response):
    """Parse a JSON Lines response."""
    return [json.loads(line) for line in response.text.splitlines()]


def write_silence(path, duration_s):
    """Write hours of FLAC in kilobytes."""
    soundfile.write(path, np.zeros(round(duration_s * 1_000), np.int16), 1_000)
    return path


def wait_until(condition):
    """Poll `condition` until it is true, for up to a minute."""
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)
