"""Identify real phone recordings: alone, among a large catalogue, and with their tracks absent.

    python -m benchmarks.phone PHONE SET

PHONE holds tracks/, queries/ and truth.tsv. SET is the set of benchmarks.identification, which
must have run.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import omnipulse as op
from benchmarks.measurement import read_tsv


def report_matches(name: str, catalogue: op.Catalogue, phone: Path) -> None:
    """Print how many clips get their own track first, and how many get another."""
    expected = {row["query"]: row["track"] for row in read_tsv(phone / "truth.tsv")}
    is_correct = [
        Path(matches[0].track).name == expected[Path(query).name]
        for query, matches in catalogue.identify_all(phone / "queries", jobs=1)
        if matches
    ]
    print(f"{name}: {sum(is_correct)} right, {is_correct.count(False)} wrong, of {len(expected)}")


def main(phone: Path, root: Path) -> None:
    with tempfile.TemporaryDirectory() as directory:
        with op.Catalogue(Path(directory, "phone.db")) as catalogue:
            catalogue.add(phone / "tracks")
            report_matches("its own tracks", catalogue, phone)
        with op.Catalogue(shutil.copy(root / "set.db", directory)) as catalogue:
            report_matches("its tracks absent", catalogue, phone)
            catalogue.add(phone / "tracks")
            report_matches("among the set's tracks", catalogue, phone)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*map(Path, sys.argv[1:]))
