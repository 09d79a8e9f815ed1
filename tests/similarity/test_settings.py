"""The defaults of `Settings` follow the cloud."""

import pytest

import omnipulse as op

FORMAT_1_DEFAULTS = (
    '{"sample_rate": 16000, "J": 9, "Q": 8, "T": 128, "order": 2, "engine": "fast", '
    '"cloud": "frames", "slices": 256, "p": 2, "quantiles": 12, "seed": 42}'
)


def test_frames_cloud_keeps_the_defaults_of_format_1():
    assert op.Settings(cloud="frames").to_json() == FORMAT_1_DEFAULTS
    assert op.Settings.from_json(FORMAT_1_DEFAULTS).with_changes(cloud="learned") == op.Settings()


@pytest.mark.parametrize("change", [{"J": 10}, {"Q": 12}, {"T": 256}, {"sample_rate": 32_000}])
def test_another_filter_bank_selects_the_frames_cloud(change):
    assert op.Settings(**change) == op.Settings(cloud="frames", **change)
    assert op.Settings().with_changes(**change) == op.Settings(**change)
    with pytest.raises(op.InputError, match=f'cloud="learned" requires {next(iter(change))}='):
        op.Settings(cloud="learned", **change)
