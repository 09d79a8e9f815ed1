"""Measure the time, memory and storage of `find`, on long files and on a 1,000-hour catalogue.

    python -m benchmarks.find_speed EXAMPLE AUDIO_DIRECTORY [files] [catalogue]

The long files repeat the first audio file. The catalogue holds the audio's segments, and copies
of them with permuted coordinates as distractors; it takes 1 GB of temporary space.
"""

import shutil
import subprocess
import sys
import tempfile
from dataclasses import replace
from itertools import cycle
from pathlib import Path

import numpy as np

import omnipulse as op
from benchmarks.measurement import (
    OMNIPULSE_COMMAND,
    compare_wall_times,
    get_catalogue_size_mb,
    measure_command,
    measure_omnipulse,
    select_sections,
)
from omnipulse.catalogue.store import BlobTable, FileInfo, Store

FFMPEG_LOOP_COMMAND = ("ffmpeg", "-v", "error", "-stream_loop", "-1", "-i")
FILE_DURATIONS_MINUTES = (6, 60)
TARGET_HOURS = 1_000
DECODE_SCRIPT = """import sys
from omnipulse.audio.loading import decode_clip
for _ in decode_clip(sys.argv[1], rate=16_000): pass"""


def benchmark_long_files(example: Path, audio_directory: Path, output_directory: Path) -> None:
    """Compare `find --in` with only decoding and resampling, for two durations."""
    source, path = op.find_audio(audio_directory)[0], output_directory / "long.wav"
    for minutes in FILE_DURATIONS_MINUTES:
        output_options = "-t", str(60 * minutes), "-ar", "44100", "-ac", "2", "-y"
        subprocess.run([*FFMPEG_LOOP_COMMAND, source, *output_options, path], check=True)
        print(f"{minutes} minutes, find:", measure_omnipulse("find", example, "--in", path))
        print("decoding:", measure_command(sys.executable, "-c", DECODE_SCRIPT, path), flush=True)


def insert_distractors(db: Path) -> None:
    """Add tracks with only segments to `db`, until it holds TARGET_HOURS."""
    with op.Catalogue(db) as catalogue:
        originals = [catalogue.load_segments(track.id) for track in catalogue.tracks()]
    store, rng = Store(str(db)), np.random.default_rng(0)
    features = store.load_features(store.list_tracks()[0])
    features = replace(features, binary_fingerprint=features.binary_fingerprint[:0])
    duration_s = sum(segments.duration for segments in originals)
    with store.open_transaction():
        for index, original in enumerate(cycle(originals)):
            if duration_s >= TARGET_HOURS * 3600:
                break
            segments = replace(original, records=original.records.copy())
            segments.records["code"] = rng.permutation(original.records["code"], axis=1)
            file = FileInfo(f"/distractors/{index}", f"/distractors/{index}", "/distractors", 0, 0)
            track = store.write_track(file, (None,) * 3, rng.bytes(16), features)
            store.write_blob(BlobTable.SEGMENTS, track.id, segments.to_bytes())
            store.write_blob(BlobTable.SEGMENT_SUMMARIES, track.id, segments.summarize())
            duration_s += segments.duration
    print(f"padded to {duration_s / 3600:.0f} hours, {store.count_tracks()} tracks", flush=True)
    store.close()


def benchmark_catalogue(example: Path, audio_directory: Path, output_directory: Path) -> None:
    """Measure the size of the segments, and a cold `find --db` on a small and a large catalogue."""
    small_db, large_db = output_directory / "small.db", output_directory / "large.db"
    print("add:", measure_omnipulse("add", audio_directory, "--db", small_db))
    size_mb = get_catalogue_size_mb(small_db)
    print("add --segments:", measure_omnipulse("add", "--segments", "--db", small_db))
    with op.Catalogue(small_db) as catalogue:
        hours = sum(track.duration for track in catalogue.tracks()) / 3600
    print(
        f"{hours:.2f} hours, {(get_catalogue_size_mb(small_db) - size_mb) / hours:.2f} MB per hour"
    )
    shutil.copy(small_db, large_db)
    insert_distractors(large_db)
    commands = [(*OMNIPULSE_COMMAND, "find", example, "--db", db) for db in (large_db, small_db)]
    print("cold find: {:.2f} s against {:.2f} s, {:.2f}x".format(*compare_wall_times(*commands)))
    print("large:", measure_command(*commands[0]))


def main() -> None:
    """Run the selected sections."""
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    sections = {"files": benchmark_long_files, "catalogue": benchmark_catalogue}
    for section in select_sections(sections, sys.argv[3:], __doc__):
        with tempfile.TemporaryDirectory() as output_directory:
            section(Path(sys.argv[1]), Path(sys.argv[2]), Path(output_directory))


if __name__ == "__main__":
    main()
