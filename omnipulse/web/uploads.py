"""An uploaded file, and decoding that enforces its size and duration limits."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import BinaryIO

from omnipulse.audio.base_decoder import observe_decoding
from omnipulse.audio.decoder import measure_duration
from omnipulse.errors import InputError

MIN_MEASURED_DURATION_S = 20  # Most clips are shorter, and skip the extra demuxing pass.


class LimitExceededError(InputError):
    """A request exceeds a stated limit."""


@dataclass(frozen=True)
class UploadLimit:
    """The maximum size and duration of one kind of upload."""

    bytes: int
    seconds: float

    def check_size(self, name: str, n_bytes: int) -> None:
        """Raise `LimitExceededError` if `n_bytes` exceeds the limit."""
        if n_bytes > self.bytes:
            raise LimitExceededError(f"{name}: larger than the limit of {self.bytes / 1e6:g} MB")

    def check_duration(self, name: str, duration_s: float) -> None:
        """Raise `LimitExceededError` if `duration_s` exceeds the limit."""
        if duration_s > self.seconds:
            raise LimitExceededError(
                f"{name}: longer than the limit of {self.seconds / 60:g} minutes"
            )


CLIP_LIMIT = UploadLimit(bytes=120_000_000, seconds=10 * 60)
RECORDING_LIMIT = UploadLimit(bytes=1_000_000_000, seconds=6 * 3600)


@dataclass(frozen=True)
class Upload:
    """A request body in the temporary file `path`. `name` is a label, never used as a path."""

    path: str
    name: str
    limit: UploadLimit

    @contextmanager
    def open_file(self) -> Iterator[BinaryIO]:
        """Open the file with `name` as its name. Decoding it beyond the limit raises."""
        is_measured = False

        def check_progress(decoded_s: float) -> None:
            nonlocal is_measured
            self.limit.check_duration(self.name, decoded_s)
            if decoded_s > MIN_MEASURED_DURATION_S and not is_measured:
                is_measured = True
                self.estimate_duration()

        with open(self.path, "rb", 0) as file, observe_decoding(check_progress):
            file.name = self.name
            yield file

    def estimate_duration(self) -> float:
        """Sum the packet durations without decoding, and raise as soon as they exceed the limit.

        A few kilobytes of FLAC can hold hours, which this rejects quickly. Packet durations can be
        wrong, so decoding checks the limit too.
        """
        with self.open_file() as file:
            duration_s = measure_duration(file, self.limit.seconds)
        self.limit.check_duration(self.name, duration_s)
        return duration_s
