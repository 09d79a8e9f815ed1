"""The functions that run in worker processes, each of which keeps the catalogue open."""

import gc

import numpy as np

from omnipulse.audio.input_file import select_stream
from omnipulse.audio.loading import decode_clip, iter_clip_chunks, load
from omnipulse.catalogue import serialization
from omnipulse.catalogue.catalogue import open_cached_catalogue
from omnipulse.catalogue.records import Play, Track
from omnipulse.catalogue.serialization import JsonObject
from omnipulse.errors import capture_warnings
from omnipulse.recognition.binary_fingerprint import RATE
from omnipulse.web.backend import Paths
from omnipulse.web.scalogram_png import MAX_DURATION_S, render_scalogram
from omnipulse.web.task_output import TaskOutput
from omnipulse.web.uploads import Upload


def warm_up_worker(paths: Paths) -> None:
    """Load the indexes and the filters before the first request needs them."""
    catalogue = open_cached_catalogue(paths)
    chirp = np.sin(np.linspace(0, 120, 2 * RATE) ** 2)
    catalogue.identify(chirp, sample_rate=RATE)
    catalogue.nearest(chirp, sample_rate=RATE)
    gc.freeze()  # Without psutil, loky collects garbage every second, through all of SciPy.


def identify_clip(paths: Paths, clip: Upload) -> JsonObject:
    """Return the line of ``omnipulse identify --json``."""
    with capture_warnings() as messages, clip.open_file() as file:
        matches = open_cached_catalogue(paths).identify(file)
    return serialization.serialize_matches(clip.name, matches) | serialize_warnings(messages)


def rank_clip(paths: Paths, clip: Upload, top: int) -> JsonObject:
    """Return the line of ``omnipulse rank --json``."""
    with capture_warnings() as messages, clip.open_file() as file:
        nearest = open_cached_catalogue(paths).nearest(file, top=top)
    return serialization.serialize_neighbours(clip.name, nearest) | serialize_warnings(messages)


def rank_track(paths: Paths, track: Track, top: int) -> JsonObject:
    """Rank the other tracks by their distance from the stored embedding of `track`."""
    nearest = open_cached_catalogue(paths).nearest(track, top=top, exclude_self=True)
    return serialization.serialize_neighbours(track.track, nearest)


def draw_clip(_: Paths, clip: Upload) -> tuple[bytes, float]:
    """Render the scalogram of the first `MAX_DURATION_S` of `clip`, and return its duration."""
    with capture_warnings(), clip.open_file() as file:
        samples = load(file, rate=RATE)
    duration_s = len(samples) / RATE
    return render_scalogram([samples], 0, min(duration_s, MAX_DURATION_S)), duration_s


def draw_track(_: Paths, track: Track, start_s: float, duration_s: float) -> bytes:
    """Render the scalogram of a segment of `track`."""
    source = select_stream(track.track, track.stream)
    with capture_warnings():  # `add` has already reported them.
        return render_scalogram(decode_clip(source, rate=RATE), start_s, duration_s)


def probe_recording(_: Paths, recording: Upload) -> float:
    """Estimate the duration in seconds. Raise if `recording` is too long or is not audio."""
    duration_s = recording.estimate_duration()
    with capture_warnings(), recording.open_file() as file:
        next(decode_clip(file, rate=RATE))
    return duration_s


def measure_recording(_: Paths, recording: Upload) -> float:
    """Decode `recording` to find its exact duration in seconds."""
    with capture_warnings(), recording.open_file() as file:
        return sum(samples.shape[1] / rate for samples, rate in iter_clip_chunks(file))


def scan_recording(paths: Paths, recording: Upload, output: TaskOutput) -> None:
    """Write the lines of ``omnipulse scan --json`` to `output`."""

    def report_start(play: Play) -> None:
        output.write_event("start", **serialization.serialize_play(play))

    catalogue = open_cached_catalogue(paths)
    with capture_warnings() as messages, recording.open_file() as file:
        for play in catalogue.scan(file, on_start=report_start, on_progress=output.report_progress):
            output.write_line(serialization.serialize_play(play))
    output.write_event("end", **serialize_warnings(messages))


def serialize_warnings(messages: list[str]) -> JsonObject:
    """Return the `warnings` key of a response, which is absent if there are none."""
    return {"warnings": messages} if messages else {}
