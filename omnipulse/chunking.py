"""Regroup a stream of arrays into overlapping chunks, and slice an array with zero padding."""

from collections.abc import Iterable, Iterator

import numpy as np


def iter_overlapping_chunks(
    blocks: Iterable[np.ndarray],
    chunk_length: int,
    context_length: int,
    lookahead_length: int | None = None,
) -> Iterator[tuple[np.ndarray, slice]]:
    """Yield chunks of the concatenated `blocks`, each with the slice of its new rows.

    Where the stream has them, `context_length` rows precede the slice and `lookahead_length` rows
    (by default as many) follow it. The last slice extends to the end of the stream.

    Examples
    --------
    >>> chunks = iter_overlapping_chunks([np.arange(6)], 2, 1)
    >>> [(chunk.tolist(), new.start) for chunk, new in chunks]
    [([0, 1, 2], 0), ([1, 2, 3, 4], 1), ([3, 4, 5], 1)]
    """
    lookahead_length = context_length if lookahead_length is None else lookahead_length
    buffer, start = None, 0
    for block in blocks:
        buffer = block if buffer is None else np.concatenate([buffer, block])
        while len(buffer) >= (stop := start + chunk_length) + lookahead_length:
            yield buffer[: stop + lookahead_length], slice(start, stop)
            start = min(context_length, stop)
            buffer = buffer[stop - start :]
    if buffer is not None and len(buffer) > start:
        yield buffer, slice(start, len(buffer))


def slice_with_zeros(rows: np.ndarray, start: int, length: int) -> np.ndarray:
    """Return ``rows[start : start + length]``, with zeros at indices outside `rows`.

    The result is a view if all indices are inside.
    """
    if start >= 0 and start + length <= len(rows):
        return rows[start : start + length]
    result = np.zeros((length, *rows.shape[1:]), rows.dtype)
    available = rows[max(start, 0) : max(start + length, 0)]
    result[max(-start, 0) :][: len(available)] = available
    return result
