"""Observes, from outside a process, which files it reads and when. Linux only."""

import contextlib
import ctypes
import dataclasses
import os
import select
import struct
import threading
import time

_IN_ACCESS, _IN_Q_OVERFLOW, _IN_ISDIR = 0x1, 0x4000, 0x40000000
_EVENT = struct.Struct("iIII")


@dataclasses.dataclass
class Reads:
    """The files in the order of their first read, and `time.monotonic()` at the start and the last read."""

    began: float
    last: float = 0.0
    order: list[str] = dataclasses.field(default_factory=list)


@contextlib.contextmanager
def watching(root):
    """Yield Reads that are filled in when the block ends.

    inotify reports reads and not opens, from any thread, process or language, however a file was opened.
    """
    libc = ctypes.CDLL(None, use_errno=True)

    def checked(result):
        if result < 0:
            raise OSError(ctypes.get_errno(), f"inotify: {os.strerror(ctypes.get_errno())}")
        return result

    events = checked(libc.inotify_init1(os.O_CLOEXEC))
    batches, finished = [], threading.Event()

    def collect():
        while True:
            if select.select([events], [], [], 0.05)[0]:
                batches.append((time.monotonic(), os.read(events, 1 << 22)))
                time.sleep(0.005)  # Few, large batches disturb the run least.
            elif finished.is_set():
                return

    try:
        folders = {
            checked(libc.inotify_add_watch(events, os.fsencode(folder), _IN_ACCESS)): folder
            for folder, _, _ in list(os.walk(root))
        }
        collector = threading.Thread(target=collect)
        collector.start()
        reads = Reads(time.monotonic())
        try:
            yield reads
        finally:
            finished.set()
            collector.join()
    finally:
        os.close(events)
    first_reads = {}
    for moment, batch in batches:
        for watch, name in _files_in(batch):
            first_reads.setdefault(os.path.join(folders[watch], name))
            reads.last = moment
    reads.order = list(first_reads)


def _files_in(batch):
    offset = 0
    while offset < len(batch):
        watch, mask, _, length = _EVENT.unpack_from(batch, offset)
        offset += _EVENT.size + length
        if mask & _IN_Q_OVERFLOW:
            raise RuntimeError("reads were missed: raise the sysctl fs.inotify.max_queued_events")
        if mask & _IN_ACCESS and not mask & _IN_ISDIR:
            yield watch, os.fsdecode(batch[offset - length : offset].rstrip(b"\0"))
