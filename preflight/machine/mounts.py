"""Mounted file systems and their free space."""

import os
import re
import sys
from contextlib import suppress

from preflight.core.lazy import regex
from preflight.core.machine import Mount
from preflight.core.records import replace
from preflight.machine.deadline import call_within

_PATIENCE_SECONDS = 1.0
_KERNEL_TREES = regex(r"/(proc|sys|dev(?!/shm))(/|$)")
_NO_DATA = frozenset({"autofs", "nsfs", "rpc_pipefs", "devfs", "squashfs"})
_REMOTE = ("nfs", "cifs", "smb", "ceph", "glusterfs", "lustre", "gpfs", "beegfs", "panfs", "9p", "fuse.")


def parse_mountinfo(text: str) -> list[Mount]:
    """proc(5): the mount point is field 5, and the type follows the lone `-`."""
    mounts = []
    for line in text.splitlines():
        before, _, after = line.partition(" - ")
        if len(fields := before.split()) >= 5 and after.strip():
            path = re.sub(r"\\([0-7]{3})", lambda escape: chr(int(escape[1], 8)), fields[4])
            mounts.append(Mount(path, after.split()[0]))
    return mounts


def disk_space(path: str | os.PathLike[str]) -> tuple[int, int]:
    """The bytes in all, and those that are free to a user."""
    if sys.platform == "win32":
        import shutil  # it loads three compression libraries

        total, _, free = shutil.disk_usage(path)
        return total, free
    space = os.statvfs(path)
    return space.f_blocks * space.f_frsize, space.f_bavail * space.f_frsize


def measure(mounts: list[Mount]) -> tuple[Mount, ...]:
    """The mounts that can hold a run's files, with their free space where it can be had in time."""
    on_top = {mount.path: mount for mount in mounts}.values()
    kept = [mount for mount in on_top if not _KERNEL_TREES.match(mount.path) and mount.type not in _NO_DATA]
    free: dict[str, int] = {}
    single_files = set()  # containers mount dozens, such as /etc/hosts and each NVIDIA library

    def ask_all() -> None:
        # Remote ones last, so that a dead server costs only their own figures.
        for mount in sorted(kept, key=lambda mount: (mount.type or "").startswith(_REMOTE)):
            with suppress(OSError):
                if os.path.isfile(mount.path):
                    single_files.add(mount.path)
                else:
                    free[mount.path] = disk_space(mount.path)[1]

    with suppress(TimeoutError):
        call_within(_PATIENCE_SECONDS, ask_all)
    return tuple(replace(mount, free=free.get(mount.path)) for mount in kept if mount.path not in single_files)
