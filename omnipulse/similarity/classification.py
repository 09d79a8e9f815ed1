"""Label sounds from labelled examples."""

import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self, Unpack

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import confusion_matrix
from sklearn.utils import Tags, check_array
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from omnipulse.audio.discovery import StrPath
from omnipulse.errors import InputError, check_number, check_path
from omnipulse.parallel import Batch
from omnipulse.settings import Settings
from omnipulse.similarity.clouds import get_embedding_width
from omnipulse.similarity.embeddings import (
    Embeddings,
    EmbeddingSource,
    compute_embeddings,
    embed_sounds,
    expand_source,
    infer_shared_settings,
)
from omnipulse.similarity.estimators import SoundEmbedder, SoundParametersMixin
from omnipulse.similarity.labelled_examples import read_examples
from omnipulse.similarity.metric_learning import Calibration, ClassScorer, cross_validate_scores
from omnipulse.similarity.sounds import Sound, Sounds, expand_sounds, infer_settings
from omnipulse.thread_limit import limit_threads

type Examples = StrPath | Mapping[str, Sounds]

MIN_EXAMPLES_PER_CLASS = 2  # Calibration holds one out.
MAX_CLASSES = 1_000
MAX_LISTED_CHARACTERS = 300


@dataclass(frozen=True)
class LabelledSound:
    """A sound's predicted label. Made by `label_sounds`.

    Attributes
    ----------
    track : str
    label : str or None
        `best_label`, or None if `confidence` is below `min_confidence`.
    best_label, runner_up : str
        The two most probable classes.
    confidence : float
        The calibrated probability that `best_label` is correct. It is low for a sound between two
        classes, and for a sound unlike any example.
    """

    track: str
    label: str | None
    best_label: str
    confidence: float
    runner_up: str


class SoundClassifier(SoundParametersMixin, ClassifierMixin, BaseEstimator):
    """A scikit-learn classifier of clips, which learns a metric from its examples.

    `X` is a sequence of paths, fingerprints or arrays, as for `SoundEmbedder`. It can also be the
    output of `SoundEmbedder` or `embed_sounds`, which saves embedding the clips for every fit.

    Parameters
    ----------
    settings, sample_rate, n_jobs
        As for `SoundEmbedder`.

    Attributes
    ----------
    classes_ : ndarray, shape (n_classes,)
    confusion_matrix_ : ndarray of int, shape (n_classes, n_classes)
        Counts from five-fold cross-validation on the examples: true class by predicted class.
    accuracy_ : float
        The accuracy of that cross-validation.
    settings_ : Settings
        `settings`, or else those of the fingerprints or embeddings in `X`.

    Examples
    --------
    >>> noises = np.random.default_rng(0).normal(size=(4, 8_000))
    >>> tones = np.sin(np.outer([0.1, 0.12, 0.14, 0.13], np.arange(8_000)))
    >>> classifier = SoundClassifier(sample_rate=8_000)
    >>> classifier = classifier.fit([*noises[:3], *tones[:3]], 3 * ["noise"] + 3 * ["tone"])
    >>> classifier.predict([tones[3], noises[3]]).tolist()
    ['tone', 'noise']
    """

    @classmethod
    def from_examples(
        cls,
        examples: Examples,
        *,
        settings: Settings | None = None,
        sample_rate: float | None = None,
        **options: Unpack[Batch],
    ) -> Self:
        """Fit to `examples`, as `label_sounds` takes them. An unusable file is skipped."""
        sounds_by_label = expand_examples(examples)
        sounds = [*each for each in sounds_by_label.values()]
        labels = np.array([label for label, each in sounds_by_label.items() for _ in each])
        settings = settings or infer_settings(sounds)
        embedded = compute_embeddings(sounds, settings, sample_rate, **options)
        usable_labels = labels[embedded.indices]
        _check_class_sizes({label: np.sum(usable_labels == label) for label in sounds_by_label})
        return cls(settings, sample_rate=sample_rate).fit(embedded, usable_labels)

    @limit_threads()
    def fit(self, X: Any, y: Any) -> Self:
        """Learn from two or more classes, each with two or more examples."""
        check_classification_targets(y := column_or_1d(y, warn=True))
        _, _, labels, sizes = classes = np.unique_all(y)
        _check_class_sizes(dict(zip(classes.values.tolist(), sizes, strict=True)))
        self.settings_ = self.settings or infer_shared_settings(X)
        embeddings = self._embed_clips(X)
        if len(embeddings) != len(y):
            raise InputError(f"expected one label per clip, got {len(y)} for {len(embeddings)}")
        scores = cross_validate_scores(embeddings, labels)
        self.classes_ = classes.values
        self.confusion_matrix_ = confusion_matrix(labels, scores.argmax(axis=1))
        self.accuracy_ = float(self.confusion_matrix_.trace() / len(y))
        self.calibration_ = Calibration.from_scores(scores, labels)
        self.scorer_ = ClassScorer(embeddings, labels)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return the most probable class of each clip, even if it is unlike every example."""
        indices = self.predict_proba(X).argmax(axis=1)
        return self.classes_[indices]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each class's probability, given that the clip belongs to one of `classes_`."""
        return softmax(self.predict_open_set_log_proba(X), axis=1)

    def predict_confidence(self, X: Any) -> np.ndarray:
        """Return the probability that `predict` is correct, allowing for unknown classes."""
        return np.exp(self.predict_open_set_log_proba(X).max(axis=1))

    @limit_threads()
    def predict_open_set_log_proba(self, X: Any) -> np.ndarray:
        """Return each class's log probability. What a row lacks to 1 is that of no known class."""
        check_is_fitted(self, "scorer_")
        scores = self.scorer_.compute_scores(self._embed_clips(X))
        return self.calibration_.compute_log_probabilities(scores)

    def _embed_clips(self, X: Any) -> np.ndarray:
        if isinstance(X, Embeddings):
            return embed_sounds(X, settings=self.settings_).embeddings
        # Waveforms require a sample rate, so a table of this width without one is embeddings.
        row_shape = getattr(X, "shape", ())[1:]
        if self.sample_rate is None and row_shape == (get_embedding_width(self.settings_),):
            return check_array(X, dtype=np.float32)
        embedder = SoundEmbedder(self.settings_, sample_rate=self.sample_rate, n_jobs=self.n_jobs)
        return np.asarray(embedder.transform(X))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        return tags


@limit_threads()
def label_sounds(
    sounds: EmbeddingSource,
    examples: Examples | SoundClassifier,
    *,
    min_confidence: float = 0.5,
    settings: Settings | None = None,
    sample_rate: float | None = None,
    **options: Unpack[Batch],
) -> list[LabelledSound]:
    """Predict a label for each of `sounds`, in input order.

    Parameters
    ----------
    sounds : paths, directories, fingerprints, arrays, Embeddings or a Catalogue
    examples : path, mapping or SoundClassifier
        A directory with one subdirectory per label, a CSV file of file names and labels, a mapping
        from each label to its sounds, or a fitted classifier.
    min_confidence : float
        Below this confidence, `label` is None.
    settings, sample_rate, **options
        As for `embed_sounds`.

    Examples
    --------
    >>> noises = np.random.default_rng(0).normal(size=(4, 8_000))
    >>> tones = np.sin(np.outer([0.1, 0.12, 0.14], np.arange(8_000)))
    >>> examples = {"noise": noises[:3], "tone": tones}
    >>> label_sounds([noises[3]], examples, sample_rate=8_000)[0].best_label
    'noise'
    """
    check_number("min_confidence", min_confidence, 0, 1)
    sounds = expand_source(sounds)
    if isinstance(examples, SoundClassifier):
        classifier = examples
        check_is_fitted(classifier, "scorer_")
    else:
        classifier = fit_classifier_for(sounds, examples, settings, sample_rate, **options)
    settings = settings or classifier.settings_
    embedded = embed_sounds(sounds, settings=settings, sample_rate=sample_rate, **options)
    if not embedded.tracks:
        raise InputError("no sounds to label: the input has no usable audio")
    log_probabilities = classifier.predict_open_set_log_proba(embedded)
    top_two = classifier.classes_[np.argsort(-log_probabilities, axis=1, kind="stable")[:, :2]]
    confidences = np.exp(log_probabilities.max(axis=1))
    return [
        LabelledSound(track, best if p >= min_confidence else None, best, p, runner_up)
        for track, p, (best, runner_up) in zip(
            embedded.tracks, confidences.tolist(), top_two.tolist(), strict=True
        )
    ]


def fit_classifier_for(
    sounds: EmbeddingSource,
    examples: Examples,
    settings: Settings | None,
    sample_rate: float | None = None,
    **options: Unpack[Batch],
) -> SoundClassifier:
    """Fit to `examples`, with the settings of any fingerprints there or in expanded `sounds`."""
    sounds_by_label = expand_examples(examples)
    settings = settings or infer_shared_settings(*sounds_by_label.values(), sounds)
    return SoundClassifier.from_examples(
        sounds_by_label, settings=settings, sample_rate=sample_rate, **options
    )


def expand_examples(examples: Examples) -> dict[str, list[Sound]]:
    """List the sounds of each label, and check their number before any is decoded."""
    if not isinstance(examples, Mapping):
        examples = read_examples(check_path("examples", examples))
    sounds_by_label = {label: expand_sounds(sounds) for label, sounds in examples.items()}
    _check_class_sizes({label: len(sounds) for label, sounds in sounds_by_label.items()})
    return sounds_by_label


def _check_class_sizes(sizes: Mapping[Any, Any]) -> None:
    if not 2 <= len(sizes) <= MAX_CLASSES:
        actual = f"only one class, {next(iter(sizes))!r}" if len(sizes) == 1 else len(sizes)
        raise InputError(f"expected examples of 2 to {MAX_CLASSES} classes, got {actual}")
    too_small = [f"{label!r} has {n}" for label, n in sizes.items() if n < MIN_EXAMPLES_PER_CLASS]
    if too_small:
        listed = textwrap.shorten(", ".join(too_small), MAX_LISTED_CHARACTERS, placeholder=" ...")
        raise InputError(
            f"too few examples: each class needs {MIN_EXAMPLES_PER_CLASS} usable ones, but {listed}"
        )
