"""Exception types, warning capture and argument validation."""

import math
import numbers
import os
import reprlib
import warnings
from collections.abc import Collection, Hashable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import UnionType
from typing import Any, get_args

_captured_warnings: ContextVar[list[str] | None] = ContextVar("captured_warnings", default=None)


class OmniPulseError(Exception):
    """Root of every error that OmniPulse raises."""


class InputError(OmniPulseError, ValueError):
    """An argument has the wrong shape or values."""


class AudioError(InputError):
    """One clip cannot be used. The message names it, and a batch continues without it."""


class CatalogueError(OmniPulseError):
    """A catalogue cannot be opened, read or written."""


class OmniPulseWarning(UserWarning):
    """An input was used only in part, or skipped."""


def warn(message: object) -> None:
    """Issue an `OmniPulseWarning`, or pass it to the enclosing `capture_warnings`."""
    if (messages := _captured_warnings.get()) is None:
        warnings.warn(str(message), OmniPulseWarning, stacklevel=2)
    else:
        messages.append(str(message))


@contextmanager
def capture_warnings() -> Iterator[list[str]]:
    """Collect the messages passed to `warn`. Unlike `catch_warnings`, this is thread-safe."""
    messages: list[str] = []
    token = _captured_warnings.set(messages)
    try:
        yield messages
    finally:
        _captured_warnings.reset(token)


def check_type(name: str, value: object, types: type | tuple[type, ...] | UnionType) -> None:
    """Raise `InputError` unless `value` is an instance of `types`."""
    if not isinstance(value, types):
        options = types if isinstance(types, tuple) else get_args(types) or (types,)
        expected = " or ".join(option.__name__ for option in options).replace("NoneType", "None")
        raise InputError(f"expected {name} to be of type {expected}, got {type(value).__name__}")


def check_records(name: str, values: Any, attribute: str) -> list[Any]:
    """Return `values` as a list, or raise `InputError` unless each of them has `attribute`."""
    is_iterable = isinstance(values, Iterable)
    records = list(values) if is_iterable else []
    if not (is_iterable and all(hasattr(record, attribute) for record in records)):
        raise InputError(
            f"expected {name} to be results with the attribute {attribute!r}, "
            f"got {reprlib.repr(values)}"
        )
    return records


def check_callback(name: str, value: object) -> None:
    """Raise `InputError` unless `value` is callable or None."""
    if value is not None and not callable(value):
        raise InputError(f"expected {name} to be a function or None, got {reprlib.repr(value)}")


def check_integer(name: str, value: object, minimum: int, maximum: float = math.inf) -> None:
    """Raise `InputError` unless `value` is an integer from `minimum` to `maximum`."""
    _check_range(name, value, numbers.Integral, "an integer", minimum, maximum)


def check_number(name: str, value: object, minimum: float, maximum: float = math.inf) -> None:
    """Raise `InputError` unless `value` is a real number from `minimum` to `maximum`."""
    _check_range(name, value, numbers.Real, "a number", minimum, maximum)


def _check_range(
    name: str, value: Any, number_type: type, description: str, minimum: float, maximum: float
) -> None:
    is_number = isinstance(value, number_type) and not isinstance(value, bool)
    if not (is_number and minimum <= value <= maximum):
        bounds = f"from {minimum} " + ("up" if maximum == math.inf else f"to {maximum}")
        raise InputError(f"expected {name} to be {description} {bounds}, got {reprlib.repr(value)}")


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    """Raise `InputError` unless `value` is one of `choices`."""
    if not isinstance(value, Hashable) or value not in choices:
        choice_list = ", ".join(map(repr, choices))
        raise InputError(f"expected {name} to be one of {choice_list}, got {reprlib.repr(value)}")


def check_path(name: str, value: object) -> str:
    """Return `value` as a string with ``~`` expanded, or raise `InputError` if it is no path."""
    path = os.fsdecode(value) if isinstance(value, str | os.PathLike) else ""
    if not path or "\0" in path:
        raise InputError(f"expected {name} to be a path, got {reprlib.repr(value)}")
    return os.path.expanduser(path) if path[0] == "~" and not os.path.lexists(path) else path


def make_missing_extra_error(name: str) -> OmniPulseError:
    """Create the error for a feature whose dependencies are in the extra `name`."""
    # The name "omnipulse" on PyPI is another project's, so the advice must include a path or URL.
    return OmniPulseError(
        f'this needs the "{name}" extra: run `pip install ".[{name}]"` in the OmniPulse checkout, '
        f'or `pip install "omnipulse[{name}] @ git+URL"` with the URL of its repository'
    )
