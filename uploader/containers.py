"""Open tar and zip files as sources, read once in stored order."""

from __future__ import annotations

import lzma
import posixpath
import stat
import tarfile
import time
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from functools import partial
from typing import IO

from seqfile.archive.content import (
    BATCH_BYTES,
    BATCH_FILES,
    WHOLE_LIMIT,
    Content,
    Failure,
    Source,
    Streamed,
    in_order,
    runs,
)
from seqfile.archive.listing import UNKNOWN_MODE, Entry, Listing, clamp_time
from seqfile.archive.modes import ENTER, shut_out
from seqfile.archive.names import ancestors, printable
from seqfile.archive.spool import Spool
from seqfile.errors import CorruptError, Error, StoreError, UsageError
from seqfile.storage.local import PIECE_SIZE
from seqfile.transfer.folder_sink import Wave
from seqfile.transfer.job import Job

# A tar stream cannot go back, so a wave of it is held in memory until it has safely arrived.
_WAVE_BYTES = 96 << 20
_WAVE_FILES = 100_000
_HELD_LIMIT = 32 << 20
_UNIX = 3
_OWNER_LIMIT = 48
_READ_ERRORS = (
    OSError,
    EOFError,
    RuntimeError,
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
)
Opener = Callable[[], IO[bytes] | None]


def waves(job: Job, container: object) -> Generator[Wave, None, None]:
    if isinstance(container, zipfile.ZipFile):
        yield _zip_wave(job, container)
    elif isinstance(container, tarfile.TarFile):
        yield from _TarReader(job, container).waves()
    job.selection.require_match("the tar or zip file")


class _Members(Source):
    """Members that are read from their container when asked for. An entry's position picks its opener."""

    def __init__(self, openers: list[Opener], *, is_repeatable: bool = True) -> None:
        self.is_repeatable = is_repeatable
        self._openers = openers

    def read(self, entries: Listing) -> Generator[Content, None, None]:
        for start, stop in runs(entries.sizes, BATCH_BYTES, BATCH_FILES):
            some = entries.slice(start, stop)
            yield from in_order(some, [self._outcome(entry) for entry in some])

    def _outcome(self, entry: Entry) -> bytes | Content:
        pieces = partial(_pieces, self._openers[entry.position], entry)
        try:
            return Streamed(entry, pieces) if entry.size > WHOLE_LIMIT else b"".join(pieces())
        except Error as error:
            return Failure(entry.name, error)


def _pieces(opener: Opener, entry: Entry) -> Iterator[bytes]:
    size = 0
    try:
        if stream := opener():
            with stream:
                while piece := stream.read(PIECE_SIZE):
                    size += len(piece)
                    yield piece
    except tarfile.StreamError:
        raise StoreError(
            f"{printable(entry.name)} is needed again, and a tar stream cannot go back"
        ) from None
    except _READ_ERRORS as error:
        raise CorruptError(f"{printable(entry.name)} cannot be read: {error}", members=[entry.name]) from None
    if size != entry.size:
        raise CorruptError(
            f"{printable(entry.name)} has {size} bytes, not {entry.size}", members=[entry.name]
        )


def _plain_name(name: str) -> str:
    """A member's name without the "./" and the final "/" that archivers add."""
    name = name.removesuffix("/")
    while name.startswith("./"):
        name = name[2:]
    return "" if name == "." else name


def _zip_wave(job: Job, archive: zipfile.ZipFile) -> Wave:
    if archive.fp is None:
        raise UsageError("the zip file is closed")
    files, folders, openers = Listing(), Listing(), list[Opener]()
    for info in sorted(archive.infolist(), key=lambda info: info.header_offset):
        name, unix_mode = (
            _plain_name(info.filename),
            info.external_attr >> 16 if info.create_system == _UNIX else 0,
        )
        mtime_ns = int(time.mktime((*info.date_time, 0, 0, -1))) * 10**9
        entry = Entry(name, 0, mtime_ns, unix_mode & 0o7777 if unix_mode else UNKNOWN_MODE)
        if info.is_dir():
            folders.append(entry)
        elif not job.selection.takes(name):
            continue
        elif stat.S_IFMT(unix_mode) not in (0, stat.S_IFREG):
            job.skip(name, "is a link or a special file")
        else:
            files.append(entry._replace(size=info.file_size, position=len(openers)))
            openers.append(partial(archive.open, info))
    job.selection.require_match("the zip file")
    return Wave(_Members(openers), files, job.selection.folders(folders, files) if job.selection else folders)


class _TarReader:
    def __init__(self, job: Job, archive: tarfile.TarFile) -> None:
        if getattr(archive, "closed", False) or archive.mode != "r":
            raise UsageError("the tar file must be open for reading")
        self._job = job
        self._archive = archive
        self._folders = Listing()
        self._given_folders = 0
        self._folder_modes: dict[str, int] = {}
        self._spool = Spool(_WAVE_BYTES + _HELD_LIMIT)

    def waves(self) -> Iterator[Wave]:
        try:
            for info, content in self._files():
                entry = _tar_entry(info.name, content)._replace(size=content.size)
                if info is not content:
                    entry = entry._replace(mode=entry.mode & ~self._guarded(content.name, entry.name))
                opener = partial(self._archive.extractfile, content)
                if content.size > _HELD_LIMIT:
                    yield self._wave(_Members([opener], is_repeatable=False), Listing([entry]))
                    continue
                try:
                    self._spool.keep(self._spool.receive(entry, _pieces(opener, entry)))
                except Error as error:
                    self._job.fail(Failure(entry.name, error))
                if self._spool.size >= _WAVE_BYTES or len(self._spool.entries) >= _WAVE_FILES:
                    with closing(self._spool):
                        yield self._wave(self._spool, self._spool.entries)
                    self._spool = Spool(_WAVE_BYTES + _HELD_LIMIT)
                self._job.tick()
            self._job.selection.require_match("the tar file")
            yield self._wave(self._spool, self._spool.entries)
        finally:
            self._spool.close()

    def _guarded(self, target: str, link: str) -> int:
        """The classes of users that folders keep from a link's target, and not from the link."""
        self._folder_modes = self._folder_modes or dict(
            zip(self._folders.names, self._folders.modes, strict=True)
        )
        closed = 0
        for folder in set(ancestors(_plain_name(target))).difference(ancestors(link)):
            closed |= shut_out(self._folder_modes.get(folder, UNKNOWN_MODE), ENTER)
        return closed

    def _wave(self, source: Source, files: Listing) -> Wave:
        folders, self._given_folders = self._folders.slice(self._given_folders), len(self._folders)
        return Wave(
            source,
            files,
            self._job.selection.folders(self._folders, files) if self._job.selection else folders,
        )

    def _files(self) -> Iterator[tuple[tarfile.TarInfo, tarfile.TarInfo]]:
        """Each selected file's header, and the header of its content, which differs for a link."""
        links = []
        for info in self._headers():
            name = _plain_name(info.name)
            if info.isdir():
                self._folders.append(_tar_entry(info.name, info))
            elif not self._job.selection.takes(name):
                continue
            elif info.isreg():
                yield info, info
            elif info.islnk() or info.issym():
                links.append(info)
            else:
                self._job.skip(name, "is a socket, a pipe or a device")
        files = {_plain_name(info.name): info for info in self._archive.getmembers()} if links else {}
        resolved = [(link, _link_target(link, files)) for link in links]
        for link, target in sorted(resolved, key=lambda pair: pair[1].offset if pair[1] else 0):
            if target:
                yield link, target
            else:
                self._job.skip(_plain_name(link.name), "is a link to no file in the tar file")

    def _headers(self) -> Iterator[tarfile.TarInfo]:
        try:
            yield from self._archive
            # tarfile takes a missing or damaged header for the end, which proper tar files mark with zeros.
            rest = self._archive.fileobj.read(tarfile.BLOCKSIZE) if self._is_just_past_end() else bytes(1)
            if not rest or any(rest):
                raise tarfile.ReadError("it is cut short or has a damaged header")
        except _READ_ERRORS as error:
            self._job.fail(
                Failure(
                    str(self._archive.name or "tar file"), CorruptError(f"cannot be read to its end: {error}")
                )
            )

    def _is_just_past_end(self) -> bool:
        position = self._archive.fileobj.tell() - self._archive.offset
        return 0 <= position <= tarfile.BLOCKSIZE


def _tar_entry(name: str, info: tarfile.TarInfo) -> Entry:
    mtime_ns = clamp_time(round(info.mtime * 10**6) * 1000)
    owner, group = (
        name if 0 < len(name) <= _OWNER_LIMIT and name.isprintable() else str(number)[:_OWNER_LIMIT]
        for name, number in ((info.uname, info.uid), (info.gname, info.gid))
    )
    return Entry(_plain_name(name), 0, mtime_ns, info.mode & 0o7777, owner, group)


def _link_target(link: tarfile.TarInfo, members: dict[str, tarfile.TarInfo]) -> tarfile.TarInfo | None:
    for _ in range(40):  # As many links as Linux follows.
        folder = posixpath.dirname(_plain_name(link.name)) if link.issym() else ""
        target = members.get(posixpath.normpath(posixpath.join(folder, link.linkname)))
        if target is None or not (target.islnk() or target.issym()):
            return target if target and target.isreg() else None
        link = target
    return None
