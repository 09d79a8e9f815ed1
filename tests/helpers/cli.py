"""Run the command line, in this process or in a subprocess."""

import json
import subprocess
import sys

from click.testing import CliRunner

from omnipulse.cli import run_program


def invoke_cli(*arguments, input=None):
    """Run the command line in this process, and return its exit_code, stdout and stderr."""
    return CliRunner().invoke(run_program, list(map(str, arguments)), input, catch_exceptions=False)


def invoke_cli_json(*arguments, input=None):
    """Run a command that must succeed with ``--json``, and parse each line."""
    result = invoke_cli(*arguments, "--json", input=input)
    assert result.exit_code == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def build_command(*arguments):
    """Return the arguments that start the program, for `subprocess`."""
    return [sys.executable, "-m", "omnipulse", *map(str, arguments)]


def run_cli(*arguments, **options):
    """Run the program in a subprocess, and capture its output as bytes."""
    return subprocess.run(build_command(*arguments), capture_output=True, timeout=300, **options)
