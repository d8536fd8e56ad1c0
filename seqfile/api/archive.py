"""Archive: reading members without unpacking."""

import copy
import io
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from functools import partial
from itertools import chain, repeat
from typing import Any, BinaryIO, NamedTuple

from seqfile.archive.member_stream import MemberStream
from seqfile.archive.opening import open_snapshot
from seqfile.archive.snapshot import Snapshot, readers
from seqfile.errors import CorruptError, NoMemberError, UsageError, WrongTypeError
from seqfile.model.content import (
    WHOLE_LIMIT,
    Batch,
    Failure,
    ReplacedError,
    SkippedError,
    Streamed,
    entries_of,
    pieces_of,
)
from seqfile.model.display import html_table
from seqfile.model.links import NO_PART
from seqfile.model.listing import UNKNOWN_MODE, UNKNOWN_TIME, Entry, Listing, has_negative
from seqfile.model.names import encode_name, printable
from seqfile.model.options import format_size
from seqfile.model.selection import Patterns, Selection
from seqfile.storage import Location, StorageOptions, locate
lazy from seqfile.api.job_options import new_job
lazy from seqfile.api.unpack import restore
lazy from seqfile.archive.member_reader import MemberReader
lazy from seqfile.archive.shuffling import mixed, shuffled_share
lazy from seqfile.jobs.place import Place
lazy from seqfile.jobs.sources.archive_origin import ArchiveOrigin
lazy from seqfile.model.report import Report

_SHOWN_MEMBERS = 10
_MOST_READERS = 16


class Member(NamedTuple):
    """One file or link in an archive. Another tool's archive has None for the time and the mode.

    `link` is a link's target. A link to a file has that file's size, time, mode and owners.
    """

    name: str
    size: int
    mtime_ns: int | None
    mode: int | None
    owner: str
    group: str
    link: str | None = None

    @property
    def mtime(self) -> float | None:
        """Seconds since 1970, as in `os.stat`."""
        return None if self.mtime_ns is None else self.mtime_ns // 10**9 + self.mtime_ns % 10**9 * 1e-9


def members_of(entries: Listing) -> Iterator[Member]:
    mtimes: Iterable[int | None] = entries.mtimes
    modes: Iterable[int | None] = entries.modes
    if has_negative(entries.modes) or has_negative(entries.mtimes):
        mtimes = [None if mtime == UNKNOWN_TIME else mtime for mtime in entries.mtimes]
        modes = [None if mode == UNKNOWN_MODE else mode for mode in entries.modes]
    links = [link or None for link in entries.links] if entries.has_links else repeat(None, len(entries))
    rows = zip(
        entries.names, entries.sizes, mtimes, modes, entries.owners, entries.groups, links, strict=True
    )
    return map(tuple.__new__, repeat(Member), rows)


class Archive:
    """An archive, open for reading: ours, HZip's, hadoop-uploader's, or any Text/BytesWritable files.

    It is thread-safe, works after a fork, and pickles. Iteration gives the files, sorted by name. Every
    byte it returns has passed the member's checksum, else CorruptError is raised. `salvage=True` trusts
    no manifest, and recovers what the parts and the index still hold.
    """

    def __init__(
        self, location: Location, *, salvage: bool = False, storage_options: StorageOptions | None = None
    ) -> None:
        store, root = locate(location, storage_options)
        try:
            self.snapshot = open_snapshot(store, root, salvage=salvage)
        except BaseException:
            store.close()
            raise
        self.url = self.snapshot.url
        self._closed = False
        self._reader: MemberReader | None = None

    def __enter__(self) -> Archive:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """End the archive's connections."""
        self._closed = True
        self.snapshot.store.close()

    def __len__(self) -> int:
        return len(self.snapshot)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str | Member) and self._fresh(lambda snapshot: snapshot.holds(_name(name)))

    def __iter__(self) -> Iterator[Member]:
        return chain.from_iterable(map(members_of, self._pages()))

    def names(self) -> list[str]:
        """Every file's name, sorted bytewise."""
        return self._fresh(lambda snapshot: [name for page in snapshot.pages() for name in page.names])

    def getmember(self, name: str | Member) -> Member:
        """Describe one file. Raises KeyError if there is none of that name."""
        return next(members_of(Listing.of([self._fresh(lambda snapshot: self._member(snapshot, name))])))

    def read(self, name: str | Member) -> bytes:
        """One file's content."""
        self._require_open()
        self.snapshot, content = self.snapshot.steadily(partial(self._read, name))
        return content

    def _read(self, name: str | Member, snapshot: Snapshot) -> bytes:
        content = self._whole_or_streamed(name, snapshot)
        return content if isinstance(content, bytes) else b"".join(content.pieces())

    def _whole_or_streamed(self, name: str | Member, snapshot: Snapshot) -> bytes | Streamed:
        reader = self._reader
        if reader is None or reader.snapshot is not snapshot:
            reader = self._reader = MemberReader(snapshot)
        if (whole := reader.read(self._entry(snapshot, name))) is not None:
            return whole
        content = self._content(snapshot, name)
        return content if isinstance(content, Streamed) else content.contents[0]

    def read_many(self, names: Iterable[str | Member]) -> list[bytes]:
        """The files' contents, in the order asked. Neighbours are fetched together, and the rest at once."""
        wanted = list(map(_name, [names] if isinstance(names, str | Member) else names))
        files = self._fresh(
            lambda snapshot: Listing.of(self._entry(snapshot, name) for name in dict.fromkeys(wanted))
        )
        workers = min(self.snapshot.store.concurrency, _MOST_READERS)
        found = {member.name: content for member, content in self._items(files.in_stored_order(), workers)}
        return [found[name] if name in found else self.read(name) for name in wanted]

    def open(self, name: str | Member) -> BinaryIO:
        """One file as a seekable binary stream, in bounded memory.

        A file over 4 MiB is checked as it streams, so damage shows when its end is read.
        """
        content = self._fresh(partial(self._whole_or_streamed, name))
        if isinstance(content, Streamed):
            return io.BufferedReader(MemberStream(content.entry.size, content.pieces))
        return io.BytesIO(content)

    def items(
        self,
        *,
        shard: tuple[int, int] = (0, 1),
        shuffle: int | None = None,
        include: Patterns = None,
        exclude: Patterns = None,
    ) -> Iterator[tuple[Member, bytes]]:
        """Files with their content, in stored order, which is far quicker than a `read` for each.

        A link to a file comes with that file's content, and other links are passed over.
        With `shard=(worker, workers)`, each worker from 0 up gets its own equal share. `shuffle` is a seed,
        which all workers must share, for a mixed order. That holds up to 128 MiB of content at a time.
        """
        worker, workers = shard if isinstance(shard, tuple | list) and len(shard) == 2 else (0, 0)
        if not 0 <= worker < workers:
            raise UsageError(f"shard is (worker, workers) with 0 <= worker < workers, not {shard!r}")
        if shuffle is not None and (isinstance(shuffle, bool) or not hasattr(shuffle, "__index__")):
            raise UsageError(f"shuffle must be a whole number to seed the order with, not {shuffle!r}")
        shuffle = None if shuffle is None else int(shuffle)
        files, _ = self._fresh(lambda snapshot: snapshot.select(Selection(include, exclude)))
        share = slice(len(files) * worker // workers, len(files) * (worker + 1) // workers)
        if shuffle is None:
            return self._items(files.slice(share.start, share.stop), 2)
        files = shuffled_share(files, shuffle, share)
        return mixed(self._items(files, readers(self.snapshot.store)), (shuffle, worker))

    def _items(self, files: Listing, workers: int) -> Iterator[tuple[Member, bytes]]:
        # Ctrl-C interrupts the store that threads are reading from, and the Archive must outlive that.
        with (
            copy.copy(self.snapshot.store) as store,
            closing(self.snapshot.through(store).source(workers).read(files)) as contents,
        ):
            for content in contents:
                if isinstance(content, Batch):
                    yield from zip(members_of(content.entries), content.contents, strict=True)
                elif isinstance(content, Streamed):
                    yield self._fresh(partial(self._large_item, content))
                elif not isinstance(content.error, SkippedError):
                    raise content.error

    def _large_item(self, file: Streamed, snapshot: Snapshot) -> tuple[Member, bytes]:
        with suppress(ReplacedError):
            return next(members_of(entries_of(file))), b"".join(file.pieces())
        content = self._content(snapshot, file.entry.name)
        return next(members_of(entries_of(content))), b"".join(pieces_of(content))

    def extractall(
        self, path: Location | None = None, members: Iterable[str | Member] | None = None, **options: Any
    ) -> Report:
        """Unpack all files, or `members`, into `path` or the current folder. Takes the jobs' options."""
        self._require_open()
        if options.get("delete"):
            raise UsageError("an open Archive cannot delete itself; use seqpack.unpack(..., delete=True)")
        if members is not None:
            options["names"] = list(map(_name, [members] if isinstance(members, str | Member) else members))
        rename = options.pop("rename", None)
        with new_job("unpack", options) as job:
            # The job may interrupt its stores, so it gets its own handle, and the Archive stays usable.
            snapshot = self.snapshot.through(job.own(copy.copy(self.snapshot.store)))
            origin = ArchiveOrigin(job, Place(snapshot.store, snapshot.path), snapshot=snapshot)
            return restore(job, origin, job.locate_destination("." if path is None else path), rename)

    def info(self) -> dict[str, Any]:
        """A summary: the format, the numbers of files and parts, their sizes and their compression."""
        return self._fresh(lambda snapshot: snapshot.summary())

    def __repr__(self) -> str:
        return f"<Archive {self.url!r}, {len(self):,} files>"

    def _repr_html_(self) -> str | None:
        if self._closed:
            return None
        first = next(self._pages(), Listing()).slice(0, _SHOWN_MEMBERS)
        rows = [(member.name, format_size(member.size)) for member in members_of(first)]
        if len(self) > len(rows):
            rows.append((f"… and {len(self) - len(rows):,} more", ""))
        return html_table(f"{self.url}: {len(self):,} files", rows, heads=("name", "size"))

    def _pages(self) -> Iterator[Listing]:
        """If a commit takes the index away, its own pages follow, from the last name that was given."""
        self._require_open()
        snapshot, given = self.snapshot, b""
        while True:
            try:
                last = given
                for page in map(snapshot.resolved, snapshot.pages()):
                    yield page.slice(bisect_right(page.names, last, key=encode_name)) if last else page
                    given = max(encode_name(page.names[-1]), last) if page else given
                return
            except CorruptError:
                if (later := snapshot.later()) is None:
                    raise
                snapshot = self.snapshot = later

    def _member(self, snapshot: Snapshot, name: str | Member) -> Entry:
        entry = snapshot.resolve(_name(name))
        if entry is None:
            raise NoMemberError(f"{self.url} has no member {printable(_name(name))}")
        return entry

    def _entry(self, snapshot: Snapshot, name: str | Member) -> Entry:
        """A member that has content."""
        entry = self._member(snapshot, name)
        if entry.part == NO_PART:
            raise NoMemberError(
                f"{printable(entry.name)} is a link to no file in {self.url}: {printable(entry.link)}"
            )
        return entry

    def _content(self, snapshot: Snapshot, name: str | Member) -> Batch | Streamed:
        entry = self._entry(snapshot, name)
        # A small member's failure sends `_fresh` to the later commit, whose index this Archive then keeps.
        source = snapshot.source() if entry.size > WHOLE_LIMIT else snapshot.part_source()
        (content,) = source.read(Listing.of([entry]))
        if isinstance(content, Failure):
            raise content.error
        return content

    def _fresh[T](self, look: Callable[[Snapshot], T]) -> T:
        self._require_open()
        self.snapshot, result = self.snapshot.steadily(look)
        return result

    def _require_open(self) -> None:
        if self._closed:
            raise UsageError(f"{self.url} is closed")


def _name(member: str | Member) -> str:
    if not isinstance(member, str | Member):
        raise WrongTypeError(f"a member is given by its name as a str, not by {type(member).__name__}")
    return member if isinstance(member, str) else member.name
