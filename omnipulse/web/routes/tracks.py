"""Routes that describe, list and send the catalogue's tracks."""

import mimetypes
from dataclasses import asdict
from typing import Annotated

import xxhash
from fastapi import APIRouter, Header, Query, Request
from fastapi.responses import FileResponse, Response, StreamingResponse

from omnipulse.audio.input_file import select_stream
from omnipulse.catalogue.serialization import serialize_track
from omnipulse.recognition.binary_fingerprint import FRAME_S
from omnipulse.web import scalogram_png, schemas, tasks
from omnipulse.web.dependencies import (
    MAX_RESULT_COUNT,
    CatalogueTrack,
    FilterText,
    PlayableTrack,
    ResultCount,
    SharedBackend,
)
from omnipulse.web.responses import JsonResponse, PngResponse
from omnipulse.web.track_index import SortField, get_track_index
from omnipulse.web.uploads import CLIP_LIMIT, RECORDING_LIMIT
from omnipulse.web.wav_stream import create_wav_response

router = APIRouter()


@router.get("/status", response_model=schemas.Status)
def get_status(request: Request, backend: SharedBackend) -> Response:
    """Describe the catalogue's current state, and the upload limits."""
    catalogue = backend.catalogue
    revision = catalogue.revision
    identity = request.app.version, backend.paths, revision.partition("-")[0]
    status = schemas.Status(
        tracks=len(catalogue),
        catalogue=xxhash.xxh3_64_hexdigest(ascii(identity).encode()),
        revision=revision,
        clip=CLIP_LIMIT,
        recording=RECORDING_LIMIT,
        pixel_seconds=FRAME_S,
    )
    return JsonResponse(asdict(status))


@router.get("/tracks", response_model=schemas.TrackPage)
def list_tracks(
    backend: SharedBackend,
    q: FilterText = "",
    ids: Annotated[set[int] | None, Query(alias="id", max_length=MAX_RESULT_COUNT)] = None,
    sort: SortField = "path",
    descending: bool = False,
    offset: Annotated[int, Query(ge=0)] = 0,
    limit: ResultCount = 100,
) -> Response:
    """List the tracks whose tags and path contain every word of `q`, and that have a given `id`."""
    tracks = get_track_index(backend.catalogue).select_tracks(q, sort)
    if ids:
        tracks = [track for track in tracks if track.id in ids]
    page = (tracks[::-1] if descending else tracks)[offset : offset + limit]
    return JsonResponse({"total": len(tracks), "tracks": list(map(serialize_track, page))})


@router.get("/tracks/{id}", response_model=schemas.ListedTrack)
def describe_track(track: CatalogueTrack) -> Response:
    """Describe one track."""
    return JsonResponse(serialize_track(track))


@router.get("/tracks/{id}/rank", response_model=schemas.Ranking)
async def rank_track(
    backend: SharedBackend, track: CatalogueTrack, top: ResultCount = 10
) -> Response:
    """List the other tracks that sound most like this one. Its file is not needed."""
    return JsonResponse(await backend.submit_task(tasks.rank_track, track, top))


@router.get("/tracks/{id}/audio", response_class=FileResponse)
def get_track_audio(track: PlayableTrack) -> Response:
    """Send a track's file as it is."""
    media_type = mimetypes.guess_file_type(track.track)[0] or ""
    if not media_type.startswith(("audio/", "video/")):  # Never serve a track as HTML.
        media_type = "application/octet-stream"
    return FileResponse(track.track, media_type=media_type)


@router.get("/tracks/{id}/wav", response_class=StreamingResponse)
def get_track_wav(track: PlayableTrack, range: Annotated[str | None, Header()] = None) -> Response:
    """Send a track as mono WAV, which any browser can play."""
    return create_wav_response(select_stream(track.track, track.stream), track.duration, range)


@router.get("/tracks/{id}/scalogram", response_class=PngResponse)
async def draw_track_scalogram(
    backend: SharedBackend,
    track: PlayableTrack,
    start: Annotated[float, Query(ge=-1e6, le=1e6)] = 0,
    seconds: Annotated[float, Query(gt=0, le=scalogram_png.MAX_DURATION_S)] = 10,
) -> Response:
    """Draw a segment of a track. Time outside the track is transparent."""
    return PngResponse(await backend.submit_task(tasks.draw_track, track, start, seconds))
