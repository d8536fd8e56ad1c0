"""What is done to each original on its way out. It all pickles, so a worker process can do it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from seqfile.errors import Error, attempt
from seqfile.jobs.deleting.set_aside import set_aside, tidy_after
from seqfile.jobs.folder_source import STILL_OPEN, is_unchanged
from seqfile.model.content import Failure, SkippedError
from seqfile.model.listing import Entry
from seqfile.storage import Status, Store
from seqfile.storage.store import safe_mode

CHANGED = "has changed since it was read, so it is kept"


class Original(NamedTuple):
    """A file, its path, the path that it has while it is set aside, and its status just before that."""

    file: Entry
    path: str
    aside: str
    status: Status | None = None


def take_aside(store: Store, original: Original) -> Status | Failure:
    """A Failure is of a file that was not touched. After an error, it may or may not have been moved."""
    status = attempt(_movable, store, original.file, original.path)
    if isinstance(status, Error):
        return Failure(original.file.name, status)
    set_aside(store, original.path, original.aside)
    return status


def _movable(store: Store, file: Entry, path: str) -> Status:
    status = _unchanged(store, file, path)
    # Renaming a live log would disturb its writer. On a cluster the scan has left those out.
    if store.can.lease and not file.link and store.being_written(path, status, may_touch=False):
        raise SkippedError(STILL_OPEN)
    return status


def require_idle(store: Store, original: Original) -> None:
    file, _, aside, status = original
    assert status
    if not file.link and store.being_written(aside, status, may_touch=True):
        raise SkippedError(STILL_OPEN)
    _unchanged(store, file, aside)  # Last, so that it sees a writer that has just left.


def remove(store: Store, original: Original) -> None:
    store.remove(original.aside)
    tidy_after(store, original.path, original.aside)


def remove_if_idle(store: Store, original: Original) -> None:
    require_idle(store, original)
    remove(store, original)


def remove_all_if_idle(store: Store, originals: Sequence[Original]) -> Iterator[list[Error | None]]:
    """For a worker process: yields one list, with each file's error."""
    yield [attempt(remove_if_idle, store, original) for original in originals]


def _unchanged(store: Store, file: Entry, path: str) -> Status:
    status = store.link_status(path)
    is_held_alike = (safe_mode(status), status.owner, status.group) == (file.mode, file.owner, file.group)
    if not (is_held_alike and is_unchanged(file, status)):
        raise SkippedError(CHANGED)
    return status
