"""The result types of a catalogue. Times are in seconds."""

import os
from dataclasses import InitVar, dataclass
from datetime import datetime
from typing import Any

from omnipulse.catalogue.volumes import is_on_other_volume
from omnipulse.recognition.pairwise import Span


@dataclass(frozen=True)
class Track:
    """One audio file in a catalogue.

    Attributes
    ----------
    id : int
        Never reused for other audio.
    track : str
        The file's absolute path.
    format, bit_rate
        The codec's name, and the mean bit rate in bits per second.
    stream : int or None
        The index of the file's audio stream that was added; None for its default stream.
    """

    id: int
    track: str
    duration: float
    title: str | None
    artist: str | None
    album: str | None
    format: str
    bit_rate: int
    stream: int | None = None
    _file: InitVar[Any] = None  # the stored `FileInfo`, which stays out of the fields

    def __post_init__(self, _file: Any) -> None:
        object.__setattr__(self, "_file", _file)

    @property
    def missing(self) -> bool:
        """Whether the file is inaccessible, or its path now leads to another volume's file."""
        file = vars(self)["_file"]
        return not os.path.isfile(self.track) or bool(file and is_on_other_volume(file))


@dataclass(frozen=True)
class Match:
    """A track that a clip comes from.

    Attributes
    ----------
    offset : float
        The track's time at the clip's start. It is negative if the clip began before the track.
    score : float
        From 0 to 1, where 0.5 is the match threshold.
    tempo, pitch : float
        Track seconds per clip second, and the semitones by which the clip is higher.
    query_start, query_end : float
        The part of the clip that supports the match.
    """

    track: str
    offset: float
    score: float
    tempo: float
    pitch: float
    title: str | None
    artist: str | None
    id: int
    query_start: float
    query_end: float


class Matches(list[Match]):
    """The tracks that a clip comes from, starting with the one that explains most of it.

    Attributes
    ----------
    reason : {"silent", "too short", "featureless"} or None
        Why an empty result says nothing about the catalogue. None means that the clip matched, or
        that it is not in the catalogue.
    """

    reason: str | None = None


@dataclass(frozen=True)
class Play:
    """One occurrence of a track in a recording. See `Match` for the score, tempo and pitch.

    Attributes
    ----------
    share : float
        The fraction of the track that was matched, from 0 to 1.
    start_time, end_time : datetime or None
        In UTC, for a live stream or a recording whose start is known.
    """

    query: str
    track: str
    query_start: float
    query_end: float
    track_start: float
    track_end: float
    score: float
    tempo: float
    pitch: float
    share: float
    title: str | None
    artist: str | None
    id: int
    start_time: datetime | None
    end_time: datetime | None


@dataclass(frozen=True)
class Duplicate:
    """Two tracks that share audio.

    Attributes
    ----------
    kind : {"same", "contains", "variant", "overlap"}
        B has nothing audible that A lacks, and is no shorter; all of B is in A, which has more;
        they are versions of one recording; or they share a part. "same" is always verified.
    keep : Track or None
        A, if it makes B redundant. None if each may have something that the other lacks.
    verified : bool
        Whether both files were read, and still hold the audio that was added.
    reason : str
        How B differs from A, or why the pair is not verified.
    changed : tuple of Track
        Those of the two whose files now hold other audio.
    """

    a: Track
    b: Track
    kind: str
    score: float
    spans: tuple[Span, ...]
    keep: Track | None = None
    verified: bool = False
    reason: str = ""
    changed: tuple[Track, ...] = ()
