"""Where hdfs-native runs: on a private event loop, in this process or in a helper.

Only its asynchronous client can be given a deadline. The helper is for what that client cannot do in
place: it takes its user and token from the process's environment, and it does not survive a fork.
"""

from __future__ import annotations

import asyncio
import io
import itertools
import os
import pickle
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import IO, Any

from seqfile.errors import CancelledError
from seqfile.storage.faults import Fault
from seqfile.storage.rpc_calls import Calls, ClientSpec

_CANCEL = "cancel"
_Request = tuple[int, str, tuple[Any, ...]]
_Deliver = Callable[[int, Any], object]
_runtime_owner: int | None = None


class Silence(Fault):
    """No reply came in time."""


class RpcLink:
    """Carries calls from any thread to the loop, and their results back."""

    def __init__(self, spec: ClientSpec, environment: Mapping[str, str], token_file: bytes | None) -> None:
        self.numbers = itertools.count()
        self._replies: dict[int, SimpleQueue[Any]] = {}
        self._stopped = False
        inherited = _runtime_owner not in (None, os.getpid())
        self._server: _Loop | _Helper
        if environment or token_file or inherited:
            self._server = _Helper(spec, environment, token_file, self._deliver)
        else:
            self._server = _Loop(spec, self._deliver)

    def start(self, name: str, *arguments: Any) -> int:
        """Begin one of `Calls`. The number goes to `result` or `cancel`."""
        number = next(self.numbers)
        self._replies[number] = SimpleQueue()
        if self._stopped or not self._server.send((number, name, arguments)):
            self._deliver(number, self._ended())
        return number

    def result(self, number: int, timeout: float) -> Any:
        """Wait for a call, and cancel it if the wait ends first."""
        try:
            result = self._replies[number].get(timeout=timeout)
        except BaseException as error:
            self.cancel(number)
            if isinstance(error, Empty):
                raise Silence(f"no answer within {timeout:.3g} s", doubtful=True) from None
            raise
        del self._replies[number]
        if isinstance(result, Fault):
            raise result
        return result

    def cancel(self, number: int) -> None:
        """Abandon a call, if it has not been collected."""
        if self._replies.pop(number, None):
            self._server.send((number, _CANCEL, ()))

    def tell(self, name: str, *arguments: Any) -> None:
        """Begin a call whose result nobody needs."""
        self._server.send((next(self.numbers), name, arguments))

    def interrupt(self) -> None:
        self._stopped = True
        for number in list(self._replies):
            self._server.send((number, _CANCEL, ()))
            self._deliver(number, self._ended())

    def close(self) -> None:
        self.interrupt()
        self._server.close()

    def _ended(self) -> Fault:
        return Fault("interrupted", CancelledError) if self._stopped else _helper_gone()

    def _deliver(self, number: int, result: Any) -> None:
        for waiting in list(self._replies) if number < 0 else (number,):
            if reply := self._replies.get(waiting):
                reply.put(result)


class _Loop:
    def __init__(self, spec: ClientSpec, deliver: _Deliver) -> None:
        global _runtime_owner
        _runtime_owner = os.getpid()
        self._calls = Calls(spec)
        self._deliver = deliver
        self._tasks: dict[int, asyncio.Task[Any]] = {}
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._serve, name="seqpack-rpc", daemon=True)
        self._thread.start()

    def send(self, request: _Request) -> bool:
        try:
            self._loop.call_soon_threadsafe(self._begin, *request)
        except RuntimeError:
            return False
        return True

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)
        _join(self._thread)

    def _serve(self) -> None:
        self._loop.run_forever()
        # A native call that ended after the loop had closed would complain on stderr.
        while tasks := asyncio.all_tasks(self._loop):
            for task in tasks:
                task.cancel()
            self._loop.run_until_complete(asyncio.wait(tasks))
        self._loop.close()

    def _begin(self, number: int, name: str, arguments: tuple[Any, ...]) -> None:
        if name != _CANCEL:
            task = self._tasks[number] = self._loop.create_task(self._calls.run(name, arguments))
            task.add_done_callback(partial(self._end, number))
        elif number in self._tasks:
            self._tasks[number].cancel()

    def _end(self, number: int, task: asyncio.Task[Any]) -> None:
        del self._tasks[number]
        if not task.cancelled():
            self._deliver(number, task.result())


class _Helper:
    def __init__(
        self, spec: ClientSpec, environment: Mapping[str, str], token_file: bytes | None, deliver: _Deliver
    ) -> None:
        import subprocess

        start = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"
        self._process = subprocess.Popen(
            [sys.executable, "-c", start, *map(str, sys.path)],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={name: value for name, value in {**os.environ, **environment}.items() if value},
            start_new_session=True,  # Ctrl-C is for this process to handle.
        )
        assert self._process.stdin and isinstance(self._process.stdout, io.RawIOBase)
        self._requests: _Pipe = _Pipe(self._process.stdin)
        self._requests.send((spec, token_file))
        replies = io.BufferedReader(self._process.stdout)
        self._thread: threading.Thread = threading.Thread(
            target=self._listen, args=(replies, deliver), name="seqpack-rpc", daemon=True
        )
        self._thread.start()

    def send(self, request: _Request) -> bool:
        return self._requests.send(request)

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._requests.close()
        _join(self._thread)

    def _listen(self, replies: IO[bytes], deliver: _Deliver) -> None:
        with replies, suppress(EOFError, pickle.UnpicklingError):
            while True:
                deliver(*pickle.load(replies))
        self._requests.close()
        deliver(-1, _helper_gone())


class _Pipe:
    """Pickles from many threads. It is unbuffered, so that a forked child has nothing to flush into it."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._lock = threading.RLock()

    def send(self, message: object) -> bool:
        rest = memoryview(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))
        with self._lock:
            try:
                while rest:
                    rest = rest[self._file.write(rest) :]
            except (OSError, ValueError):
                return False
        return True

    def close(self) -> None:
        with self._lock:
            self._file.close()


def serve() -> None:
    """The helper's main function. It ends when its parent does."""
    requests, replies = sys.stdin.buffer, _Pipe(io.FileIO(os.dup(1), "w"))
    os.dup2(2, 1)
    with suppress(EOFError, pickle.UnpicklingError):
        spec, token_file = pickle.load(requests)
        if token_file:
            os.environ["HADOOP_TOKEN_FILE_LOCATION"] = _nameless_file(token_file)
        loop = _Loop(spec, lambda number, result: replies.send((number, result)))
        while True:
            loop.send(pickle.load(requests))
    os._exit(0)


def _nameless_file(content: bytes) -> str:
    """A path for `content` that only this process can open, and that no crash leaves behind."""
    import tempfile

    with tempfile.TemporaryFile() as file:
        file.write(content)
        return f"/proc/self/fd/{os.dup(file.fileno())}"


def _helper_gone() -> Fault:
    return Fault("the helper process that talks to HDFS has ended", final=True)


def _join(thread: threading.Thread) -> None:
    if thread is not threading.current_thread():  # The garbage collector may close a store on any thread.
        thread.join()
