"""Routes whose request body is a long recording, or the segments computed from one."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Depends, Query
from fastapi.responses import Response, StreamingResponse

from omnipulse.catalogue.records import Play
from omnipulse.errors import InputError
from omnipulse.web import find_tasks, schemas, tasks
from omnipulse.web.dependencies import (
    RequestExitStack,
    ResultCount,
    SharedBackend,
    UploadedRecording,
    UploadReceiver,
    get_track,
)
from omnipulse.web.responses import JsonLinesResponse, JsonResponse
from omnipulse.web.streaming import stream_task
from omnipulse.web.uploads import (
    CLIP_LIMIT,
    RECORDING_LIMIT,
    LimitExceededError,
    Upload,
    UploadLimit,
)
from omnipulse.web.wav_stream import create_wav_response

MAX_EXAMPLE_COUNT = 100
SEGMENTS_LIMIT = UploadLimit(bytes=50_000_000, seconds=RECORDING_LIMIT.seconds)
WAV_LIMIT = UploadLimit(bytes=RECORDING_LIMIT.bytes, seconds=3 * 3600)  # 1 GB of output

router = APIRouter()


@router.post(
    "/scan", response_class=JsonLinesResponse, response_model=Play, openapi_extra=schemas.AUDIO_BODY
)
async def scan_recording(
    backend: SharedBackend,
    recording: UploadedRecording,
    exit_stack: RequestExitStack,
    progress: bool = False,
) -> Response:
    """Stream every play of a track in a long recording, one per line.

    With `progress`, lines with an `event` key come between them. A failure after the first byte is
    a last line with an `error` key.
    """
    return await stream_task(backend, tasks.scan_recording, recording, progress, exit_stack)


@router.post(
    "/segments",
    response_class=JsonLinesResponse,
    response_model=schemas.RecordingSegments,
    openapi_extra=schemas.AUDIO_BODY,
)
async def compute_segments(
    backend: SharedBackend,
    recording: UploadedRecording,
    exit_stack: RequestExitStack,
    progress: bool = False,
) -> Response:
    """Compute the segments of a recording for `find`, and its scalogram. It streams as `scan`."""
    return await stream_task(
        backend, find_tasks.describe_recording, recording, progress, exit_stack
    )


@router.post("/find", response_model=schemas.Hits, openapi_extra=schemas.SEGMENTS_BODY)
async def find_segments(
    backend: SharedBackend,
    segments: Annotated[Upload, Depends(UploadReceiver(SEGMENTS_LIMIT))],
    example: Annotated[tuple[str, ...], Query(max_length=MAX_EXAMPLE_COUNT)] = (),
    negative: Annotated[tuple[str, ...], Query(max_length=MAX_EXAMPLE_COUNT)] = (),
    track: Annotated[tuple[int, ...], Query(max_length=MAX_EXAMPLE_COUNT)] = (),
    top: ResultCount = 10,
) -> Response:
    """List the intervals of a recording that sound like the examples, nearest first.

    Each `example` and `negative` is an interval of the recording in seconds, such as `1.5-2.25`.
    Each `track` is the id of a track to use as an example.
    """
    examples, negatives = list(map(_parse_interval, example)), list(map(_parse_interval, negative))
    tracks = await asyncio.to_thread(lambda: [get_track(backend, id) for id in track])
    if sum(each.duration for each in tracks) > CLIP_LIMIT.seconds:
        raise LimitExceededError(
            f"the example tracks are longer than the limit of {CLIP_LIMIT.seconds / 60:g} minutes"
        )
    hits = backend.submit_task(find_tasks.find_segments, segments, examples, negatives, tracks, top)
    return JsonResponse(await hits)


@router.post("/wav", response_class=StreamingResponse, openapi_extra=schemas.AUDIO_BODY)
async def transcode_recording(
    backend: SharedBackend, recording: Annotated[Upload, Depends(UploadReceiver(WAV_LIMIT))]
) -> Response:
    """Convert a recording to mono WAV, which any browser can play."""
    duration_s = await backend.submit_task(tasks.measure_recording, recording)
    return create_wav_response(recording.path, duration_s, None)


def _parse_interval(text: str) -> tuple[float, float]:
    try:
        start_s, end_s = map(float, text.split("-"))
    except ValueError as error:
        raise InputError(f"expected an interval such as 1.5-2.25, got {text!r}") from error
    return start_s, end_s
