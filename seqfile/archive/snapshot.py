"""Snapshot: one commit of an archive, for reading."""

import copy
import io
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from functools import cached_property, partial
from typing import Any, Self, cast

from seqfile.archive.format.index import decode_page
from seqfile.archive.format.manifest import SALVAGE_ADVICE, Manifest, Page, Part
from seqfile.archive.inventory import read_manifest
from seqfile.errors import BadNameError, CorruptError, NotFoundError
from seqfile.model.content import (
    Content,
    Deferred,
    Failure,
    ReplacedError,
    SkippedError,
    Source,
    Streamed,
    count_files,
    pieces_of,
    runs,
)
from seqfile.model.links import NO_PART, Copied, Routes, copies_for_links
from seqfile.model.listing import Entry, Listing
from seqfile.model.modes import ENTER, PRIVATE, Privacy, privacy_of
from seqfile.model.names import encode_name, printable, unsafe
from seqfile.model.selection import Selection
from seqfile.runtime.threads import cpu_count
from seqfile.storage import Store, join
from seqfile.storage.store import closed_by
lazy from seqfile.archive.part_reader import PartSource
lazy from seqfile.codec import read_header

_READ_BYTES = 4 << 20
_CACHED_PAGES = 512  # About a million members.
_MOST_READERS = 4


def readers(store: Store) -> int:
    """How many ranges of an archive to fetch and decode at once."""
    return min(max(cpu_count(), store.concurrency), _MOST_READERS)


class Snapshot(ABC):
    """What an archive held at one moment, and where. Each kind of archive has a subclass."""

    manifest: Manifest | None = None
    has_links = False

    def __init__(self, store: Store, root: str, parts: dict[int, Part]) -> None:
        self.store = store
        self.root = root  # The folder that the parts' names start from.
        self.path = root  # The archive itself, which may be a single file.
        self.parts = parts
        self.url = store.url(root)
        self.damage: list[CorruptError] = []  # What a salvage had to pass over.

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def pages(self) -> Iterator[Listing]:
        """The members as stored, with links as links, sorted bytewise by name, some thousands at a time."""

    @abstractmethod
    def folders(self) -> Listing: ...

    @abstractmethod
    def find(self, name: str) -> Entry | None: ...

    @abstractmethod
    def paths(self) -> list[str]:
        """The files that make up the archive, relative to it."""

    @abstractmethod
    def guard(self, group: str) -> int:
        """The bits that a folder of `group` must lose to protect the members as the archive does."""

    def _folder_guard(self, group: str, *, is_guard: bool) -> int:
        """`guard` for an archive of ours."""
        status = self.store.status(self.root)
        closed = closed_by(status, ENTER, group, is_guard=is_guard)
        # Closed by the umask, or for the sake of members whose own modes come back, it has nothing to add.
        is_explained = (
            closed
            and not is_guard
            and (
                (status.mode & 0o777 == 0o777 & ~self.store.umask and not status.has_acl)
                or privacy_of(Listing(), self.folders()) is Privacy.PRIVATE
                or any(privacy_of(page, Listing()) is Privacy.PRIVATE for page in self.pages())
            )
        )
        return 0 if is_explained else closed

    def later(self) -> Snapshot | None:
        """The archive's present commit, if that is not this one."""
        return None

    def steadily[T](self, look: Callable[[Snapshot], T]) -> tuple[Snapshot, T]:
        """The result of `look`, and the commit that it is from: a later one, if a writer got in its way."""
        snapshot = self
        while True:
            try:
                return snapshot, look(snapshot)
            except CorruptError, ReplacedError:
                if (later := snapshot.later()) is None:
                    raise
                snapshot = later

    def through(self, store: Store) -> Self:
        """This snapshot, reading through another handle on its store."""
        other = copy.copy(self)
        other.store = store
        return other

    def holds(self, name: str) -> bool:
        try:
            return self.resolve(name) is not None
        except BadNameError:
            return True

    def resolve(self, name: str) -> Entry | None:
        """`find`, through links. A link to a file comes as that file under its own name and `link`."""
        entry = self.find(name)
        if not self.has_links or (entry and not entry.link) or unsafe(name):
            return entry
        route = self._routes.of(name)
        if route and (target := self.find(route.real)):
            return route.copy(target, name)._replace(link=entry.link if entry else "")
        return entry

    def resolved(self, page: Listing) -> Listing:
        """A page with each link as `resolve` gives it."""
        if not page.has_links:
            return page
        return Listing.of((entry.link and self.resolve(entry.name)) or entry for entry in page)

    @cached_property
    def _routes(self) -> Routes:
        return Routes(self._link_text, self.folders())

    def _link_text(self, name: str) -> str:
        return entry.link if (entry := self.find(name)) else ""

    def source(self, workers: int = 1) -> Source:
        return self.part_source(workers)

    def part_source(self, workers: int = 1) -> PartSource:
        """Reads this commit's parts alone, and so takes a part that a later one removed for damage."""
        return PartSource(
            self.store,
            self.root,
            self.parts,
            indexed=self.manifest is not None,
            checks_names=not self.has_links,  # A link is read from a record of another name.
            workers=workers,
        )

    def members(self) -> Listing:
        """Files and links, as they are stored."""
        return Listing.concat(self.pages())

    def without_links(self, prunes: Callable[[str], bool] = lambda folder: False) -> Copied:
        """The whole tree for a place that has no links, with copies in their stead."""
        members, folders = self.members(), self.folders()
        if not members.has_links:
            return Copied(members, folders, {})
        copied = copies_for_links(members, folders, prunes)
        return Copied(members.split_links()[0] + copied.files, folders + copied.folders, copied.left_out)

    def files(self) -> Listing:
        return self.without_links().files

    def select(self, selection: Selection) -> tuple[Listing, Listing]:
        """The selected members that have content, in the order in which it is stored, and their folders."""
        files, folders = self.chosen(selection, map(self.resolved, self.pages()), self.folders())
        return (files.where(map(NO_PART.__ne__, files.parts)) if self.has_links else files), folders

    def chosen(
        self, selection: Selection, pages: Iterable[Listing], folders: Listing
    ) -> tuple[Listing, Listing]:
        """What `selection` takes of these pages, in stored order, and of these folders."""
        files = Listing.concat(map(selection.files, pages))
        folders = selection.folders(folders, files)
        selection.require_match(self.url)
        return files.in_stored_order(), folders

    def summary(self) -> dict[str, Any]:
        headers = {part.header for part in self.parts.values() if part.header and not part.content}
        layouts = [read_header(io.BytesIO(header)) for header in headers]
        size = large = 0
        plain = {part.number for part in self.parts.values() if part.content}
        for page in self.pages():
            size += sum(page.sizes)
            if plain:
                large += sum(size for size, part in zip(page.sizes, page.parts, strict=True) if part in plain)
        return {
            "url": self.url,
            "format": f"seqpack {self.manifest.version}"
            if self.manifest
            else "SequenceFiles without an index",
            "files": len(self),
            "bytes": size,
            "stored_bytes": large + sum(part.length for part in self.parts.values() if part.header),
            "parts": len(self.parts) - len(plain),
            "large_files": len(plain),
            "layouts": sorted({header.compression.lower() for header in layouts}),
            "codecs": sorted({header.codec.rpartition(".")[2] for header in layouts if header.codec}),
        }


class IndexedSnapshot(Snapshot):
    """A commit of an archive of ours. It reads the index's pages as they are needed."""

    manifest: Manifest

    def __init__(self, store: Store, root: str, manifest: Manifest) -> None:
        super().__init__(store, root, {part.number: part for part in manifest.parts})
        self.manifest = manifest
        self.has_links = manifest.links > 0
        self._firsts = [encode_name(page.first) for page in manifest.file_pages]
        self._cache: dict[int, tuple[Listing, dict[str, int]]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return IndexedSnapshot, (self.store, self.root, self.manifest)

    def __len__(self) -> int:
        return sum(page.entries for page in self.manifest.file_pages)

    def pages(self) -> Iterator[Listing]:
        return self._read(self.manifest.file_pages)

    def folders(self) -> Listing:
        return Listing.concat(self._read(self.manifest.folder_pages))

    def find(self, name: str) -> Entry | None:
        try:
            key = encode_name(name)
        except UnicodeEncodeError:
            return None
        number = bisect_right(self._firsts, key) - 1
        if number < 0:
            return None
        cached = self._cache.get(number)
        if cached is None:
            if len(self._cache) >= _CACHED_PAGES:
                self._cache = {}
            page = next(self._read([self.manifest.file_pages[number]]))
            cached = self._cache[number] = page, page.rows_by_name()
        row = cached[1].get(name)
        return None if row is None else cached[0][row]

    def paths(self) -> list[str]:
        return list(self.manifest.paths())

    def guard(self, group: str) -> int:
        return self._folder_guard(group, is_guard=self.manifest.is_guard)

    def later(self) -> IndexedSnapshot | None:
        return _commit_after(self.store, self.root, self.manifest.index_path)

    def source(self, workers: int = 1) -> Source:
        return MemberSource(self.part_source(workers), self.manifest.index_path)

    def _read(self, pages: list[Page]) -> Iterator[Listing]:
        path = join(self.root, self.manifest.index_path)
        where = self.store.url(path)
        for start, stop in runs([page.length for page in pages], _READ_BYTES):
            origin, last = pages[start].offset, pages[stop - 1]
            try:
                data = self.store.read(
                    path, self.manifest.index_start + origin, last.offset + last.length - origin
                )
            except NotFoundError:
                raise CorruptError(f"{where}: the index is missing. {SALVAGE_ADVICE}", path=where) from None
            for page in pages[start:stop]:
                yield decode_page(
                    data[page.offset - origin : page.offset - origin + page.length], page, where
                )


def _commit_after(store: Store, root: str, index_path: str) -> IndexedSnapshot | None:
    manifest = read_manifest(store, root)
    return IndexedSnapshot(store, root, manifest) if manifest and manifest.index_path != index_path else None


class MemberSource(Source):
    """The members of the commit whose index is `index_path`, even while a writer rewrites their parts.

    A member whose part has gone is read from the latest commit, with the size and time that it has there.
    """

    def __init__(self, parts: PartSource, index_path: str) -> None:
        self.store = parts.store
        self.parts = parts
        self._index_path = index_path

    def narrowed(self, entries: Listing) -> MemberSource:
        return MemberSource(self.parts.narrowed(entries), self._index_path)

    def read(self, entries: Listing) -> Generator[Content]:
        return cast("Generator[Content]", self._following(PartSource.read, entries))

    def read_lazily(self, entries: Listing) -> Generator[Content | Deferred]:
        return self._following(PartSource.read_lazily, entries)

    def _following(
        self, read: Callable[[PartSource, Listing], Generator[Content | Deferred]], entries: Listing
    ) -> Generator[Content | Deferred]:
        source, index_path, removed = self.parts, self._index_path, set[str]()
        while entries:
            done, damaged, later = 0, set(), None
            with closing(read(source, entries)) as contents:
                for content in contents:
                    if isinstance(content, Failure) and content.name in removed:
                        content = Failure(
                            content.name, SkippedError("was removed from the archive meanwhile")
                        )
                    elif (
                        self._may_have_moved(source, content) and (part := entries.parts[done]) not in damaged
                    ):
                        later = _commit_after(source.store, source.root, index_path)
                        if later is not None and part not in later.parts:
                            break
                        damaged.add(part)
                    if isinstance(content, Streamed):
                        content = content._replace(pieces=partial(self._pieces, content, index_path))
                    yield content
                    done += count_files(content)
                else:
                    return
            latest, entries = later.steadily(partial(_relocated, entries.slice(done), removed))
            assert latest.manifest
            source, index_path = latest.part_source(source.workers), latest.manifest.index_path
            source.checks_names &= self.parts.checks_names

    def _may_have_moved(self, source: PartSource, content: Content | Deferred) -> bool:
        if isinstance(content, Streamed):  # Its size cannot change once it is handed on, so look first.
            return not source.has_part_of(content.entry)
        return isinstance(content, Failure) and isinstance(content.error, CorruptError)

    def _pieces(self, file: Streamed, index_path: str) -> Iterator[bytes]:
        """A large member. If its part goes halfway through, the rest comes from its new part."""
        given, entry = 0, file.entry
        try:
            for piece in file.pieces():
                given += len(piece)
                yield piece
            return
        except CorruptError:
            later = _commit_after(self.parts.store, self.parts.root, index_path)
            if later is None or entry.part in later.parts:
                raise
        latest, now = later.steadily(lambda snapshot: snapshot.resolve(entry.name))
        if now is None or now.checksum != entry.checksum:
            raise ReplacedError(f"{printable(entry.name)} was replaced while it was being read; try again")
        (again,) = latest.source().read(Listing.of([now]))
        for piece in pieces_of(again):
            yield piece[given:]
            given = max(given - len(piece), 0)


def _relocated(entries: Listing, removed: set[str], snapshot: Snapshot) -> Listing:
    """`entries` with the places that `snapshot` gives them. Those that it lacks are added to `removed`."""

    def relocate(entry: Entry) -> Entry:
        now = entry if entry.part in snapshot.parts else snapshot.resolve(entry.name)
        if now is None or now.part == NO_PART:
            removed.add(entry.name)
            return entry
        # The caller has settled who may read it, and new content can only narrow that.
        mode = entry.mode & (now.mode | PRIVATE)
        extras = entry.extras if entry.extras == now.extras else ""
        return now._replace(
            mode=mode, owner=entry.owner, group=entry.group, target=entry.target, extras=extras
        )

    return Listing.of(map(relocate, entries))
