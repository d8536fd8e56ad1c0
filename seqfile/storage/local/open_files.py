"""Finding out whether any process has a local file open for writing."""

import errno
import os
import re
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, lru_cache

lazy import psutil

from seqfile.storage.local.system_calls import READ_FLAGS

if sys.platform == "linux":
    import fcntl

_SURVEY_SECONDS = 1.0


class Writers:
    """Asks the kernel for a lease where it may, and otherwise looks through every process that it may see."""

    def __init__(self) -> None:
        self._files: set[tuple[int, int]] = set()
        self._valid_until = 0.0
        self._identity = os.urandom(8)

    def __reduce__(self) -> tuple[Callable[[bytes], Writers], tuple[bytes]]:
        return _writers_for, (self._identity,)

    def hold(self, path: str) -> bool:
        answer = _refuses_lease(path)
        if answer is not None:
            return answer
        if (started := time.monotonic()) > self._valid_until:
            self._files = set(_files_open_for_writing())
            # On a busy machine, looking must not take most of the job's time.
            self._valid_until = time.monotonic() + max(_SURVEY_SECONDS, 4 * (time.monotonic() - started))
        return _identity(path) in self._files


@lru_cache(1)
def _writers_for(identity: bytes) -> Writers:
    """A worker process gets the store anew with each call, and must not survey all processes each time."""
    return Writers()


def _refuses_lease(path: str) -> bool | None:
    """Linux grants a read lease only on a file with no writer. None if it offers us none on this file."""
    if sys.platform != "linux":
        return None
    try:
        descriptor = os.open(path, READ_FLAGS)
    except OSError:
        return None
    try:
        # Whoever opens the file during the lease sends us a signal, and the usual one would end this process.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)  # A fork would keep it past the close.
    except OSError as error:
        # A network file system gives the same refusal whenever its server has not delegated the file.
        return (
            True if error.errno == errno.EAGAIN and not _is_on_network(os.fstat(descriptor).st_dev) else None
        )
    finally:
        os.close(descriptor)
    return False


@cache
def _is_on_network(device: int) -> bool:
    with suppress(OSError), open("/proc/self/mountinfo", "rb") as mounts:
        pattern = rb"^\S+ \S+ %d:%d .* - (nfs|cifs|smb)" % (os.major(device), os.minor(device))
        return bool(re.search(pattern, mounts.read(), re.MULTILINE))
    return False


def _files_open_for_writing() -> Iterator[tuple[int, int]]:
    for process in psutil.process_iter(["open_files"]):
        for file in process.info["open_files"] or ():
            # Only Linux tells the mode, so elsewhere a reader counts too.
            if getattr(file, "mode", "w") != "r" and (identity := _identity(file.path)):
                yield identity


def _identity(path: str) -> tuple[int, int] | None:
    with suppress(OSError):
        info = os.stat(path)
        return info.st_dev, info.st_ino
    return None
