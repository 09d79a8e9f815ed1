"""Identify the volume that a file is on, to distinguish a deleted file from an offline one."""

import os
import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
lazy import fcntl

import xxhash

lazy from omnipulse.catalogue.store.rows import FileInfo

FS_IOC_GETVERSION = 0x80087601  # the Linux ioctl that returns an inode's generation number


class VolumeMonitor:
    """Identifies the volumes that are mounted now. Its results are cached for one operation."""

    def __init__(self) -> None:
        self.get_volume_id = cache(self._compute_volume_id)

    def is_online(self, file: FileInfo) -> bool:
        """Return whether the volume recorded for `file` is known to be mounted at its root."""
        return file.volume is not None and file.volume == self.get_volume_id(file.root)

    def _compute_volume_id(self, directory: str) -> str | None:
        """Hash the identity of `directory` and of its file system, or return None if it is absent.

        Two drives at one mount point differ, and so do a drive and its empty mount point.
        """
        try:
            status = os.stat(directory)
            if sys.platform == "linux":
                file_system = os.statvfs(directory)
                identity = (
                    self._uuids.get(status.st_dev, file_system.f_fsid),
                    # FAT has no inodes, and numbers its directories anew on each mount.
                    status.st_ino if file_system.f_files else 0,
                    _read_inode_generation(directory),
                )
            elif sys.platform == "win32":  # st_dev is the volume's serial number.
                identity = status.st_dev, status.st_ino, status.st_birthtime_ns
            else:  # On macOS, st_dev and f_fsid change with the order of mounting.
                identity = os.statvfs(directory).f_blocks, status.st_ino, status.st_birthtime
        except OSError:
            return None
        return xxhash.xxh3_64_hexdigest(ascii(identity).encode())

    @cached_property
    def _uuids(self) -> dict[int, str]:
        """File system UUIDs by device number. For FAT and XFS, f_fsid is only that number."""
        links = Path("/dev/disk/by-uuid").glob("*")
        return {link.stat().st_rdev: link.name for link in links if link.exists()}


def get_inode(status: os.stat_result) -> int:
    """Return a file's inode number, reduced to the range of an SQLite integer."""
    return status.st_ino % 2**63


def stat_online_files(files: Sequence[FileInfo]) -> list[os.stat_result | None]:
    """Return the status of each file without a recorded volume, or None if it may be offline.

    If none of the several files under a root is unchanged, another drive may be mounted there.
    """
    pairs = [(file, _stat_file(file)) for file in files]
    file_counts = Counter(file.root for file in files)
    online_roots = {
        file.root
        for file, status in pairs
        if file_counts[file.root] == 1 or _matches_status(file, status)
    }
    return [status if file.root in online_roots else None for file, status in pairs]


def is_on_other_volume(file: FileInfo) -> bool:
    """Return whether the path of `file` has a different file, on a different volume."""
    if file.volume is None or _matches_status(file, _stat_file(file)):
        return False
    return not VolumeMonitor().is_online(file)


def is_absent(path: str) -> bool:
    """Distinguish a nonexistent file from one that exists or is merely inaccessible."""
    try:
        os.stat(path)
    except (OSError, ValueError) as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


def _stat_file(file: FileInfo) -> os.stat_result | None:
    with suppress(OSError, ValueError):
        return os.stat(file.path)
    return None


def _matches_status(file: FileInfo, status: os.stat_result | None) -> bool:
    return status is not None and (status.st_size, status.st_mtime_ns) == (file.size, file.mtime_ns)


def _read_inode_generation(directory: str) -> bytes:
    """Return the number that distinguishes reuses of an inode, if the file system has one."""
    with suppress(OSError):
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            return fcntl.ioctl(descriptor, FS_IOC_GETVERSION, bytes(8))
        finally:
            os.close(descriptor)
    return b""
