"""Assemble the FastAPI application, and convert exceptions to JSON error responses."""

import asyncio
import mimetypes
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from omnipulse.errors import InputError, OmniPulseError
from omnipulse.web import schemas, tasks
from omnipulse.web.backend import Backend
from omnipulse.web.responses import JsonResponse
from omnipulse.web.routes import analyses, clips, recordings, tracks
from omnipulse.web.security import AccessPolicy, SecurityMiddleware
from omnipulse.web.uploads import LimitExceededError
from omnipulse.worker_pool import WORKER_DIED_MESSAGE

STATIC_DIRECTORY = Path(__file__).with_name("static")
# The Windows registry can map these to text/plain, which browsers refuse to run or apply.
STATIC_MEDIA_TYPES = frozendict(
    {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
)
HANDLED_EXCEPTIONS = (
    HTTPException,
    RequestValidationError,
    ClientDisconnect,
    OmniPulseError,
    BrokenExecutor,
    OSError,
)


def create_app(paths: Sequence[str], policy: AccessPolicy, *, jobs: int | None = None) -> FastAPI:
    """Create the application for one or more catalogues, which must exist."""
    app = FastAPI(
        title="OmniPulse",
        version=version("omnipulse"),
        lifespan=_manage_workers,
        responses={"4XX": {"model": schemas.ErrorBody}},
        generate_unique_id_function=lambda route: route.name,
        exception_handlers=dict.fromkeys(HANDLED_EXCEPTIONS, _handle_exception),
        docs_url=None,  # Swagger UI and ReDoc load scripts from the internet.
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    app.state.backend = Backend(paths, jobs)
    for module in (clips, recordings, tracks, analyses):
        app.include_router(module.router, prefix="/api")
    for extension, media_type in STATIC_MEDIA_TYPES.items():
        mimetypes.add_type(media_type, extension)
    page_path = STATIC_DIRECTORY / "index.html"
    app.add_api_route("/", lambda: FileResponse(page_path), include_in_schema=False)
    app.mount("/static", StaticFiles(directory=STATIC_DIRECTORY))
    app.add_middleware(SecurityMiddleware, policy=policy)
    return app


@asynccontextmanager
async def _manage_workers(app: FastAPI) -> AsyncIterator[None]:
    backend: Backend = app.state.backend
    futures = [backend.submit_task(tasks.warm_up_worker) for _ in range(backend.pool.worker_count)]
    # Requests do not wait for the warm-up. A failure recurs in a request, which reports it.
    warm_up = asyncio.gather(*futures, return_exceptions=True)
    yield
    backend.terminate_workers()
    await warm_up


async def _handle_exception(_: Request, error: Exception) -> Response:
    match error:
        case HTTPException():
            return JsonResponse({"error": error.detail}, error.status_code, error.headers)
        case RequestValidationError():
            causes = (f"{cause['loc'][1]}: {cause['msg']}" for cause in error.errors())
            status_code, message = 422, "; ".join(causes)
        case ClientDisconnect():
            status_code, message = 400, "the upload was interrupted"
        case LimitExceededError():
            status_code, message = 413, str(error)
        case InputError():
            status_code, message = 422, str(error)
        case BrokenExecutor():
            status_code, message = 503, WORKER_DIED_MESSAGE
        case _:  # The catalogue is missing or corrupt, or the disk is full.
            status_code, message = 503, str(error)
    return JsonResponse({"error": message}, status_code)
