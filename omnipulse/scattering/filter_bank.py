"""The parameters of Kymatio's Morlet filter bank.

Frequencies are in cycles per sample. Kymatio samples each filter over the whole spectrum, which
takes seconds; here a filter is a centre frequency and a bandwidth, evaluated on its support only.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
lazy from kymatio.scattering1d.filter_bank import compute_params_filterbank

from omnipulse.errors import InputError

# Kymatio's constants: the low-pass bandwidth at T = 1, and the anti-aliasing margin.
SIGMA0, ALPHA = 0.1, 5.0
MARGIN_SIGMAS = 3.5  # temporal support of the filter cascade, on each side


@dataclass(frozen=True)
class Morlet:
    """A Gaussian at `xi` of width `sigma`, minus a Gaussian at zero that cancels its mean."""

    xi: float
    sigma: float
    j: int  # Kymatio subsamples this filter's output by 2**j.

    @property
    def duration(self) -> float:
        """The standard deviation of the envelope, in samples."""
        return 1 / (2 * math.pi * self.sigma)

    @cached_property
    def kappa(self) -> float:
        """The amplitude of the Gaussian at zero."""
        return float(
            self._evaluate_gaussian(np.array(self.xi)) / self._evaluate_gaussian(np.array(0.0))
        )

    @cached_property
    def _l1_norm(self) -> float:
        step = max(1, int(self.duration / 32))
        t = np.arange(0, 6 * self.duration, step)
        t = np.concatenate([-t[:0:-1], t])
        envelope = np.exp(-0.5 * (t / self.duration) ** 2) * self.sigma * math.sqrt(2 * math.pi)
        return float(step * envelope @ np.abs(np.exp(2j * np.pi * self.xi * t) - self.kappa))

    def _evaluate_gaussian(self, frequencies: np.ndarray) -> np.ndarray:
        # The spectrum of a sampled filter is periodic, and wide filters alias.
        aliases = (-1, 0, 1) if self.sigma > 0.01 else (0,)
        return np.sum([np.exp(-0.5 * ((frequencies + k) / self.sigma) ** 2) for k in aliases], 0)

    def evaluate_response(self, frequencies: np.ndarray) -> np.ndarray:
        """Evaluate the Fourier transform, scaled as in Kymatio to unit L1 norm in time."""
        correction = self.kappa * self._evaluate_gaussian(frequencies)
        return (self._evaluate_gaussian(frequencies - self.xi) - correction) / self._l1_norm

    def get_support(self, n_sigmas: float) -> tuple[float, float]:
        """Bound the frequencies at which the response exceeds its value at `n_sigmas`."""
        low = self.xi - n_sigmas * self.sigma
        if self.kappa > math.exp(-0.5 * n_sigmas**2):
            low = -self.sigma * math.sqrt(n_sigmas**2 + 2 * math.log(self.kappa))
        return low, self.xi + n_sigmas * self.sigma


def _build_morlets(J: int, Q: int) -> tuple[Morlet, ...]:
    return tuple(map(Morlet, *compute_params_filterbank(SIGMA0 / 2**J, Q, ALPHA), strict=True))


@dataclass(frozen=True)
class FilterBank:
    """The filters of one transform. The parameters are those of `Scattering`."""

    J: int
    Q: int
    T: int
    order: int
    bands: range | None = None

    def __post_init__(self) -> None:
        if not self.first_order:
            cause = "increase J" if self.bands is None else f"none is in bands={self.bands}"
            raise InputError(f"J={self.J} and Q={self.Q} leave no filters: {cause}")

    @cached_property
    def first_order(self) -> tuple[Morlet, ...]:
        """First-order filters, from the highest frequency down."""
        morlets = _build_morlets(self.J, self.Q)
        return morlets if self.bands is None else morlets[self.bands.start : self.bands.stop]

    @cached_property
    def second_order(self) -> tuple[Morlet, ...]:
        """Second-order filters, one per octave."""
        return _build_morlets(self.J, 1) if self.order == 2 else ()

    @cached_property
    def pairs(self) -> list[tuple[int, int]]:
        """The first and second filter of each second-order path, in Kymatio's order."""
        return [
            (n1, n2)
            for n1, parent in enumerate(self.first_order)
            for n2, child in enumerate(self.second_order)
            if child.j > parent.j
        ]

    @cached_property
    def margin(self) -> int:
        """Samples of context that a frame needs on each side: a multiple of T."""
        layers = [layer[-1].duration for layer in (self.first_order, self.second_order) if layer]
        duration = math.hypot(self.T / (2 * math.pi * SIGMA0), *layers)
        return self.T * math.ceil(MARGIN_SIGMAS * duration / self.T)
