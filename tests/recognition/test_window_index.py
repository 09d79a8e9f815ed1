"""The window index is a function of its tracks, and retrieves degraded windows."""

import numpy as np
import pytest

from omnipulse.recognition.window_embedding import (
    WINDOW_LENGTH,
    embed_stored_windows,
    split_windows,
)
from omnipulse.recognition.window_index import LIST_COUNTS, WindowIndex

N_WINDOWS = 150
FINGERPRINTS = list(
    enumerate(
        np.random.default_rng(0).integers(1, 256, (8, N_WINDOWS * WINDOW_LENGTH, 16), np.uint8)
    )
)


@pytest.mark.parametrize("capacity", list(LIST_COUNTS)[:2])
def test_removing_and_adding_gives_the_results_of_a_fresh_index(capacity):
    fresh, modified = WindowIndex.create_empty(capacity), WindowIndex.create_empty(capacity)
    fresh.add(FINGERPRINTS[3:])
    modified.add(FINGERPRINTS[:6])
    modified.remove((track_id, len(bits)) for track_id, bits in FINGERPRINTS[:3])
    modified.add(FINGERPRINTS[6:])
    vectors = embed_stored_windows(split_windows(FINGERPRINTS[6][1])[1])
    expected, actual = (index.search(vectors, k=3, budget=1) for index in (fresh, modified))
    np.testing.assert_array_equal(actual.similarity, expected.similarity)
    assert set(actual.track_id[:, 0]) == {6}
    assert actual.step[:, 0].tolist() == list(range(0, N_WINDOWS * WINDOW_LENGTH, WINDOW_LENGTH))
