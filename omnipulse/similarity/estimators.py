"""The embedding as a scikit-learn transformer."""

import os
from dataclasses import asdict, fields
from numbers import Number
from typing import Any, NoReturn, Self

import numpy as np
from joblib import effective_n_jobs
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags, check_array

from omnipulse.errors import AudioError, InputError, check_choice
from omnipulse.settings import Settings
from omnipulse.similarity.embeddings import compute_embeddings, get_feature_names
from omnipulse.similarity.sounds import Sound

SETTINGS_PREFIX = "settings__"


class SoundParametersMixin:
    """The parameters of an estimator of clips, including fields such as ``settings__Q``."""

    def __init__(
        self,
        settings: Settings | None = None,
        *,
        sample_rate: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.settings = settings
        self.sample_rate = sample_rate
        self.n_jobs = n_jobs

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the estimator's parameters and, if `deep`, the fields of its settings."""
        parameters = super().get_params(deep)  # type: ignore[misc]
        if deep and isinstance(self.settings, Settings | None):
            values = asdict(self.settings or Settings())
            parameters |= {SETTINGS_PREFIX + name: value for name, value in values.items()}
        return parameters

    def set_params(self, **parameters: Any) -> Self:
        """Set parameters. `Settings` is immutable, so a change of a field replaces it."""
        keys = [key for key in parameters if key.startswith(SETTINGS_PREFIX)]
        changes = {key.removeprefix(SETTINGS_PREFIX): parameters.pop(key) for key in keys}
        for name in changes:
            check_choice("a field of settings", name, [field.name for field in fields(Settings)])
        super().set_params(**parameters)  # type: ignore[misc]
        if changes and isinstance(self.settings, Settings | None):
            self.settings = (self.settings or Settings()).with_changes(**changes)
        return self


class SoundEmbedder(SoundParametersMixin, TransformerMixin, BaseEstimator):
    """Transform clips to the vectors of `embed_sounds`.

    The Euclidean distance between two rows (Manhattan, if the settings have ``p=1``) is what
    `compare` returns for their clips. The transformer is stateless, so `fit` is optional.

    Parameters
    ----------
    settings : Settings, optional
        A grid search can vary each field, as ``settings__cloud``, ``settings__Q`` and so on.
    sample_rate : float, optional
        The sample rate of any arrays.
    n_jobs : int, optional
        Worker processes. As in scikit-learn, None means one, -1 all cores and -2 all but one.

    Examples
    --------
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> from sklearn.pipeline import make_pipeline
    >>> noise = np.random.default_rng(0).normal(size=(2, 4_000))
    >>> tone = np.sin(np.outer([0.1, 0.11], np.arange(4_000)))
    >>> model = make_pipeline(SoundEmbedder(sample_rate=8_000), KNeighborsClassifier(1))
    >>> model.fit([noise[0], tone[0]], ["noise", "tone"]).predict([tone[1], noise[1]]).tolist()
    ['tone', 'noise']
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        """Validate `X`, and do nothing else."""
        _list_clips(X)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Embed each clip. An unusable clip raises `AudioError`, since rows must match labels.

        Parameters
        ----------
        X : sequence of paths, fingerprints or arrays; or array_like, shape (n_clips, n_samples)
            Clips may differ in length.

        Returns
        -------
        ndarray of float32, shape (n_clips, n_features)
        """
        settings, jobs = self.settings or Settings(), effective_n_jobs(self.n_jobs)
        return compute_embeddings(
            _list_clips(X), settings, self.sample_rate, jobs=jobs, on_error=_raise_error
        ).embeddings

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the columns ``sw0``, ``sw1`` and so on."""
        return np.array(get_feature_names(self.settings or Settings()), object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


def _list_clips(X: Any) -> list[Sound]:
    """List the clips: the rows of a numeric table, or the entries of a column of paths."""
    if isinstance(X, str | os.PathLike):
        raise InputError(f"expected a list of clips, got the single path {X!r}")
    table = X if isinstance(X, list | tuple) else np.asarray(X)
    if isinstance(table, np.ndarray):
        is_column = table.shape[1:] in ((), (1,)) and table.ndim and table.dtype.kind in "OU"
        table = table.ravel().tolist() if is_column else []
    if table and not any(isinstance(clip, Number) for clip in table):
        return list(table)
    return list(check_array(X, allow_nd=True))


def _raise_error(error: AudioError) -> NoReturn:
    raise error
