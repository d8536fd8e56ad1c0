"""The local disk as a Store."""

import errno
import os
import stat
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import wraps
from itertools import batched, islice
from typing import BinaryIO, cast
lazy import shutil

from seqfile import errors
from seqfile.model.listing import Listing
from seqfile.model.names import parent
from seqfile.runtime.threads import parallel_map
from seqfile.storage.local import extended_attributes as extended
from seqfile.storage.local import system_calls as system
from seqfile.storage.local.disk_order import data_starts
from seqfile.storage.local.local_status import describe
from seqfile.storage.local.open_files import Writers
from seqfile.storage.local.small_files import read_if_unchanged
from seqfile.storage.store import (
    Attributes,
    Body,
    Capabilities,
    Status,
    Store,
    join,
    removed_on_failure,
    temporary_name,
)

PIECE_SIZE = 1 << 20
_ONE_PIECE_UP_TO = 4 << 20  # `read` then has nothing to join.
_FLUSH_AHEAD = 4 << 20
_SORTED_ENTRIES = 65_536
_FEW_FILES = 100  # Syncing more than these one by one takes longer than syncing their disk.
_SYNC_WORKERS, _SYNC_BATCH = 16, 16
_CREATE_FLAGS = os.O_WRONLY | os.O_CREAT | os.O_EXCL | system.O_BINARY
_ERRORS: dict[int | None, type[errors.StoreError]] = {
    errno.ENOENT: errors.NotFoundError,
    errno.EEXIST: errors.ExistsError,
    errno.EACCES: errors.AccessError,
    errno.EPERM: errors.AccessError,
    errno.EROFS: errors.AccessError,
    errno.ENOTDIR: errors.NotAFolderError,
    errno.EISDIR: errors.IsAFolderError,
    errno.ENOTEMPTY: errors.NotEmptyError,
    errno.ENOSPC: errors.FullError,
    errno.EDQUOT: errors.FullError,
}


def translate(error: OSError, path: str) -> errors.StoreError:
    """The seqpack error for what the operating system said about `path`."""
    if isinstance(error, errors.StoreError):
        return error
    return _ERRORS.get(error.errno, errors.StoreError)(f"{path}: {error.strerror or error}")


def _translated[F: Callable[..., object]](method: F) -> F:
    @wraps(method)
    def call(self: LocalStore, path: str, *args: object, **options: object) -> object:
        try:
            return method(self, path, *args, **options)
        except OSError as error:
            raise translate(error, path) from None

    return cast(F, call)


class LocalStore(Store):
    """This machine's file system."""

    can = Capabilities(
        share=False,
        link=True,
        disk_order=True,
        lease=True,
        leave_litter=False,
        widen_group=False,
        flag_xattrs=True,
    )
    mtime_precision_ns = 1
    earliest_mtime_ns = -(2**31) * 10**9
    concurrency = 1

    def __init__(self, writers: Writers | None = None) -> None:
        self._interrupted = False
        self._writers = writers or Writers()
        self._has_nameless_files = system.HAS_NAMELESS_FILES

    def __reduce__(self) -> tuple[type[LocalStore], tuple[Writers]]:
        return LocalStore, (self._writers,)

    def impatient(self) -> Store:
        return LocalStore()

    def interrupt(self) -> None:
        self._interrupted = True

    def check_interrupt(self) -> None:
        if self._interrupted:
            raise errors.CancelledError("the job was stopped")

    def url(self, path: str) -> str:
        return path

    @property
    def umask(self) -> int:
        return system.umask()

    @property
    def user(self) -> str:
        return system.user_name(os.geteuid()) if hasattr(os, "geteuid") else ""

    def name_problem(self, path: str) -> str | None:
        return system.name_problem(path)

    @_translated
    def status(self, path: str) -> Status:
        return describe(path, os.path.basename(path), os.stat(path))

    @_translated
    def link_status(self, path: str) -> Status:
        return describe(path, os.path.basename(path), os.lstat(path))

    @_translated
    def read_link(self, path: str) -> str:
        return os.readlink(path) if os.path.islink(path) else ""

    @_translated
    def stage_link(self, prefix: str, text: str, attributes: Attributes) -> str:
        self.check_interrupt()
        os.symlink(text, path := temporary_name(prefix))
        with removed_on_failure(self, path):
            self._finish_link(path, attributes)
        return path

    @_translated
    def _finish_link(self, path: str, attributes: Attributes) -> None:
        if attributes.owner or attributes.group:
            system.set_owner(path, attributes.owner, attributes.group)
        if attributes.mtime_ns is not None and os.utime in os.supports_follow_symlinks:
            os.utime(path, ns=(attributes.mtime_ns,) * 2, follow_symlinks=False)

    def real_path(self, path: str) -> str:
        return os.path.realpath(path).replace(os.sep, "/")

    def volume(self, path: str) -> str:
        with suppress(OSError, AttributeError):
            return str(os.statvfs(os.path.dirname(path)).f_fsid)
        return ""

    def disk_positions(self, root: str, files: Listing) -> Sequence[int]:
        return data_starts(root, files, self.check_interrupt) or files.file_ids

    def blindness(self, folder: str) -> tuple[bool, bool]:
        return system.blindness(folder)

    def being_written(self, path: str, status: Status, *, may_touch: bool) -> bool:
        return self._writers.hold(path)

    def forget_writers(self) -> None:
        self._writers = Writers()

    def list_folder(self, path: str) -> Iterator[Status]:
        try:
            with system.scan_folder(path) as scan:
                # In inode order a spinning disk reads its inode table without seeking.
                while entries := sorted(islice(scan, _SORTED_ENTRIES), key=os.DirEntry.inode):
                    self.check_interrupt()
                    for entry in entries:
                        try:
                            info = entry.stat(follow_symlinks=False)
                        except FileNotFoundError:
                            continue
                        yield describe(f"{path}/{entry.name}", entry.name, info)
        except OSError as error:
            raise translate(error, path) from None

    def stream(self, path: str, offset: int = 0, length: int | None = None) -> Generator[bytes]:
        left = sys.maxsize if length is None else length
        step = left if left <= _ONE_PIECE_UP_TO else PIECE_SIZE
        try:
            with open(path, "rb", buffering=0, opener=system.open_without_waiting) as file:
                file.seek(offset)
                while left and (piece := file.read(min(left, step))):
                    self.check_interrupt()
                    left -= len(piece)
                    yield piece
        except OSError as error:
            raise translate(error, path) from None

    def read(self, path: str, offset: int = 0, length: int | None = None) -> bytes:
        if (
            length is not None
            and length <= _ONE_PIECE_UP_TO
            and not self._interrupted
            and hasattr(os, "pread")
        ):
            try:
                descriptor = os.open(path, system.READ_FLAGS)
                try:
                    data = os.pread(descriptor, length, offset)
                finally:
                    os.close(descriptor)
                if len(data) == length:
                    return data
            except OSError:
                pass  # The usual way words it.
        return super().read(path, offset, length)

    def read_listed(
        self, paths: Sequence[str], sizes: Sequence[int], mtimes: Sequence[int]
    ) -> list[bytes | None]:
        self.check_interrupt()
        return read_if_unchanged(paths, sizes, mtimes)

    @_translated
    def open(self, path: str) -> BinaryIO:
        return open(path, "rb")

    def stage(
        self,
        prefix: str,
        body: Body,
        attributes: Attributes,
        *,
        size: int | None = None,
        durable: bool = False,
    ) -> str:
        self.check_interrupt()
        path = temporary_name(prefix)
        try:
            descriptor = os.open(path, _CREATE_FLAGS, 0o600)
        except OSError as error:
            raise translate(error, path) from None
        try:
            try:
                _write(descriptor, path, body)
                _finish(descriptor, path, attributes, durable)
            finally:
                _close(descriptor, path)
        except BaseException:
            with suppress(OSError):
                os.unlink(path)
            raise
        return path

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
        can_link = self._has_nameless_files and isinstance(body, bytes) and not overwrite
        if not (can_link and self._link_new(path, body, attributes, durable)):
            super().publish(
                path, body, attributes, prefix=prefix, size=size, overwrite=overwrite, durable=durable
            )

    def _link_new(self, path: str, body: Body, attributes: Attributes, durable: bool) -> bool:
        """Write a file with no name and link it in, which is quicker than a rename. False if that failed."""
        self.check_interrupt()
        try:
            descriptor = system.open_nameless(path[: path.rindex("/") + 1])
            try:
                _write(descriptor, path, body)
                _finish(descriptor, path, attributes, durable)
                system.give_name(descriptor, path)
            finally:
                os.close(descriptor)
        except OSError as error:
            # The usual way either works on this disk, or meets the same refusal and words it.
            if not isinstance(error, FileExistsError):
                self._has_nameless_files = False
            return False
        return True

    def append(self, path: str, body: Body) -> None:
        try:
            descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | system.O_BINARY)
        except OSError as error:
            raise translate(error, path) from None
        try:
            _write(descriptor, path, body)
        finally:
            _close(descriptor, path)

    def undo_append(self, path: str, size: int) -> None:
        with suppress(OSError):
            os.truncate(path, size)

    @_translated
    def open_staged(self, prefix: str) -> tuple[str, BinaryIO]:
        path = temporary_name(prefix)
        return path, open(os.open(path, _CREATE_FLAGS, 0o600), "wb", buffering=0)

    def require_writable(self, path: str) -> None:
        if not os.access(path, os.W_OK):
            raise errors.AccessError(f"{path}: Permission denied")

    def drop_sidecar(self, path: str) -> None:
        with suppress(OSError):
            os.unlink(f"{parent(path)}/.{os.path.basename(path)}.crc")

    def rename(self, source: str, target: str, *, overwrite: bool = False) -> None:
        try:
            if overwrite:
                os.replace(source, target)
            else:
                system.rename_without_replacing(source, target)
        except OSError as error:
            raise translate(
                error, f"{source} -> {target}" if error.errno == errno.ENOENT else target
            ) from None

    @_translated
    def make_folder(self, path: str, mode: int) -> None:
        try:
            os.makedirs(path, mode)
        except FileExistsError:
            if not os.path.isdir(path):
                raise errors.NotAFolderError(f"{path}: exists and is not a folder") from None
        else:
            self.set_mode(path, mode)

    @_translated
    def remove(self, path: str) -> None:
        with suppress(FileNotFoundError):
            try:
                os.unlink(path)
            except IsADirectoryError, PermissionError:  # Only Linux says the former of a folder.
                if not stat.S_ISDIR(os.lstat(path).st_mode):
                    raise
                os.rmdir(path)

    @_translated
    def remove_tree(self, path: str) -> None:
        while os.path.isdir(path) and not os.path.islink(path):
            # Another run may be emptying the same folder.
            with suppress(FileNotFoundError):
                shutil.rmtree(path)
        self.remove(path)

    @_translated
    def set_mtime(self, path: str, mtime_ns: int) -> None:
        os.utime(path, ns=(mtime_ns, mtime_ns))

    @_translated
    def set_mode(self, path: str, mode: int) -> None:
        info = os.stat(path)
        # A folder inherits setgid from its parent so that new files take the shared group.
        inherited = info.st_mode & stat.S_ISGID if stat.S_ISDIR(info.st_mode) else 0
        if stat.S_IMODE(info.st_mode) != mode & 0o1777 | inherited:
            system.set_mode(path, mode & 0o1777 | inherited)

    @_translated
    def set_owner(self, path: str, owner: str | None, group: str | None) -> None:
        system.set_owner(path, owner, group)

    @_translated
    def acl(self, path: str) -> list[str]:
        return extended.acl(path)

    @_translated
    def set_acl(self, path: str, entries: Sequence[str]) -> None:
        extended.set_acl(path, entries)

    @_translated
    def xattrs(self, path: str) -> dict[str, bytes]:
        return extended.xattrs(path)

    @_translated
    def set_xattrs(self, path: str, values: Mapping[str, bytes]) -> None:
        extended.set_xattrs(path, values)

    def sync(self, paths: Iterable[str]) -> None:
        for path in paths:
            try:
                system.sync(path)
            except OSError as error:
                raise translate(error, path) from None

    def sync_tree(self, root: str, names: Sequence[str], *, one_by_one: bool) -> None:
        def sync_some(some: Iterable[str]) -> None:
            self.check_interrupt()
            for name in some:
                with suppress(errors.NotFoundError, errors.NotAFolderError, errors.AccessError):
                    self.sync([join(root, name)])

        try:
            is_done = len(names) > _FEW_FILES and system.sync_disks(
                join(root, name) for name in set(map(parent, names))
            )
        except OSError as error:
            raise translate(error, root) from None
        if one_by_one or not is_done:  # FUSE passes a file's sync on to its server, but not a disk's.
            batches = batched(names, _SYNC_BATCH, strict=False)
            deque(parallel_map(sync_some, batches, workers=_SYNC_WORKERS, abort=self.interrupt), maxlen=0)


def _write(descriptor: int, path: str, body: Body) -> None:
    unflushed = 0
    for piece in (body,) if isinstance(body, bytes) else body():
        if unflushed >= _FLUSH_AHEAD:
            system.begin_flush(descriptor)
            unflushed = 0
        unflushed += len(piece)
        try:
            written = os.write(descriptor, piece)
            while written < len(piece):
                written += os.write(descriptor, memoryview(piece)[written:])
        except OSError as error:
            raise translate(error, path) from None


def _finish(descriptor: int, path: str, attributes: Attributes, durable: bool) -> None:
    mode, mtime_ns, owner, group, _ = attributes
    file = descriptor if system.DESCRIPTORS_TAKE_ATTRIBUTES else path
    try:
        if owner or group:
            system.set_owner(file, owner, group)
        if mtime_ns is not None:
            os.utime(file, ns=(mtime_ns, mtime_ns))
        system.set_mode(file, mode & 0o1777)
        if durable:
            system.flush_to_disk(descriptor)
    except OSError as error:
        raise translate(error, path) from None


def _close(descriptor: int, path: str) -> None:
    try:
        os.close(descriptor)
    except OSError as error:  # NFS reports a failed write here.
        raise translate(error, path) from None
