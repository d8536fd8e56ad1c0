"""Reading through hdfs-native, in the helper process, without waiting for a silent DataNode twice."""

import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from hdfs_native import FileReader

from seqfile.storage.faults import Fault
from seqfile.storage.hdfs.rpc.rpc_line import HASTY_TIMEOUT, SOCKET_TIMEOUT

_HASTE_LASTS = 600.0  # As long as Hadoop's own client avoids a DataNode that failed.
_MOST_KEPT = 4096  # An open file is only a list of blocks, and holds no connection.


class Reads:
    """hdfs-native forgets that a DataNode was silent, and would wait for it in every block and range.

    So after one such wait, files are opened by a client that soon turns to the next replica. A read that
    fails ends this haste, since the replicas may only have been slow.
    """

    def __init__(self, conf: Mapping[str, str]) -> None:
        self._patience = int(conf[SOCKET_TIMEOUT]) / 1000 if HASTY_TIMEOUT in conf else float("inf")
        self._hasty_until = 0.0
        self._kept: dict[object, FileReader] = {}

    @property
    def in_haste(self) -> bool:
        return time.monotonic() < self._hasty_until

    def whole(self, reader: FileReader) -> bytes:
        return self._range(reader, 0, len(reader))

    def kept_range(self, key: object, open_file: Callable[[], FileReader], offset: int, length: int) -> bytes:
        """A file stays open under `key` until a read of it fails, since its blocks may have moved."""
        key = key, self.in_haste
        if (reader := self._kept.get(key)) is None:
            if len(self._kept) >= _MOST_KEPT:
                self._kept = {}
            reader = self._kept[key] = open_file()
        try:
            return self._range(reader, offset, min(length, len(reader) - offset))
        except BaseException:
            self._kept.pop(key, None)
            raise

    def _range(self, reader: FileReader, offset: int, length: int) -> bytes:
        data = self._timed(reader.read_range, offset, length) if length > 0 else b""
        _require_all(len(data), length)
        return data

    def pieces(self, reader: FileReader, offset: int, length: int, piece_size: int) -> Iterator[bytes]:
        length = min(length, len(reader) - offset)  # Asking for more would panic.
        stream = iter(reader.read_range_stream(offset, length) if length > 0 else ())
        began_in_haste = self.in_haste
        packets, received, sent = [], 0, 0
        while received < length and (packet := self._timed(next, stream, None)) is not None:
            packets.append(packet)
            received += len(packet)
            if received - sent >= piece_size and received < length:
                yield b"".join(packets)
                packets, sent = [], received
                if self.in_haste and not began_in_haste:
                    raise Fault("a DataNode is silent")  # The store resumes at this byte.
        _require_all(received, length)
        yield b"".join(packets)

    def _timed[T](self, read: Callable[..., T], *arguments: Any) -> T:
        began = time.monotonic()
        try:
            result = read(*arguments)
        except BaseException:
            self._hasty_until = 0.0
            raise
        if (now := time.monotonic()) - began >= self._patience:
            self._hasty_until = now + _HASTE_LASTS
        return result


def _require_all(received: int, length: int) -> None:
    if received < length:
        raise Fault(f"a DataNode sent {received} of {length} bytes")
