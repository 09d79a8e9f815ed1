"""The trained arrays that ship with the package. weights/provenance.json records their origin."""

from functools import cache
from pathlib import Path
from typing import Literal

import numpy as np

WEIGHTS_DIRECTORY = Path(__file__).with_name("weights")


@cache
def load_weights(
    name: Literal["soft_bits", "windows", "index", "scoring"],
) -> dict[str, np.ndarray]:
    """Load one model's arrays, as float32."""
    with np.load(WEIGHTS_DIRECTORY / f"{name}.npz", allow_pickle=False) as arrays:
        return {key: arrays[key].astype(np.float32, order="C") for key in arrays}
