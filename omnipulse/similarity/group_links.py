"""Write groups of sounds as directories of symbolic links, without changing any existing file."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import count
from pathlib import Path

from omnipulse.audio.discovery import StrPath
from omnipulse.errors import OmniPulseError, check_path, check_records, warn
from omnipulse.similarity.clustering import GroupedSound

MAX_STEM_LENGTH = 50  # Characters; at four bytes each, a name stays below the usual 255 bytes.


def link_groups(sounds: Iterable[GroupedSound], directory: StrPath) -> list[Path]:
    """Create one subdirectory of `directory` per group, with a symbolic link to each member.

    A subdirectory is named after its group's number and medoid. If that name is taken, it gets a
    numeric suffix, unless the existing subdirectory has exactly the same links.

    Returns
    -------
    list of Path
        The subdirectories, in group order.
    """
    root = Path(check_path("directory", directory))
    targets: dict[int, list[Path]] = defaultdict(list)
    medoid_stems = {}
    for sound in check_records("sounds", sounds, "is_medoid"):
        if sound.is_medoid:
            medoid_stems[sound.group] = Path(sound.track).stem[:MAX_STEM_LENGTH]
        if os.path.isfile(sound.track):
            targets[sound.group].append(Path(sound.track).absolute())
        else:
            warn(f"{sound.track}: not linked, because the file does not exist")
    try:
        root.mkdir(parents=True, exist_ok=True)
        return [
            _write_links(root / f"{group:02}-{medoid_stems.get(group, 'group')}", paths)
            for group, paths in sorted(targets.items())
        ]
    except OSError as error:
        raise OmniPulseError(f"{root}: cannot create links: {error.strerror}") from error


def _write_links(preferred_directory: Path, targets: list[Path]) -> Path:
    """Link to `targets` from a new directory, or return the one that already does."""
    for number in count(1):
        directory = Path(f"{preferred_directory} ({number})" if number > 1 else preferred_directory)
        if not os.path.lexists(directory):
            break
        if directory.is_dir() and _resolve_paths(directory.iterdir()) == _resolve_paths(targets):
            return directory
    directory.mkdir()
    name_counts: Counter[str] = Counter()
    for target in targets:
        link = directory / target.name
        while os.path.lexists(link):
            name_counts[target.name] += 1
            link = link.with_stem(
                f"{target.stem[:MAX_STEM_LENGTH]} ({name_counts[target.name] + 1})"
            )
        link.symlink_to(target)
    return directory


def _resolve_paths(paths: Iterable[Path]) -> set[Path]:
    return {path.resolve() for path in paths}
