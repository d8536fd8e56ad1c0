"""Transaction: take an archive over, adopt what an earlier run left, add and rewrite parts, and commit."""

import time
from array import array
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from functools import reduce
from operator import and_
from typing import Any

from seqfile.archive.claim import Claim
from seqfile.archive.folder_claim import FolderClaim
from seqfile.archive.format import layout
from seqfile.archive.format.index import GUARD_KEY, container_header, encode_pages, encode_part_index
from seqfile.archive.format.manifest import Manifest, Part
from seqfile.archive.format.read_lease import outlast_leases
from seqfile.archive.format.segments import PartFormat
from seqfile.archive.inventory import Inventory, read_part_index, take_inventory
from seqfile.archive.part_reader import PartSource
from seqfile.archive.part_writer import StagedPart
from seqfile.archive.snapshot import IndexedSnapshot
from seqfile.errors import (
    AccessError,
    CorruptError,
    Error,
    ExistsError,
    NotAFolderError,
    UnsupportedError,
    UsageError,
)
from seqfile.model.content import checksum, checksum_of_pieces
from seqfile.model.listing import Entry, Listing
from seqfile.model.modes import PRIVATE, Privacy, folder_mode, without_group_privilege
from seqfile.model.names import encode_name, parent, with_ancestors
from seqfile.runtime.threads import parallel_map
from seqfile.storage import Attributes, Status, Store, join
from seqfile.storage.store import sync_upwards
lazy from seqfile.archive.record_claim import RecordClaim


class Transaction:
    """The one writer of an archive. Where two parts hold one name, the later part wins."""

    def __init__(self, store: Store, root: str, part_format: PartFormat, mode: int | None = None) -> None:
        if not store.can.write:
            raise UsageError(f"{store.url(root)}: {store.name_problem(root)}")
        if mode is not None and not store.can.modes:
            raise UsageError(f"{store.url(root)} has no modes; the bucket's policy says who may read it")
        self.store = store
        self.root = root
        self.url = store.url(root)
        self.format = part_format
        kind: type[Claim[Any]] = FolderClaim if store.can.rename else RecordClaim
        self.claim: Claim = kind(store, root)
        self.parts: dict[int, Part] = {}
        self.folders: dict[str, Entry] = {}
        self.damaged: set[int] = set()  # Parts that are missing, or not of the length that was written.
        self.uncommitted: set[str] = set()  # Members that only an unfinished earlier run has added.
        self._chosen_mode = None if mode is None else folder_mode(mode)
        self._mode = PRIVATE
        self._base = Manifest([], [], [])  # The commit that this one follows.
        self.sources: set[int] = set()
        self.last_removal = -1
        self.was_interrupted = False  # Whether `reopen` met what a run leaves only if it does not finish.
        self.replication: int | None = None  # For new files, if not the store's usual one.
        self._found: dict[str, Status] = {}
        self._owners: tuple[str | None, str | None] = None, None  # For new files, if not this user's own.
        self._is_guard = False
        self._members = [Listing()]
        self._unrecorded_folders: list[Entry] = []
        self._obsolete: list[str] = []
        self._last_part = -1
        self._outdated_at = 0.0
        self._changed = self._created = self._claimed = False

    @property
    def file_mode(self) -> int:
        return self._mode & 0o666

    @property
    def source(self) -> PartSource:
        return PartSource(self.store, self.root, self.parts, workers=2)

    @property
    def members(self) -> Listing:
        """The newest version of each member."""
        if len(self._members) != 1:
            self._members = [Listing.concat(_draining(self._members)).latest()]
        return self._members[0]

    @property
    def committed_parts(self) -> list[Part]:
        return self._base.parts

    def inspect(self) -> Inventory:
        """Look without touching, and refuse a place that holds anything but an archive of ours."""
        try:
            found = take_inventory(self.store, self.root)
        except NotAFolderError:
            raise ExistsError(
                f"{self.url} is a file, or lies under one, and an archive is a folder"
            ) from None
        if found.foreign and not found.is_ours:
            raise ExistsError(f"{self.url} exists and is not a seqpack archive, so it cannot be added to")
        return found

    def open(self, privacy: Privacy) -> None:
        """Become the writer. A new archive is made fit for content of this `privacy`."""
        status = self.store.find(self.root)
        if status:
            self.inspect()
        self._created = status is None
        if self._chosen_mode is not None:
            self._mode = self._chosen_mode
        elif status or privacy is Privacy.PUBLIC:
            self._mode = PRIVATE | (status.mode if status else 0o777) & 0o777 & ~self.store.umask
        if status is None:
            self.store.make_folder(self.root, self._mode)
        found = self._take_over()
        if status and self._chosen_mode not in (None, status.mode & 0o777):
            own = found.sizes.keys() & {
                *self._base.paths(),
                *(path for part in self.parts.values() for path in part.paths()),
            }
            for name in own:
                self.store.set_mode(join(self.root, name), self.file_mode)
            for name in sorted(with_ancestors(map(parent, own)), reverse=True):
                self.store.set_mode(join(self.root, name), self._mode)
        self._guard(self._chosen_mode is not None)

    def reopen(self, *, dry_run: bool) -> Inventory:
        """Become the writer of an archive that exists, and add nothing: its owner and its readers stay."""
        status = self.store.status(self.root)
        found = take_inventory(self.store, self.root) if status.kind == "folder" else None
        if not (found and found.is_ours):
            raise UnsupportedError(
                f"{self.url} is not a seqpack archive. If it is another tool's, copy it into one first"
            )
        self.was_interrupted = bool(found.runs or found.leftovers)
        if dry_run:
            self.load(found)
            return found
        model = found.statuses.get(layout.MANIFEST, status)
        self._mode, self._owners = folder_mode(model.mode & 0o666), (model.owner, model.group)
        return self._take_over()

    def _take_over(self) -> Inventory:
        self._claimed = True
        self.claim.acquire(self._mode)
        self._outdated_at = time.monotonic()  # Readers may hold parts of what was here earlier.
        found = take_inventory(self.store, self.root)
        for name in found.sizes.keys() & {layout.INDEX_FOLDER, layout.LARGE_FOLDER}:
            if found.statuses[name].kind == "link":
                raise ExistsError(f"{self.url} has a link for its folder {name}, so it is not changed")
        self.load(found)
        for name in found.leftovers:
            self.claim.discard(name)
        self.store.make_folder(join(self.root, layout.INDEX_FOLDER), self._mode)
        parts = filter(None, (found.statuses.get(part.name) for part in self.parts.values()))
        self.keep_replicas(max((status.replication for status in parts), default=0))
        return found

    def keep_replicas(self, least: int) -> None:
        """Write with no fewer replicas than this from now on, unless the caller has chosen a number."""
        if least > (self.replication or 0):
            self.replication = self.store.replication_for(least, self.claim.prefix)

    def admit(self, privacy: Privacy) -> None:
        """Close the archive before content that is not public is added, unless a mode was chosen."""
        if privacy is not Privacy.PUBLIC and self._chosen_mode is None:
            # The umask may hide from `_mode` what the folder allows, so look at the folder itself.
            if self.store.status(self.root).mode & 0o777 != PRIVATE:
                self.store.set_mode(self.root, PRIVATE)
            self._mode = PRIVATE
        self._guard(privacy is Privacy.GUARDED)

    def _guard(self, is_guard: bool) -> None:
        self._changed |= is_guard and not self._is_guard
        self._is_guard |= is_guard

    def load(self, found: Inventory) -> None:
        """Read what is committed and what is pending."""
        found.require_sound(self.url)
        self._last_part, self._found = found.last_part, found.statuses
        self._changed = found.manifest is None
        if found.manifest:
            snapshot = IndexedSnapshot(self.store, self.root, found.manifest)
            self._base, self.sources, self._is_guard = (
                found.manifest,
                set(found.manifest.sources),
                found.manifest.is_guard,
            )
            self.last_removal = found.manifest.last_removal
            self.parts.update(snapshot.parts)
            self._members = [snapshot.members()]
            self.folders = {entry.name: entry for entry in snapshot.folders()}
            self._obsolete.append(found.manifest.index_path)
        committed = set(self.members.names) if found.pending else set()
        for name in found.pending:
            part, files, folders, is_guard = read_part_index(self.store, self.root, name)
            self.uncommitted.update(name for name in files.names if name not in committed)
            # A part that was cut must not take the place of sound versions of its members.
            self._adopt(part, files if found.sizes[name] == part.length else files.without(committed))
            self.folders.update((entry.name, entry) for entry in folders)
            self._guard(is_guard)
        self.damaged = {
            number for number, part in self.parts.items() if found.sizes.get(part.name) != part.length
        }
        if large := {number: part.content for number, part in self.parts.items() if part.content}:
            files = self.members.where(part in large for part in self.members.parts)
            self.damaged.update(file.part for file in files if found.sizes.get(large[file.part]) != file.size)

    def _adopt(self, part: Part, files: Listing) -> None:
        self.parts[part.number] = part
        self._obsolete.append(layout.part_index_path(part.name))
        self.amend(files)
        self._changed = True

    def amend(self, files: Listing) -> None:
        """Give members that are stored already these entries."""
        if files:
            self._members.append(files)
            self._changed = True

    def drop(self, files: Collection[str] = (), folders: Collection[str] = ()) -> None:
        """Forget these members and folders. The parts that held them are then stale."""
        self._members = [self.members.without(files)]
        for name in folders:
            del self.folders[name]
        self._changed |= bool(files or folders)

    def put_folder(self, folder: Entry) -> None:
        folder = Entry(
            folder.name,
            0,
            folder.mtime_ns,
            folder.mode,
            folder.owner,
            folder.group,
            target=folder.name,
            extras=folder.extras,
        )
        if folder != self.folders.get(folder.name):
            self.folders[folder.name] = folder
            self._unrecorded_folders.append(folder)
            self._changed = True

    def note_source(self, path: str) -> None:
        """Record that the folder `path` was packed, so that its absence is not taken for a typing error."""
        self._changed |= source_mark(path) not in self.sources
        self.sources.add(source_mark(path))

    def add(self, staged: StagedPart) -> Listing:
        """Publish a part, after which it survives a crash, and return its members."""
        self._last_part += 1
        name = layout.new_part_name(self._last_part)
        part, files = staged.as_part(self._last_part, name, layout.large_path(name) if staged.content else "")
        files = files.as_delivered()
        index = encode_part_index(part, files, Listing.of(self._unrecorded_folders), is_guard=self._is_guard)
        moves = [(self._stage(index), layout.part_index_path(name))]
        self._hand_over(staged.path)
        if part.content:
            self.store.make_folder(join(self.root, layout.LARGE_FOLDER), self._mode)
            self._hand_over(join(self.root, layout.LARGE_FOLDER))
            self._hand_over(staged.content)
            moves.append((staged.content, part.content))
        # The part goes last: one without an index is then always a sign of damage, never litter.
        self.claim.publish(*moves, (staged.path, name))
        self._unrecorded_folders = []
        self._adopt(part, files)
        return files

    def _stage(self, data: bytes) -> str:
        attributes = Attributes(self.file_mode, replication=self.replication)
        path = self.store.stage(self.claim.prefix, data, attributes, size=len(data), durable=True)
        self._hand_over(path)
        return path

    def _hand_over(self, path: str) -> None:
        """Give a new file to the archive's owner and group, as far as this user may."""
        owner, group = self._owners
        if not (owner or group):
            return
        status = self.store.status(path)
        try:
            if group and group != status.group:
                self.store.set_owner(path, None, group)
        except AccessError:
            self.store.set_mode(path, without_group_privilege(status.mode))
        with suppress(AccessError):
            if owner and owner != status.owner:
                self.store.set_owner(path, owner, None)

    def _stage_and_check(self, data: bytes) -> str:
        path = self._stage(data)
        require_stored(self.store, path, checksum(data))
        return path

    def stale_parts(self) -> set[int]:
        """Those that are damaged, or hold anything that is no member."""
        counts = Counter(self.members.parts)
        return self.damaged | {
            number for number, part in self.parts.items() if counts[number] < max(part.records, 1)
        }

    def mode_after(self, parts: Iterable[int]) -> int:
        """The mode for the records of these parts in their next one, which lets nobody new read them."""
        found = filter(None, (self._found.get(self.parts[number].name) for number in parts))
        narrowest = reduce(and_, (status.mode | PRIVATE for status in found), self.file_mode)
        return narrowest if self._chosen_mode is None else self.file_mode

    def commit(self, rewrite: Callable[[set[int]], None]) -> None:
        """Once, at the end: show readers every change in one step, then remove what that replaced.

        `rewrite` gets the stale parts, and adds their members again in parts that it has read back.
        """
        stale = self.stale_parts()
        for number in set(self.members.parts) - self.damaged if stale else ():
            if number > self._base.last_part:
                part = self.parts[number]
                require_stored(self.store, join(self.root, part.name), part.checksum)
        rewrite(stale)
        retired = [self.parts.pop(number) for number in self.parts.keys() - set(self.members.parts)]
        if self._changed or retired:
            self._write_commit(retired)
            if retired:
                self._outdated_at = time.monotonic()
            for name in [path for part in retired for path in reversed(part.paths())] + self._obsolete:
                self.claim.discard(name)
        self.sync()
        if self.store.can.serve_deleted:
            outlast_leases(self._outdated_at)

    def sync(self) -> None:
        sync_upwards(self.store, self.root)

    def _write_commit(self, retired: list[Part]) -> None:
        names = self.members.names
        keys = names if all(map(str.isascii, names)) else list(map(encode_name, names))
        order = array("q", sorted(range(len(keys)), key=keys.__getitem__))
        del keys
        folders = Listing.of(self.folders[name] for name in sorted(self.folders, key=encode_name))
        body, table = encode_pages(self.members, order, folders)
        header = container_header({GUARD_KEY: "true"} if self._is_guard else None)
        manifest = table._replace(
            parts=list(self.parts.values()),
            index_path=layout.new_index_path(),
            index_start=len(header),
            index_checksum=checksum(header),
            last_part=self._last_part,
            retired=tuple(part.name for part in retired),
            sources=tuple(sorted(self.sources)),
            is_guard=self._is_guard,
            last_removal=self.last_removal,
        )
        documents = [header + body, manifest.to_bytes()]
        index, marker = parallel_map(self._stage_and_check, documents, workers=2, abort=self.store.interrupt)
        self.claim.publish((index, manifest.index_path))
        self.claim.publish((marker, layout.MANIFEST), overwrite=True)
        # A rename whose reply was lost is known to be ours only if the claim still is.
        self.claim.check()

    def close(self) -> None:
        """Give up the claim."""
        if self._claimed:
            self.claim.release(self.store)
            self._claimed = False

    def abandon(self, cause: BaseException) -> None:
        """After a failure, tidy up as far as that is quick. Finished parts stay for the next run.

        The caller first interrupts the store, unless other jobs share it.
        """
        if not self._claimed:
            return
        self._claimed = False
        superseded = False
        with suppress(Error), self.store.impatient() as store:
            try:
                superseded = isinstance(cause, Exception) and self.claim.is_lost(store)
            finally:
                self.claim.stop_heartbeat()
            self.claim.release(store)
            if self._created and {status.name for status in store.list_folder(self.root)} <= {
                layout.INDEX_FOLDER
            }:
                store.remove(join(self.root, layout.INDEX_FOLDER))
                store.remove(self.root)
        if superseded:
            # That explains whatever went wrong: the run's own files were taken from under it.
            raise self.claim.loss() from None


def source_mark(path: str) -> int:
    """What a manifest keeps of a source's path, which is not everybody's business."""
    return checksum(encode_name(path))


def _draining(listings: list[Listing]) -> Iterator[Listing]:
    """Let go of each listing once it is copied."""
    listings.reverse()
    while listings:
        yield listings.pop()


def require_stored(store: Store, path: str, expected: int) -> None:
    """A commit discards what its new files replace, so they are read back first."""
    if checksum_of_pieces(store.stream(path)) != expected:
        raise CorruptError(
            f"{store.url(path)} reads back wrong, so nothing is committed", path=store.url(path)
        )
