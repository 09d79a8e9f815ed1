"""Results as JSON objects, shared by the command line and the HTTP API."""

from collections.abc import Iterable
from dataclasses import asdict, fields
from datetime import datetime
from typing import Any

from omnipulse.catalogue.duplicate_groups import DuplicateGroup
from omnipulse.catalogue.records import Duplicate, Matches, Play, Track

type JsonObject = dict[str, Any]


def serialize_track(track: Track) -> JsonObject:
    """Serialise a track, including whether its file is missing."""
    return {field.name: getattr(track, field.name) for field in fields(track)} | {
        "missing": track.missing
    }


def serialize_matches(query: str, matches: Matches) -> JsonObject:
    """Serialise the identification result of one clip."""
    return {"query": query, "matches": [vars(match) for match in matches], "reason": matches.reason}


def serialize_neighbours(query: str, neighbours: Iterable[tuple[Track, float]]) -> JsonObject:
    """Serialise the nearest tracks to a clip, each paired with its distance."""
    matches = [
        {"track": t.track, "distance": distance, "title": t.title, "artist": t.artist, "id": t.id}
        for t, distance in neighbours
    ]
    return {"query": query, "matches": matches}


def serialize_play(play: Play) -> JsonObject:
    """Serialise a play, with its timestamps in ISO 8601."""
    return vars(play) | {
        "start_time": _format_timestamp(play.start_time),
        "end_time": _format_timestamp(play.end_time),
    }


def serialize_duplicate(pair: Duplicate) -> JsonObject:
    """Serialise a duplicate pair, with the metadata of both files."""
    return {
        "a": pair.a.track,
        "b": pair.b.track,
        "kind": pair.kind,
        "keep": pair.keep and pair.keep.track,
        "verified": pair.verified,
        "reason": pair.reason,
        "score": pair.score,
        "spans": [asdict(span) for span in pair.spans],
        "a_file": _serialize_paired_track(pair.a, pair),
        "b_file": _serialize_paired_track(pair.b, pair),
    }


def serialize_duplicate_group(group: DuplicateGroup) -> JsonObject:
    """Serialise a group. A member's time t is ``offset + tempo * t`` in the track to keep."""
    members = [
        _serialize_paired_track(pair.b, pair)
        | {"kind": pair.kind, "verified": pair.verified, "reason": pair.reason}
        | {"deletable": pair.kind == "same"}
        | {"offset": pair.spans[0].offset, "tempo": pair.spans[0].tempo}
        for pair in group.pairs
    ]
    keep = _serialize_paired_track(group.keep, group.pairs[0])
    return {"keep": keep, "reason": group.reason, "members": members}


def _serialize_paired_track(track: Track, pair: Duplicate) -> JsonObject:
    return serialize_track(track) | {"changed": track in pair.changed}


def _format_timestamp(timestamp: datetime | None) -> str | None:
    if timestamp is None:
        return None
    return timestamp.isoformat(timespec="milliseconds").replace("+00:00", "Z")
