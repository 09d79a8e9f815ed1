"""Loading: formats, array layouts, resampling and corrupt data."""

import io
import struct
from functools import partial

import av
import numpy as np
import pytest
import soundfile
import xxhash
from helpers import DATA, RATE
from helpers.audio_files import Pipe, encode_audio, write_audio
from helpers.synthesis import synthesize_music
from scipy import signal

import omnipulse as op
from omnipulse.audio.decoder import open_audio
from omnipulse.audio.resampling import resample, resample_with_ffmpeg

pytestmark = pytest.mark.usefixtures("no_warnings")

MUSIC = synthesize_music(8)
load = partial(op.load, rate=RATE)
APE_ITEM = struct.pack("<II", 4, 0) + b"Title\0Tune"
APE = APE_ITEM + b"APETAGEX" + struct.pack("<4I8x", 2000, len(APE_ITEM) + 32, 1, 0)
ID3V1 = b"TAGTune".ljust(128, b"\0")
ID3V2 = b"ID3\3\0\0\0\0\1\0" + b"TIT2\0\0\0\5\0\0\0Tune".ljust(128, b"\0")


@pytest.fixture
def encode_music(tmp_path):
    def encode_music(suffix, samples=MUSIC, rate=RATE, **options):
        return write_audio(tmp_path / f"music{suffix}", samples, rate, **options).read_bytes()

    return encode_music


def measure_lag_s(samples, start_s):
    """Measure the delay in `samples` of the second of MUSIC at `start_s`."""
    segment = MUSIC[start_s * RATE :][:RATE]
    return signal.correlate(samples, segment, "valid").argmax() / RATE - start_s


def corrupt_middle(data):
    offset, size = len(data) * 9 // 20, len(data) // 10
    return data[:offset] + np.random.default_rng(0).bytes(size) + data[offset + size :]


@pytest.mark.parametrize(
    "kind",
    [
        *(f"wav {subtype}" for subtype in "PCM_U8 PCM_16 PCM_24 PCM_32 FLOAT DOUBLE".split()),  # noqa: SIM905
        *("wav ULAW", "wav ALAW", "rf64 PCM_16", "w64 PCM_16", "aiff PCM_24", "caf PCM_16"),
        *("flac PCM_16", "flac PCM_24", "ogg VORBIS"),
    ],
)
def test_samples_and_length_agree_with_soundfile(tmp_path, kind):
    suffix, subtype = kind.split()
    stereo = np.column_stack([MUSIC, MUSIC[::-1]])[:70_001]
    path = write_audio(tmp_path / f"a.{suffix}", stereo, subtype=subtype)
    np.testing.assert_allclose(load(path), soundfile.read(path)[0].mean(axis=1), atol=1e-6)


def test_real_recordings_keep_their_length():
    for path in DATA.glob("*.flac"):
        info = soundfile.info(path)
        assert len(op.load(path, rate=16_000)) == -(-info.frames * 16_000 // info.samplerate)


@pytest.mark.parametrize("suffix", [".wma", ".m4a", ".opus", ".mp3", ".aac", ".webm", ".ts"])
def test_the_last_frames_are_flushed_from_the_decoder(encode_music, suffix):
    data = encode_music(suffix)
    with av.open(io.BytesIO(data)) as container, open_audio(io.BytesIO(data)) as decoder:
        expected = sum(frame.samples for frame in container.decode(audio=0))
        assert sum(samples.shape[1] for samples, _ in decoder.iter_chunks()) == expected


@pytest.mark.parametrize("name", ["8.flac", "8.ogg", "9.wav", "12.ogg", "64.caf"])
def test_downmix_includes_every_channel(tmp_path, name):
    n_channels = int(name.split(".")[0])
    channels = np.zeros((RATE, n_channels))
    channels[:, -1] = MUSIC[:RATE]
    samples = load(write_audio(tmp_path / name, channels))
    assert samples.std() * n_channels == pytest.approx(MUSIC[:RATE].std(), rel=0.02)


@pytest.mark.parametrize("rate", [8_000, 16_001, 44_100, 192_000])
def test_resampling_keeps_a_tone_in_phase(rate):
    def synthesize_tone(rate):
        return np.cos(2 * np.pi * 500 * np.arange(2 * rate) / rate)

    actual = op.load(synthesize_tone(rate), sample_rate=rate, rate=16_000)
    np.testing.assert_allclose(actual[:-40], synthesize_tone(16_000)[:-40], atol=2e-3)


@pytest.mark.parametrize("rate", [8_000, 16_000, 64_000])
@pytest.mark.parametrize("input_rate", [11_025, 22_050, 44_100, 48_000, 192_000])
@pytest.mark.parametrize("sample_count", [40, 30_001])
def test_polyphase_filter_equals_libswresample(sample_count, input_rate, rate):
    noise = np.random.default_rng(0).normal(size=sample_count).astype(np.float32)
    chunks = [(block, input_rate) for block in np.split(noise, [1, 20, sample_count // 2 + 1])]
    expected = np.concatenate(list(resample_with_ffmpeg([noise], input_rate, rate)))
    np.testing.assert_allclose(np.concatenate(list(resample(chunks, rate))), expected, atol=1e-5)


@pytest.mark.parametrize("n", [1, 2, 3, 50])
@pytest.mark.parametrize("rate", [1_000, 44_100, 768_000])
def test_a_few_samples_survive_resampling(n, rate):
    actual = op.load(np.full(n, 0.5), sample_rate=rate, rate=16_000)
    np.testing.assert_allclose(actual, np.full(-(-n * 16_000 // rate), 0.5), atol=1e-3)


def test_any_array_layout_and_dtype_is_accepted_and_not_modified():
    integers = (MUSIC * 2**15).astype(np.int16)
    pair = np.stack([integers, integers])
    pair.flags.writeable = False
    floats = pair / 2**15
    wide_integers = (
        integers.astype(int),
        integers.astype(np.int32),
        integers.tolist(),
        tuple(pair.tolist()),
    )
    full_scale = integers, pair, pair.T, pair.astype(">i4") << 16, pair.astype(int) << 48
    for array in (*wide_integers, *full_scale, floats.T, list(floats[0])):
        np.testing.assert_array_equal(load(array, sample_rate=RATE), floats[0])
    for huge in (floats[0] * np.float32(1e30), floats[0].astype(float) * 1e300):
        expected = floats[0] / np.abs(floats[0]).max()
        np.testing.assert_allclose(load(huge, sample_rate=RATE), expected, atol=1e-6)
    non_finite = np.array([0.5, np.nan, np.inf, -1e300, 0.25])
    assert load(non_finite, sample_rate=RATE).tolist() == [0.5, 0, 0, 0, 0.25]
    assert np.isnan(non_finite[1])


@pytest.mark.parametrize(
    ("clip", "rate"),
    [
        (np.zeros(9), None),
        (np.zeros(9), 0),
        (np.zeros(9), np.nan),
        (np.zeros(0), RATE),
        (np.zeros((2, 2, 9)), RATE),
        (np.zeros((99, 99)), RATE),
        (np.zeros(9, complex), RATE),
        (7, RATE),
        (b"RIFF", RATE),
        ([[0, 1], [2]], RATE),
        (np.zeros(9), "8000"),
        (io.StringIO("text"), None),
    ],
)
def test_invalid_clips_are_rejected(clip, rate):
    with pytest.raises(op.InputError, match="expected"):
        load(clip, sample_rate=rate)


def test_anti_phase_after_silence_does_not_cancel():
    delayed = np.concatenate([np.zeros(200_000), MUSIC])
    actual = load(np.stack([delayed, -delayed]), sample_rate=RATE)
    np.testing.assert_allclose(np.abs(actual), np.abs(delayed), atol=1e-6)


@pytest.mark.parametrize("noise_channel_count", [1, 2])
@pytest.mark.parametrize("snr_db", [20, 10, 5])
def test_noisy_anti_phase_does_not_cancel(snr_db, noise_channel_count):
    noise = np.random.default_rng(0).normal(size=(noise_channel_count, len(MUSIC)))
    stereo = np.stack([MUSIC, -MUSIC]) + noise * MUSIC.std() * 10 ** (-snr_db / 20)
    assert abs(np.corrcoef(load(stereo, sample_rate=RATE), MUSIC)[0, 1]) > 0.9


def test_wide_stereo_is_averaged():
    stereo = np.stack([MUSIC, MUSIC[::-1]])
    np.testing.assert_allclose(load(stereo, sample_rate=RATE), stereo.mean(axis=0), atol=1e-6)


def test_an_anti_phase_opening_does_not_cancel_the_centre_of_the_rest():
    side = MUSIC[::-1] / 2
    left, right = np.concatenate([MUSIC, MUSIC + side]), np.concatenate([-MUSIC, MUSIC - side])
    actual = load(np.stack([left, right]), sample_rate=RATE)
    np.testing.assert_allclose(actual[-RATE:], MUSIC[-RATE:], atol=1e-6)


@pytest.mark.parametrize(
    ("suffix", "change"),
    [(".ogg", False), (".opus", False), (".mp3", True), (".aac", True), (".ts", True)],
)
def test_concatenated_files_are_decoded_across_a_change_of_rate_and_channels(
    encode_music, suffix, change
):
    first, second, rate = MUSIC[: 4 * RATE], MUSIC[4 * RATE :], RATE
    if change:
        second, rate = np.column_stack([signal.resample_poly(second, 2, 1)] * 2), 2 * RATE
    actual = load(io.BytesIO(encode_music(suffix, first) + encode_music(suffix, second, rate)))
    assert abs(measure_lag_s(actual, 6)) < 0.15  # the encoders' padding


@pytest.mark.parametrize("suffix", [".wav", ".flac", ".ogg", ".mp3", ".aac", ".ts", ".webm"])
def test_pipe_and_file_give_equal_samples(encode_music, suffix):
    data = encode_music(suffix)
    expected = load(io.BytesIO(data))
    np.testing.assert_allclose(load(Pipe(data))[: len(expected)], expected, atol=1e-6)


@pytest.mark.parametrize("kind", [io.BytesIO, Pipe])
@pytest.mark.parametrize("suffix", [".ogg", ".opus", ".flac", ".mp3", ".ts", ".webm"])
def test_times_after_corruption_are_preserved(encode_music, suffix, kind):
    data = encode_music(suffix)
    with pytest.warns(op.OmniPulseWarning, match="damaged"):
        actual = load(kind(corrupt_middle(data)))
    assert measure_lag_s(actual, 7) == pytest.approx(
        measure_lag_s(load(io.BytesIO(data)), 7), abs=0.03
    )


def test_raw_aac_is_decoded_after_corruption(encode_music):
    with pytest.warns(op.OmniPulseWarning, match="damaged"):
        actual = load(Pipe(corrupt_middle(encode_music(".aac"))))
    assert -0.8 < measure_lag_s(actual, 7) < 0.1  # The format does not tell how much was lost.


@pytest.mark.parametrize("suffix", [".wav", ".rf64", ".aiff", ".flac", ".ogg", ".mp3", ".webm"])
def test_truncated_file_is_decoded_with_a_warning(encode_music, suffix):
    data = encode_music(suffix)
    with pytest.warns(op.OmniPulseWarning, match="incomplete"):
        actual = load(io.BytesIO(data[: len(data) * 3 // 5 | 1]))
    assert 3 < len(actual) / RATE < 6


def test_invalid_timestamps_insert_bounded_silence():
    corrupted = io.BytesIO()
    with (
        av.open(io.BytesIO(encode_audio(".mka", MUSIC))) as source,
        av.open(corrupted, "w", "matroska") as output,
    ):
        stream = output.add_stream_from_template(source.streams.audio[0])
        for k, packet in enumerate(packet for packet in source.demux() if packet.size):
            packet.stream, packet.pts, packet.dts = stream, 200_000 * k, 200_000 * k
            output.mux(packet)
    with pytest.warns(op.OmniPulseWarning):
        assert len(op.load(io.BytesIO(corrupted.getvalue()), rate=1_000)) < 700_000


@pytest.mark.parametrize("n_bytes", [10, 300_000])
def test_keyboard_interrupt_in_a_read_propagates(encode_music, n_bytes):
    with pytest.raises(KeyboardInterrupt):
        load(Pipe(encode_music(".wav")[:n_bytes], KeyboardInterrupt()))


def test_io_error_is_raised_and_does_not_affect_the_next_file(encode_music):
    data = encode_music(".wav")
    with pytest.raises(op.AudioError, match="Input/output error"):
        load(Pipe(data[:300_000], OSError(5, "Input/output error")))
    assert len(load(io.BytesIO(data))) == len(MUSIC)


@pytest.mark.parametrize(
    "text",
    [
        "ffconcat version 1.0\nfile other.mp3\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:8\n#EXTINF:8,\nother.mp3\n#EXT-X-ENDLIST\n",
    ],
)
@pytest.mark.parametrize("name", ["list.wav", "list.m3u8"])
def test_a_playlist_opens_no_other_file(tmp_path, monkeypatch, name, text):
    monkeypatch.chdir(tmp_path)
    write_audio("other.mp3", MUSIC[:RATE])
    (tmp_path / name).write_text(text)
    with pytest.raises(op.AudioError, match=name):
        load(name)


def compute_audio_hash(data):
    with open_audio(io.BytesIO(data)) as decoder:
        return decoder.compute_audio_hash()


@pytest.mark.parametrize("suffix", [".mp3", ".flac", ".ogg", ".opus", ".m4a", ".wav"])
def test_hash_depends_on_audio_and_not_on_tags(encode_music, suffix):
    tagged = encode_music(suffix, tags={"title": "Café " * 50})
    assert (
        compute_audio_hash(tagged)
        == compute_audio_hash(encode_music(suffix))
        != compute_audio_hash(encode_music(suffix, -MUSIC))
    )
    with open_audio(io.BytesIO(tagged)) as decoder:
        assert decoder.tags["title"].startswith("Café")
        list(decoder.iter_chunks())
        assert decoder.compute_audio_hash() == compute_audio_hash(tagged)


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "FLOAT", "ULAW", "ALAW"])
def test_wav_hash_equals_the_hash_of_ffmpeg_packets(encode_music, subtype):
    data = encode_music(".wav", MUSIC[:70_001], subtype=subtype)
    with av.open(io.BytesIO(data)) as container:
        packets = b"".join(bytes(packet) for packet in container.demux() if packet.size)
        codec = container.streams.audio[0].codec_context.name
    assert compute_audio_hash(data) == xxhash.xxh3_128_digest(
        packets + f"{codec} {RATE} 1".encode()
    )


@pytest.mark.parametrize("kind", ["mp3 ID3v1", "mp3 APE", "mp3 both", "mp3 ID3v2", "flac ID3v2"])
def test_tags_around_a_file_change_neither_hash_nor_samples(encode_music, kind):
    suffix, tag = kind.split()
    data = encode_music(f".{suffix}")
    trailers = {"ID3v1": ID3V1, "APE": APE, "both": APE + ID3V1}
    tagged = data + trailers[tag] if tag in trailers else ID3V2 + data
    assert compute_audio_hash(tagged) == compute_audio_hash(data)
    np.testing.assert_array_equal(load(io.BytesIO(tagged)), load(io.BytesIO(data)))
