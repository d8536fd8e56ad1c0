"""`delete=True`: removing originals, each only once its copy has been read back and found equal."""

from __future__ import annotations

import os
from collections.abc import Iterator
from itertools import groupby

from seqfile.archive.content import FATAL, Failure, SkippedError, Source
from seqfile.archive.listing import Entry, Listing
from seqfile.archive.names import ancestors, parent
from seqfile.errors import Error, NotEmptyError, NotFoundError
from seqfile.storage import join
from seqfile.threads import parallel_map
from seqfile.transfer.comparing import compare
from seqfile.transfer.folder_source import FolderSource, is_unchanged
from seqfile.transfer.job import Job
from seqfile.transfer.places import real_path
from seqfile.transfer.scan import STILL_OPEN, Tree

_MOST_WORKERS = 32
_CHANGED = "has changed since it was read, so it is kept"


def deletable_rows(job: Job, tree: Tree) -> list[int]:
    """The rows of the files that were moved, and that no link leads to."""
    for link in sorted(tree.links):
        job.skip(link, "is a link, which delete=True neither removes nor goes through")
    kept = tree.links.union(problem.name for problem in job.report.failed + job.report.skipped)
    return [
        row for row, name in enumerate(tree.files.names) if name not in kept and not _is_linked(tree, name)
    ]


def _is_linked(tree: Tree, name: str) -> bool:
    return bool(tree.links) and not tree.links.isdisjoint((name, *ancestors(name)))


def delete_originals(
    job: Job, source: FolderSource, tree: Tree, destination: Source, copies: Listing
) -> None:
    """Remove `tree.files`, whose copies match them row for row, and then the folders that this empties."""
    remover = _Remover(source)
    workers = min(source.store.concurrency, _MOST_WORKERS)

    def readable_pairs() -> Iterator[tuple[Entry, bool]]:
        pairs = compare(job, source, tree.files, destination, copies)
        for entry, (original, copy) in zip(tree.files, pairs, strict=True):
            if isinstance(copy, Error):
                job.fail(Failure(entry.name, copy))
            elif not isinstance(original, Error):
                yield entry, original == copy
            elif not isinstance(original, NotFoundError):
                job.fail(Failure(entry.name, original))

    for failure in job.keep(
        parallel_map(remover.remove_file, readable_pairs(), workers=workers, abort=job.abort)
    ):
        if failure:
            job.fail(failure)
        else:
            job.report.deleted += 1
        job.tick()
    failed = {problem.name for problem in job.report.failed}
    folders = [name for name in tree.folders.names if name not in failed and not _is_linked(tree, name)]
    for _, level in groupby(sorted(folders, key=_height), key=_height):
        for failure in job.keep(parallel_map(remover.remove_folder, level, workers=workers, abort=job.abort)):
            if failure:
                job.fail(failure)


def _height(folder: str) -> int:
    return -folder.count("/") - bool(folder)


class _Remover:
    def __init__(self, source: FolderSource) -> None:
        self._store = source.store
        self._root = real_path(source.store, source.root)
        self._direct_folder: str | None = None

    def remove_file(self, pair: tuple[Entry, bool]) -> Failure | None:
        entry, is_equal = pair
        path = join(self._root, entry.name)
        try:
            status = self._store.status(path)
            is_same_file = not self._store.is_local or (
                self._is_direct(parent(entry.name)) and not os.path.islink(path)
            )
            if not is_unchanged(entry, status) or not is_same_file:
                raise SkippedError(_CHANGED)
            if self._store.being_written(path, status, may_touch=True):
                raise SkippedError(STILL_OPEN)
            if not is_equal:
                raise Error("differs from its copy, so it is kept; overwrite=True replaces the copy")
            if not self._store.remove_unchanged(path, status):
                raise SkippedError(_CHANGED)
        except FATAL:
            raise
        except NotFoundError:
            pass
        except Error as error:
            return Failure(entry.name, error)
        return None

    def remove_folder(self, name: str) -> Failure | None:
        path = join(self._root, name)
        try:
            status = self._store.find(path)
            self._direct_folder = None
            if status and status.kind == "folder" and self._is_direct(name):
                self._store.remove(path)
        except FATAL:
            raise
        except NotEmptyError:
            pass
        except Error as error:
            # No data is at stake. A mount point or a home folder, say, cannot be removed by its user.
            return Failure(name or ".", SkippedError(f"the folder cannot be removed: {error}"))
        return None

    def _is_direct(self, folder: str) -> bool:
        """Whether no link has taken the place of `folder`, or of one above it, since the scan."""
        path = join(self._root, folder)
        if folder != self._direct_folder and self._store.is_local and real_path(self._store, path) != path:
            return False
        self._direct_folder = folder
        return True
