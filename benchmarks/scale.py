"""Compare a 1,000-hour catalogue with the 12-hour one, and shards with one file.

    python -m benchmarks.scale SET [large] [shards]

Run benchmarks.identification first. The large catalogue is SET/set.db padded with distractors: the
real binary fingerprints, reversed in time, reversed in frequency, and circularly shifted along the
bands. It is kept in SET/large.db, and takes about 1.5 GB.
"""

import shutil
import sys
import tempfile
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
from distributed import LocalCluster

import omnipulse as op
from benchmarks.identification_metrics import score_matches
from benchmarks.measurement import (
    OMNIPULSE_COMMAND,
    compare_wall_times,
    get_catalogue_size_mb,
    measure_omnipulse,
    read_json_lines,
    select_sections,
)
from omnipulse.catalogue.store import FileInfo, Store

TARGET_HOURS = 1_000
BAND_SHIFTS = range(20, 110, 4)  # A search shifts by at most 10 bands.


def insert_distractors(db: Path) -> None:
    """Add transformed copies of the tracks in `db` until it holds TARGET_HOURS."""
    store, rng = Store(str(db)), np.random.default_rng(0)
    stored_tracks = store.list_tracks()
    tracks = [stored.track for stored in stored_tracks]
    duration_s = sum(track.duration for track in tracks)
    for shift, time_step, band_step in product(BAND_SHIFTS, (1, -1), (1, -1)):
        if duration_s >= TARGET_HOURS * 3600:
            break
        order = rng.permutation(len(store.load_embedding(tracks[0].id)))
        with store.open_transaction():
            for stored in stored_tracks:
                track, features = stored.track, store.load_features(stored)
                bits = np.unpackbits(features.binary_fingerprint, axis=1)[::time_step, ::band_step]
                features = replace(
                    features,
                    binary_fingerprint=np.packbits(np.roll(bits, shift, axis=1), axis=1),
                    embedding=features.embedding[order],
                )
                path = f"/distractors/{shift}{time_step:+}{band_step:+}/{track.id}"
                file = FileInfo(path, path, "/distractors", 0, 0)
                store.write_track(file, (None,) * 3, rng.bytes(16), features)
                duration_s += track.duration
    print(f"padded to {duration_s / 3600:.0f} hours, {store.count_tracks()} tracks", flush=True)
    store.close()


def benchmark_large_catalogue(root: Path) -> None:
    """Compare query cost and accuracy on large.db and set.db."""
    small_db, large_db, results_path = root / "set.db", root / "large.db", root / "results.jsonl"
    clip = min((root / "queries").iterdir())
    if not large_db.exists():
        shutil.copy(small_db, large_db)
        insert_distractors(large_db)
        print("building the index:", measure_omnipulse("identify", clip, "--db", large_db))
        print("building the sounds-like index:", measure_omnipulse("rank", clip, "--db", large_db))
    print(f"on disk: {get_catalogue_size_mb(large_db):.0f} MB", flush=True)
    usages = []
    for db in (small_db, large_db):
        arguments = "identify", root / "queries", "--db", db, "--json"
        usages.append(measure_omnipulse(*arguments, output_path=results_path))
        result = score_matches(root / "truth.tsv", results_path)
        print(f"{db.name}: {usages[-1]}\n{result}", flush=True)
    print(f"CPU a query: {usages[1].cpu_s / usages[0].cpu_s:.2f}x")
    for command in ("identify", "rank"):
        commands = [(*OMNIPULSE_COMMAND, command, clip, "--db", db) for db in (large_db, small_db)]
        print(
            "cold {}: {:.2f} s against {:.2f} s, {:.2f}x".format(
                command, *compare_wall_times(*commands)
            )
        )

    def get_index_mtimes() -> list[int]:
        return [file.stat().st_mtime_ns for file in sorted(root.glob("large.db.*"))]

    before, track = get_index_mtimes(), min((root / "absent").iterdir())
    print("adding a track:", measure_omnipulse("add", track, "--db", large_db))
    print("removing it:", measure_omnipulse("remove", track, "--db", large_db))
    measure_omnipulse("identify", clip, "--db", large_db)
    print("index files rewritten:", get_index_mtimes() != before)


def benchmark_shards(root: Path) -> None:
    """Distribute the tracks over three shards, and compare the best track for every clip."""

    def identify_queries(*arguments: object) -> list[str | None]:
        measure_omnipulse(
            "identify", root / "queries", "--json", *arguments, output_path=results_path
        )
        results = read_json_lines(results_path)
        return [result["matches"][0]["track"] if result["matches"] else None for result in results]

    results_path, options = root / "results.jsonl", []
    with tempfile.TemporaryDirectory() as directory:
        for shard_index in range(3):
            db = shutil.copy(root / "set.db", f"{directory}/{shard_index}.db")
            with op.Catalogue(db) as shard:
                shard.remove(
                    [t.track for index, t in enumerate(shard.tracks()) if index % 3 != shard_index]
                )
            options += ["--db", db]
        merged = identify_queries("--db", root / "set.db")
        sharded = {"local": identify_queries(*options)}
        with LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster:
            sharded["Dask"] = identify_queries(*options, "--scheduler", cluster.scheduler_address)
    for name, tracks in sharded.items():
        agreement = np.mean([a == b for a, b in zip(tracks, merged, strict=True)])
        print(f"three shards, {name}: {agreement:.1%} agree with one catalogue")


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    sections = {"large": benchmark_large_catalogue, "shards": benchmark_shards}
    for run_section in select_sections(sections, sys.argv[2:], __doc__):
        run_section(Path(sys.argv[1]))
