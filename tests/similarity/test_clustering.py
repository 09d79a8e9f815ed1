"""`group_sounds` recovers known clusters, and `link_groups` changes no existing file."""

import numpy as np
import pytest
from helpers.embeddings import sample_clusters, wrap_embeddings
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import NearestNeighbors

import omnipulse as op
from omnipulse.similarity import clustering

pytestmark = pytest.mark.filterwarnings("error")


def group_vectors(vectors, **options):
    return op.group_sounds(wrap_embeddings(vectors), **options)


def list_groups(sounds):
    return [sound.group for sound in sounds]


@pytest.mark.parametrize("sizes", [(20, 20), (4, 4, 4), (60, 25, 12), (15,) * 12])
def test_automatic_count_recovers_clusters(sizes):
    vectors, labels = sample_clusters(sizes)
    assert list_groups(group_vectors(vectors)) == list(labels + 1)


def test_tight_elongated_clusters_are_not_split():
    vectors, labels = sample_clusters((30, 30), spread=0)
    vectors[:, 0] += np.tile(np.linspace(-1, 1, 30), 2)
    assert list_groups(group_vectors(vectors)) == list(labels + 1)


@pytest.mark.parametrize("count", [1, 2, 7, 17, 18])
def test_requested_count_is_exact_and_ordered_by_size(count):
    sizes = np.bincount(list_groups(group_vectors(sample_clusters((6, 6, 6))[0], groups=count)))[1:]
    assert len(sizes) == count
    assert list(sizes) == sorted(sizes, reverse=True)
    assert sizes.min() > 0


def test_medoid_minimises_total_distance():
    vectors = sample_clusters((30, 20), spread=0.6)[0]
    sounds = group_vectors(vectors, groups=3)
    members = [np.flatnonzero(np.equal(list_groups(sounds), group)) for group in (1, 2, 3)]
    expected = {rows[cdist(vectors[rows], vectors[rows]).sum(axis=1).argmin()] for rows in members}
    assert {row for row, sound in enumerate(sounds) if sound.is_medoid} == expected


def test_sounds_beyond_the_landmarks_join_their_cluster_on_the_map(monkeypatch):
    monkeypatch.setattr(clustering, "MAX_LANDMARKS", 100)
    monkeypatch.setattr(clustering, "BATCH_ROWS", 128)
    vectors, labels = sample_clusters((400, 300, 300, 200))
    sounds = group_vectors(vectors)
    assert adjusted_rand_score(labels, list_groups(sounds)) == 1
    coordinates = np.array([(sound.x, sound.y) for sound in sounds])
    assert np.abs(coordinates).max() == pytest.approx(1)
    neighbours = NearestNeighbors(n_neighbors=5).fit(coordinates).kneighbors()[1]
    assert (labels[neighbours] == labels[:, None]).all()


def test_result_ignores_input_order_scale_and_copies():
    vectors = sample_clusters((14, 12, 10), spread=1.0)[0]
    expected = group_vectors(vectors)
    assert group_vectors(vectors) == expected
    for variant in (
        group_vectors(vectors[::-1])[::-1],
        group_vectors(vectors / 64),
        group_vectors(np.concatenate([vectors, *[vectors[:1]] * 30]))[: len(vectors)],
    ):
        assert adjusted_rand_score(list_groups(expected), list_groups(variant)) == 1


@pytest.mark.parametrize("rows", [[0], [0, 1], [0, 1, 2], [0, 0, 0, 0, 0, 0, 0]])
def test_tiny_and_identical_sets_form_one_group(rows):
    sounds = group_vectors(sample_clusters((3,))[0][rows])
    assert set(list_groups(sounds)) == {1}
    assert sum(sound.is_medoid for sound in sounds) == 1
    assert all(abs(sound.x) <= 1 and abs(sound.y) <= 1 for sound in sounds)


def test_invalid_counts_name_the_cause():
    vectors = sample_clusters((2,))[0][[0, 1, 1]]
    with pytest.raises(op.InputError, match="3 groups from 2 distinct sounds"):
        group_vectors(vectors, groups=3)
    with pytest.raises(op.InputError, match="groups to be an integer from 1 to 500"):
        group_vectors(vectors, groups=0)
    with pytest.raises(op.InputError, match="no sounds to group"):
        op.group_sounds([])


@pytest.fixture
def sounds(tmp_path):
    """One group of three files, two of which have the same name."""
    paths = [tmp_path / "in" / name for name in ("a/kick.wav", "b/kick.wav", "b/kick (2).wav")]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(str(path))
    return [op.GroupedSound(str(path), 1, path is paths[0], 0, 0) for path in paths]


def test_links_reach_every_file_and_a_second_run_adds_none(sounds, tmp_path):
    directories = op.link_groups(sounds, tmp_path / "out")
    assert directories == op.link_groups(sounds, tmp_path / "out") == [tmp_path / "out/01-kick"]
    links = list(directories[0].iterdir())
    assert all(link.is_symlink() for link in links)
    assert sorted(link.read_text() for link in links) == sorted(sound.track for sound in sounds)


def test_links_leave_existing_directories_unchanged(sounds, tmp_path):
    existing = tmp_path / "out/01-kick/kick.wav"
    existing.parent.mkdir(parents=True)
    existing.write_text("original")
    assert op.link_groups(sounds, tmp_path / "out") == [tmp_path / "out/01-kick (2)"]
    assert op.link_groups(sounds[:2], tmp_path / "out") == [tmp_path / "out/01-kick (3)"]
    assert list(existing.parent.iterdir()) == [existing]
    with pytest.raises(op.OmniPulseError, match="cannot create links"):
        op.link_groups(sounds, existing)
    assert existing.read_text() == "original"


def test_missing_file_is_reported_and_not_linked(sounds, tmp_path):
    (tmp_path / "in/b/kick.wav").unlink()
    with pytest.warns(op.OmniPulseWarning, match="kick.wav: not linked"):
        (directory,) = op.link_groups(sounds, tmp_path / "out")
    assert len(list(directory.iterdir())) == 2
