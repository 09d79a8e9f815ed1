"""An argument of the wrong type raises `InputError`, with a message that says what was expected."""

import numpy as np
import pytest
from helpers import DATA

import omnipulse as op

CLIP = DATA / "elec_blip.flac"
CALLS = {
    "clip": lambda value, _: op.fingerprint(value),
    "rate": lambda value, _: op.load(CLIP, rate=value),
    "sample_rate": lambda value, _: op.load(np.zeros(9), rate=8000, sample_rate=value),
    "stream": lambda value, _: op.load(CLIP, rate=8000, stream=value),
    "exclude": lambda value, _: op.find_audio(CLIP, exclude=value),
    "metric": lambda value, _: op.compare(CLIP, CLIP, metric=value),
    "settings": lambda value, _: op.embed_sounds(CLIP, settings=value),
    "jobs": lambda value, _: op.matrix(CLIP, jobs=value),
    "on_error": lambda value, _: op.matrix(CLIP, on_error=value),
    "executor": lambda value, _: op.matrix(CLIP, executor=value),
    "weights": lambda value, _: op.gaussianity(np.eye(3), weights=value),
    "output": lambda value, _: op.fingerprint(CLIP).save(value),
    "catalogue": lambda value, _: op.Catalogue(value),
    "paths": lambda value, catalogue: catalogue.add(value),
    "id": lambda value, catalogue: catalogue.track(value),
    "segments_id": lambda value, catalogue: catalogue.load_segments(value),
    "pairs": lambda value, _: op.group_duplicates(value),
    "groups": lambda value, _: op.link_groups(value, "unused"),
    "matches": lambda value, _: op.plots.ranking(value),
    "ax": lambda value, _: op.plots.timeline([], value),
    "top": lambda value, catalogue: catalogue.rank(CLIP, top=value),
    "on_start": lambda value, catalogue: list(catalogue.scan(CLIP, on_start=value)),
}


@pytest.fixture(scope="module")
def catalogue(tmp_path_factory):
    with op.Catalogue(tmp_path_factory.mktemp("errors") / "a.db") as catalogue:
        catalogue.add(CLIP)
        yield catalogue


@pytest.mark.parametrize("value", [object(), [None], 1j], ids=["object", "list", "complex"])
@pytest.mark.parametrize("argument", CALLS)
def test_wrong_type_is_an_input_error(argument, value, catalogue):
    with pytest.raises(op.InputError, match="expected"):
        CALLS[argument](value, catalogue)
