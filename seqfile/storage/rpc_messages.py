"""What passes between a store and its helper process.

First comes a ClientSpec. Then requests are `(number, name, arguments)` and replies `(number, result)`.
"""

from __future__ import annotations

import pickle
import threading
from collections.abc import Mapping
from typing import IO, NamedTuple

CANCEL = "cancel"  # In place of a name: abandon the call with this number.
REST = "rest"  # In place of a name, and then as the whole reply: the store has closed.
RESTS_FOR = 10.0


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


class Pipe:
    """Pickles from many threads. It is unbuffered, so that a forked child has nothing to flush into it."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._lock = threading.RLock()
        self._queued: list[object] = []

    def send(self, message: object) -> None:
        """Write one message whole."""
        with self._lock:
            self._queued.append(message)
            if len(self._queued) > 1:  # The garbage collector has interrupted this thread's own sending.
                return
            try:
                for queued in self._queued:
                    pickle.dump(queued, self, pickle.HIGHEST_PROTOCOL)
            finally:
                self._queued.clear()

    def write(self, data: bytes) -> None:
        """For `pickle`, which hands large content over without a copy."""
        rest = memoryview(data)
        while rest:
            rest = rest[self._file.write(rest) :]

    def close(self) -> None:
        """Close the pipe, between two messages."""
        with self._lock:
            self._file.close()
