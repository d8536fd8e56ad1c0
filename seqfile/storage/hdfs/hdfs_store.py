"""What the two HDFS stores share: retries, lost replies, staging and HDFS's own rules.

A subclass supplies single attempts, which raise Fault. Nothing else in seqpack tries twice.
"""

import os
import posixpath
import re
import threading
import weakref
from abc import abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, suppress
from itertools import chain
from typing import Any, BinaryIO, Protocol, Self

from seqfile import errors
from seqfile.storage.faults import Fault, Leg
from seqfile.storage.hdfs import config, hdfs_rules
from seqfile.storage.hdfs.endpoints import Endpoint
from seqfile.storage.hdfs.retry import Retry
from seqfile.storage.range_reader import open_reader
from seqfile.storage.store import Attributes, Body, Capabilities, Status, Store, same_file, temporary_name

PIECE_SIZE = 1 << 20
_IMPATIENT_TIMEOUT = 0.8
_RAW = "/.reserved/raw"  # Every path has an alias under it.
_MOST_USUAL_REPLICAS = 10
# From `temporary_name`, or an original that is set aside to be deleted.
_TEMPORARY = re.compile(r"[0-9a-f]{16}\Z|/_seqpack-original-[0-9a-f]{8}")


class Link(Protocol):
    """One process's connections to a cluster. One that is `broken` has closed itself."""

    broken: bool

    def interrupt(self) -> None:
        """Make calls in flight, and later ones, fail at once."""

    def close(self) -> None:
        """End every thread and connection."""


Content = bytes | Iterator[bytes]


class RemoteStore[L: Link](Store):
    """HDFS, over either protocol."""

    can = Capabilities(serve_deleted=True)

    def __init__(self, endpoint: Endpoint, reached: Iterable[Leg] = ()) -> None:
        self.endpoint = endpoint
        self.reached = set(reached)
        self._stop = threading.Event()
        self._small_blocks = True
        self._default_replication = 0
        # By process id: a forked child must neither use nor close what it inherits.
        self._links: dict[int, L] = {}
        self._locks: dict[int, threading.Lock] = {}
        weakref.finalize(self, _close, self._links)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.endpoint, tuple(self.reached))

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.endpoint.root}>"

    @abstractmethod
    def _connect(self) -> L: ...

    @abstractmethod
    def _status(self, path: str) -> Status: ...

    @abstractmethod
    def _usage(self, folder: str) -> tuple[int, int]:
        """The length of all that is under `folder`, and the space that it is charged for."""

    @abstractmethod
    def _entries(self, path: str, after: str) -> Generator[Status]:
        """The entries that follow the name `after`. A file lists as one entry with an empty name."""

    @abstractmethod
    def _pieces(self, path: str, offset: int, length: int | None) -> Generator[bytes]:
        """A range, in pieces of which all but the last hold PIECE_SIZE bytes or more."""

    @abstractmethod
    def _create(self, path: str, content: Content, attributes: Attributes, block_size: int | None) -> None:
        """Write a new file, make sure of its length, and give it the attributes."""

    @abstractmethod
    def _append(self, path: str, content: Iterator[bytes]) -> None: ...

    @abstractmethod
    def _change(self, call: str, path: str, *arguments: Any) -> None:
        """One of `rename`, `mkdirs`, `delete`, `set_times`, `set_permission` and `set_owner`."""

    @property
    def _link(self) -> L:
        pid = os.getpid()
        link = self._links.get(pid)
        if (link is None or link.broken) and not self._stop.is_set():
            with self._locks.setdefault(pid, threading.Lock()):
                link = self._links.get(pid)
                if link is None or link.broken:
                    link = self._links[pid] = self._connect()
        if link is None or self._stop.is_set():
            raise Fault("interrupted")
        return link

    def _retry(self) -> Retry:
        return Retry(self.endpoint.settings, self._stop, self.reached)

    def _retrying[T](self, path: str, attempt: Callable[[], T]) -> T:
        self._check_name(path)
        retry = self._retry()
        while True:
            try:
                return attempt()
            except Fault as caught:
                fault = caught.with_traceback(None)
            retry.pause(self.url(path), fault)

    def _changing(self, call: str, path: str, *arguments: Any) -> None:
        self._retrying(path, lambda: self._change(call, path, *arguments))

    def _check_name(self, path: str) -> None:
        if problem := hdfs_rules.unaddressable(path):
            raise errors.BadNameError(f"{self.url(path)!r}: {problem}", names={path: problem})

    def url(self, path: str) -> str:
        return self.endpoint.root + path

    @property
    def umask(self) -> int:
        return config.umask(self.endpoint.conf)

    def name_problem(self, path: str) -> str | None:
        return hdfs_rules.name_problem(path, self.endpoint.conf)

    def status(self, path: str) -> Status:
        if problem := hdfs_rules.unaddressable(path):
            raise errors.NotFoundError(f"{self.url(path)!r} cannot exist: {problem}")
        return self._retrying(path, lambda: self._status(path))

    def list_folder(self, path: str) -> Iterator[Status]:
        return self._resuming(path, self._entries)

    def _resuming(self, path: str, listing: Callable[[str, str], Generator[Status]]) -> Iterator[Status]:
        self._check_name(path)
        retry, last = None, ""
        while True:
            try:
                with closing(listing(path, last)) as entries:
                    for entry in entries:
                        if not entry.name:
                            raise Fault("is not a folder", errors.NotAFolderError)
                        retry, last = None, entry.name
                        yield entry
                return
            except Fault as caught:
                fault = caught
            retry = retry or self._retry()
            retry.pause(self.url(path), fault)

    def stream(self, path: str, offset: int = 0, length: int | None = None) -> Generator[bytes]:
        self._check_name(path)
        retry, original = self._retry(), None
        while length != 0:
            try:
                if original and not same_file(original, self._status(path)):
                    raise Fault("changed while it was being read", errors.StoreError)
                with closing(self._pieces(path, offset, length)) as pieces:
                    for piece in pieces:
                        if not original and len(piece) >= PIECE_SIZE and len(piece) != length:
                            # More may follow, and a read that is resumed must not join two files.
                            original = self._status(path)
                        offset += len(piece)
                        length = length and length - len(piece)
                        yield piece
                        retry = self._retry()
                return
            except Fault as caught:
                fault = caught
            retry.pause(self.url(path), fault)

    def open(self, path: str) -> BinaryIO:
        # The NameNode does not know how much of an open file has been flushed, so it would read short.
        status = self.status(path)
        if status.kind == "file" and self.being_written(path, status, may_touch=False):
            raise errors.StoreError(f"{self.url(path)}: is still open for writing; read it once it is closed")
        return open_reader(self, path)

    def stage(
        self,
        prefix: str,
        body: Body,
        attributes: Attributes,
        *,
        size: int | None = None,
        durable: bool = False,
    ) -> str:
        def write(path: str, block_limit: int | None) -> None:
            content, known_size = _begin(body, size)
            self._create(path, content, attributes, self._block_size(known_size, block_limit))

        return self._staging(prefix, write, prefix)

    def _staging(self, prefix: str, write: Callable[[str, int | None], None], subject: str) -> str:
        """Call `write` with a new temporary name until it succeeds, and remove what the failures left."""
        used: list[str] = []
        block_limits = [None, *hdfs_rules.SMALLER_BLOCKS]

        def attempt() -> str:
            while used:
                self._change("delete", used[-1], False)
                used.pop()
            used.append(temporary_name(prefix))
            try:
                write(used[-1], block_limits[0])
            except Fault as fault:
                if self._small_blocks and hdfs_rules.BLOCK_TOO_SMALL in str(fault):
                    self._small_blocks = False
                    return attempt()
                if fault.error is errors.FullError and "space" in str(fault) and len(block_limits) > 1:
                    del block_limits[0]
                    return attempt()
                raise
            return used.pop()

        try:
            return self._retrying(subject, attempt)
        except Exception:
            with suppress(Fault):
                for path in used:
                    self._change("delete", path, False)
            raise

    def _block_size(self, size: int | None, limit: int | None) -> int | None:
        if not self._small_blocks:
            size = limit = None
        usual = hdfs_rules.block_size(self.endpoint.conf, size)
        return min(usual, limit) if usual and limit else usual or limit

    def append(self, path: str, body: Body) -> None:
        before = self.status(path).size
        total, given_all, doubt = 0, False, None

        def pieces() -> Iterator[bytes]:
            nonlocal total, given_all
            for piece in (body,) if isinstance(body, bytes) else body():
                total += len(piece)
                yield piece
            given_all = True

        def attempt() -> None:
            nonlocal total, given_all, doubt
            if not doubt:
                total, given_all = 0, False
                try:
                    self._append(path, pieces())
                except Fault as fault:
                    if "Append on EC file" in str(fault):
                        reason = (
                            "WebHDFS cannot append to an erasure-coded file; use hdfs://, or write a new file"
                        )
                        raise Fault(reason, errors.StoreError) from None
                    # Bytes that were sent may yet arrive, so they are never sent again.
                    doubt = str(fault) if fault.passing and fault.doubtful and total else None
                    raise
            if self._status(path).size != before + total or not given_all:
                reason = doubt or "the length is wrong"
                raise Fault(f"the append may have been stored in part: {reason}", errors.StoreError)

        self._retrying(path, attempt)

    def publish(
        self,
        path: str,
        body: Body,
        attributes: Attributes,
        *,
        prefix: str,
        size: int | None = None,
        overwrite: bool = False,
        durable: bool = False,
    ) -> None:
        if not isinstance(body, bytes) or len(body) > PIECE_SIZE or attributes.mtime_ns is None:
            super().publish(path, body, attributes, prefix=prefix, size=size, overwrite=overwrite)
            return
        # A small file is known by its time and content, which spares it the status that `rename` takes.
        ours = len(body), hdfs_rules.milliseconds(attributes.mtime_ns) * 1_000_000
        doubtful = False

        def write(staged: str, block_limit: int | None) -> None:
            nonlocal doubtful
            found = doubtful and self._find(path)
            if (
                found
                and (found.size, found.mtime_ns) == ours
                and b"".join(self._pieces(path, 0, None)) == body
            ):
                return
            self._create(staged, body, attributes, self._block_size(len(body), block_limit))
            try:
                self._change("rename", staged, path, overwrite)
            except Fault as fault:
                doubtful |= fault.doubtful
                raise

        self._check_name(prefix + "0")
        self._staging(prefix, write, path)

    def rename(self, source: str, target: str, *, overwrite: bool = False) -> None:
        self._check_name(target)
        # After a lost reply, the target must be told from a rival's, unless no rival can know its name.
        is_secret = _TEMPORARY.search(target) and not _TEMPORARY.search(source) and not overwrite
        original = None if is_secret and not hdfs_rules.unaddressable(source) else self.status(source)
        replaces, doubtful = overwrite and original and original.kind != "folder", False

        def attempt() -> None:
            nonlocal doubtful
            try:
                self._change("rename", source, target, bool(replaces))
            except Fault as fault:
                doubtful |= fault.doubtful
                if fault.passing or not doubtful or not self._has_moved(original, source, target):
                    raise

        self._retrying(target, attempt)

    def _has_moved(self, original: Status | None, source: str, target: str) -> bool:
        if not original:
            return bool(self._find(target))
        return not same_file(original, self._find(source)) and same_file(original, self._find(target))

    def _find(self, path: str) -> Status | None:
        try:
            return self._status(path)
        except Fault as fault:
            if fault.error not in (errors.NotFoundError, errors.NotAFolderError):
                raise
        return None

    def make_folder(self, path: str, mode: int) -> None:
        default = 0o777 & ~self.umask
        try:
            if mode | 0o300 != default:  # HDFS would give `mode` to the missing parents too.
                self._changing("mkdirs", posixpath.dirname(path), default)
            self._changing("mkdirs", path, mode & 0o1777)
        except errors.ExistsError:
            raise errors.NotAFolderError(f"{self.url(path)}: a file is in the way") from None

    def remove(self, path: str) -> None:
        with suppress(errors.NotAFolderError):
            self._changing("delete", path, False)

    def real_path(self, path: str) -> str:
        return path.removeprefix(_RAW) or "/" if f"{path}/".startswith(f"{_RAW}/") else path

    def remove_tree(self, path: str) -> None:
        with suppress(errors.NotAFolderError):
            self._changing("delete", path, True)

    def set_mtime(self, path: str, mtime_ns: int) -> None:
        self._changing("set_times", path, hdfs_rules.milliseconds(mtime_ns))

    def set_mode(self, path: str, mode: int) -> None:
        self._changing("set_permission", path, mode & 0o1777)

    def set_owner(self, path: str, owner: str | None, group: str | None) -> None:
        if owner or group:
            self._changing("set_owner", path, owner or None, group or None)

    def may_hold_open_files(self, folder: str) -> bool:
        try:
            length, consumed = self._usage(folder)
        except Fault:  # Not tried again: summing up a large tree can take longer than any timeout.
            return True
        # Closed files are charged their length for each replica, and an open block its whole size.
        return not any(consumed == length * replicas for replicas in range(1, _MOST_USUAL_REPLICAS + 1))

    def replication_for(self, least: int, prefix: str) -> int | None:
        # A number in the site's XML is only a default. One in `conf` is the caller's choice.
        if least <= 1 or "dfs.replication" in self.endpoint.settings.conf:
            return None
        usual = hdfs_rules.replication(self.endpoint.conf) or self._default_replication
        if not usual:  # hdfs-native does not tell, but a new file does.
            probe = self.stage(prefix, b"", Attributes(0o600))
            usual = self._default_replication = self.status(probe).replication
            self.remove(probe)
        return max(least, usual)

    def same_tree(self, other: Store) -> bool:
        if not isinstance(other, RemoteStore):
            return False
        if super().same_tree(other) or set(self.endpoint.addresses) & set(other.endpoint.addresses):
            return True
        # Clusters have too many names to compare, but two hardly share their root's time to the millisecond.
        before, theirs, after = (store.status("/").mtime_ns for store in (self, other, self))
        return before <= theirs <= after

    def impatient(self) -> Self:
        return type(self)(self.endpoint.with_settings(timeout=_IMPATIENT_TIMEOUT, retry_for=0))

    def interrupt(self) -> None:
        self._stop.set()
        if link := self._links.get(os.getpid()):
            link.interrupt()

    def close(self) -> None:
        _close(self._links)


def _close[L: Link](links: dict[int, L]) -> None:
    if link := links.pop(os.getpid(), None):
        link.close()


def _begin(body: Body, hint: int | None) -> tuple[Content, int | None]:
    """The content for one attempt, as bytes if it is small, and a size that it is unlikely to pass."""
    if isinstance(body, bytes):
        return body, len(body)
    pieces = iter(body())
    if hint is None or hint >= PIECE_SIZE:
        return pieces, hint and 2 * hint
    head, size = [], 0
    for piece in pieces:
        head.append(piece)
        size += len(piece)
        if size > PIECE_SIZE:
            return chain(head, pieces), None
    return b"".join(head), size
