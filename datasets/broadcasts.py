"""Build long recordings in which excerpts of catalogue tracks alternate and overlap with speech.

    python -m datasets.broadcasts SET [--seed 1] [--other-music]

SET is the output of datasets.identification. This adds SET/broadcasts/ and the ground truth,
SET/airplay.tsv. With --other-music, SET is created from music that is in no other set.
"""

import argparse
from pathlib import Path

import numpy as np
import soundfile
from numpy.random import Generator
from scipy import signal

from datasets.debian_packages import fetch_speech_prompts
from datasets.degradations import (
    SAMPLE_RATE_HZ,
    apply_filter_graph,
    compute_rms,
    format_speed_filter,
    mix_at_snr,
    sample_speech,
)
from datasets.identification import MIN_AUDIBLE_RMS, RELATED_TRACKS, SPEECH_PACKAGE, link_tracks
from datasets.splits import OTHER_MUSIC

N_RECORDINGS = 6
PLAYS_PER_RECORDING = 24
ABSENT_PROBABILITY = 0.25
SPEECH_TO_MUSIC_RATIOS_DB = (None, 0, 6, 12, 18)  # None: music without speech.
GAP_DURATIONS_S = (0.5, 12)
FADE_DURATION_S = 0.3


def sample_play(track: Path, rng: Generator) -> np.ndarray | None:
    """Draw 4 to 30 s of `track`, speed-changed with probability 1/3; None if partly silent."""
    with soundfile.SoundFile(track) as source:
        n_frames = int(rng.uniform(4, 30) * source.samplerate)
        source.seek(int(rng.integers(source.frames - n_frames - source.samplerate)))
        samples = source.read(n_frames, always_2d=True).mean(axis=1)
        samples = signal.resample_poly(samples, SAMPLE_RATE_HZ, source.samplerate)
    blocks = np.array_split(samples, len(samples) // SAMPLE_RATE_HZ)
    if min(map(compute_rms, blocks)) < max(MIN_AUDIBLE_RMS, 0.2 * compute_rms(samples)):
        return None
    if rng.random() < 1 / 3:
        samples = apply_filter_graph(samples, format_speed_filter(rng.uniform(0.94, 1.06)))
    fade_in = np.minimum(np.arange(len(samples)) / (FADE_DURATION_S * SAMPLE_RATE_HZ), 1)
    return samples * fade_in * fade_in[::-1]


def build_broadcasts(root: Path, speech_package: str = SPEECH_PACKAGE, seed: int = 1) -> None:
    """Write `root`/broadcasts/ and `root`/airplay.tsv."""
    rng = np.random.default_rng(seed)
    speech_paths = fetch_speech_prompts(speech_package, root)
    absent = [p for p in sorted((root / "absent").iterdir()) if p.name not in RELATED_TRACKS]
    catalogue = sorted((root / "catalogue").iterdir())
    (root / "broadcasts").mkdir(exist_ok=True)
    rows = ["query\ttrack\tquery_start\tquery_end\tspeech_db\n"]
    for name in (f"broadcast-{index}.mp3" for index in range(N_RECORDINGS)):
        segments: list[np.ndarray] = []  # Speech gaps and plays, alternating.
        while len(segments) < 2 * PLAYS_PER_RECORDING:
            tracks = absent if rng.random() < ABSENT_PROBABILITY else catalogue
            track = tracks[rng.integers(len(tracks))]
            music = sample_play(track, rng)
            if music is None:
                continue
            gap_samples = int(rng.choice(GAP_DURATIONS_S) * SAMPLE_RATE_HZ)
            gap = sample_speech(gap_samples, rng, speech_paths)
            segments.append(gap / max(compute_rms(gap), 0.01))
            ratio_db = SPEECH_TO_MUSIC_RATIOS_DB[rng.integers(len(SPEECH_TO_MUSIC_RATIOS_DB))]
            if ratio_db is not None:
                music = mix_at_snr(music, sample_speech(len(music), rng, speech_paths), -ratio_db)
            start_s = sum(map(len, segments)) / SAMPLE_RATE_HZ
            segments.append(music / compute_rms(music))
            if tracks is catalogue:
                end_s = start_s + len(music) / SAMPLE_RATE_HZ
                rows.append(f"{name}\t{track.name}\t{start_s:.2f}\t{end_s:.2f}\t{ratio_db}\n")
        recording = np.concatenate(segments)
        normalized = 0.9 * recording / np.abs(recording).max()
        soundfile.write(root / "broadcasts" / name, normalized, SAMPLE_RATE_HZ)
    (root / "airplay.tsv").write_text("".join(rows))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("root", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--other-music", action="store_true")
    args = parser.parse_args()
    if args.other_music:
        link_tracks(OTHER_MUSIC, args.root)
    build_broadcasts(args.root, seed=args.seed)
