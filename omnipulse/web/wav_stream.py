"""Serve any audio as a WAV file, for the formats that a browser cannot play.

No file is written. Its length follows from the duration, and a range of its bytes is
decoded on request, so a player can seek in it as in any other.
"""

import io
import re
import wave
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, repeat

import numpy as np
from starlette.responses import Response, StreamingResponse

from omnipulse.audio.loading import decode_clip
from omnipulse.errors import AudioError

RATE = 44_100
MAX_SAMPLES = 2**31 - 32  # WAV stores its size in 32 bits: 13 hours.


def create_wav_response(path: str, duration_s: float, byte_range: str | None) -> Response:
    """Create the response for an optional Range header. Unsupported ranges get the whole file."""
    n_samples = min(round(duration_s * RATE), MAX_SAMPLES)
    header = _build_header(n_samples)
    start, end = 0, (size := len(header) + 2 * n_samples)
    headers = {"Accept-Ranges": "bytes"}
    if match := re.fullmatch(r"bytes=([0-9]{1,18})-([0-9]{0,18})", byte_range or ""):
        start, end = int(match[1]), min(int(match[2] or size) + 1, size)
        if start >= end:
            return Response(status_code=416, headers={"Content-Range": f"bytes */{size}"})
        headers["Content-Range"] = f"bytes {start}-{end - 1}/{size}"
    headers["Content-Length"] = str(end - start)
    body = _slice_bytes(chain([header], _iter_pcm_blocks(path), repeat(bytes(1 << 16))), start, end)
    return StreamingResponse(body, 206 if match else 200, headers, "audio/wav")


def _build_header(n_samples: int) -> bytes:
    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((1, 2, RATE, n_samples, "NONE", ""))
        writer.writeframesraw(b"")
        return file.getvalue()  # Closing would correct the length to what was written.


def _iter_pcm_blocks(path: str) -> Iterator[bytes]:
    with suppress(AudioError):  # The status has been sent, so silence replaces the rest.
        for block in decode_clip(path, rate=RATE):
            yield np.rint(block.clip(-1, 1) * 32767).astype("<i2").tobytes()


def _slice_bytes(chunks: Iterator[bytes], start: int, end: int) -> Iterator[bytes]:
    offset = 0
    while offset < end:
        chunk = next(chunks)
        if offset + len(chunk) > start:
            yield chunk[max(0, start - offset) : end - offset]
        offset += len(chunk)
