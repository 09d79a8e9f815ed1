"""Group sounds by spectral clustering, and lay them out on a 2-D map.

Clustering and t-SNE run on a bounded sample of landmarks. Every sound then takes its group and
coordinates from its nearest landmarks, so the time is linear in the number of sounds.
"""

import math
from dataclasses import dataclass
from typing import Unpack

import faiss
import numpy as np
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE, spectral_embedding
from sklearn.metrics import euclidean_distances, silhouette_score
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize
from sklearn.utils import gen_batches

from omnipulse.errors import InputError, check_integer
from omnipulse.parallel import Batch
from omnipulse.settings import Settings
from omnipulse.similarity.embeddings import EmbeddingSource, embed_sounds
from omnipulse.thread_limit import limit_threads

MAX_GROUPS = 500
MAX_AUTOMATIC_GROUPS = 50
MIN_MEAN_GROUP_SIZE = 3  # Bounds the automatic number of groups.
MAX_LANDMARKS = 2_000
MAX_COMPONENTS = 64
# Modularity has 1 and 2, with which it splits each of a few large clusters.
MODULARITY_RESOLUTION = 0.6
MODULARITY_EXPONENT = 1.5
GRAPH_REGULARIZATION = 1e-3  # Fraction of the edge weight that is spread over all pairs.
MIN_DISTANCE = 1e-4  # Between unit vectors; smaller ones are float32 rounding errors.
N_INTERPOLATION_NEIGHBOURS = 4
MAX_PERPLEXITY = 30
TSNE_EXAGGERATION = 2.0
TSNE_ANGLE = 0.8  # The Barnes-Hut trade-off: larger is faster and less exact.
N_TSNE_ITERATIONS = 320
MAX_MEDOID_CANDIDATES = 256
BATCH_ROWS = 4_096
SEED = 0


@dataclass(frozen=True)
class GroupedSound:
    """A sound's group and map position. Made by `group_sounds`.

    Attributes
    ----------
    track : str
    group : int
        Numbered from 1, largest group first.
    is_medoid : bool
        True for the one member of each group with the least total distance to the others.
    x, y : float
        Map coordinates from -1 to 1. Neighbours sound alike; long distances have no meaning.
    """

    track: str
    group: int
    is_medoid: bool
    x: float
    y: float


@limit_threads()
def group_sounds(
    sounds: EmbeddingSource,
    *,
    groups: int | None = None,
    settings: Settings | None = None,
    sample_rate: float | None = None,
    **options: Unpack[Batch],
) -> list[GroupedSound]:
    """Sort sounds into groups that sound alike. The result is deterministic, and in input order.

    Parameters
    ----------
    sounds : paths, directories, fingerprints, arrays, Embeddings or a Catalogue
    groups : int, optional
        The number of groups, up to 500. By default it is chosen from the sounds, up to 50.
    settings, sample_rate, **options
        As for `embed_sounds`.

    Examples
    --------
    >>> noises = np.random.default_rng(0).normal(size=(3, 8_000))
    >>> tones = np.sin(np.outer([0.1, 0.11], np.arange(8_000)))
    >>> [each.group for each in group_sounds([*noises, *tones], groups=2, sample_rate=8_000)]
    [1, 1, 1, 2, 2]
    """
    if groups is not None:
        check_integer("groups", groups, 1, MAX_GROUPS)
    embedded = embed_sounds(sounds, settings=settings, sample_rate=sample_rate, **options)
    if not embedded.tracks:
        raise InputError("no sounds to group: the input has no usable audio")
    labels, coordinates = cluster_embeddings(embedded.embeddings, groups)
    medoids = {
        find_medoid(embedded.embeddings, np.flatnonzero(labels == label))
        for label in range(labels.max() + 1)
    }
    return [
        GroupedSound(track, int(labels[row]) + 1, row in medoids, *coordinates[row].tolist())
        for row, track in enumerate(embedded.tracks)
    ]


@limit_threads()
def cluster_embeddings(
    embeddings: np.ndarray, n_clusters: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's cluster, from 0 by descending size, and its coordinates, shape (n, 2)."""
    rows = np.random.default_rng(SEED).permutation(len(embeddings))[:MAX_LANDMARKS]
    landmarks = np.unique(embeddings[rows], axis=0)  # Copies would be each other's only neighbours.
    if n_clusters is not None and n_clusters > len(landmarks):
        raise InputError(f"cannot make {n_clusters} groups from {len(landmarks)} distinct sounds")
    if len(landmarks) == 1:
        return np.zeros(len(embeddings), int), np.zeros((len(embeddings), 2))

    n_components = min(MAX_COMPONENTS, len(landmarks) - 1, landmarks.shape[1])
    pca = PCA(n_components, random_state=SEED).fit(landmarks)
    points, all_points = (normalize(pca.transform(each)) for each in (landmarks, embeddings))
    labels, coordinates = interpolate_landmarks(
        all_points, points, partition_points(points, n_clusters), compute_map(points)
    )
    _, first_rows, labels, sizes = np.unique_all(labels)
    size_ranks = np.argsort(np.lexsort((first_rows, -sizes)))
    return size_ranks[labels], coordinates


def partition_points(points: np.ndarray, n_clusters: int | None) -> np.ndarray:
    """Cluster distinct points spectrally (Ng, Jordan and Weiss, 2002), and return their labels."""
    if n_clusters == len(points):
        return np.arange(n_clusters)
    max_count = n_clusters or min(MAX_AUTOMATIC_GROUPS, len(points) // MIN_MEAN_GROUP_SIZE)
    if max_count <= 1:
        return np.zeros(len(points), int)
    graph = build_shared_neighbour_graph(points)
    connected = graph.toarray() + GRAPH_REGULARIZATION * graph.mean()
    eigenvectors = spectral_embedding(
        connected, n_components=max_count, drop_first=False, random_state=SEED
    )
    partitions = (
        KMeans(count, n_init=3, random_state=SEED).fit_predict(normalize(eigenvectors[:, :count]))
        for count in range(n_clusters or 2, max_count + 1)
    )
    distances = euclidean_distances(points)

    def score_partition(labels: np.ndarray) -> float:
        # Modularity ignores absolute distances, so alone it splits tight clusters. The silhouette
        # alone merges overlapping ones.
        silhouette = silhouette_score(distances, labels, metric="precomputed")
        return compute_modularity(graph, labels) + silhouette

    return max(partitions, key=score_partition)


def build_shared_neighbour_graph(points: np.ndarray) -> sparse.csr_array:
    """Connect nearest neighbours, weighting each edge by the neighbours that its ends share.

    A Gaussian with a local scale (Zelnik-Manor and Perona, 2004) discounts distant neighbours,
    which would otherwise merge clusters that are smaller than the neighbourhood.
    """
    n_neighbours = math.isqrt(len(points))
    distances, columns = NearestNeighbors(n_neighbors=n_neighbours).fit(points).kneighbors()
    scales = distances[:, : math.ceil(n_neighbours / 2)].mean(axis=1, keepdims=True) + MIN_DISTANCE
    weights = np.exp(-((distances / scales) ** 2))
    rows = np.indices(columns.shape)[0]
    neighbours = sparse.csr_array(
        (weights.ravel(), (rows.ravel(), columns.ravel())), (len(points),) * 2
    )
    neighbourhoods = neighbours + sparse.eye_array(len(points))
    return (neighbours + neighbours.T) * (neighbourhoods @ neighbourhoods.T)


def compute_modularity(graph: sparse.csr_array, labels: np.ndarray) -> float:
    """Return the fraction of edge weight inside clusters, minus a penalty on their volumes."""
    membership = np.eye(labels.max() + 1)[labels]
    fractions = membership.T @ (graph @ membership) / graph.sum()
    penalty = MODULARITY_RESOLUTION * np.sum(fractions.sum(axis=0) ** MODULARITY_EXPONENT)
    return float(fractions.trace() - penalty)


def compute_map(points: np.ndarray) -> np.ndarray:
    """Return t-SNE coordinates of two or more points, centred and scaled to the range -1 to 1."""
    tsne = TSNE(
        perplexity=min(MAX_PERPLEXITY, len(points) / 4),
        early_exaggeration=TSNE_EXAGGERATION,
        # This is the rule of learning_rate="auto" without its minimum, which scatters small sets.
        learning_rate=len(points) / TSNE_EXAGGERATION / 4,
        max_iter=N_TSNE_ITERATIONS,
        angle=TSNE_ANGLE,
        random_state=SEED,
    )
    padded = np.pad(points, ((0, 0), (0, 1)))  # t-SNE requires two columns; two points have one.
    coordinates = tsne.fit_transform(padded).astype(float)
    coordinates -= (coordinates.min(axis=0) + coordinates.max(axis=0)) / 2
    return coordinates / np.abs(coordinates).max()


def interpolate_landmarks(
    points: np.ndarray, landmarks: np.ndarray, labels: np.ndarray, coordinates: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Extend the landmarks' labels and coordinates to `points`, by inverse distance weighting."""
    n_neighbours = min(N_INTERPOLATION_NEIGHBOURS, len(landmarks))
    squared_distances, neighbours = faiss.knn(points, landmarks, n_neighbours)
    weights = 1 / squared_distances.astype(float).clip(MIN_DISTANCE**2)
    neighbour_labels = labels[neighbours]
    agreement = neighbour_labels[:, :, None] == neighbour_labels[:, None, :]
    winners = np.matvec(agreement, weights).argmax(axis=1)
    rows = np.arange(len(points))
    weights *= agreement[rows, winners]  # Other groups would pull a point into empty space.
    weights /= weights.sum(axis=1, keepdims=True)
    return neighbour_labels[rows, winners], np.vecmat(weights, coordinates[neighbours])


def find_medoid(embeddings: np.ndarray, members: np.ndarray) -> int:
    """Return the row in `members` with the least total distance to the others.

    Only the MAX_MEDOID_CANDIDATES members nearest to the centroid are considered.
    """
    batches = [members[batch] for batch in gen_batches(len(members), BATCH_ROWS)]
    centroid = sum(embeddings[rows].sum(axis=0) for rows in batches) / len(members)
    radii = np.concatenate(
        [np.linalg.norm(embeddings[rows] - centroid, axis=1) for rows in batches]
    )
    candidates = np.sort(members[np.argsort(radii, kind="stable")[:MAX_MEDOID_CANDIDATES]])
    totals = sum(
        euclidean_distances(embeddings[candidates], embeddings[rows]).sum(axis=1)
        for rows in batches
    )
    return int(candidates[np.argmin(totals)])
