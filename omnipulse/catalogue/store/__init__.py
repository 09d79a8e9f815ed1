"""The SQLite file of a catalogue. No other package contains SQL."""

from omnipulse.catalogue.store.queries import IndexedTrack, Store
from omnipulse.catalogue.store.rows import (
    FileInfo,
    StoredTrack,
    Tags,
    TrackFeatures,
    encode_embedding,
)
from omnipulse.catalogue.store.schema import BlobTable

__all__ = [
    "BlobTable",
    "FileInfo",
    "IndexedTrack",
    "Store",
    "StoredTrack",
    "Tags",
    "TrackFeatures",
    "encode_embedding",
]
