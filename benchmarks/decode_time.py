"""Print the CPU time, in seconds, of only decoding a directory to 16 kHz mono.

    python -m benchmarks.decode_time DIRECTORY

It is a lower bound on any fingerprinter's indexing time, so costs stated as multiples of the decode
time transfer between machines.
"""

import sys
import time
from contextlib import suppress
from pathlib import Path

import av


def measure_decode_time(directory: Path) -> float:
    """Return the CPU time in seconds of decoding every file in `directory`."""
    start_s = time.process_time()
    for path in sorted(directory.iterdir()):
        resampler = av.AudioResampler("flt", "mono", 16_000, frame_size=1 << 16)
        with av.open(str(path.resolve())) as container, suppress(av.InvalidDataError):
            for frame in container.decode(audio=0):
                for block in resampler.resample(frame):
                    block.to_ndarray()
    return time.process_time() - start_s


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    print(f"{measure_decode_time(Path(sys.argv[1])):.1f}")
