"""The reference engine: Kymatio itself, with the gain of its subsampled filters corrected."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

# `kymatio.numpy` also loads the 3-D transform, which fails to import on SciPy 1.17.
lazy from kymatio.scattering1d.frontend.numpy_frontend import ScatteringNumPy1D

from omnipulse.scattering.filter_bank import FilterBank


@lru_cache(maxsize=4)
def get_plan(bank: FilterBank, n: int) -> Callable[[np.ndarray], np.ndarray]:
    """Build a function that scatters `n` samples to shape (n_paths, n / T).

    `n` is a multiple of 2 T, so that Kymatio's own padding is a whole number of frames.
    """
    kymatio = ScatteringNumPy1D(J=bank.J, shape=n, Q=bank.Q, T=bank.T, max_order=bank.order)
    # Kymatio 0.3.0 averages a filter's aliases where it should add them, which halves the
    # result at each lower octave: https://github.com/kymatio/kymatio/issues/984
    for subsampled in (kymatio.phi_f, *kymatio.psi2_f):
        subsampled["levels"] = [level * 2**k for k, level in enumerate(subsampled["levels"])]
    if bank.bands is not None:
        kymatio.psi1_f = kymatio.psi1_f[bank.bands.start : bank.bands.stop]
    return lambda block: kymatio(block.astype(np.float64))[1:].astype(np.float32).clip(min=0)
