"""Response types for the OpenAPI schema. `serialization` builds the responses themselves."""

from dataclasses import dataclass, field

from omnipulse.catalogue.records import Match, Track
from omnipulse.web.uploads import UploadLimit


def _describe_body(description: str) -> dict[str, object]:
    content = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
    return {"requestBody": {"required": True, "description": description, "content": content}}


AUDIO_BODY = _describe_body("An audio or video file.")
SEGMENTS_BODY = _describe_body("The `segments` text from `/api/segments`.")


@dataclass(frozen=True, kw_only=True)
class ListedTrack(Track):
    """A track, and whether its file is missing."""

    missing: bool = field()


@dataclass
class TrackPage:
    """One page of the `total` tracks that match a filter."""

    total: int
    tracks: list[ListedTrack]


@dataclass
class Identification:
    """The tracks that a clip comes from, best first, or the `reason` it cannot be used."""

    query: str
    matches: list[Match]
    reason: str | None
    warnings: list[str] = field(default_factory=list)


@dataclass
class Neighbour:
    """A track, and its distance from the query."""

    track: str
    distance: float
    title: str | None
    artist: str | None
    id: int


@dataclass
class Ranking:
    """The tracks that sound most like a query, nearest first."""

    query: str
    matches: list[Neighbour]
    warnings: list[str] = field(default_factory=list)


@dataclass
class RecordingSegments:
    """A recording's duration, its segments, and a PNG of its scalogram. Both are in Base64."""

    seconds: float
    segments: str
    scalogram: str


@dataclass
class Hit:
    """An interval of a recording in seconds, and its distance from the examples."""

    track: str
    start: float
    end: float
    distance: float


@dataclass
class Hits:
    """The intervals that sound most like the examples, nearest first."""

    hits: list[Hit]


@dataclass
class MapPoint:
    """A track, its group, and its coordinates."""

    track: str
    group: int
    is_medoid: bool
    x: float
    y: float
    title: str | None
    artist: str | None
    id: int


@dataclass
class Map:
    """Every track's point."""

    tracks: list[MapPoint]
    warnings: list[str]


@dataclass
class TrackIds:
    """The ids of the tracks that match a filter."""

    ids: list[int]


@dataclass(frozen=True, kw_only=True)
class GroupFile(ListedTrack):
    """A track, and whether its file has changed since it was added."""

    changed: bool


@dataclass(frozen=True, kw_only=True)
class GroupMember(GroupFile):
    """A duplicate. Its time t is ``offset + tempo * t`` in the file to keep."""

    kind: str
    verified: bool
    deletable: bool
    reason: str
    offset: float
    tempo: float


@dataclass
class DuplicateGroup:
    """The file to keep, the reason, and its duplicates."""

    keep: GroupFile
    reason: str
    members: list[GroupMember]


@dataclass
class DuplicateGroups:
    """The groups of duplicates."""

    groups: list[DuplicateGroup]
    warnings: list[str]


@dataclass
class Status:
    """The number of tracks, the upload limits, and a scalogram's seconds per pixel.

    `catalogue` identifies the catalogue, and `revision` changes whenever its tracks do.
    """

    tracks: int
    catalogue: str
    revision: str
    clip: UploadLimit
    recording: UploadLimit
    pixel_seconds: float


@dataclass
class ErrorBody:
    """The cause of a failed request."""

    error: str
