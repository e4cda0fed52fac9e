"""Linux's Landlock, which also binds native code and other programs. Denying all writes would stop any trainer."""

import ctypes
import os
import struct
import sys
from collections.abc import Iterable
from contextlib import suppress

_CREATE, _ADD_RULE, _RESTRICT = 444, 445, 446  # the same on every architecture
_REMOVE_FOLDER, _REMOVE_FILE, _REFER, _TRUNCATE = 1 << 4, 1 << 5, 1 << 13, 1 << 14
_DENIED = _REMOVE_FOLDER | _REMOVE_FILE | _REFER | _TRUNCATE
_SIGNALS = 1 << 1
_WITH_TRUNCATE, _WITH_SIGNALS = 3, 6  # versions of the interface
_NO_NEW_PRIVILEGES = 38


def version() -> int:
    """0 where it is absent, or too old to keep a file from being emptied."""
    with suppress(OSError):
        if sys.platform == "linux" and (found := _call(_CREATE, None, 0, 1)) >= _WITH_TRUNCATE:
            return found
    return 0


def restrict(free: Iterable[str]) -> None:
    """For this process and all that it starts: outside these folders, nothing is removed, renamed or emptied."""
    handled = struct.pack("QQQ", _DENIED, 0, _SIGNALS if version() >= _WITH_SIGNALS else 0)
    rules = _call(_CREATE, handled, len(handled), 0)
    for folder in filter(os.path.isdir, free):
        descriptor = os.open(folder, os.O_PATH)
        _call(_ADD_RULE, rules, 1, struct.pack("=Qi", _DENIED, descriptor), 0)
        os.close(descriptor)
    set_option(_NO_NEW_PRIVILEGES)
    _call(_RESTRICT, rules, 0)
    os.close(rules)


def set_option(option: int) -> None:
    ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (1, 0, 0, 0)))


def _call(*arguments: int | bytes | None) -> int:
    values = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    result: int = ctypes.CDLL(None, use_errno=True).syscall(*values)
    if result < 0:
        raise OSError(ctypes.get_errno(), "Landlock")
    return result
