"""A socket between a store and one thread of its helper process. It carries one call at a time.

A request is `(name, arguments)`, or bytes to write to the open file. A reply is the result, or a Fault.
"""

import pickle
import socket
import struct
import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

from seqfile.storage.faults import Fault

RESTS_FOR = 10.0  # How long a helper whose store has closed waits for another.
SOCKET_TIMEOUT = "dfs.client.socket-timeout"
HASTY_TIMEOUT = "seqpack.hasty-socket-timeout"  # Takes its place for reads, once a DataNode has been silent.

_HEADER = struct.Struct("?Q")  # Whether the message is plain bytes, and its length.
_BUFFER_SIZE = 1 << 20
_COPIED_BELOW = 64 << 10  # Copying less costs less than waking the other side twice.


class ClientSpec(NamedTuple):
    """All that decides where a helper connects, and as whom."""

    url: str
    conf: Mapping[str, str]
    environment: Mapping[str, str]
    token_file: bytes | None
    principal: str | None = None
    keytab: str | None = None
    ticket_cache: str | None = None

    def __repr__(self) -> str:
        return f"ClientSpec({self.url!r})"


class Lost(Exception):
    """The other side of a line is gone. Its argument is the error that showed it."""


class Line:
    """Raises Lost, with a TimeoutError if the other side has been silent for `timeout`."""

    def __init__(self, connection: socket.socket, timeout: float | None = None) -> None:
        self._socket = connection
        connection.setblocking(True)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _BUFFER_SIZE)
        if timeout:
            # The kernel keeps the deadline. With Python's, each bufferful would have to wait for the GIL.
            seconds, milliseconds = divmod(total := max(int(timeout * 1000), 1), 1000)
            limit = struct.pack("ll", seconds, milliseconds * 1000)
            for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
                connection.setsockopt(socket.SOL_SOCKET, option, total if sys.platform == "win32" else limit)

    def send(self, message: object) -> None:
        try:
            if isinstance(message, bytes) and len(message) < _COPIED_BELOW:
                self._socket.sendall(_HEADER.pack(True, len(message)) + message)
            elif isinstance(message, bytes | memoryview):  # Content goes to the kernel without a copy.
                self._socket.sendall(_HEADER.pack(True, len(message)))
                self._socket.sendall(message)
            else:
                pickled = pickle.dumps(message)
                self._socket.sendall(_HEADER.pack(False, len(pickled)) + pickled)
        except OSError as error:
            raise Lost(TimeoutError() if isinstance(error, BlockingIOError) else error) from None

    def receive(self, timeouts: int = 1) -> Any:
        """The next message, which may take as long as so many timeouts."""
        is_plain, length = _HEADER.unpack(self._read(_HEADER.size, timeouts))
        data = self._read(length, 1)
        return data if is_plain else pickle.loads(data)

    def result(self, timeouts: int = 1) -> Any:
        """The reply to the last request. Raises it if it is a Fault."""
        if isinstance(reply := self.receive(timeouts), Fault):
            raise reply
        return reply

    def call(self, request: tuple[str, tuple[Any, ...]], timeouts: int = 1) -> Any:
        self.send(request)
        return self.result(timeouts)

    def _read(self, length: int, timeouts: int) -> bytes:
        data = b""
        while len(data) < length:
            try:
                more = self._socket.recv(length - len(data), socket.MSG_WAITALL)
            except BlockingIOError, TimeoutError:
                if not (timeouts := timeouts - 1):
                    raise Lost(TimeoutError()) from None
                continue
            except OSError as error:
                raise Lost(error) from None
            if not more:
                raise Lost(EOFError())
            data += more
        return data

    def close(self) -> None:
        self._socket.close()
