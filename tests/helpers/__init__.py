"""Shared test code: audio synthesis, audio files, the command line and the server."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
DATA = ROOT / "data"
RATE = 22_050
