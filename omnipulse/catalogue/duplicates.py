"""List the pairs of tracks that share audio: collect candidates, check their files, verify them."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from hashlib import file_digest
from itertools import chain, combinations
from typing import NamedTuple

import xxhash
from scipy.cluster.hierarchy import DisjointSet

from omnipulse.audio.decoder import open_audio
from omnipulse.catalogue.duplicate_candidates import Candidate
from omnipulse.catalogue.duplicate_verification import (
    TrackPair,
    classify_identical,
    classify_unverified,
    verify_pair,
)
from omnipulse.catalogue.records import Duplicate, Track
from omnipulse.catalogue.store import StoredTrack
from omnipulse.errors import AudioError, capture_warnings, warn
from omnipulse.parallel import Batch, estimate_file_cost_s, map_parallel
from omnipulse.recognition.pairwise import Span
from omnipulse.verification.sources import SourceCache

OFFLINE, CHANGED, UNREADABLE = "offline", "changed since it was added", "unreadable"
PAIR_COST_S, PAIR_COST_PER_SECOND = 0.02, 0.01


class FileState(NamedTuple):
    """Why a file cannot be verified, or else a key that only files with equal audio share."""

    problem: str = ""
    content_key: object = None


def verify_candidates(
    stored_tracks: list[StoredTrack], candidates: Iterable[Candidate], options: Batch
) -> list[Duplicate]:
    """Verify `candidates`, and the tracks with equal audio hashes. The result is sorted by path."""
    stored_by_id = {stored.track.id: stored for stored in stored_tracks if not stored.silent}
    pair_set = PairSet([stored.track for stored in stored_by_id.values()])
    pairs = pair_set.add_candidates(chain(_pair_equal_hashes(stored_by_id.values()), candidates))
    track_ids = sorted({track.id for pair in pairs for track in (pair.a, pair.b)})
    states = _check_files([stored_by_id[track_id] for track_id in track_ids], options)

    duplicates = _verify_pairs(pairs, states, options)
    # The search can miss a pair among many copies, and only a verified pair permits a deletion.
    copies = _connect_tracks(duplicate for duplicate in duplicates if duplicate.kind == "same")
    id_pairs = chain.from_iterable(combinations(ids, 2) for ids in copies.subsets())
    remaining_pairs = pair_set.add_candidates(Candidate(*ids) for ids in id_pairs)
    duplicates += _verify_pairs(remaining_pairs, states, options)
    return sorted(duplicates, key=lambda duplicate: (duplicate.a.track, duplicate.b.track))


class PairSet:
    """Distinct pairs of distinct files. Of several links to one file, only one takes part."""

    def __init__(self, tracks: list[Track]) -> None:
        keys = {track.id: _inspect_file(track) for track in tracks}
        tracks = sorted(tracks, key=lambda track: keys[track.id][1])
        self._ranks = {track.id: rank for rank, track in enumerate(tracks)}
        first_links: dict[object, Track] = {}
        self._tracks = {t.id: first_links.setdefault(keys[t.id][0], t) for t in tracks}
        self._seen: set[tuple[int, int]] = set()

    def add_candidates(self, candidates: Iterable[Candidate]) -> list[TrackPair]:
        """Return the pairs that are new, each with its candidate of the highest coverage."""
        pairs = []
        for candidate in sorted(candidates, key=lambda candidate: -sum(candidate.coverages)):
            a, b = self._tracks.get(candidate.a_id), self._tracks.get(candidate.b_id)
            if a is None or b is None or a is b:
                continue
            if self._ranks[a.id] > self._ranks[b.id]:
                a, b, candidate = b, a, candidate.swap_tracks()
            if (a.id, b.id) not in self._seen:
                self._seen.add((a.id, b.id))
                pairs.append(TrackPair(a, b, candidate))
        return pairs


def _inspect_file(track: Track) -> tuple[object, tuple[object, ...]]:
    """Return the identity of a track's file, and a key that is lower for the file to keep."""
    try:
        status = os.stat(track.track)
    except OSError:
        return track.track, (True, track.track)
    # The device number is left out, because one network share can be mounted twice.
    identity = status.st_ino, status.st_size, status.st_ctime_ns
    preferences = os.path.islink(track.track), not track.title, status.st_mtime_ns
    return identity, (False, *preferences, len(track.track), track.track)


def _pair_equal_hashes(stored_tracks: Iterable[StoredTrack]) -> Iterator[Candidate]:
    tracks_by_hash = defaultdict(list)
    for stored in stored_tracks:
        tracks_by_hash[stored.audio_hash].append(stored.track)
    for tracks in tracks_by_hash.values():
        for a, b in combinations(tracks, 2):
            end_s = round(a.duration, 3)
            span = Span(0.0, end_s, 0.0, end_s, offset=0.0, tempo=1.0, pitch=0.0, score=1.0)
            yield Candidate(a.id, b.id, (span,), (1.0, 1.0))


def _connect_tracks(pairs: Iterable[TrackPair | Duplicate]) -> DisjointSet:
    """Return the connected components of the track ids in `pairs`."""
    components = DisjointSet()
    for pair in pairs:
        components.add(pair.a.id)
        components.add(pair.b.id)
        components.merge(pair.a.id, pair.b.id)
    return components


def _check_files(stored_tracks: list[StoredTrack], options: Batch) -> dict[Track, FileState]:
    results = map_parallel(
        _check_file,
        stored_tracks,
        estimate_cost=lambda stored: estimate_file_cost_s(stored.track.track),
        **options,
    )
    states = {stored.track: state for stored, state in results}
    for track, (problem, _) in states.items():
        if problem in (CHANGED, UNREADABLE):
            advice = "; `add --rebuild` updates it" if problem == CHANGED else ""
            warn(f"{track.track}: {problem}, so its pairs are not verified{advice}")
    return states


def _check_file(stored: StoredTrack) -> FileState:
    """Compare the audio hash, since an overwritten file can keep its size and modification time."""
    track = stored.track
    if track.missing:
        return FileState(OFFLINE)
    try:
        with capture_warnings(), open_audio(track.track, stream=track.stream) as decoder:
            if decoder.compute_audio_hash() != stored.audio_hash:
                return FileState(CHANGED)
        if decoder.stream_count == 1 and not (decoder.has_video or decoder.is_damaged):
            return FileState(content_key=(stored.audio_hash, track.duration))
        with open(track.track, "rb") as file:  # The audio hash covers only a part of this file.
            return FileState(content_key=file_digest(file, xxhash.xxh3_128).digest())
    except AudioError, OSError:
        return FileState(CHANGED if os.access(track.track, os.R_OK) else UNREADABLE)


def _verify_pairs(
    pairs: list[TrackPair], states: dict[Track, FileState], options: Batch
) -> list[Duplicate]:
    """Verify each distinct pair of contents once, and related pairs consecutively."""
    duplicates, equivalent_pairs = [], defaultdict(list)
    components = _connect_tracks(pairs)
    for pair in sorted(pairs, key=lambda pair: (components[pair.a.id], pair.a.id)):
        a_state, b_state = states[pair.a], states[pair.b]
        if problem := b_state.problem or a_state.problem:
            changed = tuple(t for t in (pair.a, pair.b) if states[t].problem == CHANGED)
            if duplicate := classify_unverified(pair, problem):
                duplicates.append(replace(duplicate, changed=changed))
        elif a_state == b_state:
            duplicates.append(classify_identical(pair))
        else:
            equivalent_pairs[a_state, b_state].append(pair)
    results = map_parallel(
        partial(verify_pair, SourceCache()),
        [
            max(group, key=lambda pair: sum(pair.candidate.coverages))
            for group in equivalent_pairs.values()
        ],
        estimate_cost=_estimate_cost_s,
        **options,
    )
    for verified, duplicate in results:
        if duplicate is None:
            continue
        for pair in equivalent_pairs[states[verified.a], states[verified.b]]:
            a, b = (pair.a, pair.b) if duplicate.a == verified.a else (pair.b, pair.a)
            duplicates.append(replace(duplicate, a=a, b=b, keep=duplicate.keep and a))
    return duplicates


def _estimate_cost_s(pair: TrackPair) -> float:
    return PAIR_COST_S + PAIR_COST_PER_SECOND * min(pair.a.duration, pair.b.duration)
