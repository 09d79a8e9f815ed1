"""FastAPI dependencies: the backend, the uploaded file, or the track that a path names."""

import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack
from dataclasses import dataclass
from tempfile import TemporaryDirectory
from typing import Annotated

from fastapi import Depends, HTTPException, Query, Request

from omnipulse.audio.decoder import open_audio
from omnipulse.catalogue.records import Track
from omnipulse.errors import AudioError, capture_warnings
from omnipulse.web.backend import Backend
from omnipulse.web.uploads import CLIP_LIMIT, RECORDING_LIMIT, Upload, UploadLimit

MAX_TEXT_LENGTH = 1024
MAX_RESULT_COUNT = 1000

ResultCount = Annotated[int, Query(ge=1, le=MAX_RESULT_COUNT)]
FilterText = Annotated[str, Query(max_length=MAX_TEXT_LENGTH)]
UploadName = Annotated[
    str,
    Query(max_length=MAX_TEXT_LENGTH, pattern=r"^[^\x00]+$", description="The name in results."),
]


async def _get_backend(request: Request) -> Backend:
    return request.app.state.backend


async def _create_exit_stack() -> AsyncIterator[AsyncExitStack]:
    async with AsyncExitStack() as exit_stack:
        yield exit_stack


SharedBackend = Annotated[Backend, Depends(_get_backend)]
# It unwinds after the response has been sent, or the client has disconnected.
RequestExitStack = Annotated[AsyncExitStack, Depends(_create_exit_stack)]


@dataclass(frozen=True)
class UploadReceiver:
    """A dependency that writes the request body to a temporary file, within `limit`."""

    limit: UploadLimit

    async def __call__(
        self, request: Request, exit_stack: RequestExitStack, name: UploadName = "upload"
    ) -> Upload:
        self.limit.check_size(name, int(request.headers.get("content-length", 0)))
        if request.headers.get("content-type", "").startswith("multipart/"):
            raise HTTPException(415, "send the audio as the whole body, not as a form")
        # On Windows, a worker could not open a NamedTemporaryFile while it is open here.
        directory = TemporaryDirectory(prefix="omnipulse-", ignore_cleanup_errors=True)
        path, n_bytes = os.path.join(exit_stack.enter_context(directory), "body"), 0
        with open(path, "wb") as file:
            async for chunk in request.stream():
                self.limit.check_size(name, n_bytes := n_bytes + len(chunk))
                file.write(chunk)
        if not n_bytes:
            raise AudioError(f"{name}: the file is empty")
        return Upload(path, name, self.limit)


UploadedClip = Annotated[Upload, Depends(UploadReceiver(CLIP_LIMIT))]
UploadedRecording = Annotated[Upload, Depends(UploadReceiver(RECORDING_LIMIT))]


def get_track(backend: SharedBackend, id: int) -> Track:
    """Return the track with `id`, or raise status 404."""
    if (track := backend.catalogue.track(id)) is None:
        raise HTTPException(404, f"there is no track {id} in the catalogue")
    return track


CatalogueTrack = Annotated[Track, Depends(get_track)]


def check_playable(track: CatalogueTrack) -> Track:
    """Return `track`, or raise if its file is missing or is no longer audio."""
    if track.missing:
        raise HTTPException(410, f"{track.track}: the file is missing")
    # Opening is not enough, because FFmpeg trusts some file name extensions.
    with capture_warnings(), open_audio(track.track, stream=track.stream) as decoder:
        next(decoder.iter_chunks())
    return track


PlayableTrack = Annotated[Track, Depends(check_playable)]
