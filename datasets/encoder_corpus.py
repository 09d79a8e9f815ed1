"""Build the training corpus of the sounds-like encoder, as Opus shards with a JSON index each.

tools/train_encoder.py calls `build_corpus`, which runs espeak-ng, flite, fluidsynth and timidity.
"""

import csv
import json
import random
import re
import struct
import subprocess
import tempfile
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import batched
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
import soundfile
import soxr

import omnipulse as op
from datasets.debian_packages import extract_package
from datasets.one_shots import DRUM_KEYS, INSTRUMENT_FONTS, build_one_shot_sets

SAMPLE_RATE_HZ = 16_000
BIT_RATE_BPS = 28_000
CLIPS_PER_SHARD = 300
GAP_SAMPLES = 480
TRIM_THRESHOLD = 3e-3  # relative to the peak

GAME_PACKAGES = """
    0ad-data boswars-data btanks-data caveexpress-data colobot-common-sounds endless-sky-data
    enigma-data extremetuxracer-data flare-game freedink-data freedroidrpg-data hedgewars-data
    hyperrogue-music lincity-ng-data megaglest-data openarena-data pysiogame redeclipse-data
    scorched3d-data scratch searchandrescue-data supertux-data supertuxkart-data
    tuxpaint-stamps-default ufoai-sound wesnoth-1.16-data widelands-data
""".split()  # noqa: SIM905
SPEECH_PACKAGES = ["klettres-data", "ktuberling-data", "tuxpaint-stamps-default"]
SPEECH_PACKAGES += [f"asterisk-core-sounds-{code}-wav" for code in ("es", "fr", "it", "ru")]
MAX_CLIPS_PER_SPEAKER = 130

# Spellings that English letter-to-sound rules pronounce consistently.
ONSETS = ",b,d,f,g,h,j,k,l,m,n,p,r,s,t,v,w,y,z,sh,ch,th,br,fl,gr,kl,pl,sk,sn,st,tr,thr".split(",")  # noqa: SIM905
RHYMES = [
    *(v + c for v in "aeiou" for c in "b d ff g ck ll m n ng p ss t x sh nt".split()),  # noqa: SIM905
    *(v + c for v in ("ee", "oo", "oa", "ar", "or", "ur", "oi") for c in ("", *"dfkmnptz")),
    *(v + c + "e" for v in "aio" for c in "dfklmnptvz"),
]
SUFFIXES = ["", "", "", "", "", "", "er", "y", "en", "o", "ing", "et"]
WORD_COUNT = 600
FLITE_VOICES = ["awb", "kal16", "rms", "slt"]
ESPEAK_ACCENTS = ["en-us", "en-gb", "en-029", "en-gb-scotland", "en-gb-x-rp", "en-us-nyc"]
ESPEAK_VARIANTS = ["m1", "m2", "m3", "m4", "m6", "m7", "f1", "f2", "f3", "f4", "klatt", "klatt2"]

# General MIDI programs, and the range of MIDI keys, of each instrument.
INSTRUMENTS = {
    "piano": ((0, 1), 30, 96),
    "electric piano": ((4, 5), 40, 88),
    "harpsichord": ((6,), 36, 84),
    "glockenspiel": ((8, 9), 66, 100),
    "vibraphone": ((11,), 53, 89),
    "marimba": ((12,), 45, 90),
    "xylophone": ((13,), 65, 100),
    "organ": ((16, 19), 36, 90),
    "accordion": ((20, 21), 45, 84),
    "harmonica": ((22,), 60, 88),
    "acoustic guitar": ((24, 25), 40, 80),
    "electric guitar": ((26, 27), 40, 80),
    "distorted guitar": ((29, 30), 40, 80),
    "bass": ((32, 33, 34), 28, 58),
    "violin": ((40,), 55, 96),
    "viola": ((41,), 48, 80),
    "cello": ((42,), 36, 74),
    "contrabass": ((43,), 28, 58),
    "harp": ((46,), 36, 92),
    "timpani": ((47,), 38, 56),
    "choir": ((52, 53), 45, 79),
    "trumpet": ((56,), 54, 84),
    "trombone": ((57,), 38, 72),
    "tuba": ((58,), 28, 60),
    "horn": ((60,), 40, 76),
    "saxophone": ((64, 65, 66), 46, 80),
    "oboe": ((68, 69), 55, 88),
    "bassoon": ((70,), 34, 72),
    "clarinet": ((71,), 50, 90),
    "flute": ((72, 73), 60, 96),
}
NOTES_PER_INSTRUMENT = 10
NOTE_PERIOD_S = 3
DRUM_CHANNEL = 9
PARENT_FONTS = {"MuseScore_General_Lite": "FluidR3_GM"}  # They share most of their samples.


class Clip(NamedTuple):
    """Mono audio. Training matches clips of one `label` across different values of `group`."""

    label: str
    group: str
    samples: np.ndarray


class Note(NamedTuple):
    label: str
    channel: int
    program: int
    key: int


def load_audio(path: Path) -> np.ndarray:
    """Decode a file, or return no samples if it is undecodable, as a few game assets are."""
    try:
        return op.load(path, rate=SAMPLE_RATE_HZ)
    except op.AudioError:
        return np.zeros(0, np.float32)


def trim_silence(samples: np.ndarray, max_duration_s: float) -> np.ndarray:
    """Remove leading and trailing silence, and truncate to `max_duration_s`."""
    magnitudes = np.abs(samples)
    indices = np.flatnonzero(magnitudes > TRIM_THRESHOLD * magnitudes.max(initial=0))
    trimmed = samples[indices[0] : indices[-1] + 1] if indices.size else samples[:0]
    return trimmed[: round(max_duration_s * SAMPLE_RATE_HZ)]


def find_game_audio(packages: Path, *, music: bool) -> Iterator[Path]:
    """Yield either the music or the sound effects of the games."""
    for package in GAME_PACKAGES:
        for path in op.find_audio([packages / package]):
            name = str(Path(path).relative_to(packages / package)).lower()
            is_speech = re.search(r"_desc|/symbols/", name)
            if not is_speech and music == bool(re.search(r"(music|tunes|titles)/", name)):
                yield Path(path)


def iter_effects(packages: Path) -> Iterator[Clip]:
    """Yield sound effects. Variants such as saw_01 and saw_02 share a label."""
    for index, path in enumerate(find_game_audio(packages, music=False)):
        if "/voice" not in str(path) or index % 4 == 0:  # Dialogue would dominate.
            label = f"{path.parent.name}/{path.stem.rstrip('_-0123456789')}"
            yield Clip(label, path.stem, trim_silence(load_audio(path), 20))


def iter_music(packages: Path) -> Iterator[Clip]:
    """Yield 6 s from the middle of each Vorbis track."""
    for path in find_game_audio(packages, music=True):
        if path.suffix != ".ogg":
            continue
        with soundfile.SoundFile(path) as file:
            file.seek(file.frames // 2)
            samples = file.read(6 * file.samplerate, "float32", always_2d=True).mean(axis=1)
        yield Clip(path.stem, "", soxr.resample(samples, file.samplerate, SAMPLE_RATE_HZ))


def iter_recordings(directory: Path) -> Iterator[Clip]:
    """Yield each file of `directory` whole."""
    for path in map(Path, op.find_audio([directory])):
        yield Clip(path.stem, "", load_audio(path))


def iter_recorded_words(packages: Path) -> Iterator[Clip]:
    """Yield words. Syllables and the spelling alphabet keep their label across speakers."""
    paths_by_speaker = defaultdict(list)
    for package in SPEECH_PACKAGES:
        for path in map(Path, op.find_audio([packages / package])):
            language = re.search(r"(?:klettres/|sounds/|_desc_)([a-z]{2})", str(path))
            if language and path.parent.name != "silence":
                paths_by_speaker[f"{package}/{language[1]}"].append(path)

    def has_shared_label(path: Path) -> bool:
        return bool(re.search(r"/(syllab/[a-z][aiou]|phonetic/[a-z]_p)\.", str(path)))

    for speaker, paths in paths_by_speaker.items():
        random.Random(0).shuffle(paths)
        for path in sorted(paths, key=has_shared_label, reverse=True)[:MAX_CLIPS_PER_SPEAKER]:
            label = path.stem if has_shared_label(path) else f"{speaker}/{path.stem}"
            yield Clip(label, speaker, trim_silence(load_audio(path), 1.2))


def iter_synthetic_words(temporary_directory: Path) -> Iterator[Clip]:
    """Yield random pseudo-words, each spoken by several voices of two synthesisers."""
    rng, path = random.Random(0), temporary_directory / "word.wav"
    for _ in range(WORD_COUNT):
        stem, suffix = rng.choice(ONSETS) + rng.choice(RHYMES), rng.choice(SUFFIXES)
        word = stem.removesuffix("e") + suffix if suffix else stem
        commands = {name: ["flite", "-voice", name, "-t", word, "-o"] for name in FLITE_VOICES}
        for accent in rng.sample(ESPEAK_ACCENTS, 3):
            voice, pitch = f"{accent}+{rng.choice(ESPEAK_VARIANTS)}", rng.randint(20, 70)
            commands[voice] = ["espeak-ng", word, "-v", voice, "-p", str(pitch), "-w"]
        for voice, command in commands.items():
            subprocess.run([*command, path], check=True, capture_output=True)
            yield Clip(word, voice, trim_silence(load_audio(path), 1.2))


def render_notes(notes: list[Note], font: Path, temporary_directory: Path) -> Iterator[Clip]:
    """Render notes of random length and velocity, from a sound font or a TiMidity patch set."""
    rng, events, ticks_per_s = random.Random(font.name), [], 40
    for _, channel, program, key in notes:
        held, period = rng.randint(ticks_per_s // 2, 2 * ticks_per_s), NOTE_PERIOD_S * ticks_per_s
        events += [0, 0xC0 + channel, program, 0, 0x90 + channel, key, rng.randint(60, 124)]
        events += [held, 0x80 + channel, key, 0]
        events += [period - held - 8, 0xB0 + channel, 120, 0, 8, 0xFF, 1, 0]  # 120: all sound off
    events += [0, 0xFF, 0x2F, 0]
    midi_path, wav_path = temporary_directory / "notes.mid", temporary_directory / "notes.wav"
    header = struct.pack(">4sIHHH4sI", b"MThd", 6, 0, 1, ticks_per_s // 2, b"MTrk", len(events))
    midi_path.write_bytes(header + bytes(events))
    if font.suffix == ".cfg":
        options = "-OwM2 -s 32000 -EFreverb=0 -EFchorus=0 --preserve-silence"
        patches = font.parents[2] / "usr/share/midi/freepats"
        command = ["timidity", *options.split(), "-L", patches, "-c", font, "-o", wav_path]
    else:
        options = "-niq -R 0 -C 0 -r 32000 -O float -T wav"
        command = ["fluidsynth", *options.split(), "-F", wav_path, font]
    subprocess.run([*command, midi_path], check=True, capture_output=True)
    samples, group = load_audio(wav_path), PARENT_FONTS.get(font.stem, font.stem)
    for index, note in enumerate(notes):
        start = max(0, round((index * NOTE_PERIOD_S - 0.05) * SAMPLE_RATE_HZ))
        segment = samples[start:][: round((NOTE_PERIOD_S - 0.2) * SAMPLE_RATE_HZ)]
        yield Clip(note.label, group, trim_silence(segment, NOTE_PERIOD_S))


def iter_notes(fonts: list[Path], temporary_directory: Path) -> Iterator[Clip]:
    """Yield notes across the range of each instrument, from each of `fonts`."""
    rng = random.Random(0)
    for font in fonts:
        notes = [
            Note(label, 0, programs[index % len(programs)], round(key + rng.uniform(-2, 2)))
            for label, (programs, lowest, highest) in INSTRUMENTS.items()
            for index, key in enumerate(np.linspace(lowest + 2, highest - 2, NOTES_PER_INSTRUMENT))
        ]
        yield from render_notes(notes, font, temporary_directory)


def iter_drums(one_shots: Path, freepats: Path, temporary_directory: Path) -> Iterator[Clip]:
    """Yield the training sets of datasets/one_shots.py, and the kit of `freepats`."""
    for name in ("drums", "kits"):
        lines = (one_shots / f"{name}.tsv").read_text().splitlines()
        for row in csv.DictReader(lines, delimiter="\t"):
            samples = load_audio(one_shots / name / row["file"])
            yield Clip(row["label"], row["group"], trim_silence(samples, 3))
    notes = [Note(label, DRUM_CHANNEL, 0, key) for label, keys in DRUM_KEYS.items() for key in keys]
    yield from render_notes(notes, freepats, temporary_directory)


def write_shards(clips: Iterable[Clip], kind: str, output_directory: Path) -> None:
    """Write peak-normalised clips end to end as KIND-N.opus, and their index as KIND-N.json."""
    audible_clips = (clip for clip in clips if clip.samples[GAP_SAMPLES:].any())
    for number, shard in enumerate(batched(audible_clips, CLIPS_PER_SHARD, strict=False)):
        path, index, offset = output_directory / f"{kind}-{number:02}.opus", [], GAP_SAMPLES
        blocks = []
        for label, group, samples in shard:
            blocks.append(np.pad(0.7 * samples / np.abs(samples).max(), GAP_SAMPLES))
            index.append([label, group, offset, len(samples)])
            offset += len(blocks[-1])
        frame = av.AudioFrame.from_ndarray(np.concatenate(blocks)[None], "flt", "mono")
        frame.sample_rate, frame.pts = SAMPLE_RATE_HZ, 0
        with av.open(path, "w") as container:
            # "lowdelay" selects the transform codec; the speech codec distorts other sounds.
            options = {"application": "lowdelay", "b": str(BIT_RATE_BPS)}
            stream = container.add_stream("libopus", SAMPLE_RATE_HZ, options, layout="mono")
            stream.format = "flt"
            container.mux(stream.encode(frame) + stream.encode(None))
        path.with_suffix(".json").write_text(json.dumps(index))


def build_corpus(packages: Path, ambience: Path, rooms: Path, output_directory: Path) -> None:
    """Write the shards to `output_directory`, unless it exists. `packages` caches the packages."""
    if output_directory.exists():
        return
    for package in (*GAME_PACKAGES, *SPEECH_PACKAGES, "freepats"):
        extract_package(package, packages / package)
    output_directory.parent.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(dir=output_directory.parent) as name,
        warnings.catch_warnings(action="ignore", category=op.OmniPulseWarning),
    ):
        temporary_directory = Path(name)
        one_shots, shards = temporary_directory / "one-shots", temporary_directory / "shards"
        build_one_shot_sets(packages, one_shots, temporary_directory)
        freepats = packages / "freepats/etc/timidity/freepats.cfg"
        fonts = [
            next(packages.glob(f"*/usr/share/sounds/sf[23]/{font}.sf[23]"))
            for font in (*INSTRUMENT_FONTS, *PARENT_FONTS)
        ]
        clips_by_kind = {
            "ambience": iter_recordings(ambience),
            "drums": iter_drums(one_shots, freepats, temporary_directory),
            "effects": iter_effects(packages),
            "music": iter_music(packages),
            "notes": iter_notes([*fonts, freepats], temporary_directory),
            "rooms": iter_recordings(rooms),
            "speech": iter_recorded_words(packages),
            "words": iter_synthetic_words(temporary_directory),
        }
        shards.mkdir()
        for kind, clips in clips_by_kind.items():
            write_shards(clips, kind, shards)
        shards.rename(output_directory)
