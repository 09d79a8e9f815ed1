"""The worker tasks that analyse a whole catalogue."""

from omnipulse.catalogue.catalogue import open_cached_catalogue
from omnipulse.catalogue.duplicate_groups import group_duplicates
from omnipulse.catalogue.serialization import JsonObject, serialize_duplicate_group
from omnipulse.errors import capture_warnings
from omnipulse.web.backend import Paths
lazy from omnipulse.similarity.clustering import group_sounds


def compute_map(paths: Paths) -> JsonObject:
    """Return the lines of ``omnipulse group --json``, with each track's tags and id."""
    catalogue = open_cached_catalogue(paths)
    tags = {
        track.track: {"title": track.title, "artist": track.artist, "id": track.id}
        for track in catalogue.tracks()
    }
    with capture_warnings() as messages:
        sounds = group_sounds(catalogue) if tags else []
    points = [vars(sound) | tags[sound.track] for sound in sounds if sound.track in tags]
    return {"tracks": points, "warnings": messages}


def find_duplicate_groups(paths: Paths, jobs: int) -> JsonObject:
    """Return the groups that ``omnipulse dupes`` prints."""
    with capture_warnings() as messages:
        groups = group_duplicates(open_cached_catalogue(paths).duplicates(jobs=jobs))
    return {"groups": list(map(serialize_duplicate_group, groups)), "warnings": messages}
