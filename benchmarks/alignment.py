"""Measure the errors of the offset and the drift that `align` reports over 20 minutes.

    python -m benchmarks.alignment SET ROOMS

SET is the output of datasets.identification. ROOMS is a directory of impulse responses, such as the
MIT reverberation survey's. The true offset is that of a response's direct path.
"""

import sys
import time
from pathlib import Path

import numpy as np
import soxr
from scipy import signal

import omnipulse as op
from datasets.debian_packages import fetch_speech_prompts
from datasets.degradations import SAMPLE_RATE_HZ, generate_pink_noise, mix_at_snr

DURATION_S, SNR_DB = 1_200, 10
DIRECT_PATH_RATIO = 0.3  # The direct path is the first tap with this fraction of the peak.
# The drift in ppm, and whether A and B are reverberant.
CONDITIONS = ((0, False, False), (300, False, True), (-80, True, False), (25, True, True))


def concatenate_sources(paths: list[Path], rng: np.random.Generator) -> np.ndarray:
    """Concatenate files in random order, up to `DURATION_S`."""
    parts, length = [], DURATION_S * SAMPLE_RATE_HZ
    for index in rng.permutation(len(paths)):
        parts.append(op.load(paths[index], rate=SAMPLE_RATE_HZ))
        if sum(map(len, parts)) >= length:
            break
    return np.concatenate(parts)[:length]


def record_in_room(samples: np.ndarray, room: Path, rng: np.random.Generator) -> np.ndarray:
    """Convolve with `room`, without the delay of its direct path, and add pink noise."""
    response = op.load(room, rate=SAMPLE_RATE_HZ)
    delay = np.argmax(np.abs(response) > DIRECT_PATH_RATIO * np.abs(response).max())
    reverberant = signal.oaconvolve(samples, response)[delay:][: len(samples)]
    noise = np.resize(generate_pink_noise(60 * SAMPLE_RATE_HZ, rng), len(reverberant))
    return mix_at_snr(reverberant, noise, SNR_DB).astype(np.float32)


def main(root: Path, room_directory: Path) -> None:
    rng, rooms = np.random.default_rng(0), sorted(room_directory.glob("*.flac"))
    sources = {
        "music": sorted((root / "catalogue").iterdir()),
        "speech": fetch_speech_prompts("asterisk-core-sounds-en-wav", root),
    }
    for name, paths in sources.items():
        source = concatenate_sources(paths, rng)
        for drift_ppm, *are_reverberant in CONDITIONS:
            a, b = (
                record_in_room(source, rng.choice(rooms), rng) if is_reverberant else source
                for is_reverberant in are_reverberant
            )
            start = rng.integers(20 * SAMPLE_RATE_HZ)
            b = soxr.resample(b[start:], SAMPLE_RATE_HZ * (1 + drift_ppm / 1e6), SAMPLE_RATE_HZ)
            start_s = time.process_time()
            spans = op.align(a, b, sample_rate=SAMPLE_RATE_HZ)
            cpu_s, span = time.process_time() - start_s, spans[0]
            offset_error_ms = 1e3 * (span.offset - start / SAMPLE_RATE_HZ)
            print(
                f"{name}, {drift_ppm} ppm, reverberant {are_reverberant}: {len(spans)} spans, the "
                f"longest {span.b_end - span.b_start:.0f} s; offset error {offset_error_ms:.3f} ms,"
                f" drift {span.drift_ppm} ppm, {cpu_s:.1f} s of CPU"
            )


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*map(Path, sys.argv[1:]))
