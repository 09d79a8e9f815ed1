"""Convert times in a recording or a live stream to UTC timestamps."""

import time
from collections import deque
from datetime import UTC, datetime, timedelta

from omnipulse.errors import InputError

JITTER_S = 2.0  # Audio that arrives this early or late does not move the clock.
MAX_DRIFT_RATIO = 0.001  # the most that a sound card's clock gains
MAX_ORIGINS = 1000


class StreamClock:
    """Maps a recording's own time to UTC.

    A live stream is dated by its arrival. When it stalls and loses audio, what follows arrives
    permanently late, and its timestamps advance by as much. Audio that arrives early, as a file
    does through a pipe, keeps its own timing, except for the drift of a fast clock.
    """

    def __init__(self, start: datetime | None, *, live: bool) -> None:
        if start is not None and not (isinstance(start, datetime) and 1 < start.year < 9_999):
            raise InputError(f"expected start_time to be a datetime before 9999, got {start!r}")
        self._start = start and start.astimezone(UTC)
        self._follows_arrival = live and start is None
        # Pairs of a stream time, and the epoch time at which the stream would have begun.
        self._origins: deque[tuple[float, float]] = deque(maxlen=MAX_ORIGINS)
        self.elapsed_s = 0.0

    def record_arrival(self, seconds: float) -> None:
        """Count `seconds` of audio that have just arrived."""
        previous_s, self.elapsed_s = self.elapsed_s, self.elapsed_s + seconds
        if not self._follows_arrival:
            return
        offset_frames, origins = time.time() - self.elapsed_s, self._origins
        if not origins or offset_frames > origins[-1][1] + JITTER_S:
            origins.append((previous_s, offset_frames))
        elif len(origins) > 1 and origins[-2][1] < origins[-1][1] > offset_frames:
            # The audio was only delayed, and is catching up.
            stream_time_s, _ = origins.pop()
            if offset_frames > origins[-1][1] + JITTER_S:
                origins.append((stream_time_s, offset_frames))
        elif (
            offset_frames < origins[-1][1] - JITTER_S
            and previous_s > origins[-1][0] + JITTER_S / MAX_DRIFT_RATIO
        ):
            origins.append((previous_s, origins[-1][1] - JITTER_S))

    def get_timestamp(self, seconds: float) -> datetime | None:
        """Return the time in UTC, if it is known."""
        if self._origins:
            earlier_origins = [
                offset_frames
                for stream_time_s, offset_frames in self._origins
                if stream_time_s <= seconds
            ]
            return datetime.fromtimestamp(
                (earlier_origins or [self._origins[0][1]])[-1] + seconds, UTC
            )
        return self._start and self._start + timedelta(seconds=seconds)
