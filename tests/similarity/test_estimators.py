"""`SoundEmbedder` follows the scikit-learn API and preserves distances."""

import numpy as np
import pytest
from helpers import DATA
from scipy.spatial.distance import pdist, squareform
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import omnipulse as op

SMALL_SETTINGS = op.Settings(sample_rate=8_000, J=5, Q=2, T=16, slices=4, quantiles=2)
PATHS = sorted(DATA.glob("bd_*"))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_estimator_checks():
    reason = "columns are samples, and clips may have any number of them"
    exempt = dict.fromkeys(["check_n_features_in", "check_n_features_in_after_fitting"], reason)
    embedder = op.SoundEmbedder(SMALL_SETTINGS, sample_rate=8_000)
    results = check_estimator(embedder, expected_failed_checks=exempt, on_fail=None)
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}
    assert sum(r["status"] == "passed" for r in results) > 30


@pytest.mark.parametrize("p", [1, 2])
def test_row_distances_equal_clip_distances(p):
    settings = op.Settings(p=p)
    embedder = op.SoundEmbedder(settings)
    rows = embedder.fit_transform(PATHS)
    expected = op.matrix(PATHS, settings=settings).distances
    np.testing.assert_allclose(squareform(pdist(rows, "minkowski", p=p)), expected, rtol=1e-4)
    assert len(embedder.get_feature_names_out()) == rows.shape[1]


def test_all_input_types_give_equal_rows():
    embedder, names = (
        op.SoundEmbedder(SMALL_SETTINGS, sample_rate=8_000),
        np.array(list(map(str, PATHS))),
    )
    arrays = [op.load(path, rate=8_000) for path in PATHS]
    fingerprints = [op.fingerprint(path, settings=SMALL_SETTINGS) for path in PATHS]
    for clips in (names, names[:, None], arrays, np.array(arrays, object), fingerprints):
        np.testing.assert_allclose(embedder.transform(clips), embedder.transform(PATHS), atol=1e-5)


def test_pipeline_classifies_drums():
    patterns = {"cymbal": "drum_cymbal_*", "tom": "drum_tom_*", "kick": "bd_*"}
    paths, labels = zip(
        *[(path, label) for label in patterns for path in sorted(DATA.glob(patterns[label]))],
        strict=True,
    )
    model = make_pipeline(op.SoundEmbedder(), StandardScaler(), LogisticRegression())
    assert cross_val_score(model, list(paths), list(labels), cv=4).mean() > 0.8  # chance is 1/3


def test_unreadable_file_raises_instead_of_dropping_row(tmp_path):
    with pytest.raises(op.AudioError, match=r"missing\.wav"):
        op.SoundEmbedder().transform([PATHS[0], tmp_path / "missing.wav"])
    with pytest.raises(op.InputError, match="list of clips"):
        op.SoundEmbedder().transform(PATHS[0])


def test_grid_search_varies_the_settings():
    paths = [*PATHS[:2], *sorted(DATA.glob("drum_snare_*"))]
    model = make_pipeline(op.SoundEmbedder(op.Settings(seed=1), n_jobs=-2), KNeighborsClassifier(1))
    grid = {"soundembedder__settings__Q": [4], "soundembedder__settings__slices": [8, 16]}
    search = GridSearchCV(model, grid, cv=2, error_score="raise").fit(paths, [0, 0, 1, 1])
    slices = search.best_params_["soundembedder__settings__slices"]
    assert search.best_estimator_[0].settings == op.Settings(seed=1, Q=4, slices=slices)
    assert model.get_params()["soundembedder__settings__Q"] == 8
    with pytest.raises(ValueError, match="settings"):
        op.SoundEmbedder().set_params(settings__depth=1)
