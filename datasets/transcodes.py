"""Copies of an audio file in the formats that people keep. Requires ffmpeg."""

import subprocess
from pathlib import Path

# Each name maps to a file suffix and ffmpeg's output options.
CODECS = {
    "mp3-64k": (".mp3", "-b:a 64k"),
    "mp3-128k": (".mp3", "-b:a 128k"),
    "mp3-192k": (".mp3", "-b:a 192k -ar 44100"),
    "mp3-320k": (".mp3", "-b:a 320k -ar 44100"),
    "mp3-v2": (".mp3", "-q:a 2"),
    "aac-64k": (".m4a", "-b:a 64k -aac_coder fast"),
    "aac-128k": (".m4a", "-b:a 128k"),
    "aac-192k": (".m4a", "-b:a 192k -aac_coder fast"),
    "opus-32k": (".opus", "-b:a 32k"),
    "opus-64k": (".opus", "-b:a 64k"),
    "opus-128k": (".opus", "-b:a 128k"),
    "vorbis-q0": (".ogg", "-q:a 0"),
    "vorbis-q5": (".ogg", "-q:a 5"),
}
LOSSLESS_CONVERSIONS = {
    "flac": (".flac", "-sample_fmt s16"),
    "flac-48k": (".flac", "-ar 48000 -sample_fmt s16"),
    "wav-44k-dithered": (".wav", "-af volume=-6dB,aresample=44100:dither_method=triangular"),
    "wav-mono": (".wav", "-ac 1"),
}


def transcode_file(source: Path, output_stem: Path, name: str, *filter_options: str) -> Path:
    """Write `source` in the format `name`, unless the output exists, and return its path."""
    suffix, options = (CODECS | LOSSLESS_CONVERSIONS)[name]
    output_path = output_stem.with_name(output_stem.name + suffix)
    if not output_path.exists():
        command = ["ffmpeg", "-nostdin", "-v", "error", "-i", source, *filter_options, "-vn"]
        subprocess.run([*command, *options.split(), output_path], check=True)
    return output_path
