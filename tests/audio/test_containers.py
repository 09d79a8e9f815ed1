"""Containers that a plain FFmpeg decode misreads, from files, pipes, commands and uploads."""

import io
import itertools
import re
import struct
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import soundfile
from helpers import RATE
from helpers.audio_files import Pipe, encode_audio, write_audio, write_multistream
from helpers.cli import invoke_cli, invoke_cli_json
from helpers.server import run_server
from helpers.synthesis import synthesize_music
from scipy import signal

import omnipulse as op
from omnipulse.audio.decoder import measure_duration, open_audio

pytestmark = pytest.mark.usefixtures("no_warnings")

MUSIC, OTHER_MUSIC = synthesize_music(6), synthesize_music(6, seed=1)
ID3V2 = b"ID3\3\0\0\0\0\1\0" + b"TIT2\0\0\0\5\0\0\0Tune".ljust(128, b"\0")
load = partial(op.load, rate=RATE)


def encode_with_soundfile(samples, file_format, rate=RATE, **options):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, format=file_format, **options)
    return file.getvalue()


def make_header_stale(file_format, **options):
    """Encode MUSIC with the header of its first second, as a recorder leaves it in a crash."""
    first_second = encode_with_soundfile(MUSIC[:RATE], file_format, **options)
    size = 4200 if file_format == "CAF" else 200
    return first_second[:size] + encode_with_soundfile(MUSIC, file_format, **options)[size:]


def repeat_ogg_headers(data):
    first_page, second_page, *audio_pages = re.split(b"(?=OggS)", data)[1:]
    repeated_page = first_page[:5] + b"\0" + first_page[6:]  # without "beginning of stream"
    return b"".join([first_page, second_page, repeated_page, second_page, *audio_pages])


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """Create a catalogue of both signals, and a directory of variants that all hold MUSIC."""
    root = tmp_path_factory.mktemp("containers")
    write_audio(root / "tracks/music.flac", MUSIC)
    write_audio(root / "tracks/other.flac", OTHER_MUSIC)
    with op.Catalogue(root / "tracks.db") as catalogue:
        catalogue.add(root / "tracks")
    first, second = np.split(MUSIC, [2 * RATE])
    encode_ogg = partial(encode_with_soundfile, file_format="OGG")
    second_at_48k = signal.resample_poly(second, 48_000, RATE)
    variants = {
        "quality.ogg": encode_ogg(first, compression_level=0.9)
        + encode_ogg(second, compression_level=0.1),
        "channels.ogg": encode_ogg(first) + encode_ogg(np.column_stack([second, second])),
        "rate.ogg": encode_ogg(first) + encode_ogg(second_at_48k, rate=48_000),
        "codec.ogg": encode_ogg(first) + encode_audio(".opus", second_at_48k, 48_000),
        "http-header.ogg": b"ICY 200 OK\r\n\r\n" + encode_ogg(first) + encode_ogg(second),
        "repeated-headers.ogg": repeat_ogg_headers(encode_ogg(MUSIC)),
        "s64.wav": encode_audio(".wav", MUSIC, codec="pcm_s64le"),
        "s64.w64": encode_audio(".w64", MUSIC, codec="pcm_s64le"),
        "rifx.wav": encode_with_soundfile(MUSIC, "WAV", endian="BIG"),
        "stale.wav": make_header_stale("WAV", subtype="PCM_24"),
        **{f"stale.{each}": make_header_stale(each) for each in ("RF64", "AIFF", "CAF", "W64")},
        "concatenated.wav": encode_audio(".wav", first, codec="pcm_s16le")
        + encode_with_soundfile(second_at_48k, "WAV", 48_000),
        "audio.m2ts": encode_audio(".m2ts", MUSIC),
        "id3.wv": ID3V2 + encode_audio(".wv", MUSIC),
        "id3.ogg": ID3V2 + ID3V2 + encode_ogg(MUSIC),
        "id3.wav": ID3V2 + encode_with_soundfile(MUSIC, "WAV"),
    }
    (root / "variants").mkdir()
    for name, data in variants.items():
        (root / "variants" / name).write_bytes(data)
    write_multistream(root / "variants/default.mkv", [OTHER_MUSIC, MUSIC], default=1)
    write_multistream(root / "variants/delayed.mkv", [MUSIC], delay_s=3, picture="video")
    return root


def get_delay_s(path):
    return 3 if Path(path).name == "delayed.mkv" else 0


def get_track_names(records):
    return [Path(record["track"]).stem for record in records]


@pytest.mark.parametrize("file_type", [io.BytesIO, Pipe])
def test_every_variant_is_decoded_completely(root, file_type):
    for path in (root / "variants").iterdir():
        samples = load(file_type(path.read_bytes()))[get_delay_s(path) * RATE :]
        assert len(samples) / RATE == pytest.approx(6, abs=0.06), path.name
        last_second = MUSIC[5 * RATE : -RATE // 10]
        correlation = signal.correlate(samples, last_second, "valid") / (last_second @ last_second)
        assert correlation.argmax() / RATE == pytest.approx(5, abs=0.03), path.name
        assert correlation.max() == pytest.approx(1, abs=0.15), path.name
        assert measure_duration(file_type(path.read_bytes()), 60) == pytest.approx(6, abs=0.15)


def test_every_variant_is_added_ranked_identified_and_scanned(root, tmp_path):
    variants, db = root / "variants", ("--db", root / "tracks.db")
    file_count = len(list(variants.iterdir()))
    added = invoke_cli_json("add", variants, "--db", tmp_path / "variants.db")
    durations_s = [track["duration"] - get_delay_s(track["track"]) for track in added]
    assert durations_s == pytest.approx([6] * file_count, abs=0.06)

    query, other = root / "tracks/music.flac", root / "tracks/other.flac"
    (ranking,) = invoke_cli_json("rank", query, variants, other, "--top", 99)
    assert get_track_names(ranking["matches"])[file_count:] == ["other"]

    identified = invoke_cli_json("identify", variants, *db)
    assert [get_track_names(clip["matches"]) for clip in identified] == [["music"]] * file_count
    offsets_s = [clip["matches"][0]["offset"] + get_delay_s(clip["query"]) for clip in identified]
    assert offsets_s == pytest.approx([0] * file_count, abs=0.1)

    plays = invoke_cli_json("scan", variants, *db)
    assert get_track_names(plays) == ["music"] * file_count
    ends_s = [play["query_end"] - get_delay_s(play["query"]) for play in plays]
    assert ends_s == pytest.approx([6] * file_count, abs=0.5)


def test_every_variant_is_identified_from_an_upload(root):
    with run_server(root / "tracks.db") as client:
        for path in (root / "variants").iterdir():
            result = client.post("/api/identify", content=path.read_bytes()).json()
            assert get_track_names(result["matches"]) == ["music"], path.name
            assert result["matches"][0]["offset"] == pytest.approx(-get_delay_s(path), abs=0.1)
            assert not result.get("warnings")


def test_stream_is_selected_in_python(root):
    path = root / "variants/default.mkv"
    np.testing.assert_allclose(load(path, stream=0), OTHER_MUSIC, atol=1e-4)
    np.testing.assert_allclose(load(Pipe(path.read_bytes()), stream=0), OTHER_MUSIC, atol=1e-4)
    assert op.compare(op.select_stream(path, 0), root / "tracks/other.flac") < 0.01
    with pytest.raises(op.AudioError, match="no audio stream 2; the file has 2"):
        load(path, stream=2)
    with open_audio(path) as decoder:
        assert (decoder.stream_index, decoder.stream_count) == (1, 2)
        assert "title" not in decoder.tags  # A stream's label is not the title.


def test_stream_is_selected_in_commands(root, tmp_path):
    path, db = root / "variants/default.mkv", ("--db", root / "tracks.db")
    other = root / "tracks/other.flac"

    def run_command(*arguments):
        return invoke_cli_json(*arguments, "--stream", 0)

    assert get_track_names(run_command("identify", path, *db)[0]["matches"]) == ["other"]
    assert get_track_names(run_command("scan", path, *db)) == ["other"]
    for tracks in (db, [root / "tracks"]):
        assert get_track_names(run_command("rank", path, *tracks)[0]["matches"])[0] == "other"
    for pair in ((path, other), (other, path)):
        assert run_command("compare", *pair)[0]["offset"] == pytest.approx(0, abs=0.05)
    run_command("fingerprint", path, "--out", tmp_path)
    assert op.compare(next(tmp_path.glob("*.npz")), other) < 0.01
    run_command("add", path, "--db", tmp_path / "film.db")
    assert invoke_cli_json("identify", other, "--db", tmp_path / "film.db")[0]["matches"]


@pytest.mark.parametrize("file_format", ["WAV", "W64", "AIFF", "CAF", "AU"])
def test_pcm_agrees_with_soundfile(file_format):
    subtypes = "PCM_U8", "PCM_S8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW", "ALAW"
    stereo = np.column_stack([MUSIC[:2000], OTHER_MUSIC[:2000]])
    for subtype, endian in itertools.product(subtypes, ("FILE", "LITTLE", "BIG")):
        is_exotic = file_format in ("AIFF", "AU") and endian != "FILE" and subtype != "PCM_16"
        if is_exotic or (file_format, endian) == ("AU", "LITTLE"):
            continue
        if soundfile.check_format(file_format, subtype, endian):
            data = encode_with_soundfile(stereo, file_format, subtype=subtype, endian=endian)
            expected = soundfile.read(io.BytesIO(data))[0].mean(axis=1)
            np.testing.assert_allclose(load(Pipe(data)), expected, atol=1e-7, err_msg=subtype)


@pytest.mark.parametrize(
    "kind",
    [
        *("caf pcm_s16be", "caf adpcm_ima_qt", "w64 pcm_s16le", "aiff pcm_s16be", "au pcm_s16be"),
        *("aac aac", "ts mp2", "m2ts mp2", "avi mp2", "wma wmav2"),
    ],
)
def test_truncated_file_gives_a_warning(kind):
    extension, codec = kind.split()
    data = encode_audio(f".{extension}", MUSIC, codec=codec)
    assert len(load(io.BytesIO(data))) / RATE == pytest.approx(6, abs=0.2)
    with pytest.warns(op.OmniPulseWarning, match="incomplete"):
        assert len(load(io.BytesIO(data[: len(data) // 2 + 1]))) > 2 * RATE


@pytest.mark.parametrize("extension", [".m4a", ".mka", ".wv"])
def test_appended_file_gives_a_warning(extension):
    first, second = (
        encode_audio(extension, MUSIC[:RATE]),
        encode_audio(extension, MUSIC[:8000], 8000),
    )
    with pytest.warns(op.OmniPulseWarning, match="another file is appended"):
        load(io.BytesIO(first + second))


@pytest.mark.parametrize("codec", ["ac3", "mp2"])
def test_zeroed_part_of_a_headerless_file_keeps_later_times(codec):
    data = bytearray(encode_audio(f".{codec}", MUSIC, 32_000, codec=codec))
    expected_length = len(load(io.BytesIO(data)))
    data[10_000:25_000] = bytes(15_000)
    with pytest.warns(op.OmniPulseWarning, match="damaged"):
        assert len(load(io.BytesIO(data))) == pytest.approx(expected_length, abs=RATE / 10)


def test_truncated_matroska_video_gives_a_warning(root):
    data = (root / "variants/delayed.mkv").read_bytes()
    with pytest.warns(op.OmniPulseWarning, match="incomplete"):
        load(io.BytesIO(data[: len(data) // 2]))


def test_ogg_video_with_delayed_audio_is_on_the_file_clock(tmp_path):
    path = write_multistream(tmp_path / "a.ogv", [MUSIC], delay_s=3, picture="video")
    np.testing.assert_allclose(load(path), np.pad(MUSIC, (3 * RATE, 0)), atol=1e-4)


@pytest.mark.parametrize("extension", ["wv", "ogg", "wav"])
def test_id3_tag_before_a_container_gives_the_title(root, extension):
    with open_audio(root / f"variants/id3.{extension}") as decoder:
        assert decoder.tags["title"] == "Tune"


@pytest.mark.parametrize(
    "trailer",
    [b"LIST" + struct.pack("<I", 9000) + bytes(9000), ID3V2 * 50, b"TAG".ljust(128), bytes(3)],
    ids=["chunk", "ID3v2", "ID3v1", "padding"],
)
@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "IMA_ADPCM"])
def test_metadata_after_wav_data_is_not_audio(subtype, trailer):
    data = encode_with_soundfile(MUSIC[:10_001], "WAV", subtype=subtype)
    np.testing.assert_array_equal(load(io.BytesIO(data + trailer)), load(io.BytesIO(data)))


@pytest.mark.parametrize("kind", ["W64 MS_ADPCM", "WAV IMA_ADPCM"])
def test_stale_headers_of_compressed_data_give_a_warning_with_the_remainder(kind):
    file_format, subtype = kind.split()
    with pytest.warns(op.OmniPulseWarning, match=r"only 1\.0 s; about 5\.0 s more"):
        load(io.BytesIO(make_header_stale(file_format, subtype=subtype)))


def test_ogg_link_is_decoded_after_an_interrupted_or_invalid_one():
    data = encode_with_soundfile(MUSIC, "OGG")
    expected = load(io.BytesIO(data))
    actual = load(Pipe(data[: len(data) // 2] + data))
    np.testing.assert_array_equal(actual[-len(expected) :], expected)
    audio_pages = b"".join(re.split(b"(?=OggS)", data)[3:])
    with pytest.warns(op.OmniPulseWarning, match="no codec headers"):
        np.testing.assert_array_equal(load(Pipe(audio_pages[100:] + data)), expected)
    corrupt_link = data[:100] + bytes(1000) + data[1100:]
    with pytest.warns(op.OmniPulseWarning, match="damaged link"):
        assert len(load(Pipe(data + corrupt_link + data))) == 2 * len(expected)


def test_ogg_file_without_a_complete_page_is_rejected():
    with pytest.raises(op.AudioError, match="damaged"):
        load(io.BytesIO(b"OggS\0\2"))


def test_audio_only_file_starts_at_its_first_sample(tmp_path):
    assert len(load(write_multistream(tmp_path / "a.mka", [MUSIC], delay_s=3))) == len(MUSIC)


@pytest.mark.parametrize(
    ("content", "description"),
    [
        (bytes(1080) + b"M.K.", "a MOD tracker module"),
        (b"Extended Module: song", "an XM tracker module"),
        (b"MThd\0\0\0\6", "a MIDI file"),
    ],
    ids=["mod", "xm", "midi"],
)
def test_unsupported_format_is_named(tmp_path, content, description):
    (tmp_path / "song").write_bytes(content + bytes(2000))
    result = invoke_cli("add", tmp_path / "song", "--db", tmp_path / "a.db")
    assert result.exit_code == 1
    assert f"song: {description} is not supported" in result.stderr


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_tag_is_decoded_from_its_encoding(encoding):
    data = encode_audio(".wav", MUSIC[:RATE], codec="pcm_s16le", tags={"title": "x" * 7})
    data = data.replace(b"x" * 7, "Björk".encode(encoding).ljust(7, b"\0"))
    with open_audio(io.BytesIO(data)) as decoder:
        assert decoder.tags["title"] == "Björk"
        assert sum(samples.size for samples, _ in decoder.iter_chunks()) == RATE
