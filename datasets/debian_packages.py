"""Download and extract the Debian packages that supply audio. Requires apt-get and dpkg."""

import subprocess
import tempfile
import zipfile
from pathlib import Path

AUDIO_SUFFIXES = {".ogg", ".opus", ".mp3", ".flac", ".wav"}


def extract_package(package: str, destination: Path) -> None:
    """Download `package`, and extract it and its archives atomically, unless it is there."""
    if destination.exists():
        return
    destination.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=destination.parent) as temporary_directory:
        tree = Path(temporary_directory, "tree")
        subprocess.run(["apt-get", "-qq", "download", package], cwd=temporary_directory, check=True)
        subprocess.run(["dpkg", "-x", next(tree.parent.glob("*.deb")), tree], check=True)
        for path in [*tree.rglob("*.pk3"), *tree.rglob("public.zip")]:
            with zipfile.ZipFile(path) as archive:
                archive.extractall(tree / "unz")
        tree.rename(destination)


def fetch_package_audio(package: str, dataset_directory: Path) -> list[Path]:
    """Return the audio files of `package`, which is cached in `dataset_directory`/packages."""
    root = dataset_directory / "packages" / package
    extract_package(package, root)
    paths = root.rglob("*")
    return sorted(path for path in paths if path.suffix in AUDIO_SUFFIXES and not path.is_symlink())


def fetch_speech_prompts(package: str, dataset_directory: Path) -> list[Path]:
    """Return the prompts of an Asterisk sounds package, excluding its silent files."""
    paths = fetch_package_audio(package, dataset_directory)
    return [path for path in paths if path.parent.name != "silence"]
