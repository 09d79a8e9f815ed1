"""Routes whose request body is a clip."""

from fastapi import APIRouter, Response

from omnipulse.web import schemas, tasks
from omnipulse.web.dependencies import ResultCount, SharedBackend, UploadedClip
from omnipulse.web.responses import JsonResponse, PngResponse

router = APIRouter()


@router.post("/identify", response_model=schemas.Identification, openapi_extra=schemas.AUDIO_BODY)
async def identify_clip(backend: SharedBackend, clip: UploadedClip) -> Response:
    """Identify the tracks that a clip comes from, and its offset in each."""
    return JsonResponse(await backend.submit_task(tasks.identify_clip, clip))


@router.post("/rank", response_model=schemas.Ranking, openapi_extra=schemas.AUDIO_BODY)
async def rank_clip(backend: SharedBackend, clip: UploadedClip, top: ResultCount = 10) -> Response:
    """List the tracks that sound most like a clip."""
    return JsonResponse(await backend.submit_task(tasks.rank_clip, clip, top))


@router.post("/scalogram", response_class=PngResponse, openapi_extra=schemas.AUDIO_BODY)
async def draw_clip_scalogram(backend: SharedBackend, clip: UploadedClip) -> Response:
    """Draw the first two minutes of a clip. `Audio-Duration` is the whole clip's, in seconds."""
    png, duration_s = await backend.submit_task(tasks.draw_clip, clip)
    return PngResponse(png, headers={"Audio-Duration": f"{duration_s:.3f}"})
