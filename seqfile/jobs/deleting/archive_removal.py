"""Removing an unpacked archive so that, after any crash, it is either whole or plainly being removed."""

import json
import posixpath
from collections.abc import Set
from contextlib import suppress
from itertools import chain

from seqfile.archive.format import layout
from seqfile.archive.inventory import take_inventory
from seqfile.archive.snapshot import Snapshot
from seqfile.errors import Error, ExistsError, NotEmptyError
from seqfile.jobs.comparing import with_checksums
from seqfile.jobs.deleting.originals import read_back, require_deletable
from seqfile.jobs.job import Job
from seqfile.jobs.place import Place, hidden_name
from seqfile.jobs.sink import Sink
from seqfile.model.content import Failure
from seqfile.model.listing import Entry, Listing
from seqfile.model.names import encode_name, parent, with_ancestors
from seqfile.storage import Attributes, join
from seqfile.storage.store import same_file, walk
lazy from seqfile.archive.scanned_snapshot import ScannedSnapshot

_MARK = "_REMOVING"  # It lists the files that are the archive's own.
_CHECKED_AT_ONCE = 50_000


class ArchiveRemoval:
    """Renames the archive aside, checks that it and every copy are as verified, marks it, and empties it.

    The rename takes every writer's claim with it, and sets the original aside as `set_aside` describes.
    """

    _own_runs: Set[str] = frozenset()

    def __init__(self, job: Job, place: Place) -> None:
        require_deletable(place)
        self._job = job
        self._store, self._root = place
        folder, self._name = posixpath.split(self._root)
        self._aside = join(folder, hidden_name(encode_name(self._name)))

    def resume(self) -> bool:
        """Deal with an interrupted removal. True if that was all that remained of the job."""
        status = self._store.find(self._aside)
        if status is None:
            return False
        has_successor = self._store.find(self._root) is not None
        if status.kind == "folder" and self._store.find(join(self._aside, _MARK)):
            self._empty()
            return not has_successor
        if status.kind == "folder":
            with suppress(NotEmptyError):
                self._store.remove(self._aside)
                return not has_successor
        self._put_back()
        return False

    def remove(self, snapshot: Snapshot, sink: Sink, files: Listing, folders: Listing) -> None:
        """Remove the archive if `files` and `folders`, which `sink` has committed, are the whole of it."""
        job = self._job
        if job.report.failed:
            return
        if (len(files) < len(snapshot) and not snapshot.has_links) or not with_ancestors(
            {*folders.names, *map(parent, files.names)}
        ).issuperset(snapshot.folders().names):
            job.skip(self._name, "the archive is kept, since only some of it was selected")
            return
        if snapshot.has_links and not {*files.names, *folders.names}.issuperset(snapshot.members().names):
            job.skip(self._name, "the archive is kept, since it holds links or files that were not restored")
            return
        if job.dry_run:
            job.report.deleted += self._record(snapshot, self._root)
            return
        marks = sink.marks(files) + sink.marks(folders)
        for start in range(0, len(files), _CHECKED_AT_ONCE):
            self._compare(snapshot, sink, files.slice(start, start + _CHECKED_AT_ONCE))
        if job.report.failed or not self._is_as_verified(snapshot, self._root):
            return
        self._set_aside()
        now = zip(
            chain(files.names, folders.names), marks, sink.marks(files) + sink.marks(folders), strict=True
        )
        gone = [name for name, before, after in now if after is None or after != before]
        job.fail_all(
            Failure(name, Error("its copy has changed or gone, so the archive is kept"))
            for name in sorted(gone)
        )
        if gone or not self._is_as_verified(snapshot, self._aside):
            self._put_back()
            return
        self._record(snapshot, self._aside)
        self._destroy(snapshot)

    def _set_aside(self) -> None:
        self._store.rename(self._root, self._aside)
        self._job.on_failure(self._put_back_unmarked)
        self._store.forget_writers()

    def _destroy(self, snapshot: Snapshot) -> None:
        if snapshot.root != snapshot.path:
            self._store.remove(self._aside)
            self._job.report.deleted += 1
        else:
            self._mark(snapshot)
            self._empty()

    def _compare(self, snapshot: Snapshot, sink: Sink, files: Listing) -> None:
        job = self._job
        copies = read_back(job, sink, files)
        files, errors = with_checksums(job, snapshot.source(), files)
        for name, size, expected in zip(files.names, files.sizes, files.checksums, strict=True):
            if name in copies and copies[name] != (size, expected):
                job.fail(name, errors.get(name) or Error("its copy differs, so the archive is kept"))

    def _is_as_verified(self, snapshot: Snapshot, location: str) -> bool:
        problem = None
        if isinstance(snapshot, ScannedSnapshot):
            problem = "it is one part of a larger archive" if snapshot.has_own_parts else None
            for name, before in snapshot.statuses.items():
                path = join(location, name) if snapshot.root == snapshot.path else location
                if self._store.being_written(path, before, may_touch=True):
                    problem = f"{name} is still open for writing"
                elif not same_file(before, self._store.status(path)):
                    problem = f"{name} has changed"
        else:
            found = take_inventory(self._store, location)
            if set(found.runs) - self._own_runs or found.pending:
                problem = "a pack is adding to it, or was stopped and must be run again"
            elif found.manifest != snapshot.manifest or found.unlisted:
                problem = "it holds parts that were not unpacked"
        if problem:
            self._job.fail(self._name, Error(f"the archive is kept, because {problem}"))
        return not problem

    def _mark(self, snapshot: Snapshot) -> None:
        own = snapshot.paths() + (
            take_inventory(self._store, self._aside).leftovers if snapshot.manifest else []
        )
        path = join(self._aside, _MARK)
        self._store.publish(
            path, json.dumps(own).encode(), Attributes(0o600), prefix=f"{path}-", durable=True
        )
        self._store.sync([self._aside, posixpath.dirname(self._aside)])

    def _record(self, snapshot: Snapshot, location: str) -> int:
        """Log the archive's own files as deleted, and count them."""
        found = (
            dict(walk(self._store, location))
            if snapshot.root == snapshot.path
            else {self._name: self._store.status(location)}
        )
        own = [name for name in snapshot.paths() if name in found]
        for name in own:
            self._job.record("deleted", Entry(name, found[name].size))
        return len(own)

    def _empty(self) -> None:
        own = set(json.loads(self._store.read(join(self._aside, _MARK))))
        own_folders = {layout.INDEX_FOLDER, layout.LARGE_FOLDER, *with_ancestors(map(parent, own))}
        foreign = []
        for name, status in reversed(list(walk(self._store, self._aside))):
            if status.kind == "folder" and name in own_folders:
                with suppress(NotEmptyError):
                    self._store.remove(join(self._aside, name))
            elif status.kind != "folder" and (name in own or name.startswith(f"{_MARK}-")):
                self._store.remove(join(self._aside, name))
                self._job.report.deleted += 1
            elif name != _MARK:
                foreign.append(name)
            self._job.tick()
        self._store.remove(join(self._aside, _MARK))
        try:
            self._store.remove(self._aside)
        except NotEmptyError:
            self._put_back()
        for name in reversed(foreign):
            self._job.skip(f"{self._name}/{name}", "is no part of the archive, so it is kept")

    def _put_back_unmarked(self, cause: BaseException) -> None:
        with suppress(Error), self._store.impatient() as store:
            status = store.status(self._aside)
            names = (
                [entry.name for entry in store.list_folder(self._aside)] if status.kind == "folder" else [""]
            )
            if names and _MARK not in names:
                store.rename(self._aside, self._root)

    def _put_back(self) -> None:
        try:
            self._store.rename(self._aside, self._root)
        except ExistsError:
            raise ExistsError(
                f"{self._store.url(self._aside)} holds what stood at {self._store.url(self._root)} "
                "before the present archive; nothing more is deleted until it is moved or unpacked"
            ) from None
