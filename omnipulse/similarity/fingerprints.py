"""A clip's similarity fingerprint, and its file."""

import math
import os
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from omnipulse.atomic_write import write_atomically
from omnipulse.audio.decoder import get_clip_name
from omnipulse.audio.discovery import StrPath
from omnipulse.audio.loading import Clip, iter_clip_chunks
from omnipulse.audio.samples import Chunk
from omnipulse.errors import AudioError, InputError, check_number, check_type
from omnipulse.settings import Settings
from omnipulse.similarity.baselines import N_MFCC, compute_mfcc_statistics
from omnipulse.similarity.clouds import build_point_cloud, compute_embedding
from omnipulse.similarity.coefficients import Coefficients, compute_coefficients, get_scattering
from omnipulse.similarity.collector import ExcerptCollector
from omnipulse.similarity.high_band import N_HIGH_BANDS
from omnipulse.thread_limit import limit_threads
from omnipulse.transport.point_cloud import PointCloud

FORMAT_VERSION = 2  # It adds the arrays `high_band` and `weights`.
MAX_STORED_VALUE = 1e12  # above any coefficient of a sample that the decoder lets through


@dataclass(frozen=True, eq=False)
class Fingerprint:
    """The features of a clip that every metric is computed from. Made by `fingerprint`.

    Attributes
    ----------
    track : str
        The path of the audio.
    duration : float
        Its length in seconds.
    coefficients : Coefficients
        Its scattering frames: all of them up to 33 s, and excerpts beyond that.
    mfcc : ndarray of float32
        The descriptor of the ``mfcc`` baseline.
    """

    track: str
    duration: float
    coefficients: Coefficients
    mfcc: np.ndarray

    @property
    def settings(self) -> Settings:
        """The settings that the fingerprint was made with."""
        return self.coefficients.settings

    @property
    def is_silent(self) -> bool:
        """Whether the clip is silent or constant."""
        return not (self.coefficients.values.any() or self.coefficients.high_band.any())

    @cached_property
    @limit_threads()
    def cloud(self) -> PointCloud:
        """The point cloud that the settings name."""
        try:
            return build_point_cloud(self.coefficients)
        except InputError as error:
            raise AudioError(f"{self.track}: {error}") from error

    @cached_property
    @limit_threads()
    def embedding(self) -> np.ndarray:
        """The cloud's quantile embedding: see `SlicedWasserstein.embed`."""
        return compute_embedding(self.cloud, self.settings)

    def save(self, path: StrPath) -> None:
        """Write an ``.npz`` file, atomically."""
        with write_atomically(path, "fingerprint") as temporary, temporary.open("wb") as file:
            np.savez(
                file,
                format=FORMAT_VERSION,
                track=os.path.abspath(self.track) if os.path.exists(self.track) else self.track,
                duration=self.duration,
                settings=self.settings.to_json(),
                values=self.coefficients.values,
                times_s=self.coefficients.times_s,
                high_band=self.coefficients.high_band,
                weights=self.coefficients.weights,
                mfcc=self.mfcc,
            )

    @classmethod
    def load(cls, path: StrPath) -> Fingerprint:
        """Read a file that `save` wrote."""
        try:
            with open(path, "rb") as file, np.load(file, allow_pickle=False) as stored:
                # Nothing that `save` writes is compressed, and unpacking could fill the memory.
                if any(item.compress_type != zipfile.ZIP_STORED for item in stored.zip.filelist):
                    raise ValueError("the arrays are compressed")
                if (version := int(stored["format"])) > FORMAT_VERSION:
                    raise AudioError(f"{path}: format {version} needs a newer OmniPulse")
                track = os.fsdecode(stored["track"].item())
                duration = float(_read_array(stored, "duration", (), np.float64))
                mfcc = _read_array(stored, "mfcc", (2 * N_MFCC,), is_signed=True)
                return cls(track, duration, _read_coefficients(stored), mfcc)
        except AudioError:
            raise
        except Exception as error:  # zipfile and NumPy raise many exception types for corrupt data.
            unreadable = isinstance(error, FileNotFoundError | PermissionError | IsADirectoryError)
            cause = getattr(error, "strerror", None) if unreadable else None
            raise AudioError(f"{path}: {cause or 'not a fingerprint file, or damaged'}") from error


def fingerprint(
    clip: Clip,
    *,
    sample_rate: float | None = None,
    settings: Settings | None = None,
    start: float | None = None,
    end: float | None = None,
) -> Fingerprint:
    """Fingerprint a file or an array, in constant memory.

    Parameters
    ----------
    clip : path, binary file or ndarray
        Audio, as for `load`, or an ``.npz`` file that `Fingerprint.save` wrote.
    sample_rate : float, optional
        The sample rate of `clip`, when it is an array.
    settings : Settings, optional
    start, end : float, optional
        Use only the audio between these times, in seconds.

    Examples
    --------
    >>> tone = np.sin(2 * np.pi * 440 * np.arange(16_000) / 8_000)
    >>> fingerprint(tone, sample_rate=8_000, start=0.5).duration
    1.5
    """
    return load_or_compute_fingerprint(
        clip, settings, sample_rate=sample_rate, start=start, end=end, mfcc=True
    )


@limit_threads()
def load_or_compute_fingerprint(
    clip: Clip | Fingerprint,
    settings: Settings | None,
    *,
    sample_rate: float | None = None,
    start: float | None = None,
    end: float | None = None,
    mfcc: bool = False,
) -> Fingerprint:
    """Return, load or compute a fingerprint. ``mfcc=False`` avoids librosa's slow import."""
    if settings is not None:
        check_type("settings", settings, Settings)
    name = clip.track if isinstance(clip, Fingerprint) else get_clip_name(clip)
    has_interval = start is not None or end is not None
    if isinstance(clip, Fingerprint) or is_fingerprint_file(clip):
        if has_interval:
            raise InputError(f"{name}: start and end require audio, got a fingerprint")
        existing = clip if isinstance(clip, Fingerprint) else Fingerprint.load(name)
        try:
            (settings or existing.settings).require_same(existing.settings)
        except InputError as error:
            raise AudioError(f"{name}: {error}") from error
        return existing
    chunks = iter_clip_chunks(clip, sample_rate=sample_rate)
    if has_interval:
        chunks = _slice_chunks(chunks, name, start or 0, math.inf if end is None else end)
    return build_fingerprint(ExcerptCollector(chunks, settings or Settings()), name, mfcc=mfcc)


def build_fingerprint(
    collector: ExcerptCollector, track: str, *, mfcc: bool = False
) -> Fingerprint:
    """Consume the rest of the collector's stream, and compute the fingerprint of its excerpts."""
    excerpts, settings = collector.collect_excerpts(), collector.settings
    return Fingerprint(
        track,
        collector.duration_s,
        compute_coefficients(excerpts, settings),
        compute_mfcc_statistics(excerpts, settings.sample_rate)
        if mfcc
        else np.empty(0, np.float32),
    )


def _slice_chunks(
    chunks: Iterable[Chunk], name: str, start_s: float, end_s: float
) -> Iterator[Chunk]:
    """Yield the samples from `start_s` to `end_s`, and stop decoding after them."""
    check_number("start", start_s, 0)
    check_number("end", end_s, 0)
    if end_s <= start_s:
        raise InputError(f"expected start < end, got start={start_s:g} and end={end_s:g}")
    time_s, is_empty = 0.0, True
    for samples, rate in chunks:
        n_samples = samples.shape[1]
        first, stop = (round(min(max((t - time_s) * rate, 0), n_samples)) for t in (start_s, end_s))
        time_s += n_samples / rate
        if first < stop:
            is_empty = False
            yield samples[:, first:stop], rate
        if time_s >= end_s:
            break
    if is_empty:
        raise AudioError(f"{name}: no audio from start={start_s:g} s; it ends at {time_s:.2f} s")


def _read_coefficients(stored: Mapping[str, np.ndarray]) -> Coefficients:
    settings, n_frames = Settings.from_json(stored["settings"].item()), stored["times_s"].size
    times_s = _read_array(stored, "times_s", (n_frames,), np.float64, is_signed=True)
    values = _read_array(stored, "values", (len(get_scattering(settings).paths), n_frames))
    if settings.cloud == "learned":
        high_band = _read_array(stored, "high_band", (N_HIGH_BANDS, n_frames))
        weights = _read_array(stored, "weights", (n_frames,))
    else:  # These arrays are constant, and absent from format 1.
        high_band, weights = np.empty((N_HIGH_BANDS, 0), np.float32), np.ones(n_frames, np.float32)
    return Coefficients(values, times_s, settings, high_band, weights)


def _read_array(
    stored: Mapping[str, np.ndarray],
    name: str,
    shape: tuple[int, ...],
    dtype: type = np.float32,
    *,
    is_signed: bool = False,
) -> np.ndarray:
    """Read a stored array, and check its shape and value range."""
    array, minimum = stored[name], -MAX_STORED_VALUE if is_signed else 0
    if array.dtype.kind != "f" or array.shape != shape:
        raise ValueError(f"expected {name} of shape {shape}, got {array.dtype} {array.shape}")
    if not minimum <= float(array.min()) <= float(array.max()) <= MAX_STORED_VALUE:
        raise ValueError(f"{name} is out of range")
    return array.astype(dtype, copy=False)


def is_fingerprint_file(clip: object) -> bool:
    """Return whether `clip` is the path of a saved fingerprint."""
    return isinstance(clip, str | os.PathLike) and os.fspath(clip).lower().endswith(".npz")
