"""The worker tasks of the Find view.

The server keeps no recording. The client receives its segments once, and sends them with each
query, which avoids decoding the audio again.
"""

import struct
from base64 import b64decode, b64encode
from collections.abc import Sequence

import numpy as np

from omnipulse.audio.input_file import select_stream
from omnipulse.catalogue.catalogue import open_cached_catalogue
from omnipulse.catalogue.records import Track
from omnipulse.catalogue.serialization import JsonObject
from omnipulse.errors import InputError, capture_warnings
from omnipulse.similarity.encoder import HOP_FRAMES, SCATTERING
from omnipulse.similarity.frame_stream import COLUMN_S, FRAME_S, encode_columns, iter_clip_columns
from omnipulse.similarity.segment_search import find_similar_segments
from omnipulse.similarity.segments import Segments
from omnipulse.web.backend import Paths
from omnipulse.web.scalogram_png import Overview
from omnipulse.web.task_output import TaskOutput
from omnipulse.web.tasks import serialize_warnings
from omnipulse.web.uploads import Upload

N_DRAWN_BANDS = SCATTERING.n_bands + SCATTERING.Q  # up to 16 kHz
PADDING_COLUMNS = HOP_FRAMES  # at each end of `iter_clip_columns`

type Intervals = Sequence[tuple[float, float]]


def describe_recording(_: Paths, recording: Upload, output: TaskOutput) -> None:
    """Write the duration, segments and scalogram of `recording`, from one pass over it."""
    overview = Overview(N_DRAWN_BANDS)

    def draw_columns(columns: np.ndarray) -> np.ndarray:
        overview.append_columns(columns[:, -N_DRAWN_BANDS:])
        output.report_progress(overview.n_columns * COLUMN_S)
        return columns

    with capture_warnings() as messages, recording.open_file() as file:
        frames = encode_columns(map(draw_columns, iter_clip_columns(file)))
        segments = Segments.from_frames(recording.name, frames)
    start, stop = PADDING_COLUMNS, overview.n_columns - PADDING_COLUMNS
    output.write_line(
        {
            "seconds": round((stop - start) * COLUMN_S, 3),
            "segments": b64encode(segments.to_bytes()).decode(),
            "scalogram": b64encode(overview.render_png(start, stop)).decode(),
        }
    )
    output.write_event("end", **serialize_warnings(messages))


def find_segments(
    paths: Paths,
    upload: Upload,
    examples: Intervals,
    negatives: Intervals,
    tracks: Sequence[Track],
    top: int,
) -> JsonObject:
    """Search the uploaded segments, with intervals of them and `tracks` as the examples."""
    segments = _load_segments(upload)
    catalogue = open_cached_catalogue(paths)
    track_examples = [
        catalogue.load_segments(track.id) or select_stream(track.track, track.stream)
        for track in tracks
    ]
    hits = find_similar_segments(
        [*(segments.select(*interval) for interval in examples), *track_examples],
        segments,
        negatives=[segments.select(*interval) for interval in negatives],
        top=top,
    )
    return {"hits": [vars(hit) for hit in hits]}


def _load_segments(upload: Upload) -> Segments:
    """Parse and validate the `segments` text of `describe_recording`."""
    error = InputError(f"{upload.name}: expected the `segments` text from /api/segments")
    try:
        with upload.open_file() as file:
            segments = Segments.from_bytes(b64decode(file.read()), upload.name)
    except (ValueError, struct.error) as cause:
        raise error from cause
    upload.limit.check_duration(upload.name, segments.duration - FRAME_S)
    starts, n_frames = segments.records["start"], len(segments.levels)
    values = np.concatenate([segments.levels, segments.records["scale"]])
    has_valid_values = n_frames and np.isfinite(values).all() and values.min() >= 0
    if not has_valid_values or not np.array_equal(starts, np.arange(n_frames)):
        raise error
    return segments
