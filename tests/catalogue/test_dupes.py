"""`dupes` calls two files the same only if the one to keep has all that is audible in the other."""

import csv
import os
import shutil
from itertools import combinations, pairwise
from pathlib import Path

import av
import numpy as np
import pytest
from helpers import DATA, RATE
from helpers.audio_files import write_audio
from helpers.cli import invoke_cli, invoke_cli_json
from helpers.synthesis import synthesize_music
from scipy import signal

import omnipulse as op
from omnipulse.audio.decoder import open_audio

SONG = synthesize_music(16, seed=1)
OTHER = synthesize_music(16, seed=7)


def slice_song(start_s, end_s):
    return SONG[round(start_s * RATE) : round(end_s * RATE)]


def make_silence(seconds):
    return np.zeros(round(seconds * RATE))


def get_names(pair):
    return Path(pair.a.track).name, Path(pair.b.track).name


@pytest.fixture
def directory(tmp_path):
    (tmp_path / "music").mkdir()
    return tmp_path / "music"


@pytest.fixture
def db(tmp_path):
    return tmp_path / "music.db"


@pytest.fixture
def find_pairs(directory, db):
    def add_and_find_pairs(files):
        for name, samples in files.items():
            write_audio(directory / name, samples)
        with op.Catalogue(db) as catalogue:
            catalogue.add(directory, jobs=1)
            return catalogue.duplicates(jobs=1)

    return add_and_find_pairs


COPIES = {
    "coded.mp3": SONG,
    "coded.opus": SONG,
    "quiet.flac": SONG / 30,
    "padded.ogg": np.concatenate([make_silence(12.345), SONG, make_silence(20)]),
}


@pytest.mark.parametrize("name", COPIES)
def test_same_ignores_codec_gain_and_padding(find_pairs, name):
    (pair,) = find_pairs({name: COPIES[name], "song.wav": SONG, "other.wav": OTHER[: 4 * RATE]})
    assert (pair.kind, pair.verified, get_names(pair)) == ("same", True, ("song.wav", name))
    assert pair.keep == pair.a


def test_same_allows_long_internal_silence(find_pairs):
    samples = np.concatenate([slice_song(0, 8), make_silence(35), slice_song(8, 16)])
    assert [pair.kind for pair in find_pairs({"a.flac": samples, "b.mp3": samples})] == ["same"]


def test_speed_change_is_variant(find_pairs):
    (pair,) = find_pairs({"song.wav": SONG, "fast.ogg": signal.resample_poly(SONG, 100, 104)})
    assert (pair.kind, pair.keep, pair.verified) == ("variant", None, True)
    assert pair.reason == "4% faster, 0.7 semitones higher"


@pytest.mark.parametrize(("start_s", "end_s"), [(4.3, 12), (0, 15.5), (0.5, 16)])
def test_track_contains_its_excerpt(find_pairs, start_s, end_s):
    (pair,) = find_pairs({"cut.flac": slice_song(start_s, end_s), "song.wav": SONG})
    (span,) = pair.spans
    assert (pair.kind, get_names(pair), pair.keep) == ("contains", ("song.wav", "cut.flac"), pair.a)
    assert (span.a_start, span.a_end, span.b_start) == pytest.approx((start_s, end_s, 0), abs=0.002)


def test_lossy_track_does_not_replace_its_lossless_excerpt(find_pairs):
    (pair,) = find_pairs({"cut.flac": slice_song(4, 12), "song.ogg": SONG})
    assert (pair.kind, get_names(pair), pair.keep) == ("contains", ("song.ogg", "cut.flac"), None)


def test_repeated_track_contains_single_occurrence(find_pairs):
    (pair,) = find_pairs({"once.wav": slice_song(0, 6), "thrice.wav": np.tile(slice_song(0, 6), 3)})
    assert (pair.kind, get_names(pair)) == ("contains", ("thrice.wav", "once.wav"))


def test_tracks_with_shared_segment_overlap(find_pairs):
    a, b = np.append(OTHER[: 8 * RATE], SONG[: 10 * RATE]), np.append(SONG, SONG[::-1])
    (pair,) = find_pairs({"a.wav": a, "b.wav": b})
    (span,) = pair.spans
    assert (pair.kind, pair.keep, get_names(pair)) == ("overlap", None, ("a.wav", "b.wav"))
    assert (span.a_start, span.b_start, span.b_end) == pytest.approx((8, 0, 10), abs=0.5)


def test_reverberated_excerpt_has_the_overlap_that_align_finds(find_pairs):
    response = np.random.default_rng(0).normal(size=RATE) * np.logspace(0, -3, RATE) / 60
    excerpt = signal.fftconvolve(SONG, response)[: len(SONG)]
    whole = np.append(OTHER, SONG)
    (pair,) = find_pairs({"a.wav": whole, "b.wav": excerpt})
    expected = op.align(whole, excerpt, sample_rate=RATE)[0]
    assert pair.kind == "overlap"
    assert pair.spans[0].offset == pytest.approx(expected.offset, abs=0.15)
    assert pair.spans[0].b_end == pytest.approx(expected.b_end, abs=1)


def test_spans_of_repeated_segment_are_disjoint(find_pairs):
    loop, fillers = slice_song(0, 3.1), [synthesize_music(6, seed=seed) for seed in (2, 3, 4, 5)]
    a = np.concatenate([fillers[0], np.tile(loop, 3), fillers[1]])
    b = np.concatenate([fillers[2], np.tile(loop, 5), fillers[3]])
    (pair,) = find_pairs({"a.wav": a, "b.wav": b})
    b_intervals = sorted((span.b_start, span.b_end) for span in pair.spans)
    assert pair.kind == "overlap"
    assert all(end <= start for (_, end), (start, _) in pairwise(b_intervals))


VERSIONS = {
    "extra voice": SONG + 0.5 * OTHER,
    "replaced passage": np.concatenate([slice_song(0, 7), OTHER[:RATE], slice_song(8, 16)]),
    "reordered": np.concatenate([slice_song(8, 16), slice_song(0, 8)]),
}


@pytest.mark.parametrize("version", VERSIONS)
def test_remix_or_edit_is_variant(find_pairs, version):
    (pair,) = find_pairs({"song.wav": SONG, "version.wav": VERSIONS[version]})
    assert (pair.kind, pair.keep) == ("variant", None)


def test_every_pair_of_many_copies_is_found(find_pairs):
    copies = {f"{n}.wav": np.append(make_silence(n / 100), SONG[:RATE] / (n + 1)) for n in range(8)}
    pairs = find_pairs(copies)
    assert sorted(get_names(pair) for pair in pairs) == list(combinations(copies, 2))
    (group,) = op.group_duplicates(pairs)
    assert (Path(group.keep.track).name, len(group.deletable)) == ("0.wav", 7)


def test_each_short_file_is_decoded_once(find_pairs, monkeypatch):
    opened_paths = []

    def open_and_record(path, **options):
        opened_paths.append(path)
        return open_audio(path, **options)

    monkeypatch.setattr("omnipulse.verification.sources.open_audio", open_and_record)
    pairs = find_pairs({f"{n}.wav": SONG[:RATE] / (1 + n // 2) for n in range(6)})
    assert [pair.kind for pair in pairs] == ["same"] * 15
    assert sum(pair.reason == "identical" for pair in pairs) == 3
    assert len(opened_paths) == 3  # One for each distinct content.


def test_one_shots_are_paired_only_with_their_copies(find_pairs, directory):
    for name in ("bd_tek", "bd_haus", "bd_klub", "drum_snare_hard", "drum_snare_soft", "elec_blip"):
        shutil.copy(DATA / f"{name}.flac", directory)
    for name, suffix in (("bd_tek", ".wav"), ("drum_snare_soft", ".mp3"), ("elec_blip", ".ogg")):
        write_audio(
            directory / (name + suffix), op.load(DATA / f"{name}.flac", rate=44_100), 44_100
        )
    pairs = find_pairs({})
    assert {pair.kind for pair in pairs} == {"same"}
    assert [get_names(pair) for pair in pairs] == [
        ("bd_tek.flac", "bd_tek.wav"),
        ("drum_snare_soft.flac", "drum_snare_soft.mp3"),
        ("elec_blip.flac", "elec_blip.ogg"),
    ]


@pytest.mark.filterwarnings("ignore::omnipulse.OmniPulseWarning")
def test_silence_is_never_shared(find_pairs):
    padded = {f"{n}.wav": np.append(make_silence(9), synthesize_music(4, seed=n)) for n in (2, 3)}
    assert find_pairs({"a.wav": make_silence(9), "b.wav": make_silence(9), **padded}) == []


def write_matroska(path, streams, *, has_video=False):
    with av.open(path, "w") as container:
        video = container.add_stream("ffv1", 1, width=16, height=16) if has_video else None
        outputs = [container.add_stream("flac", RATE, layout="mono") for _ in streams]
        for output, samples in zip(outputs, streams, strict=True):
            frame = av.AudioFrame.from_ndarray(samples[None, : 3 * RATE], "fltp", "mono")
            frame.sample_rate, frame.pts = RATE, 0
            container.mux(output.encode(frame) + output.encode(None))
        if video:
            picture = av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8))
            container.mux(video.encode(picture) + video.encode(None))


@pytest.mark.parametrize(
    ("a_streams", "b_streams", "video_count", "expected"),
    [
        ([SONG, OTHER], [SONG, OTHER], 0, ["same"]),
        ([SONG, OTHER], [SONG], 0, ["contains"]),
        ([SONG, OTHER], [SONG, OTHER / 2 + SONG], 0, []),
        ([SONG], [SONG], 1, ["contains"]),
        ([SONG], [SONG], 2, []),
    ],
)
def test_every_stream_counts(find_pairs, directory, a_streams, b_streams, video_count, expected):
    write_matroska(directory / "a.mkv", a_streams, has_video=video_count > 0)
    write_matroska(directory / "b.mkv", b_streams, has_video=video_count > 1)
    pairs = [pair for pair in find_pairs({}) if pair.keep]
    assert [pair.kind for pair in pairs] == expected
    assert all(get_names(pair) == ("a.mkv", "b.mkv") for pair in pairs)


def test_file_is_never_paired_with_itself(find_pairs, directory, db, tmp_path):
    song = write_audio(directory / "song.wav", np.tile(slice_song(0, 3), 3))
    os.link(song, directory / "hard.wav")
    (directory / "soft.wav").symlink_to(song)
    assert find_pairs({}) == []
    shutil.copy(db, tmp_path / "again.db")
    assert invoke_cli_json("dupes", "--db", db, "--db", tmp_path / "again.db") == []


def test_deleting_all_printed_paths_leaves_one_master(find_pairs, directory, db):
    master = write_audio(directory / "master.flac", slice_song(0, 6))
    os.link(master, directory / "hard link.flac")
    (directory / "a symlink.flac").symlink_to(master)
    shutil.copy(master, directory / "copy.flac")
    find_pairs({"lossy.ogg": slice_song(0, 6), "excerpt.wav": slice_song(1, 5.5)})
    paths = invoke_cli("dupes", "--db", db, "--paths").stdout.splitlines()
    assert sorted(Path(path).name for path in paths) == ["copy.flac", "lossy.ogg"]


def test_chain_of_copies_deletes_only_directly_verified_ones():
    a, b, c = (op.Track(i, name, 1, None, None, None, "flac", 1) for i, name in enumerate("abc"))
    chain = [op.Duplicate(x, y, "same", 1, (), x, True) for x, y in ((a, b), (b, c))]
    assert [(g.keep, g.deletable) for g in op.group_duplicates(chain)] == [(a, [b])]
    groups = op.group_duplicates([*chain, op.Duplicate(c, a, "same", 1, (), c, True)])
    deletable = {track for group in groups for track in group.deletable}
    assert deletable
    assert not deletable & {group.keep for group in groups}


def test_overwritten_file_is_changed_even_with_its_size_and_time(find_pairs, directory, db):
    find_pairs({"a.wav": slice_song(0, 3), "b.wav": slice_song(0, 3)})
    status = (directory / "b.wav").stat()
    write_audio(directory / "b.wav", OTHER[: 3 * RATE])
    os.utime(directory / "b.wav", ns=(status.st_atime_ns, status.st_mtime_ns))
    with pytest.warns(op.OmniPulseWarning, match="b.wav: changed"):
        (pair,) = find_pairs({})
    assert (pair.kind, pair.keep, pair.verified, pair.changed) == (
        "variant",
        None,
        False,
        (pair.b,),
    )
    assert "b.wav (changed)" in invoke_cli("dupes", "--db", db).stdout


def test_output_formats_mark_offline_file_as_unverified(find_pairs, directory, db):
    song = slice_song(0, 10)
    find_pairs({"a.wav": song, "b.mp3": song, "c.flac": song, "d.wav": slice_song(2, 7)})
    (directory / "a.wav").unlink()

    table = invoke_cli("dupes", "--db", db).stdout.replace(f"{directory}{os.sep}", "")
    rows = [line.split() for line in table.splitlines()[2:6]]
    assert [(row[0], row[4]) for row in rows] == [
        ("1", relation) for relation in ("keep", "same", "contained", "unverified")
    ]
    assert [row[-1] for row in rows] == ["c.flac", "b.mp3", "d.wav", "(missing)"]

    records = invoke_cli_json("dupes", "--db", db)
    offline = [r for r in records if r["a_file"]["missing"] or r["b_file"]["missing"]]
    assert (len(records), len(offline)) == (6, 3)
    assert not any(r["verified"] or r["keep"] or r["kind"] == "same" for r in offline)

    csv_rows = csv.DictReader(invoke_cli("dupes", "--db", db, "--csv").stdout.splitlines())
    assert [(r["a"], r["kind"], r["keep"] or None) for r in csv_rows] == [
        (r["a"], r["kind"], r["keep"]) for r in records
    ]
    assert len(os.listdir(directory)) == 3
