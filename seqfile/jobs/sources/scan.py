"""Listing a source folder: what to move, what to leave, and what was reached through a link."""

import os
import posixpath
import re
import sys
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import takewhile
from typing import NamedTuple

from seqfile.archive.format import layout
from seqfile.errors import FATAL, Error, NotAFolderError, NotFoundError, UsageError, attempt
from seqfile.jobs.deleting.set_aside import ASIDE, recover
from seqfile.jobs.deleting.table_logs import require_no_table_log
from seqfile.jobs.folder_source import STILL_OPEN, entry_of
from seqfile.jobs.job import Job
from seqfile.jobs.place import contains
from seqfile.jobs.sink import Sink
from seqfile.jobs.sources.folder_lister import Chunk, chunks_of, listed_ahead, listing_of
from seqfile.jobs.sources.kept_links import KeptLinks
from seqfile.model.content import Failure, SkippedError
from seqfile.model.extras import LONGEST_XATTRS, Extras, access_entries
from seqfile.model.links import DANGLES, LOOPS
from seqfile.model.listing import Entry, Listing
from seqfile.model.modes import ENTER
from seqfile.model.names import DEPTH_LIMIT, ancestors, printable
from seqfile.runtime.threads import parallel_map
from seqfile.storage import Status, Store, join
from seqfile.storage.store import closed_by, safe_mode

_IN_PROGRESS = re.compile(
    r"_temporary|\.hive-staging.*|.*\._COPYING_|_seqpack-[0-9a-f]{12}(-[0-9a-f]{16})?", re.DOTALL
)
_FREE_VISITS = 64


class Tree(NamedTuple):
    """A scanned folder, whose root comes first among its folders. `links` were read through."""

    files: Listing
    folders: Listing
    links: set[str]
    replication: int  # The most that a file has.


class _Folder(NamedTuple):
    """A folder to list. `real` is its path without links, and `trail` has the folders left by a link."""

    entry: Entry
    real: str
    trail: tuple[str, ...] = ()
    may_hold_open_files: bool = True


class _Contents(NamedTuple):
    entry: Entry | None  # The folder itself, unless it could not be listed.
    files: list[Listing]
    folders: list[_Folder]
    links: list[str]
    problems: list[Failure]
    perhaps_open: list[tuple[str, Status]]
    set_aside: list[Status]


def scan(job: Job, store: Store, root: str, sink: Sink, *, avoid: str | None = None) -> Tree:
    """List everything selected under `root`, but for the folder whose real path is `avoid`."""
    status = store.status(root)
    if status.kind != "folder":
        raise NotAFolderError(f"{store.url(root)} is not a folder")
    scanner = _Scanner(job, store, root, sink, avoid)
    folders, links, perhaps_open = [], set[str](), []

    def walk_levels() -> Iterator[Listing]:
        level = [_Folder(scanner.entry("", status), store.real_path(root))]
        count = size = 0
        while level:
            ahead = job.keep(listed_ahead(job.processes, store, root, [each.entry.name for each in level]))
            pairs, workers = zip(level, ahead, strict=True), min(store.listers, len(level))
            listed, level = job.map(lambda pair: scanner.read(*pair), pairs, workers), []
            for contents in listed:
                yield from contents.files
                for files in contents.files if store.concurrency == 1 else ():
                    count, size = count + len(files), size + sum(files.sizes)
                    job.processes.expect(count, size)
                links.update(set(contents.links).difference(problem.name for problem in contents.problems))
                perhaps_open.extend(contents.perhaps_open)
                level += contents.folders
                if contents.entry:
                    folders.append(contents.entry)
                job.fail_all(contents.problems)
                job.tick()
            scanner.require_few_routes(level)

    files = Listing.concat(walk_levels())
    if job.delete:
        require_no_table_log(store, store.real_path(root), scanner.met)
    still_open = list(filter(None, job.map(scanner.probe, perhaps_open, store.concurrency)))
    job.fail_all(still_open)
    files = files.without({failure.name for failure in still_open})
    return Tree(files, job.selection.folders(Listing.of(folders), files), links, max(scanner.replications))


class _Scanner:
    def __init__(self, job: Job, store: Store, root: str, sink: Sink, avoid: str | None) -> None:
        self._selection = job.selection
        self._note = job.note
        self._may_touch = job.delete and not job.dry_run
        self._store = store
        self._root = root
        self._avoid = avoid
        self._kept_links = KeptLinks(job.selection, store, root, sink)
        self._real_links: set[str] = set()
        self._visits = Counter[str]()
        self.replications = {0}
        self.met: list[str] = []  # Every folder, also those that the selection prunes.

    def require_few_routes(self, level: list[_Folder]) -> None:
        """Links that lead to folders of links multiply the routes to a folder, and so its copies."""
        for folder in level:
            self._visits[folder.real] += bool(folder.trail)
            if self._visits[folder.real] > max(_FREE_VISITS, len(self._real_links)):
                raise UsageError(
                    f"links lead to {printable(folder.real)} by too many routes, and each would be stored as "
                    f"a copy; exclude some, such as {printable(folder.entry.name)}"
                )

    def read(self, folder: _Folder, chunks: list[Chunk] | Error | None) -> _Contents:
        """`chunks` are the folder's, if it has been listed already."""
        name, path = folder.entry.name, join(self._root, folder.entry.name)
        try:
            folder = folder._replace(
                may_hold_open_files=folder.may_hold_open_files and self._store.may_hold_open_files(path)
            )
            contents = self._list(folder, chunks)
            if contents.set_aside and self._may_touch and not folder.trail:
                for status in contents.set_aside:
                    recover(self._store, path, status)
                contents = self._list(folder)
        except FATAL:
            raise
        except Error as error:
            if not name:
                raise
            return _Contents(None, [], [], [], [Failure(name, error)], [], [])
        return contents

    def _list(self, folder: _Folder, chunks: list[Chunk] | Error | None = None) -> _Contents:
        contents = _Contents(folder.entry, [], [], [], [], [], [])
        prefix = f"{folder.entry.name}/" if folder.entry.name else ""
        if isinstance(chunks, Error):
            raise chunks
        for chunk in chunks_of(self._store, self._root, folder.entry.name) if chunks is None else chunks:
            if plain := self._selection.files(chunk.plain):
                contents.files.append(plain)
            if files := self._sift(contents, folder, prefix, chunk):
                contents.files.append(self._listing(folder.entry.name, files))
            if files and files[0].block_size:
                self.replications |= {file.replication for file in files}
                contents.perhaps_open.extend(
                    (prefix + file.name, file)
                    for file in files
                    if folder.may_hold_open_files or _ends_on_a_block(file)
                )
        return contents

    def _sift(self, contents: _Contents, folder: _Folder, prefix: str, listed: Chunk) -> list[Status]:
        """Deal with all of its other entries but the files to move, and return those."""
        chunk = listed.others
        if listed.may_be_in_progress:
            chunk = [status for status in chunk if not self._is_in_progress(contents, folder, prefix, status)]
        files = [status for status in chunk if status.kind == "file"]
        if len(files) < len(chunk):
            others = (status for status in chunk if status.kind != "file")
            files += filter(
                None, (self._look_into(contents, folder, prefix + status.name, status) for status in others)
            )
        if self._selection:
            return [
                status for status in files if self._selection.takes(prefix + status.name, status.mtime_ns)
            ]
        return files

    def _is_in_progress(self, contents: _Contents, folder: _Folder, prefix: str, status: Status) -> bool:
        if status.kind == "folder" and layout.RUN.fullmatch(status.name):
            raise SkippedError(
                f"{self._store.url(join(self._root, folder.entry.name))} is an archive that is being written"
            )
        if ASIDE.fullmatch(status.name):
            contents.set_aside.append(status)
            self._skip(
                contents, prefix + status.name, "is being deleted by a job; if that was stopped, run it again"
            )
        elif _IN_PROGRESS.fullmatch(status.name):
            self._skip(contents, prefix + status.name, "is another job's work in progress")
        else:
            return False
        return True

    def _look_into(self, contents: _Contents, folder: _Folder, name: str, status: Status) -> Status | None:
        """Handle a folder, a link or a special file. For a link to a file, return that file's status."""
        real, trail = join(folder.real, status.name), folder.trail
        if status.kind == "folder":
            self.met.append(name)
        if status.kind == "link" and self._store.can.link:
            if not trail and (kept := self._kept_links.listing(name, status)) is not None:
                contents.files.append(kept)
                return None
            self._real_links.add(real)
            real, trail = self._store.real_path(real), (*trail, folder.real)
            target = self._follow(contents, name, real, trail)
            if target is None:
                return None
            status = target._replace(name=status.name)
            contents.links.append(name)
        if self._avoid is not None and status.name == layout.IN_PLACE == posixpath.basename(self._avoid):
            pass  # This partition's archive, or that of one inside it.
        elif self._avoid is not None and contains(self._avoid, real):
            self._skip(contents, name, "is the job's own destination")
        elif status.kind == "file":
            return status
        elif status.kind != "folder":
            self._skip(
                contents, name, "is a socket, a pipe or a device" if status.kind == "special" else "is a link"
            )
        elif any(contains(real, passed) for passed in trail):
            self._skip(contents, name, LOOPS)
        elif name.count("/") >= DEPTH_LIMIT:
            contents.problems.append(Failure(name, Error(f"lies more than {DEPTH_LIMIT} levels deep")))
        elif not self._selection.prunes(name):
            contents.folders.append(
                _Folder(self.entry(name, status), real, trail, folder.may_hold_open_files)
            )
        return None

    def _follow(self, contents: _Contents, name: str, real: str, trail: tuple[str, ...]) -> Status | None:
        target = attempt(self._store.status, join(self._root, name))
        if isinstance(target, Error):
            if isinstance(target, NotFoundError | NotAFolderError) or os.path.islink(real):
                self._skip(contents, name, DANGLES)
            elif self._selection.takes(name):
                contents.problems.append(Failure(name, target))
            return None
        # A private folder on the way to the target guarded it, and its own mode must do that from here on.
        for guard in takewhile(lambda folder: not contains(folder, trail[-1]), ancestors(real)):
            if closed := closed_by(self._store.status(guard), ENTER, target.group):
                target = target._replace(mode=safe_mode(target) & ~closed, has_acl=False, has_extras=False)
        return target

    def _skip(self, contents: _Contents, name: str, reason: str) -> None:
        if not self._selection.prunes(name) and self._selection.takes(name):
            contents.problems.append(Failure(name, SkippedError(reason)))

    def _listing(self, folder: str, files: list[Status]) -> Listing:
        store = self._store
        if not (store.hides_xattrs or any(file.has_acl or file.has_extras for file in files)):
            return listing_of(folder, files)
        entries = parallel_map(
            lambda file: self.entry(f"{folder}/{file.name}" if folder else file.name, file),
            files,
            workers=store.listers,
            abort=store.interrupt,
        )
        return Listing.of(entries).replace(ctimes=[file.ctime_ns for file in files])

    def entry(self, name: str, status: Status) -> Entry:
        """With its ACL and extended attributes, and a mode that is safe wherever the ACL is not restored."""
        store, path, acl, xattrs = self._store, join(self._root, name), list[str](), dict[str, bytes]()
        try:
            if status.has_acl or status.has_extras:
                acl = store.acl(path)
                status = status._replace(has_acl=bool(access_entries(acl)) or (status.has_acl and not acl))
            if store.hides_xattrs or (status.has_extras and store.can.flag_xattrs):
                xattrs = store.xattrs(path)
        except FATAL:
            raise
        except Error as error:
            self._note(name, f"its ACL or extended attributes cannot be read: {error}")
        if sum(len(key) + len(value) for key, value in xattrs.items()) > LONGEST_XATTRS:
            self._note(name, f"its extended attributes are over {LONGEST_XATTRS >> 10} KiB, and are not kept")
            xattrs = {}
        extras = sys.intern(Extras(acl, status.mode & 0o1777, xattrs).to_text())
        return entry_of(name, status)._replace(mode=safe_mode(status), extras=extras)

    def probe(self, file: tuple[str, Status]) -> Failure | None:
        name, status = file
        may_touch = self._may_touch and _ends_on_a_block(status)
        answer = attempt(
            partial(self._store.being_written, may_touch=may_touch), join(self._root, name), status
        )
        # After an error, reading it may still work, and deleting it asks again.
        return Failure(name, SkippedError(STILL_OPEN)) if answer and not isinstance(answer, Error) else None


def _ends_on_a_block(status: Status) -> bool:
    """Whether a writer could hold the file with no block open, which no count of space would show."""
    return bool(status.block_size) and not status.size % status.block_size
