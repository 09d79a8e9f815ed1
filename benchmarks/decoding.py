"""Compare the CPU time of `omnipulse.load` with that of other readers and resamplers.

Usage: python -m benchmarks.decoding MUSIC_FILE

The start of MUSIC_FILE is encoded as stereo with the ``ffmpeg`` program. Each reader
converts it to mono float32 at 16 kHz.
"""

import subprocess
import sys
import tempfile
import time
import timeit
from functools import partial
from pathlib import Path

import av
import soundfile
import soxr

import omnipulse as op
from omnipulse.thread_limit import limit_threads

RATE = 16_000
FORMATS = ("wav", "flac", "mp3", "ogg", "opus")
CALL_COUNTS_BY_DURATION_S = {0.7: 10, 60: 1}
ROUND_COUNT = 7


def load_with_pyav(path: Path) -> None:
    resampler = av.AudioResampler("flt", "mono", RATE, frame_size=1 << 16)
    with av.open(path, container_options={"max_probe_packets": "1"}) as container:
        for frame in (*container.decode(audio=0), None):
            for block in resampler.resample(frame):
                block.to_ndarray()


def load_with_soundfile(path: Path) -> None:
    samples, rate = soundfile.read(path, dtype="float32")
    soxr.resample((samples[:, 0] + samples[:, 1]) / 2, rate, RATE)


def measure_readers(path: Path, call_count: int) -> list[float]:
    """Return each reader's lowest CPU time in ms. Interleaved rounds share the machine's load."""
    readers = partial(op.load, rate=RATE), load_with_pyav, load_with_soundfile
    rounds = [
        [
            timeit.timeit(partial(reader, path), timer=time.process_time, number=call_count)
            for reader in readers
        ]
        for _ in range(ROUND_COUNT)
    ]
    return [1000 * min(times_s) / call_count for times_s in zip(*rounds, strict=True)]


def compare_readers(source: str) -> None:
    print("file\tomnipulse_ms\tpyav_ms\tsoundfile_soxr_ms")
    with tempfile.TemporaryDirectory() as directory, limit_threads():
        for duration_s, call_count in CALL_COUNTS_BY_DURATION_S.items():
            for extension in FORMATS:
                path = Path(directory, f"{duration_s}s.{extension}")
                rate = "48000" if extension == "opus" else "44100"  # Opus has no 44.1 kHz mode.
                options = ["-vn", "-t", str(duration_s), "-ac", "2", "-ar", rate]
                if extension == "flac":
                    options += ["-sample_fmt", "s16"]
                subprocess.run(["ffmpeg", "-v", "error", "-i", source, *options, path], check=True)
                times_ms = measure_readers(path, call_count)
                print(path.name, *(f"{time_ms:.2f}" for time_ms in times_ms), sep="\t")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    compare_readers(sys.argv[1])
