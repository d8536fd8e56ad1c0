"""Everything that seqpack asks of hdfs-native, as methods whose arguments and results pickle."""

import os
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from itertools import batched, chain, repeat
from typing import Any

from hdfs_native import AclEntry, Client, FileStatus, FileWriter, WriteOptions

from seqfile.model.extras import access_entries
from seqfile.storage.hdfs import hdfs_rules
from seqfile.storage.hdfs.rpc.rpc_errors import translate
from seqfile.storage.hdfs.rpc.rpc_line import HASTY_TIMEOUT, SOCKET_TIMEOUT, ClientSpec
from seqfile.storage.hdfs.rpc.rpc_reads import Reads
from seqfile.storage.store import Attributes, Status

_KEEP = (1 << 64) - 1  # Java's -1, which leaves a time as it is.
_MOST_THREADS = 4096  # Far above any use, since a thread on a silent connection is never given back.
_CONNECTING = 64  # DataNodes reset connections that arrive in larger bursts.
_READERS = 16
_NATIVE_CLOSE_PAUSE = 0.5
_STRIPES = (
    (1, 0),
    (2, 1),
    (3, 2),
    (6, 3),
    (10, 4),
)  # Data and parity blocks: plain, and the built-in policies.

_threads = ThreadPoolExecutor(_MOST_THREADS)
_connecting = threading.Semaphore(_CONNECTING)
_creating_client = threading.Lock()
_clients: dict[str, Client] = {}
_without_acls = threading.Event()
_asking: dict[tuple[bytes, str], threading.Lock] = {}
_replicated: set[tuple[bytes, str]] = set()


class Calls(threading.local):
    """A helper's calls. Each thread has one file or listing open, at `path`."""

    def __init__(self, spec: ClientSpec, reads: Reads) -> None:
        self._spec = spec
        self._reads = reads
        self.path = ""
        self._open: Any = None

    def _client(self, purpose: str = "") -> Client:
        url, conf, _, _, principal, keytab, cache = self._spec
        with _creating_client:
            if purpose not in _clients:
                kerberos = {
                    "kerberos_principal": principal,
                    "kerberos_keytab": keytab,
                    "kerberos_cache": cache,
                }
                if purpose == "haste":
                    conf = {**conf, SOCKET_TIMEOUT: conf[HASTY_TIMEOUT]}
                # The configuration has been read already, so the folder is one that holds none.
                _clients[purpose] = Client(url, dict(conf), __file__, **kerberos)
            return _clients[purpose]

    def _reading_client(self) -> Client:
        return self._client("haste" if self._reads.in_haste else "")

    def status(self, path: str) -> Status:
        entry = self._client().get_file_info(path)
        return _describe(entry, path.rpartition("/")[2], self._acl_flags(entry))

    def _acl_flags(self, entry: FileStatus) -> tuple[bool, bool]:
        """Whether it has access entries, and default ones. It takes a call: hdfs-native drops the flag."""
        try:
            acl = self.acl(entry.path) if _may_have_acl(entry) else []
        except FileNotFoundError:  # It has just gone, and what may take its name is unknown.
            return True, True
        count = len(access_entries(acl))
        return count > 0, count < len(acl)

    def acl(self, path: str) -> list[str]:
        """The entries that the mode does not show, written as by getfacl."""
        try:
            entries = self._client().get_acl_status(path).entries
        except RuntimeError as error:
            if translate(error, [path]).java_class != "AclException":
                raise
            if self._spec.url.startswith("hdfs:"):  # Behind viewfs there are several clusters.
                _without_acls.set()
            return []
        return [
            f"{'default:' * (entry.scope == 'default')}{entry.type}:{entry.name or ''}:{entry.permissions}"
            for entry in entries
        ]

    def set_acl(self, path: str, entries: Sequence[str]) -> None:
        rules: list[AclEntry] = []
        for entry in entries:
            fields: list[Any] = entry.split(":")
            *is_default, kind, name, rights = fields
            rules.append(AclEntry(kind, "default" if is_default else "access", rights, name or None))
        self._client().set_acl(path, rules)

    def login(self) -> str:
        """The name in the Kerberos ticket, which shows in the home folder that a relative path leads to."""
        name = os.urandom(8).hex()
        try:
            self._client().read(name)
        except FileNotFoundError as error:
            return str(error).partition(f"/{name}")[0].rpartition("/")[2] if f"/{name}" in str(error) else ""
        return ""

    def is_zone_root(self, path: str) -> bool | None:
        """Ask to move an entry onto its own folder, which always fails. None if that does not tell."""
        for entry in self._client().list_status(path):
            if entry.path == path:
                return False
            try:
                self.rename(entry.path, path, False)
            except (OSError, RuntimeError) as error:
                text = str(translate(error, [entry.path, path])).replace(entry.path, "").replace(path, "")
                return None if "Permission denied" in text else "can't be moved" in text
        return None

    def entries(self, path: str, page_size: int, most: int, with_acls: bool) -> Any:
        """The first page of a listing, or None if over `most` of it may have ACLs. `more` gives the next."""
        pages = batched(self._client().list_status(path), page_size, strict=False)
        first = next(pages, ())
        if sum(map(_may_have_acl, first)) > most:
            return None
        self.path, self._open = path, self._described(path, chain([first], pages), with_acls)
        return self.more()

    def _described(
        self, path: str, pages: Iterable[Sequence[FileStatus]], with_acls: bool
    ) -> Iterator[list[Status]]:
        start = len(path.rstrip("/")) + 1
        for page in pages:
            flags: Iterator[tuple[bool, bool]] = repeat((True, True))
            if with_acls:
                shares = batched(page, len(page) // _READERS + 1, strict=False)
                acls = _threads.map(lambda share: list(map(self._acl_flags, share)), shares)
                flags = chain.from_iterable(acls)
            yield [_describe(entry, entry.path[start:], next(flags)) for entry in page]

    def read(self, path: str, offset: int, length: int, piece_size: int) -> Any:
        """The first piece of a range. `more` gives the next."""
        reader = self._reading_client().read(path)
        self.path, self._open = path, self._reads.pieces(reader, offset, length, piece_size)
        return self.more()

    def read_kept(self, path: str, offset: int, length: int, holder: int) -> bytes:
        return self._reads.kept_range(
            (path, holder), lambda: self._reading_client().read(path), offset, length
        )

    def more(self) -> Any:
        return next(self._open, b"")

    def read_many(self, paths: Sequence[str], timeout: float) -> list[bytes | None]:
        """Each file's content. None if it failed, or was still unread when `timeout` passed in silence."""
        results: list[bytes | None] = [None] * len(paths)
        work = enumerate(paths)

        def serve() -> None:
            for index, path in work:
                try:
                    results[index] = self._reads.whole(self._reading_client().read(path))
                except BaseException as error:
                    if translate(error, [path]).passing:
                        return

        readers, unread = {_threads.submit(serve) for _ in paths[:_READERS]}, None
        while readers and unread != (unread := results.count(None)):
            readers = wait(readers, timeout).not_done
        deque(work, maxlen=0)  # Leave the threads nothing more to start on.
        return results[:]

    def put(self, path: str, data: bytes, attributes: Attributes, *options: Any) -> bool:
        """Write a small file from start to finish. `options` and the result are those of `create`."""
        began = time.monotonic()
        if not self.create(path, attributes, *options):
            return False
        if data:
            with _connecting:
                self.write(data)
        self.finish(len(data), attributes, time.monotonic() - began)
        return True

    def create(
        self,
        path: str,
        attributes: Attributes,
        block_size: int | None,
        replication: int | None,
        asker: bytes | None,
    ) -> bool:
        """For a store that names itself as `asker`, False if the file was striped, and so removed again."""
        options = WriteOptions(block_size, replication, hdfs_rules.creation_mode(attributes), False, False)
        self.path, self._open = path, self._client().create(path, options)
        if asker and self._is_new_file_striped(path, asker):
            self.finish(0, None)
            self.delete(path, False)
            return False
        return True

    def _is_new_file_striped(self, path: str, asker: bytes) -> bool:
        """Of the files that one store starts together in a folder, only the first needs to be asked."""
        key = asker, path.rpartition("/")[0]
        with _asking.setdefault(key, threading.Lock()):
            if key not in _replicated and not self.is_striped(path):
                _replicated.add(key)
        return key not in _replicated

    def is_striped(self, path: str) -> bool:
        """This may write. A striped file claims one replica, yet cannot be set to one."""
        client = self._client()
        entry = client.get_file_info(path)
        return not entry.isdir and (entry.replication or 1) == 1 and not client.set_replication(path, 1)

    def reopen(self, path: str) -> None:
        # Under another client's name, so that a late request from `_close` cannot close the file again.
        self.path, self._open = path, self._client("append").append(path)

    def write(self, data: bytes) -> None:
        self._open.write(data)

    def finish(self, size: int, attributes: Attributes | None, latency: float = 0.0) -> None:
        """Close the open file. A new one has `size` bytes, and is given its `attributes`."""
        writer, self._open = self._open, None
        if attributes and size:
            self._close(writer, size, latency)
        else:
            writer.close()
        if attributes:
            mode = attributes.mode & 0o1777
            if not mode & 0o200:
                mode = self._client().get_file_info(self.path).permission & 0o1777
            for call, *values in hdfs_rules.finishing_calls(attributes, mode):
                getattr(self, call)(self.path, *values)

    def _close(self, writer: FileWriter, size: int, latency: float) -> None:
        """Close a new file of our own. The NameNode agrees only if the DataNodes report its length.

        If it has not yet heard from them, hdfs-native sleeps half a second before it asks again. A reader
        is given the full length once it has heard, and ending the lease then closes the file at once.
        """
        closing, client = _threads.submit(writer.close), self._client()
        pause = max(3 * latency, 0.004)  # On a busy cluster, asking sooner only adds to its work.
        while pause < _NATIVE_CLOSE_PAUSE / 2 and wait([closing], pause).not_done:
            with suppress(OSError, RuntimeError):
                # Any sooner, and the NameNode would start to recover the block. A status cannot tell.
                if len(client.read(self.path)) == size and client.recover_lease(self.path):
                    return
            pause *= 1.5
        closing.result()

    def usage(self, path: str) -> tuple[int, int]:
        summary = self._client().get_content_summary(path)
        return summary.length, summary.space_consumed

    def seems_open(self, path: str, block_size: int) -> tuple[bool, bool]:
        """Whether the file is charged for an open block, at its full size, and whether that is sure."""
        length, consumed = self.usage(path)
        if not length:
            return bool(consumed), bool(consumed)
        if not block_size or (consumed % block_size and not consumed % length and consumed <= 10 * length):
            return False, True
        replicas = self._client().get_file_info(path).replication or 1
        if consumed == length * replicas:
            return False, bool(length % block_size)  # A writer may be between two blocks.
        if replicas > 1 and consumed == (length // block_size + 1) * block_size * replicas:
            return True, True
        if len(self._client().read(path)) < length:  # A reader is given only complete blocks.
            return True, True
        if replicas > 1:
            return consumed == (length + block_size) * replicas, True
        # It may be striped, by a policy that hdfs-native does not tell.
        charges = [
            (length // data + block_size) * (data + parity)
            for data, parity in _STRIPES
            if not length % (data * block_size)
        ]
        return consumed in charges, False

    def is_leased(self, path: str) -> bool:
        """Ask to create a file that exists. The refusal is of one kind if it is open, and another if not."""
        try:
            writer = self._client().create(path, WriteOptions(None, None, 0o600, False, False))
        except (FileExistsError, RuntimeError) as error:
            leased = hdfs_rules.LEASE_HELD in str(error).replace(path, "")
            if leased or isinstance(error, FileExistsError):
                return leased
            raise
        writer.close()  # The file had vanished a moment before.
        self.delete(path, False)
        raise FileNotFoundError("no such file")

    def rename(self, source: str, target: str, overwrite: bool) -> None:
        self._client().rename(source, target, overwrite)

    def mkdirs(self, path: str, mode: int) -> None:
        self._client().mkdirs(path, mode, True)

    def delete(self, path: str, recursive: bool) -> None:
        self._client().delete(path, recursive)

    def set_times(self, path: str, mtime: int) -> None:
        self._client().set_times(path, mtime, _KEEP)

    def set_permission(self, path: str, mode: int) -> None:
        self._client().set_permission(path, mode)

    def set_owner(self, path: str, owner: str | None, group: str | None) -> None:
        self._client().set_owner(path, owner, group)


def _may_have_acl(entry: FileStatus) -> bool:
    """One that matters, that is: none opens a file that is closed to its group and to others."""
    return bool(entry.permission & 0o077) and not _without_acls.is_set()


def _describe(entry: FileStatus, name: str, acl_flags: tuple[bool, bool]) -> Status:
    return Status(
        name,
        "folder" if entry.isdir else "file",
        entry.length,
        entry.modification_time * 1_000_000,
        entry.permission & 0o1777,
        entry.owner,
        entry.group,
        block_size=entry.blocksize or 0,
        replication=0 if entry.isdir else entry.replication or 1,
        has_acl=acl_flags[0],
        has_extras=acl_flags[1],
    )
