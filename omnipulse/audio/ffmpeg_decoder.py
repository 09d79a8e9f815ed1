"""Decode any container that FFmpeg supports, and recover the intact parts of a corrupt file."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

import av
import numpy as np
from av.stream import Discard, Disposition, Stream

from omnipulse.audio.base_decoder import CHUNK_SAMPLES, AudioDecoder
from omnipulse.audio.declared_sizes import has_appended_file, is_truncated
from omnipulse.audio.input_file import InputFile
from omnipulse.audio.pcm_headers import PCM_CONTAINERS, TAG_SIGNATURES, has_undeclared_audio
from omnipulse.audio.samples import Chunk, convert_to_float
from omnipulse.errors import AudioError, warn

MIN_DROPOUT_S = 0.1  # A smaller timestamp error is jitter.
MAX_DROPOUT_S = 600  # A larger timestamp jump is a discontinuity, not lost audio.
MAX_CONSECUTIVE_DEMUX_ERRORS = 64
MIN_TRUNCATION_S = 0.5  # Declared durations include encoder padding.
DEMUXER_OPTIONS = frozendict(protocol_whitelist="none")  # A playlist must not open other files.
LOW_LATENCY_OPTIONS = DEMUXER_OPTIONS | {"analyzeduration": "500000"}  # microseconds
# FLV and MPEG-PS have no stream list, so a short analysis would miss audio that starts late.
HEADERLESS_SIGNATURES = (b"FLV", b"\0\0\1\xba")
# Their timestamps count packets, and so hide a dropout.
UNTIMED_FORMATS = ("mp3", "aac", "ac3", "eac3")
MAX_FRAME_BYTES = 8192  # in those formats; the rest of a larger packet is not audio
# Formats whose header declares the size of the data, with the layout of their chunks.
SIZED_FORMATS = frozendict({each.format_name: each.layout for each in reversed(PCM_CONTAINERS)})
SAMPLE_DTYPES = frozendict(u8="u1", s16="i2", s32="i4", s64="i8", flt="f4", dbl="f8")


class FFmpegDecoder(AudioDecoder):
    """Decodes one container through PyAV."""

    def __init__(self, file: InputFile, stream: int | None) -> None:
        super().__init__(file)
        self._requested_stream = stream
        self._inserted_silence_s = 0.0
        self._last_packet: av.Packet | None = None
        is_low_latency = file.is_live and not file.peek(4).startswith(HEADERLESS_SIGNATURES)
        self._options = dict(LOW_LATENCY_OPTIONS if is_low_latency else DEMUXER_OPTIONS)
        self._open_container(self._get_first_input())
        codec = self._stream.codec_context.codec
        self.codec = codec.canonical_name
        # WavPack and DTS have both flags. The first is usually lossless, and the second lossy.
        self.is_lossless = codec.lossless and (not codec.lossy or self.codec == "wavpack")
        self.has_video = not all(map(_is_cover_art, self._container.streams.video))
        stream_metadata = dict(self._stream.metadata)
        if self._container.format.name != "ogg":  # Elsewhere, it is a label such as "Stereo".
            stream_metadata.pop("title", None)
        self._metadata = stream_metadata | self._container.metadata

    def close(self) -> None:
        self._container.close()

    def iter_packet_durations(self) -> Iterator[float]:
        tick_s = float(self._stream.time_base or 0)
        for packet in self._iter_packets():
            yield max(0, packet.duration or 0) * tick_s

    def _get_first_input(self) -> Any:
        return self._file

    def _open_container(self, file: Any) -> None:
        """Open `file`, and select the requested audio stream or else the default one."""
        try:
            self._container = av.open(file, "r", container_options=self._options)
        except av.FFmpegError as error:
            raise AudioError(f"{self.name}: not audio, or damaged beyond reading") from error
        finally:
            self._file.raise_deferred_error()
        if not (streams := self._container.streams.audio):
            raise AudioError(f"{self.name}: there is no audio stream")
        self.stream_count = len(streams)
        defaults = (i for i, each in enumerate(streams) if each.disposition & Disposition.default)
        self.stream_index = self._select_stream_index(self._requested_stream, next(defaults, 0))
        self._stream = streams[self.stream_index]
        if self._stream.codec_context is None:
            raise AudioError(f"{self.name}: the audio codec is unknown")
        for other in self._container.streams:
            if other is not self._stream:
                other.discard = Discard.all

    def _decode_chunks(self) -> Iterator[Chunk]:
        fifo = av.AudioFifo()
        for gap_s, frame in self._iter_frames():
            if gap_s:
                yield from _drain_fifo(fifo)
                yield from _generate_silence(gap_s, frame)
            frame.pts = None  # AudioFifo rejects discontinuous timestamps.
            try:
                fifo.write(frame)
            except ValueError:  # The rate or the channel layout has changed.
                yield from _drain_fifo(fifo)
                fifo = av.AudioFifo()
                fifo.write(frame)
            if fifo.samples >= self._chunk_samples:
                yield from _drain_fifo(fifo)
        yield from _drain_fifo(fifo)

    def _iter_frames(self) -> Iterator[tuple[float, av.AudioFrame]]:
        """Yield each frame with the seconds of silence that put it on the file's clock."""
        has_timestamps = self._container.format.name not in UNTIMED_FORMATS
        tick_s = float(self._stream.time_base or 0)
        origin_s = self._find_clock_origin_s()
        expected_s: float | None = None
        for gap_s, frame in self._decode_packets():
            if has_timestamps and (pts := frame.pts) is not None:
                start_s = pts * tick_s
                if expected_s is None:
                    gap_s = 0.0 if origin_s is None else max(0.0, start_s - origin_s)
                    if gap_s > MAX_DROPOUT_S:
                        warn(f"{self.name}: times exclude a start delay of {gap_s:.0f} s")
                        gap_s = 0.0
                    expected_s = start_s
                elif abs(start_s - expected_s) > MIN_DROPOUT_S:
                    gap_s, expected_s = self._limit_dropout_s(start_s - expected_s), start_s
            if expected_s is not None:
                expected_s += frame.samples / (frame.sample_rate or 1)
            yield gap_s, frame

    def _decode_packets(self) -> Iterator[tuple[float, av.AudioFrame]]:
        """Skip invalid packets. In an untimed format, estimate each dropout from its size."""
        is_untimed = self._container.format.name in UNTIMED_FORMATS
        decode_packet = self._stream.codec_context.decode
        valid_s, valid_size, valid_end = 0.0, 0, 0
        first_invalid: bytes | None = None
        for packet in self._iter_packets():
            try:
                frames = decode_packet(packet)
            except av.FFmpegError:
                first_invalid = first_invalid or bytes(packet)
                continue
            for frame in frames:
                dropout_s = 0.0
                # Invalid packets at EOF, or between concatenated files, are tags.
                if first_invalid and not first_invalid.startswith(TAG_SIGNATURES):
                    self._report_damage("damaged parts were skipped")
                    if valid_size:
                        lost_size = (packet.pos or 0) - valid_end
                        dropout_s = self._limit_dropout_s(lost_size * valid_s / valid_size)
                first_invalid = None
                if is_untimed and packet.size > MAX_FRAME_BYTES:
                    data, valid_end = bytes(packet), packet.pos or 0
                    first_invalid = next((tag for tag in TAG_SIGNATURES if tag in data), data)
                elif is_untimed:
                    valid_s += frame.samples / (frame.sample_rate or 1)
                    valid_size += packet.size
                    valid_end = (packet.pos or 0) + packet.size
                yield dropout_s, frame
        try:
            frames = decode_packet(None)  # flushes the decoder
        except av.FFmpegError:
            return
        yield from ((0.0, frame) for frame in frames)

    def _iter_packets(self) -> Iterator[av.Packet]:
        is_mp3 = self.codec == "mp3"  # Its demuxer returns a trailing APE tag as a packet.
        update_hash = self._packet_hash.update
        error_count = 0
        while error_count < MAX_CONSECUTIVE_DEMUX_ERRORS:
            try:
                for packet in self._container.demux(self._stream):
                    if (size := packet.size) and not (is_mp3 and b"APETAGEX" in bytes(packet)):
                        error_count = 0
                        self.packet_byte_count += size
                        self._last_packet = packet
                        update_hash(packet)
                        yield packet
                break
            except av.InvalidDataError:
                error_count += 1  # The demuxer resynchronises on the next call.
            except av.EOFError:
                break
            except av.FFmpegError, IndexError:
                self._file.raise_deferred_error()
                self._report_damage("only the part before a change of format or damage can be read")
                break
        self._file.raise_deferred_error()

    def _find_clock_origin_s(self) -> float | None:
        """Return the timestamp at which a player starts, or None if no other stream sets it."""
        streams = [
            stream
            for stream in (*self._container.streams.video, *self._container.streams.audio)
            if stream is not self._stream and not _is_cover_art(stream)
        ]
        return min(
            (
                float(stream.start_time * stream.time_base)
                for stream in streams
                if stream.start_time is not None and stream.time_base
            ),
            default=None,
        )

    def _limit_dropout_s(self, dropout_s: float) -> float:
        """Return the silence to insert. Corrupt timestamps must not add hours to a small file."""
        budget_s = MAX_DROPOUT_S + min(0.0, self.duration_s - 2 * self._inserted_silence_s)
        if not 0 < dropout_s < budget_s:
            return 0.0
        self._report_damage("damaged or missing parts were replaced by silence")
        self._inserted_silence_s += dropout_s
        return dropout_s

    def _get_format(self) -> tuple[int, int]:
        return self._stream.codec_context.sample_rate, self._stream.codec_context.channels

    def _read_metadata(self) -> Mapping[str, str]:
        return self._metadata

    def _check_completeness(self) -> None:
        packet, format_name = self._last_packet, self._container.format.name
        assert packet is not None
        is_short = self.duration_s < self._get_declared_duration_s() - MIN_TRUNCATION_S
        if is_short or is_truncated(self._file, format_name, packet):
            self._report_truncation()
        elif has_appended_file(self._file, format_name, packet):
            self._report_damage("another file is appended to it, and may be skipped or misread")
        if layout := SIZED_FORMATS.get(format_name):
            data_end = self._file.seek((packet.pos or 0) + packet.size)
            if has_undeclared_audio(self._file, layout):
                unread_size = self._file.seek(0, os.SEEK_END) - data_end
                unread_s = self.duration_s * unread_size / self.packet_byte_count
                self._report_damage(
                    f"the header declares only {self.duration_s:.1f} s; about "
                    f"{unread_s:.1f} s more were not read"
                )

    def _get_declared_duration_s(self) -> float:
        container = self._container
        # ASF declares the duration of its longest stream for all of them, and AVI counts gaps.
        is_ambiguous = container.format.name in ("asf", "avi") and self.has_video
        if is_ambiguous or container.duration_estimation_method != "stream":
            return 0.0
        duration_s = float((self._stream.duration or 0) * (self._stream.time_base or 0))
        if not duration_s and len(container.streams) == 1:  # Matroska has no stream duration.
            return ((container.duration or 0) - (container.start_time or 0)) / av.time_base
        return duration_s


def _is_cover_art(stream: Stream) -> bool:
    return bool(stream.disposition & Disposition.attached_pic)


def _drain_fifo(fifo: av.AudioFifo) -> Iterator[Chunk]:
    if fifo.samples and (frame := fifo.read()) is not None:
        # AudioFrame.to_ndarray has no 64-bit integers.
        dtype = SAMPLE_DTYPES[frame.format.packed.name]
        count = frame.samples * frame.layout.nb_channels // len(planes := frame.planes)
        samples = np.stack([np.frombuffer(plane, dtype, count) for plane in planes])
        if not frame.format.is_planar:
            samples = samples.reshape(frame.samples, -1).T
        yield convert_to_float(samples), frame.sample_rate


def _generate_silence(duration_s: float, next_frame: av.AudioFrame) -> Iterator[Chunk]:
    rate, channel_count = next_frame.sample_rate, next_frame.layout.nb_channels
    for remaining in range(round(duration_s * rate), 0, -CHUNK_SAMPLES):
        yield np.zeros((channel_count, min(remaining, CHUNK_SAMPLES)), np.float32), rate
