"""Convert any clip (a path, a binary file or an array) to blocks of samples."""

import os
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from omnipulse.audio.base_decoder import CHUNK_SAMPLES
from omnipulse.audio.decoder import open_audio
from omnipulse.audio.input_file import StrPath, select_stream
from omnipulse.audio.resampling import convert_to_mono
from omnipulse.audio.samples import MAX_SAMPLE_MAGNITUDE, SAMPLE_RATES_HZ, Chunk, convert_to_float
from omnipulse.errors import InputError, check_integer, check_number

MAX_CHANNELS = 64
MAX_PEAK_TO_MEDIAN_RATIO = 1e8  # 160 dB, which exceeds the dynamic range of 24-bit audio

Clip = StrPath | BinaryIO | np.ndarray


def iter_clip_chunks(clip: Clip, *, sample_rate: float | None = None) -> Iterator[Chunk]:
    """Yield every channel of a clip at its native rate. An array requires `sample_rate`."""
    if isinstance(clip, str | os.PathLike) or hasattr(clip, "read"):
        with open_audio(clip) as decoder:  # type: ignore[arg-type]
            yield from decoder.iter_chunks()
        return
    channels = _convert_to_channels(clip)
    is_float = channels.dtype.kind == "f"
    channels = _scale_huge_floats(channels) if is_float else _narrow_integers(channels)
    check_number("the array's sample_rate", sample_rate, SAMPLE_RATES_HZ[0], SAMPLE_RATES_HZ[-1])
    assert sample_rate is not None
    for start in range(0, channels.shape[1], CHUNK_SAMPLES):
        yield convert_to_float(channels[:, start : start + CHUNK_SAMPLES]), round(sample_rate)


def decode_clip(clip: Clip, *, rate: int, sample_rate: float | None = None) -> Iterator[np.ndarray]:
    """Yield a clip as blocks of mono float32 at `rate`. An array requires `sample_rate`."""
    return convert_to_mono(iter_clip_chunks(clip, sample_rate=sample_rate), rate)


def load(
    clip: Clip, *, rate: int, sample_rate: float | None = None, stream: int | None = None
) -> np.ndarray:
    """Decode a whole clip to mono.

    Parameters
    ----------
    clip : path, binary file or ndarray
        Any common audio or video file, or samples as soundfile or librosa returns them: shape
        (n,), (n, n_channels) or (n_channels, n), as floats or integers. The full scale of wide
        integers is the narrowest of 16, 32 and 64 bits that holds them.
    rate : int
        The sample rate of the result, in hertz.
    sample_rate : float, optional
        The sample rate of `clip`, when it is an array.
    stream : int, optional
        The index of the audio stream, counted from 0. By default, the file's default stream.

    Returns
    -------
    ndarray of float32, shape (n_samples,)

    Examples
    --------
    >>> load(np.zeros((44_100, 2)), sample_rate=44_100, rate=8_000).shape
    (8000,)
    """
    check_integer("rate", rate, SAMPLE_RATES_HZ[0], SAMPLE_RATES_HZ[-1])
    clip = select_stream(clip, stream)  # type: ignore[arg-type]
    return np.concatenate(list(decode_clip(clip, rate=rate, sample_rate=sample_rate)))


def _convert_to_channels(clip: object) -> np.ndarray:
    """Return an array of shape (n_channels, n_samples). The shorter axis is the channel axis."""
    if not (isinstance(clip, list | tuple) or hasattr(clip, "__array__")):
        raise InputError(f"expected a path, a binary file or an array, got {type(clip).__name__}")
    try:
        samples = np.asarray(clip)
    except ValueError as error:
        raise InputError("expected samples in channels of equal length") from error
    channels = np.atleast_2d(samples)
    if channels.shape[0] > channels.shape[1]:
        channels = channels.T
    is_valid = samples.ndim in (1, 2) and samples.size and samples.dtype.kind in "fiu"
    if not is_valid or len(channels) > MAX_CHANNELS:
        raise InputError(
            f"expected real samples in 1 to {MAX_CHANNELS} channels, "
            f"got {samples.dtype} of shape {samples.shape}"
        )
    return channels


def _scale_huge_floats(samples: np.ndarray) -> np.ndarray:
    """Scale the peak to 1 if it would be discarded as corrupt, and yet is not an outlier."""
    if max(-float(samples.min()), float(samples.max())) <= MAX_SAMPLE_MAGNITUDE:
        return samples
    magnitudes = np.abs(samples[np.isfinite(samples) & (samples != 0)])
    peak = float(magnitudes.max(initial=0))
    if MAX_SAMPLE_MAGNITUDE < peak < MAX_PEAK_TO_MEDIAN_RATIO * float(np.median(magnitudes)):
        return samples / peak
    return samples


def _narrow_integers(samples: np.ndarray) -> np.ndarray:
    """Cast integers to 16 or 32 bits if they fit, because that is then their full scale.

    ``astype(int)`` and ``tolist()`` widen 16-bit samples to 64 bits without scaling them.
    """
    if samples.itemsize > 2:
        minimum, maximum = samples.min(), samples.max()
        for size in (2, 4):
            limits = np.iinfo(f"{samples.dtype.kind}{size}")
            # One more than the maximum arises from scaling floats by 2**15.
            if limits.min <= minimum and maximum <= limits.max + 1:
                return samples.clip(max=limits.max).astype(limits.dtype)
    return samples
