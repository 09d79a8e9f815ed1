"""Corrupt audio and fingerprint files give a result or a clear error, and nothing else.

For a longer search, run ``python tests/catalogue/test_corrupt_inputs.py N``, with
``PYTHONPATH=tests``, which tries N copies of each format.
"""

import faulthandler
import io
import os
import subprocess
import sys
import tempfile
import warnings
import zipfile
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from helpers import RATE, ROOT
from helpers.audio_files import write_audio
from helpers.synthesis import synthesize_music

import omnipulse as op

SUFFIXES = ".wav .flac .ogg .aiff .caf .w64 .mp3 .aac .m4a .opus .webm .mka .ts .wma .npz"


def corrupt_bytes(data, rng):
    """Truncate, flip bits anywhere or near an end, or overwrite a header field with an extreme."""
    data, kind = bytearray(data), rng.integers(5)
    if kind == 0:
        return data[: int(len(data) * rng.random() ** 3)]
    if kind == 1:
        offset = rng.integers(120)
        data[offset : offset + 4] = [b"\0\0\0\0", b"\xff\xff\xff\xff", b"\x7f\xff\xff\x7f"][
            rng.integers(3)
        ]
        return data
    low, high = [(0, len(data)), (0, 200), (-900, 0)][kind - 2]
    for offset in rng.integers(low, high, 2 ** rng.integers(6)):
        data[offset] ^= 1 << rng.integers(8)
    return data


def fuzz_formats(n_copies, directory):
    """Count the outcomes. Any other exception, a crash or a hang ends the process."""
    tune = np.column_stack([synthesize_music(1.5, seed=1), synthesize_music(1.5, seed=2)])
    op.fingerprint(tune[:4000], sample_rate=RATE).save(directory / "original.npz")
    outcomes = Counter()
    for k, suffix in enumerate(SUFFIXES.split()):
        original = directory / f"original{suffix}"
        data = (original if suffix == ".npz" else write_audio(original, tune)).read_bytes()
        for seed in range(n_copies):
            path = directory / f"corrupt{suffix}"
            path.write_bytes(corrupt_bytes(data, np.random.default_rng([k, seed])))
            print(suffix, seed, file=sys.stderr)
            faulthandler.dump_traceback_later(60, exit=True)
            try:
                if suffix == ".npz":
                    result = op.fingerprint(path).embedding
                else:
                    result = op.load(path if seed % 2 else io.BytesIO(path.read_bytes()), rate=8000)
            except op.AudioError as error:
                outcomes["rejected"] += 1
                message = str(error)
            else:
                outcomes["read"] += 1
                message = "<stream>: "
                assert result.size
                assert np.isfinite(result).all()
            assert message.startswith((f"{path}: ", "<stream>: "))
    return outcomes


def test_corrupt_files_never_crash_hang_or_exhaust_memory():
    environment = os.environ | {"PYTHONPATH": str(ROOT / "tests")}
    command = [sys.executable, __file__, "20"]
    process = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert process.returncode == 0, process.stderr[-3000:]
    assert "read" in process.stdout
    assert "rejected" in process.stdout


@pytest.fixture(scope="module")
def arrays(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "original.npz"
    op.fingerprint(synthesize_music(0.5), sample_rate=RATE).save(path)
    with np.load(path) as stored:
        return dict(stored)


@pytest.mark.parametrize(
    ("key", "change"),
    [
        ("values", lambda x: x[1:]),
        ("values", lambda x: x * np.nan),
        ("values", lambda x: x - 1),
        ("values", lambda x: x + np.float32(3e38)),
        ("values", lambda x: x.astype(complex)),
        ("values", lambda x: x.astype(object)),
        ("times_s", lambda x: x[:, None]),
        ("mfcc", lambda x: x[:3]),
        ("duration", lambda x: np.inf),
        ("track", lambda x: 7),
        ("settings", lambda x: '{"J": 99}'),
        ("settings", lambda x: "[]"),
    ],
)
def test_fingerprint_file_with_an_invalid_array_is_rejected(arrays, tmp_path, key, change):
    np.savez(tmp_path / "same.npz", **arrays)
    assert op.fingerprint(tmp_path / "same.npz").duration == pytest.approx(0.5, abs=1e-3)
    np.savez(tmp_path / "bad.npz", **{**arrays, key: change(arrays[key])})
    with pytest.raises(op.AudioError, match=r"bad\.npz: not a fingerprint file, or damaged"):
        op.fingerprint(tmp_path / "bad.npz")


def test_compressed_fingerprint_file_is_rejected(arrays, tmp_path):
    np.savez_compressed(tmp_path / "packed.npz", **arrays)
    with pytest.raises(op.AudioError, match="not a fingerprint file"):
        op.fingerprint(tmp_path / "packed.npz")


@pytest.mark.parametrize("n", [10**9, 10**15])
def test_oversized_array_header_is_rejected(arrays, tmp_path, n):
    np.savez(tmp_path / "huge.npz", **{k: v for k, v in arrays.items() if k != "values"})
    with zipfile.ZipFile(tmp_path / "huge.npz", "a") as zipped, zipped.open("values.npy", "w") as f:
        header = {"descr": "<f4", "fortran_order": False, "shape": (n,)}
        np.lib.format.write_array_header_1_0(f, header)
    with pytest.raises(op.AudioError, match="damaged"):
        op.fingerprint(tmp_path / "huge.npz")


def test_newer_fingerprint_format_is_reported(arrays, tmp_path):
    np.savez(tmp_path / "new.npz", **{**arrays, "format": 999})
    with pytest.raises(op.AudioError, match="needs a newer OmniPulse"):
        op.fingerprint(tmp_path / "new.npz")


if __name__ == "__main__":
    faulthandler.enable()
    warnings.simplefilter("error", RuntimeWarning)
    warnings.simplefilter("ignore", op.OmniPulseWarning)
    with tempfile.TemporaryDirectory() as scratch:
        print(dict(fuzz_formats(int(sys.argv[1]), Path(scratch))))
    if sys.platform == "linux":
        status = Path("/proc/self/status").read_text()
        peak_mb = int(status.partition("VmHWM:")[2].split()[0]) // 1024
        print(f"peak memory: {peak_mb} MB")
        assert peak_mb < 1000
