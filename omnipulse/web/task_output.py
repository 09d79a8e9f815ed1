"""The channel between a streamed response and the worker that produces its lines."""

import json
import math
from pathlib import Path

from omnipulse.catalogue.serialization import JsonObject
from omnipulse.errors import AudioError
from omnipulse.web.uploads import Upload

PROGRESS_INTERVAL_S = 5  # of audio


class TaskOutput:
    """A JSON Lines file beside `recording`, which a worker writes and the server reads.

    Lines with an `event` key are written only if `has_events`.
    """

    def __init__(self, recording: Upload, has_events: bool) -> None:
        self._name, self._has_events = recording.name, has_events
        self._path = Path(recording.path).with_name("output.jsonl")
        self._stop_path = self._path.with_name("stop")
        self._reported_s = -math.inf
        self._read_offset = 0
        self._path.touch()

    def write_line(self, record: JsonObject) -> None:
        """Append one line."""
        with self._path.open("a", newline="") as file:
            print(json.dumps(record), file=file)

    def write_event(self, event: str, **fields: object) -> None:
        """Append one line with an `event` key."""
        if self._has_events:
            self.write_line({"event": event, **fields})

    def report_progress(self, elapsed_s: float) -> None:
        """Report the seconds decoded so far. Raise after `request_stop`."""
        if self._stop_path.exists():
            raise AudioError(f"{self._name}: the request was cancelled")
        if elapsed_s >= self._reported_s + PROGRESS_INTERVAL_S:
            self._reported_s = elapsed_s
            self.write_event("progress", seconds=round(elapsed_s, 3))

    def request_stop(self) -> None:
        """Make the worker's next `report_progress` raise."""
        self._stop_path.touch()

    def read_new_bytes(self) -> bytes:
        """Return what was written since the previous call."""
        with self._path.open("rb") as file:
            file.seek(self._read_offset)
            content = file.read()
        self._read_offset += len(content)
        return content
