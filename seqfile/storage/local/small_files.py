"""Reading many small files from a disk."""

import os
from collections.abc import Sequence
from itertools import batched

from seqfile.storage.local.system_calls import READ_FLAGS

_CAN_ADVISE = hasattr(os, "posix_fadvise")
_OPEN_AT_ONCE = 32


def read_if_unchanged(
    paths: Sequence[str], sizes: Sequence[int], mtimes: Sequence[int]
) -> list[bytes | None]:
    """A file that gives an error, or has not that size and mtime, is None."""
    groups = batched(zip(paths, sizes, mtimes, strict=True), _OPEN_AT_ONCE, strict=False)
    return [content for group in groups for content in _read_together(group)]


def _read_together(files: Sequence[tuple[str, int, int]]) -> list[bytes | None]:
    """The disk is asked for all of them first, so that it need not wait for us between one and the next."""
    descriptors: list[int] = []
    try:
        for path, size, _ in files:
            descriptors.append(descriptor := _open_or_not(path))
            if _CAN_ADVISE:
                try:  # noqa: SIM105 (`suppress` would take longer than the call)
                    os.posix_fadvise(descriptor, 0, size + 1, os.POSIX_FADV_WILLNEED)
                except OSError:
                    pass
        return list(map(_read_as_listed, descriptors, files))
    finally:
        for descriptor in descriptors:
            try:  # noqa: SIM105
                os.close(descriptor)
            except OSError:
                pass


def _open_or_not(path: str) -> int:
    """On failure, a descriptor that every call refuses."""
    try:
        return os.open(path, READ_FLAGS)
    except OSError:
        return -1


def _read_as_listed(descriptor: int, file: tuple[str, int, int]) -> bytes | None:
    _, size, mtime_ns = file
    try:
        data = os.read(descriptor, size + 1)
        return data if len(data) == size and os.fstat(descriptor).st_mtime_ns == mtime_ns else None
    except OSError:
        return None
