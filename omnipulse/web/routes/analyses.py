"""Routes that analyse the whole catalogue, and cache the result until the catalogue changes."""

import os
from functools import partial

from fastapi import APIRouter, Depends, Response

from omnipulse.catalogue.catalogue import Catalogue
from omnipulse.web import analysis_tasks, schemas
from omnipulse.web.dependencies import FilterText, SharedBackend
from omnipulse.web.responses import JsonResponse
from omnipulse.web.track_index import get_track_index
from omnipulse.web.uploads import LimitExceededError

MAX_TRACK_COUNT = 100_000
MAX_DUPLICATES_HOURS = 2_000


def _check_track_count(backend: SharedBackend) -> None:
    if (track_count := len(backend.catalogue)) > MAX_TRACK_COUNT:
        raise LimitExceededError(
            f"the catalogue has {track_count:,} tracks, and the limit is {MAX_TRACK_COUNT:,}; "
            "use `omnipulse group` or `omnipulse dupes`"
        )


def _check_total_duration(backend: SharedBackend) -> None:
    hours = sum(track.duration for track in get_track_index(backend.catalogue).tracks) / 3600
    if hours > MAX_DUPLICATES_HOURS:
        raise LimitExceededError(
            f"the catalogue has {hours:,.0f} hours, and the limit is {MAX_DUPLICATES_HOURS:,}; "
            "use `omnipulse dupes`"
        )


router = APIRouter(dependencies=[Depends(_check_track_count)])


@router.get("/map", response_model=schemas.Map)
async def get_map(backend: SharedBackend) -> Response:
    """Give every track its group of similar sounds, and its 2-D coordinates."""
    analyse = partial(analysis_tasks.compute_map, backend.paths)
    result = await backend.map_cache.get_result(lambda: backend.catalogue.revision, analyse)
    return JsonResponse(result)


@router.get("/map/matches", response_model=schemas.TrackIds)
def list_matching_ids(backend: SharedBackend, q: FilterText = "") -> Response:
    """List the ids of all the tracks that `/api/tracks` lists for `q`."""
    tracks = get_track_index(backend.catalogue).select_tracks(q)
    return JsonResponse({"ids": [track.id for track in tracks]})


@router.get(
    "/duplicates",
    response_model=schemas.DuplicateGroups,
    dependencies=[Depends(_check_total_duration)],
)
async def list_duplicates(backend: SharedBackend) -> Response:
    """List the groups of duplicates, each with the file to keep and the reason."""
    analyse = partial(
        analysis_tasks.find_duplicate_groups, backend.paths, backend.background_job_count
    )
    result = await backend.duplicates_cache.get_result(
        lambda: _hash_file_states(backend.catalogue), analyse
    )
    return JsonResponse(result)


def _hash_file_states(catalogue: Catalogue) -> int:
    """Hash the revision and each file's size and time, since duplicates are verified on files."""

    def get_state(path: str) -> tuple[int, ...]:
        try:
            stat = os.stat(path)
        except OSError:
            return ()
        return stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns

    tracks = get_track_index(catalogue).tracks
    return hash((catalogue.revision, *(get_state(track.track) for track in tracks)))
