"""Let FFmpeg parse the tags of a file that it does not decode."""

import io
import wave
from contextlib import suppress
from typing import Any

lazy import av

PROBE_OPTIONS = frozendict(max_probe_packets="1")  # By default, 2,500 packets are probed for DTS.


def read_metadata(file: Any, format_name: str) -> dict[str, str]:
    """Return the tags of a file in FFmpeg's format `format_name`, or none if it is corrupt."""
    with (
        suppress(av.FFmpegError),
        av.open(file, "r", format_name, dict(PROBE_OPTIONS)) as container,
    ):
        return container.metadata
    return {}


def parse_id3_tags(data: bytes) -> dict[str, str]:
    """Parse ID3v2 tags. FFmpeg reads them only before a few formats, so a WAV file is appended."""
    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((1, 2, 8000, 0, "NONE", ""))
        writer.writeframes(bytes(2))
    return read_metadata(io.BytesIO(data + file.getvalue()), "wav")
