"""Scan a recording or a live stream for a catalogue's tracks, and timestamp the plays."""

from collections.abc import Callable, Iterator
from datetime import datetime

import numpy as np

from omnipulse.audio.loading import Clip, decode_clip
from omnipulse.catalogue.records import Play
from omnipulse.catalogue.shards import Shards
from omnipulse.catalogue.stream_clock import StreamClock
from omnipulse.errors import check_callback
from omnipulse.recognition.binary_fingerprint import RATE, stream_scalogram
from omnipulse.recognition.pairwise import Span
from omnipulse.recognition.scanner import BroadcastScanner
from omnipulse.recognition.search_plan import LIVE_SCHEDULE, RECORDED_SCHEDULE
from omnipulse.recognition.soft_bits import stream_soft_bits
from omnipulse.recognition.tracking import PlayHypothesis

# Smaller buffers cost more CPU time, and report a live play sooner.
LIVE_SCATTERING_FRAMES, LIVE_LOOKAHEAD_FRAMES = 16, 12


def scan_recording(
    shards: Shards,
    recording: Clip,
    *,
    name: str,
    sample_rate: float | None = None,
    start_time: datetime | None = None,
    live: bool = False,
    on_start: Callable[[Play], object] | None = None,
    on_progress: Callable[[float], object] | None = None,
) -> Iterator[Play]:
    """Implement `Catalogue.scan`."""
    check_callback("on_start", on_start)
    check_callback("on_progress", on_progress)
    clock = StreamClock(start_time, live=live)

    def iter_blocks() -> Iterator[np.ndarray]:
        for block in decode_clip(recording, rate=RATE, sample_rate=sample_rate):
            clock.record_arrival(len(block) / RATE)
            if on_progress:
                on_progress(clock.elapsed_s)
            yield block

    def build_play(play: PlayHypothesis) -> Play | None:
        if (track := shards.get_track(play.track_id)) is None:
            return None
        span = Span.from_play(play, track.duration, clock.elapsed_s)
        return Play(
            query=name,
            track=track.track,
            query_start=span.b_start,
            query_end=span.b_end,
            track_start=span.a_start,
            track_end=span.a_end,
            score=span.score,
            tempo=span.tempo,
            pitch=span.pitch,
            share=round(min(1.0, float(play.matched_s) / track.duration), 3),
            title=track.title,
            artist=track.artist,
            id=track.id,
            start_time=clock.get_timestamp(span.b_start),
            end_time=clock.get_timestamp(span.b_end),
        )

    def announce_play(play: PlayHypothesis) -> None:
        if on_start and (record := build_play(play)):
            on_start(record)

    if live:
        frames = stream_scalogram(iter_blocks(), n_frames=LIVE_SCATTERING_FRAMES)
        chunks = stream_soft_bits(frames, LIVE_SCHEDULE.hop_frames, LIVE_LOOKAHEAD_FRAMES)
    else:
        chunks = stream_soft_bits(stream_scalogram(iter_blocks()))
    schedule = LIVE_SCHEDULE if live else RECORDED_SCHEDULE
    scanner = BroadcastScanner(shards.matcher, schedule, on_start=announce_play)
    yield from filter(None, map(build_play, scanner.scan(chunks)))
