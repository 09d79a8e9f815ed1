"""The ``omnipulse`` command line. Commands parse arguments, call the public API and print.

Command modules use ``lazy import`` for everything that needs NumPy, which keeps ``--help`` fast.
"""

import os
import sys
import warnings
from typing import Any

import click

from omnipulse.cli import (
    catalogue,
    compare,
    dupes,
    embed,
    experiment,
    find,
    fingerprint,
    group,
    identify,
    label,
    matrix,
    rank,
    scan,
    serve,
)
from omnipulse.cli.formatting import has_reported_error, report_error, show_warning
from omnipulse.errors import OmniPulseError

COMMANDS = [
    rank.rank_sounds,
    label.label_files,
    group.list_groups,
    find.find_segments,
    compare.compare_sounds,
    matrix.write_matrix,
    fingerprint.write_fingerprints,
    embed.write_embeddings,
    experiment.run_experiment,
    catalogue.add_tracks,
    catalogue.list_tracks,
    catalogue.remove_tracks,
    identify.identify_clips,
    scan.scan_recordings,
    dupes.list_duplicates,
    serve.serve_catalogue,
]


class ErrorReportingGroup(click.Group):
    """Print an `OmniPulseError` as one line, and exit with status 1 after any reported error."""

    def invoke(self, ctx: click.Context) -> Any:
        with warnings.catch_warnings():
            warnings.showwarning = show_warning
            try:
                super().invoke(ctx)
            except OmniPulseError as error:
                report_error(error)
        ctx.exit(1 if has_reported_error() else 0)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    cls=ErrorReportingGroup,
    commands=COMMANDS,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="omnipulse")
def run_program() -> None:
    """Find what sounds alike, and which recording a clip comes from.

    \b
    Examples:
      omnipulse rank data/drum_snare_hard.flac data/
      omnipulse add ~/Music && omnipulse identify clip.m4a
    """


def main() -> None:
    """Run the command line."""
    # Work runs in parallel processes, so BLAS and FAISS threads would oversubscribe the CPU.
    for library in ("OMP", "OPENBLAS", "MKL"):
        os.environ.setdefault(f"{library}_NUM_THREADS", "1")
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    run_program(prog_name="omnipulse")
