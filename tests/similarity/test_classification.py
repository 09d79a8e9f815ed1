"""`SoundClassifier` learns a metric, is calibrated, and rejects unknown classes."""

import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import DATA
from helpers.embeddings import DIM, SETTINGS, sample_clusters, wrap_embeddings
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import omnipulse as op
from omnipulse.similarity import metric_learning

KICKS, CYMBALS = sorted(DATA.glob("bd_*")), sorted(DATA.glob("drum_cymbal_*"))


def fit_vectors(vectors, labels):
    return op.SoundClassifier(SETTINGS).fit(vectors, labels)


def test_learned_metric_ignores_within_class_variation():
    rng = np.random.default_rng(0)
    vectors, labels = sample_clusters((40,) * 5, spread=0.1)
    vectors += 3 * rng.normal(size=(len(labels), 4)) @ rng.normal(size=(4, DIM))
    train, test = (vectors[::4], labels[::4]), (vectors[1::4], labels[1::4])
    assert KNeighborsClassifier(1).fit(*train).score(*test) < 0.6
    assert fit_vectors(*train).score(*test) > 0.95


def test_confidence_and_cross_validation_predict_the_accuracy():
    classifier = fit_vectors(*sample_clusters((50,) * 8, spread=2.3))
    vectors, labels = sample_clusters((300,) * 8, spread=2.3, seed=1)
    is_correct = classifier.predict(vectors) == labels
    assert 0.6 < is_correct.mean() < 0.85
    assert classifier.accuracy_ == pytest.approx(is_correct.mean(), abs=0.07)
    assert classifier.confusion_matrix_.sum(axis=1).tolist() == [50] * 8
    confidences = classifier.predict_confidence(vectors)
    for rows in np.array_split(np.argsort(confidences), 4):
        assert confidences[rows].mean() == pytest.approx(is_correct[rows].mean(), abs=0.12)
    np.testing.assert_allclose(classifier.predict_proba(vectors).sum(axis=1), 1)


@pytest.mark.parametrize("sizes", [(10, 10), (2, 2, 2), (60, 3, 10, 10)])
def test_unknown_classes_get_no_label(sizes):
    classifier = fit_vectors(*sample_clusters(sizes))
    vectors, labels = sample_clusters((20,) * 10, seed=1)
    results = pd.DataFrame(op.label_sounds(wrap_embeddings(vectors), classifier))
    is_known = labels < len(sizes)
    assert roc_auc_score(is_known, results.confidence) > 0.95
    assert (results.label == labels)[is_known].mean() > 0.9
    assert results.label[~is_known].isna().mean() > 0.8
    assert results.best_label.notna().all()
    assert (results.best_label != results.runner_up).all()


def test_many_examples_use_a_kernel_approximation(monkeypatch):
    vectors, labels = sample_clusters((50,) * 4, spread=1.5)
    queries = sample_clusters((50,) * 4, spread=1.5, seed=1)[0]
    expected = fit_vectors(vectors, labels).predict(queries)
    monkeypatch.setattr(metric_learning, "MAX_EXACT_EXAMPLES", 100)
    monkeypatch.setattr(metric_learning, "N_NYSTROEM_COMPONENTS", 80)
    assert fit_vectors(vectors, labels).score(queries, expected) > 0.9


def test_identical_examples_give_finite_confidence():
    classifier = fit_vectors(np.ones((4, DIM)), ["a", "a", "b", "b"])
    assert 0 < classifier.predict_confidence(np.ones((1, DIM)))[0] <= 0.5


def test_estimator_works_in_a_grid_search_a_pipeline_and_a_pickle():
    paths, labels = KICKS + CYMBALS, ["kick"] * 4 + ["cymbal"] * 4
    search = GridSearchCV(op.SoundClassifier(), {"settings__slices": [16, 32]}, cv=2)
    search.fit(paths, labels)
    assert search.best_score_ == 1
    assert search.best_estimator_.settings_.slices == search.best_params_["settings__slices"]
    pipeline = make_pipeline(op.SoundEmbedder(), op.SoundClassifier()).fit(paths, labels)
    queries = [DATA / "drum_heavy_kick.flac", DATA / "drum_splash_soft.flac"]
    for model in (pipeline, pickle.loads(pickle.dumps(search.best_estimator_))):
        assert model.predict(queries).tolist() == ["kick", "cymbal"]


def test_estimator_api_checks():
    settings = op.Settings(sample_rate=8_000, J=5, Q=2, T=16, slices=4, quantiles=2)
    results = check_estimator(
        op.SoundClassifier(settings, sample_rate=8_000), legacy=False, on_fail=None
    )
    failures = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    assert failures.keys() == {"check_n_features_in_after_fitting"}  # Clips have any length.


def test_settings_come_from_fingerprints_on_either_side():
    examples, query = {"kick": KICKS[:2], "cymbal": CYMBALS[:2]}, DATA / "bd_tek.flac"
    expected = op.label_sounds(query, examples, settings=SETTINGS)
    assert op.label_sounds(op.fingerprint(query, settings=SETTINGS), examples) == expected
    examples["kick"] = [op.fingerprint(path, settings=SETTINGS) for path in KICKS[:2]]
    assert op.label_sounds(query, examples) == expected
    with pytest.raises(op.InputError, match="different settings: slices="):
        op.label_sounds(op.fingerprint(query), examples)


def test_unusable_example_is_skipped_without_shifting_labels(tmp_path):
    errors, examples = [], {"kick": [tmp_path / "missing.wav", *KICKS], "cymbal": CYMBALS}
    classifier = op.SoundClassifier.from_examples(examples, on_error=errors.append)
    assert len(errors) == 1
    assert classifier.confusion_matrix_.sum(axis=1).tolist() == [4, 4]
    assert classifier.predict([KICKS[-1], CYMBALS[0]]).tolist() == ["kick", "cymbal"]


@pytest.mark.parametrize(
    ("examples", "message"),
    [
        ({"kick": KICKS}, "only one class, 'kick'"),
        ({"kick": KICKS, "cymbal": CYMBALS[:1]}, "too few examples.*'cymbal' has 1"),
        ({"kick": KICKS, "cymbal": ["missing.wav", "absent.wav"]}, "'cymbal' has 0"),
        (3, "expected examples to be a path"),
    ],
)
def test_invalid_examples_name_the_cause(examples, message):
    with pytest.raises(op.InputError, match=message):
        op.label_sounds(KICKS, examples, on_error=lambda _: None)
