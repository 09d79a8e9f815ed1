"""Measure `add`, `identify` and `scan`: accuracy, and CPU time relative to the decode time.

    python -m benchmarks.identification SET [MORE_SETS...]

SET has queries from datasets.identification, recordings from datasets.broadcasts, or both.
The other sets have more queries of the same tracks. The catalogue is kept in SET/set.db.
"""

import subprocess
import sys
from pathlib import Path

from benchmarks.identification_metrics import score_matches
from benchmarks.measurement import (
    delete_catalogue,
    get_catalogue_size_mb,
    get_duration_hours,
    measure_omnipulse,
)
from benchmarks.scan_metrics import score_plays


def report_relative_cost(command: str, root: Path, inputs: str, output_path: Path) -> None:
    """Run `command` on `root`/`inputs`, and print its CPU time over the catalogue's decode time.

    The decode time is measured concurrently on another core, so both see the same machine load.
    """
    baseline = [sys.executable, "-m", "benchmarks.decode_time", root / "catalogue"]
    options = "--db", root / "set.db", "--json", "--jobs", 1
    with subprocess.Popen(baseline, stdout=subprocess.PIPE) as process:
        usage = measure_omnipulse(command, root / inputs, *options, output_path=output_path)
        decode_s = float(process.communicate()[0])
    ratio = usage.cpu_s / decode_s
    print(f"{command}: {ratio:.2f} times the decode time of {decode_s} s ({usage})", flush=True)


def main(root: Path, *other_roots: Path) -> None:
    db, results_path = delete_catalogue(root / "set.db"), root / "results.jsonl"
    report_relative_cost("add", root, "catalogue", results_path)
    hours = get_duration_hours(root / "catalogue")
    print(f"on disk: {get_catalogue_size_mb(db) / hours:.2f} MB an hour, over {hours:.1f} hours")
    if (root / "queries").exists():
        report_relative_cost("identify", root, "queries", results_path)
        print(score_matches(root / "truth.tsv", results_path), flush=True)
    if (root / "broadcasts").exists():
        report_relative_cost("scan", root, "broadcasts", results_path)
        print(score_plays(root, results_path), flush=True)
    for other in other_roots:
        arguments = "identify", other / "queries", "--db", db, "--json"
        usage = measure_omnipulse(*arguments, output_path=results_path)
        print(f"{other.name} ({usage})\n{score_matches(other / 'truth.tsv', results_path)}")


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(*map(Path, sys.argv[1:]))
