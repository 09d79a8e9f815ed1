"""The parameters of a similarity fingerprint."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from omnipulse.errors import InputError, check_choice, check_integer

ENGINES = ("fast", "kymatio")
CLOUDS = ("learned", "frames", "energy", "coefficients")
METRICS = ("sw", "l2", "mean-l2", "mfcc")

AUTO: Any = sentinel("AUTO")  # a default that depends on other settings
ENCODER_TRANSFORM = frozendict(sample_rate=16_000, J=9, Q=8, T=128)
LEARNED_CLOUD_DEFAULTS = frozendict(order=1, slices=128, quantiles=8)
OTHER_CLOUD_DEFAULTS = frozendict(order=2, slices=256, quantiles=12)


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How clips are fingerprinted and compared. Distances are comparable when settings match.

    Parameters
    ----------
    sample_rate : int
        Audio is resampled to this rate, in hertz.
    J, Q, T, order, engine
        The transform: see `Scattering`.
    cloud : {"learned", "frames", "energy", "coefficients"}
        What a point is: a time step described by the trained encoder or by hand-designed features,
        a cell of the scalogram, or one coefficient. The encoder needs the default `sample_rate`,
        `J`, `Q` and `T`; with other values, the default is ``"frames"``.
    slices, p, seed
        The distance: see `SlicedWasserstein`.
    quantiles : int or None
        Values stored per slice. None compares whole clouds, exactly and more slowly.

    Notes
    -----
    `order`, `slices` and `quantiles` default to 1, 128 and 8 for the learned cloud, and to 2, 256
    and 12 for the others.

    Examples
    --------
    >>> Settings().cloud, Settings(Q=12).cloud
    ('learned', 'frames')
    """

    sample_rate: int = 16_000
    J: int = 9
    Q: int = 8
    T: int = 128
    order: int = AUTO
    engine: str = "fast"
    cloud: str = AUTO
    slices: int = AUTO
    p: int = 2
    quantiles: int | None = AUTO
    seed: int = 42

    def __post_init__(self) -> None:
        changed = [
            name for name, value in ENCODER_TRANSFORM.items() if getattr(self, name) != value
        ]
        self._resolve_defaults({"cloud": "frames" if changed else "learned"})
        is_learned = self.cloud == "learned"
        self._resolve_defaults(LEARNED_CLOUD_DEFAULTS if is_learned else OTHER_CLOUD_DEFAULTS)
        if is_learned and changed:
            name = changed[0]
            raise InputError(
                f'cloud="learned" requires {name}={ENCODER_TRANSFORM[name]}, '
                f'got {getattr(self, name)!r}; use cloud="frames"'
            )
        check_integer("sample_rate", self.sample_rate, 1_000, 192_000)
        check_transform(self.J, self.Q, self.T, self.order, self.engine)
        check_choice("cloud", self.cloud, CLOUDS)
        check_integer("slices", self.slices, 1, 10_000)
        check_choice("p", self.p, (1, 2))
        check_integer("seed", self.seed, 0, 2**32 - 1)
        if self.quantiles is not None:
            check_integer("quantiles", self.quantiles, 1, 1_000)

    def with_changes(self, **changes: Any) -> Settings:
        """Return a copy with `changes`, in which fields at their defaults follow the new cloud.

        Examples
        --------
        >>> Settings(seed=1).with_changes(cloud="frames") == Settings(seed=1, cloud="frames")
        True
        """
        defaults = LEARNED_CLOUD_DEFAULTS if self.cloud == "learned" else OTHER_CLOUD_DEFAULTS
        implied = {"cloud": "learned", **defaults}.items()
        return Settings(**dict(asdict(self).items() - implied) | changes)

    def _resolve_defaults(self, defaults: Mapping[str, object]) -> None:
        for name, value in defaults.items():
            if getattr(self, name) is AUTO:
                object.__setattr__(self, name, value)

    def to_json(self) -> str:
        """Serialise the settings as they are stored in fingerprint files and catalogues."""
        return json.dumps(asdict(self), default=int)

    @classmethod
    def from_json(cls, text: str) -> Settings:
        """Parse the output of `to_json`."""
        return cls(**json.loads(text))

    def require_same(self, other: Settings) -> None:
        """Raise `InputError` if `other` differs, naming the fields that do."""
        expected, actual = asdict(self), asdict(other)
        changes = [f"{k}={actual[k]} instead of {v}" for k, v in expected.items() if v != actual[k]]
        if changes:
            raise InputError(f"made with different settings: {', '.join(changes)}")


def check_transform(J: int, Q: int, T: int, order: int, engine: str) -> None:
    """Raise `InputError` for invalid scattering parameters."""
    check_integer("J", J, 2, 14)
    check_integer("Q", Q, 1, 48)
    check_integer("T", T, 2, 2**14)
    if T & (T - 1):
        raise InputError(f"expected T to be a power of two, got {T}")
    check_choice("order", order, (1, 2))
    check_choice("engine", engine, ENGINES)
