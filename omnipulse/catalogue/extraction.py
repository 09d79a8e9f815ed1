"""Extract the values that a catalogue stores from one file. This runs in worker processes."""

from dataclasses import dataclass, field

from omnipulse.audio.decoder import AudioDecoder, open_audio
from omnipulse.audio.input_file import select_stream
from omnipulse.catalogue.store import BlobTable, FileInfo, Tags, TrackFeatures, encode_embedding
from omnipulse.errors import capture_warnings
from omnipulse.recognition.binary_fingerprint import compute_binary_fingerprint, stream_scalogram
from omnipulse.settings import Settings
from omnipulse.similarity.collector import ExcerptCollector
from omnipulse.similarity.fingerprints import build_fingerprint, load_or_compute_fingerprint
lazy from omnipulse.similarity.segments import STORED_FRAMES_PER_SEGMENT, compute_segments

MAX_TAG_LENGTH = 1_000


@dataclass(frozen=True)
class ExtractionTask:
    """A file to read, with the hashes of stored audio that it probably contains."""

    file: FileInfo
    candidate_hashes: frozenset[bytes] = frozenset()

    @property
    def path(self) -> str:
        """The file's path, by which `map_parallel` reports an unexpected exception."""
        return self.file.path


@dataclass(frozen=True)
class ExtractionResult:
    """A file's tags and audio. `features` is None if `audio_hash` was a candidate hash."""

    tags: Tags
    audio_hash: bytes
    features: TrackFeatures | None = None
    is_damaged: bool = False
    blobs: dict[BlobTable, bytes] = field(default_factory=dict)  # those that not every track has


def extract_features(
    task: ExtractionTask,
    settings: Settings,
    staged_settings: Settings | None = None,
    with_segments: bool = False,
) -> ExtractionResult:
    """Read a file, and also compute its segments or its embedding under `staged_settings`."""
    source = select_stream(task.file.path, task.file.stream)
    result = _match_packets(source, task.candidate_hashes) or _decode_features(source, settings)
    with capture_warnings():  # These passes would repeat the warnings of the first.
        if staged_settings:
            embedding = load_or_compute_fingerprint(source, staged_settings).embedding
            result.blobs[BlobTable.STAGED_EMBEDDINGS] = encode_embedding(embedding)
        if with_segments:
            segments = compute_segments(source, frames_per_segment=STORED_FRAMES_PER_SEGMENT)
            result.blobs[BlobTable.SEGMENTS] = segments.to_bytes()
            result.blobs[BlobTable.SEGMENT_SUMMARIES] = segments.summarize()
    return result


def _match_packets(source: str, candidate_hashes: frozenset[bytes]) -> ExtractionResult | None:
    """Recognise a file that was only moved, copied or re-tagged, without decoding it."""
    if candidate_hashes:
        with open_audio(source) as decoder:
            if (audio_hash := decoder.compute_audio_hash()) in candidate_hashes:
                return ExtractionResult(_read_tags(decoder), audio_hash)
    return None


def _decode_features(source: str, settings: Settings) -> ExtractionResult:
    """Compute the binary fingerprint and the embedding in one decoding pass."""
    with open_audio(source) as decoder:
        collector = ExcerptCollector(decoder.iter_chunks(), settings)
        scalogram = stream_scalogram(collector.blocks, settings.sample_rate)
        binary_fingerprint = compute_binary_fingerprint(scalogram)
        fingerprint = build_fingerprint(collector, source)
        features = TrackFeatures(
            format=decoder.codec,
            duration=decoder.duration_s,
            bit_rate=round(8 * decoder.packet_byte_count / decoder.duration_s),
            silent=fingerprint.is_silent,
            binary_fingerprint=binary_fingerprint,
            embedding=fingerprint.embedding,
        )
        audio_hash = decoder.compute_audio_hash()
        return ExtractionResult(_read_tags(decoder), audio_hash, features, decoder.is_damaged)


def _read_tags(decoder: AudioDecoder) -> Tags:
    title, artist, album = (
        decoder.tags.get(key, "").strip()[:MAX_TAG_LENGTH] or None
        for key in ("title", "artist", "album")
    )
    return title, artist, album
