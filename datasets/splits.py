"""Which audio trains the recognition models, and which only measures them."""

from pathlib import Path
from typing import NamedTuple

TRAINING_MUSIC = (
    *("supertux-data", "hedgewars-data", "widelands-data", "freedroidrpg-data", "flare-game"),
    *("extremetuxracer-data", "supertuxkart-data", "freedink-data", "btanks-data", "0ad-data"),
    *("redeclipse-data", "fretsonfire-songs-muldjord", "fretsonfire-songs-sectoid"),
)
TRAINING_VOICES = tuple(f"asterisk-core-sounds-{code}-wav" for code in ("es", "fr", "it", "ru"))
OTHER_MUSIC = ("megaglest-data", "colobot-common-sounds", "hyperrogue-music")  # never trained on
HELD_OUT_STRIDE = 4


class Split(NamedTuple):
    """Two disjoint lists of files."""

    training: list[Path]
    held_out: list[Path]


def split_recordings(directory: Path) -> Split:
    """Hold out every fourth room response or ambience recording, in order of name."""
    paths = sorted(directory.iterdir())
    held_out = paths[::HELD_OUT_STRIDE]
    return Split([path for path in paths if path not in held_out], held_out)
