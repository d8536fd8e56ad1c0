"""Worker processes, for work on many small files.

Threads do that work badly: each file takes several calls of a few microseconds, and passing the GIL around
at every one of them costs more than the call.
"""

import importlib
import os
import sys
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

from seqfile.errors import CancelledError, IncompleteError
from seqfile.runtime.threads import cpu_count, start_thread
lazy from seqfile.runtime.children import ENDED, Channel, Child

MOST_PROCESSES = 4
_LEAST_FILES = 8000  # Fewer are done by the time that a process has started.
_LEAST_ONCE_STARTED = 2000
_LARGEST_MEAN_SIZE = 16 << 10


def are_small(sizes: Sequence[int]) -> bool:
    return sum(sizes) <= _LARGEST_MEAN_SIZE * len(sizes)


class Processes:
    """A job's worker processes, which start when its work first calls for them. They import `modules`."""

    def __init__(self, count: int | None, modules: Sequence[str] = ()) -> None:
        # Where Python is embedded, the executable may be the host program.
        has_python = "py" in os.path.basename(sys.executable or "").lower()
        self.count = min(count or cpu_count(), MOST_PROCESSES) if has_python else 1
        self._modules = modules
        self._children: list[Child] = []
        self._idle: SimpleQueue[Child] = SimpleQueue()
        self._greeters: list[threading.Thread] = []
        self._tried = 0
        self._starting = threading.Lock()
        self._is_stopped = False

    @property
    def are_ready(self) -> bool:
        return not self._idle.empty()

    def suit(self, sizes: Sequence[int]) -> bool:
        """Whether files of these sizes are best left to the processes. If so, those are started."""
        self.expect(len(sizes), sum(sizes))
        return bool(self._tried) and len(sizes) >= _LEAST_ONCE_STARTED and are_small(sizes)

    def expect(self, files: int, size: int) -> None:
        """Start the processes, without waiting for them, if files of this total size will repay that."""
        if files >= _LEAST_FILES and size <= _LARGEST_MEAN_SIZE * files:
            self.grow(self.count - 1)  # This process does a share too.

    def grow(self, children: int) -> None:
        """Have at least so many."""
        with self._starting:
            if children > self._tried and not self._is_stopped:
                new: list[Child] = []
                with suppress(OSError):
                    new.extend(Child(__name__) for _ in range(children - self._tried))
                self._tried = children
                self._children += new
                self._greeters.append(start_thread(self._greet, new))

    def _greet(self, children: list[Child]) -> None:
        for child in children:
            with suppress(*ENDED):
                child.send(self._modules)
        for child in children:
            with suppress(*ENDED):
                if child.receive() == sys.getfilesystemencoding():  # Else it would spell names differently.
                    self._idle.put(child)

    def run[R](self, steps: Callable[..., Iterator[R]], *arguments: Any) -> Generator[R]:
        """What `steps(*arguments)` yields, all of which must pickle. The caller takes it to the end.

        A call that finds no process ready, because they are busy, are still starting or cannot start, runs
        in this one.
        """
        try:
            child = self._idle.get_nowait()
        except Empty:
            yield from steps(*arguments)
            return
        try:
            child.send((steps, arguments))
            while (reply := child.receive())[0]:
                yield reply[1]
        except ENDED:
            if self._is_stopped:
                raise CancelledError("the job was stopped") from None
            raise IncompleteError("a worker process was killed; the same call finishes the job") from None
        self._idle.put(child)
        if reply[1]:
            raise reply[1]

    def interrupt(self) -> None:
        self._is_stopped = True
        for child in self._children:
            child.process.kill()

    def close(self) -> None:
        self.interrupt()
        for greeter in self._greeters:
            greeter.join()
        while self._children:
            self._children.pop().end()


def serve() -> None:
    """A worker process. It sends `(True, value)` for each step of a call, then `(False, error or None)`."""
    parent = Channel.to_parent()
    for module in parent.receive():
        importlib.import_module(module)
    parent.send(sys.getfilesystemencoding())
    while True:
        steps, arguments = parent.receive()
        try:
            for value in steps(*arguments):
                parent.send((True, value))
        except Exception as error:
            parent.send((False, error))
        else:
            parent.send((False, None))
