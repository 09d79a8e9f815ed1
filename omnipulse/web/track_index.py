"""Filter and sort a catalogue's tracks, ignoring case, accents and Unicode normal form."""

import os
import re
import threading
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any, Literal

from omnipulse.catalogue.catalogue import Catalogue
from omnipulse.catalogue.records import Track

type SortField = Literal["path", "name", "artist", "duration", "id"]

APOSTROPHES = re.compile("['`\u00b4\u02bb\u02bc\u2018\u2019\u2032\uff07]")
# Letters whose stroke or ligature has no Unicode decomposition.
BASE_LETTERS = str.maketrans(
    {"\u0131": "i", "ø": "o", "ł": "l", "đ": "d", "ð": "d", "ħ": "h", "æ": "ae", "œ": "oe"}
)

_build_lock = threading.Lock()


def fold_text(text: str) -> str:
    """Remove the differences that the filter ignores.

    >>> fold_text("Beyonc\\u00e9"), fold_text("\\u0130STANBUL"), fold_text("L\\u2019Amour")
    ('beyonce', 'istanbul', 'lamour')
    """
    text = unicodedata.normalize("NFKD", APOSTROPHES.sub("", text)).casefold()
    if text.isascii():
        return text
    return "".join(char for char in text if not unicodedata.combining(char)).translate(BASE_LETTERS)


def _make_natural_key(text: str) -> str:
    """Order "kick 2" before "kick 10"."""
    return re.sub(r"[0-9]+", lambda match: match[0].zfill(20), fold_text(text))


SORT_KEYS: frozendict[str, Callable[[Track], Any]] = frozendict(
    path=lambda track: track.track,
    name=lambda track: _make_natural_key(track.title or os.path.basename(track.track)),
    artist=lambda track: (not track.artist, _make_natural_key(track.artist or "")),
    duration=lambda track: track.duration,
    id=lambda track: track.id,
)


class TrackIndex:
    """The searchable text of each track: its tags, and its path below the shared directory."""

    def __init__(self, tracks: list[Track]) -> None:
        self.tracks = tracks
        self._shared_directory = ""
        with suppress(ValueError):  # There are no tracks, or they are on several Windows drives.
            directories = {os.path.dirname(track.track) for track in tracks}
            self._shared_directory = os.path.join(os.path.commonpath(directories), "")
        self._texts = {track.id: self._build_text(track) for track in tracks}
        self._sorted_tracks: dict[SortField, list[Track]] = {}

    def select_tracks(self, query: str, sort: SortField = "path") -> list[Track]:
        """List the tracks whose text contains every word of `query`, which may be a full path."""
        if sort not in self._sorted_tracks:
            self._sorted_tracks[sort] = sorted(self.tracks, key=SORT_KEYS[sort])
        tracks = self._sorted_tracks[sort]
        for word in set(fold_text(query.removeprefix(self._shared_directory) or query).split()):
            tracks = [track for track in tracks if word in self._texts[track.id]]
        return tracks

    def _build_text(self, track: Track) -> str:
        path = track.track.removeprefix(self._shared_directory)
        return fold_text(" ".join(filter(None, (track.title, track.artist, track.album, path))))


def get_track_index(catalogue: Catalogue) -> TrackIndex:
    """Return the index of the catalogue's current revision."""
    with _build_lock:  # Concurrent requests wait for one build.
        return _build_index(catalogue, catalogue.revision)


@lru_cache(maxsize=1)
def _build_index(catalogue: Catalogue, revision: str) -> TrackIndex:
    return TrackIndex(catalogue.tracks())
