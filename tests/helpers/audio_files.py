"""Write samples in any audio format."""

import io
from pathlib import Path

import av
import numpy as np
import soundfile
from av.stream import Disposition

from helpers import RATE

# The codec for each extension that `write_audio` encodes with FFmpeg.
CODECS = {
    ".aac": "aac",
    ".m4a": "aac",
    ".m2ts": "mp2",
    ".mka": "flac",
    ".mp3": "libmp3lame",
    ".opus": "libopus",
    ".ts": "mp2",
    ".webm": "libopus",
    ".wma": "wmav2",
    ".wv": "wavpack",
}


def write_audio(path, samples, rate=RATE, *, codec=None, tags=None, **options):
    """Write samples of shape (n,) or (n, n_channel_count) in the format that the extension names.

    `options` go to `encode_audio` for the extensions in `CODECS`, and otherwise to soundfile.
    """
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if codec or path.suffix.lower() in CODECS:
        path.write_bytes(
            encode_audio(path.suffix, samples, rate, codec=codec, tags=tags, **options)
        )
        return path
    channel_count = 1 if samples.ndim == 1 else samples.shape[1]
    with (
        path.open("wb") as raw,
        soundfile.SoundFile(raw, "w", rate, channel_count, **options) as file,
    ):
        for key, value in (tags or {}).items():
            setattr(file, key, value)
        for start in range(0, len(samples), rate):  # libvorbis overflows the stack on long blocks
            file.write(samples[start : start + rate])
    return path


def encode_audio(suffix, samples, rate=RATE, *, codec=None, tags=None, bit_rate=96_000, **options):
    """Return the bytes of a file that FFmpeg encodes. `options` go to the container."""
    planes = np.ascontiguousarray(np.atleast_2d(samples.T), np.float32)
    layout = {1: "mono", 2: "stereo", 6: "5.1", 8: "7.1"}[len(planes)]
    codec = codec or CODECS[suffix.lower()]
    file = io.BytesIO()
    file.name = f"audio{suffix}"  # FFmpeg chooses the container by name.
    with av.open(file, "w", container_options=options) as container:
        container.metadata.update(tags or {})
        stream = container.add_stream(codec, 48_000 if "opus" in codec else rate, layout=layout)
        stream.codec_context.bit_rate = bit_rate
        frame = av.AudioFrame.from_ndarray(planes, "fltp", layout)
        frame.sample_rate, frame.pts = rate, 0
        container.mux(stream.encode(frame) + stream.encode(None))
    return file.getvalue()


def write_multistream(path, signals, rate=RATE, *, default=None, delay_s=0, picture=None):
    """Write one FLAC stream per mono signal, each starting at `delay_s`.

    `picture` is None, "cover" for cover art, or "video" for a video that starts at 0 s.
    """
    with av.open(path, "w") as container:
        if picture:
            video_codec = "libvpx" if Path(path).suffix == ".ogv" else "mpeg4"
            codec = "mjpeg" if picture == "cover" else video_codec
            video = container.add_stream(codec, 1, width=64, height=64)
            if picture == "cover":
                video.codec_context.pix_fmt = "yuvj420p"
                video.disposition = Disposition.attached_pic
        streams = [container.add_stream("flac", rate, layout="mono") for _ in signals]
        for index, stream in enumerate(streams):
            stream.metadata["title"] = f"Stream {index}"
            if index == default:
                stream.disposition = Disposition.default
        if picture:
            for _ in range(1 if picture == "cover" else 12):  # The video outlasts the audio.
                image = av.VideoFrame.from_ndarray(np.zeros((64, 64, 3), np.uint8))
                container.mux(video.encode(image))
            container.mux(video.encode(None))
        for stream, signal in zip(streams, signals, strict=True):
            frame = av.AudioFrame.from_ndarray(signal[None], "flt", "mono")
            frame.sample_rate, frame.pts = rate, round(delay_s * rate)
            container.mux(stream.encode(frame) + stream.encode(None))
    return path


class Pipe(io.RawIOBase):
    """A non-seekable stream with short reads, which optionally raises `error` at EOF."""

    def __init__(self, data, error=None):
        self.data, self.error = io.BytesIO(data), error

    def readable(self):
        return True

    def readinto(self, buffer):
        count = self.data.readinto(memoryview(buffer)[:1001])
        if self.error and not count:
            error, self.error = self.error, None
            raise error
        return count
