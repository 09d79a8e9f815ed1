"""Build five labelled sets of one-shot sounds from Debian packages.

    apt-get install fluidsynth
    python -m datasets.one_shots PACKAGES OUT

OUT/drums           drum hits of the Hydrogen kits and Sonic Pi
OUT/notes           single notes of twelve instruments, from three General MIDI sound fonts
OUT/kits            drum hits from three sound fonts
OUT/held-out        drum hits from LMMS and three other sound fonts
OUT/held-out-notes  the same twelve instruments, from two other sound fonts

Exclude the held-out sets from all training.

Each directory has a sibling TSV file, with a label and a group (the kit) for each file. Labels come
from file names and MIDI numbers, by model-written rules.
"""

import argparse
import re
import shutil
import struct
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from datasets.debian_packages import extract_package

PACKAGES = [
    *("avldrums.lv2-soundfont", "csound-soundfont", "denemo-data", "fluid-soundfont-gm"),
    *("hydrogen-data", "hydrogen-drumkits", "lmms-common", "minuet-data"),
    *("musescore-general-soundfont-small", "sonic-pi-samples", "timgm6mb-soundfont"),
]
# The first pattern that matches a lower-case file name sets the label; None excludes the file.
LABEL_PATTERNS = {
    None: r"stick|click|rim(?!shot)|cup|(?<!cow)bell|semi|swish|choke|china|roll|empty|crashride",
    "kick": r"kick|bassdrum|drum_bass|(^|_)bd|_k_",
    "snare": r"snare|(^|_)s[nd]\d?_",
    "open hat": r"hat.*op|open.?hat|hhopen|ohh|^ho_|^hh2_|cymbal_open",
    "closed hat": r"hat.*(cl|pedal|foot|pd)|(close|pedal)hi|hh(cl|pe)|chh|^hh_|cymbal_(cl|pe)",
    "tom": r"tom(?!ach)|^tm2?_|^(ft|t1|t2)_",
    "ride": r"ride|^(rd2?|rc)_",
    "crash": r"crash|splash|^(cra|cc|cb2?)_",
    "clap": r"clap",
    "cowbell": r"cowbell|mc_cb",
}
DRUM_KEYS = {
    "kick": (36,),
    "snare": (38, 40),
    "clap": (39,),
    "tom": (41, 45, 47),
    "closed hat": (42, 44),
    "open hat": (46,),
    "crash": (49, 57),
    "ride": (51, 59),
    "cowbell": (56,),
}
INSTRUMENTS = {  # MIDI program and lowest key
    "piano": (0, 48),
    "vibraphone": (11, 57),
    "marimba": (12, 57),
    "organ": (19, 48),
    "guitar": (24, 45),
    "bass": (33, 28),
    "violin": (40, 57),
    "choir": (52, 52),
    "trumpet": (56, 55),
    "saxophone": (65, 51),
    "clarinet": (71, 52),
    "flute": (73, 62),
}
INSTRUMENT_FONTS = ("FluidR3_GM", "TimGM6mb", "sf_GMbank")
HELD_OUT_INSTRUMENT_FONTS = ("A320U", "GeneralUser-v1.47")
HELD_OUT_DRUM_CHANNELS = {"FluidR3_GM": 9, "TimGM6mb": 9, "Red_Zeppelin_4_LV2": 0}
DRUM_KITS = {  # MIDI channel and programs of each sound font
    "sf_GMbank": (9, (0, 16, 25)),
    "MuseScore_General_Lite": (9, (0, 8, 24, 25, 32)),
    "Black_Pearl_4_LV2": (0, (0,)),
}
SAMPLE_RATE_HZ = 44_100
SILENCE_THRESHOLD = 1e-3  # Relative to the peak.


class LabelledSound(NamedTuple):
    label: str
    group: str
    path: Path


def label_by_file_name(directory: Path, group: str) -> Iterator[LabelledSound]:
    """Yield the audio files in `directory` whose names match a pattern of LABEL_PATTERNS."""
    for path in sorted(directory.iterdir()):
        stem = path.stem.lower()
        labels = (label for label, pattern in LABEL_PATTERNS.items() if re.search(pattern, stem))
        if (label := next(labels, None)) and path.suffix in (".wav", ".flac", ".ogg", ".aiff"):
            yield LabelledSound(label, group, path)


def render_note(
    font: Path, channel: int, program: int, key: int, velocity: int, output_directory: Path
) -> Path:
    """Render one note of 1 s without effects, and trim its trailing silence."""
    events = [0, 0xC0 + channel, program, 0, 0x90 + channel, key, velocity]
    events += [100, 0x80 + channel, key, 0, 127, 0xFF, 0x2F, 0]
    midi_path = output_directory / "note.mid"
    wav_path = output_directory / f"{font.stem}-{program}-{key}-{velocity}.wav"
    header = struct.pack(">4sIHHH4sI", b"MThd", 6, 0, 1, 50, b"MTrk", len(events))
    midi_path.write_bytes(header + bytes(events))
    options = f"-niq -R 0 -C 0 -r {SAMPLE_RATE_HZ} -O float -o synth.dynamic-sample-loading=1"
    command = ["fluidsynth", *options.split(), "-F", wav_path, font, midi_path]
    subprocess.run(command, check=True, capture_output=True)
    samples = soundfile.read(wav_path)[0].mean(axis=1)
    samples /= np.abs(samples).max()
    end = np.flatnonzero(np.abs(samples) > SILENCE_THRESHOLD)[-1]
    soundfile.write(wav_path, 0.9 * samples[:end], SAMPLE_RATE_HZ)
    return wav_path


def write_labelled_set(directory: Path, sounds: list[LabelledSound]) -> None:
    """Copy the sounds into `directory`, and write their labels to its sibling TSV file."""
    directory.mkdir(parents=True)
    rows = ["file\tlabel\tgroup"]
    for index, (label, group, path) in enumerate(sounds):
        name = f"{index:03}-{path.name}"
        shutil.copy(path, directory / name)
        rows.append(f"{name}\t{label}\t{group}")
    directory.with_suffix(".tsv").write_text("\n".join(rows) + "\n")
    print(f"{directory}: {len(sounds)} sounds")


def build_one_shot_sets(packages: Path, output_directory: Path, temporary_directory: Path) -> None:
    """Write the five sets from the Debian packages, which are cached in `packages`."""
    for package in PACKAGES:
        extract_package(package, packages / package)
    fonts = {path.stem: path for path in packages.rglob("*.sf[23]")}

    def render_sound(label: str, font: str, *midi_parameters: int) -> LabelledSound:
        path = render_note(fonts[font], *midi_parameters, temporary_directory)
        return LabelledSound(label, font, path)

    kits = sorted(packages.glob("*/usr/share/hydrogen/data/drumkits/*"))
    drums = [*label_by_file_name(kit, kit.name) for kit in kits]
    drums += label_by_file_name(
        packages / "sonic-pi-samples/usr/share/sonic-pi/samples", "Sonic Pi"
    )
    write_labelled_set(output_directory / "drums", drums)

    note_sets = {"notes": INSTRUMENT_FONTS, "held-out-notes": HELD_OUT_INSTRUMENT_FONTS}
    for name, note_fonts in note_sets.items():
        notes = [
            render_sound(label, font, 0, program, key, 96)
            for font in note_fonts
            for label, (program, lowest_key) in INSTRUMENTS.items()
            for key in range(lowest_key, lowest_key + 24, 4)
        ]
        write_labelled_set(output_directory / name, notes)

    kit_hits = [
        render_sound(label, font, channel, program, key, 100)
        for font, (channel, programs) in DRUM_KITS.items()
        for program in programs
        for label, keys in DRUM_KEYS.items()
        for key in keys
    ]
    write_labelled_set(output_directory / "kits", kit_hits)

    held_out = [
        render_sound(label, font, channel, 0, key, velocity)
        for font, channel in HELD_OUT_DRUM_CHANNELS.items()
        for label, keys in DRUM_KEYS.items()
        for key in keys
        for velocity in (64, 120)
    ]
    lmms = label_by_file_name(packages / "lmms-common/usr/share/lmms/samples/drums", "LMMS")
    # kick04.ogg is Vorbis inside a WAV header, which neither FFmpeg nor libsndfile can read.
    held_out += [sound for sound in lmms if sound.path.name != "kick04.ogg"]
    write_labelled_set(output_directory / "held-out", held_out)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("packages", type=Path)
    parser.add_argument("output_directory", type=Path, metavar="out")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        build_one_shot_sets(args.packages, args.output_directory, Path(temporary_directory))
