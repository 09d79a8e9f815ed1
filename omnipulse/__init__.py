"""Audio fingerprints from wavelet scattering, compared by sliced Wasserstein distance."""

lazy import omnipulse.plots as plots
lazy from omnipulse.audio.discovery import find_audio
lazy from omnipulse.audio.input_file import select_stream
lazy from omnipulse.audio.loading import load
lazy from omnipulse.catalogue.catalogue import Catalogue
lazy from omnipulse.catalogue.dask_cluster import Cluster
lazy from omnipulse.catalogue.duplicate_groups import DuplicateGroup, group_duplicates
lazy from omnipulse.catalogue.records import Duplicate, Match, Matches, Play, Track
lazy from omnipulse.errors import (
    AudioError,
    CatalogueError,
    InputError,
    OmniPulseError,
    OmniPulseWarning,
)
lazy from omnipulse.parallel import Batch
lazy from omnipulse.recognition.pairwise import Span, align
lazy from omnipulse.scattering.transform import Scattering
lazy from omnipulse.settings import Settings
lazy from omnipulse.similarity.classification import LabelledSound, SoundClassifier, label_sounds
lazy from omnipulse.similarity.clustering import GroupedSound, group_sounds
lazy from omnipulse.similarity.embeddings import Embeddings, embed_sounds
lazy from omnipulse.similarity.estimators import SoundEmbedder
lazy from omnipulse.similarity.experiments import experiment
lazy from omnipulse.similarity.fingerprints import Fingerprint, fingerprint
lazy from omnipulse.similarity.group_links import link_groups
lazy from omnipulse.similarity.ranking import DistanceMatrix, Neighbour, compare, matrix, rank
lazy from omnipulse.similarity.saving import save_fingerprints
lazy from omnipulse.similarity.segment_search import SegmentMatch, find_similar_segments
lazy from omnipulse.similarity.segments import Segments, compute_segments
lazy from omnipulse.similarity.set_distance import SetDistance, compare_sets
lazy from omnipulse.transport.cloud_index import CloudIndex
lazy from omnipulse.transport.gaussianity import Gaussianity, gaussianity
lazy from omnipulse.transport.point_cloud import PointCloud
lazy from omnipulse.transport.sliced_wasserstein import SlicedWasserstein

__all__ = [
    "AudioError",
    "Batch",
    "Catalogue",
    "CatalogueError",
    "CloudIndex",
    "Cluster",
    "DistanceMatrix",
    "Duplicate",
    "DuplicateGroup",
    "Embeddings",
    "Fingerprint",
    "Gaussianity",
    "GroupedSound",
    "InputError",
    "LabelledSound",
    "Match",
    "Matches",
    "Neighbour",
    "OmniPulseError",
    "OmniPulseWarning",
    "Play",
    "PointCloud",
    "Scattering",
    "SegmentMatch",
    "Segments",
    "SetDistance",
    "Settings",
    "SlicedWasserstein",
    "SoundClassifier",
    "SoundEmbedder",
    "Span",
    "Track",
    "align",
    "compare",
    "compare_sets",
    "compute_segments",
    "embed_sounds",
    "experiment",
    "find_audio",
    "find_similar_segments",
    "fingerprint",
    "gaussianity",
    "group_duplicates",
    "group_sounds",
    "label_sounds",
    "link_groups",
    "load",
    "matrix",
    "plots",
    "rank",
    "save_fingerprints",
    "select_stream",
]
