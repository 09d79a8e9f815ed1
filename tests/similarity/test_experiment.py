"""The silence/sine/noise experiment, and the two in which flattened L2 saturates."""

from itertools import pairwise

import pytest
from helpers.cli import invoke_cli, invoke_cli_json

import omnipulse as op

NAMES = ["silence", "sine-low", "sine-high", "sine-mid", "noise"]


@pytest.fixture(scope="module", params=["fast", "kymatio"])
def result(request):
    return op.experiment(engine=request.param)


def test_sw_gives_published_order_and_l2_swaps_high_and_mid(result):
    sw, l2 = ([table[name] for name in NAMES] for table in (result.silence.sw, result.silence.l2))
    # Measured on Kymatio before this package was written. The engines may differ by 1%.
    assert sw == pytest.approx([0, 0.01430, 0.02039, 0.02836, 0.04892], rel=0.01)
    assert l2 == pytest.approx([0, 0.951, 1.734, 1.687, 1.998], rel=0.01)
    assert sw == sorted(sw)
    assert l2[2] > l2[3]


@pytest.mark.parametrize(
    ("table", "offsets"), [("shift", ["1000", "2000", "4000"]), ("pitch", ["6", "12", "24"])]
)
def test_sw_is_linear_in_offset_while_l2_saturates(result, table, offsets):
    table = getattr(result, table)
    for near, far in pairwise(offsets):
        assert table.sw[far] / table.sw[near] == pytest.approx(2, rel=0.05)
        assert table.l2[far] / table.l2[near] == pytest.approx(1, rel=0.05)


def test_command_output_matches_function():
    (record,) = invoke_cli_json("experiment")
    assert record["silence"]["sw"] == op.experiment().silence.sw
    assert list(record["silence"]["l2"]) == NAMES
    assert f"{record['silence']['sw']['noise']:.5f}" in invoke_cli("experiment").stdout
