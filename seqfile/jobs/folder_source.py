"""Reading the files of a folder, on any store, so that none is ever taken half-changed."""

from collections.abc import Generator, Iterator
from contextlib import closing
from functools import partial
from itertools import chain
from typing import cast

from seqfile.errors import Error, StoreError, attempt
from seqfile.model.content import (
    BATCH_BYTES,
    BATCH_FILES,
    WHOLE_LIMIT,
    Batch,
    Content,
    Deferred,
    SkippedError,
    Source,
    Streamed,
    in_order,
    runs,
)
from seqfile.model.listing import Entry, Listing, clamp_time
from seqfile.runtime.threads import parallel_map
from seqfile.storage import Status, Store, join

STILL_OPEN = "is still open for writing"
_ATTEMPTS = 3
_CONCURRENT_BATCH_FILES = 256
_CONCURRENT_BATCH_BYTES = 8 << 20
_CONCURRENT_BATCHES = 2


class FolderSource(Source):
    """The Source over a folder: one reader for a disk, many reads in flight for a cluster."""

    store: Store

    def __init__(self, store: Store, root: str) -> None:
        self.store = store
        self.root = root
        self._prefix = root.rstrip("/") + "/"

    def read(self, entries: Listing) -> Generator[Content]:
        if self.store.concurrency == 1:
            ranges, workers = runs(entries.sizes, BATCH_BYTES, BATCH_FILES), 1
        else:
            ranges, workers = (
                runs(entries.sizes, _CONCURRENT_BATCH_BYTES, _CONCURRENT_BATCH_FILES),
                _CONCURRENT_BATCHES,
            )
        batches = (entries.slice(start, stop) for start, stop in ranges)
        with closing(
            parallel_map(self._read_batch, batches, workers=workers, abort=self.store.interrupt)
        ) as results:
            yield from chain.from_iterable(results)

    def read_lazily(self, entries: Listing) -> Generator[Content | Deferred]:
        if self.store.concurrency > 1:
            yield from self.read(entries)
            return
        for start, stop in runs(entries.sizes, BATCH_BYTES, BATCH_FILES):
            batch = entries.slice(start, stop)
            if batch.sizes[0] > WHOLE_LIMIT:
                yield from self._read_batch(batch)
            else:
                yield Deferred(batch, self._read_batch, reads_disk=True)

    def read_link(self, link: Entry) -> str:
        if text := self.store.read_link(path := join(self.root, link.name)):
            return text
        self.store.link_status(path)  # It raises if nothing is there.
        raise StoreError(f"{self.store.url(path)}: is not a link any more")

    def _read_batch(self, entries: Listing) -> list[Content]:
        is_small = [size <= WHOLE_LIMIT for size in entries.sizes]
        small = entries.where(is_small)
        contents = self.store.read_listed(
            [self._prefix + name for name in small.names], small.sizes, small.mtimes
        )
        if small is entries and None not in contents:
            return [Batch(entries, cast(list[bytes], contents))]
        found, now, outcomes = iter(contents), list(entries), list[bytes | Streamed | Error]()
        for row, entry in enumerate(now):
            data = next(found) if is_small[row] else None
            outcome = attempt(self._read_with_care, entry) if data is None else (entry, data)
            now[row], content = (entry, outcome) if isinstance(outcome, Error) else outcome
            outcomes.append(content)
        return list(in_order(Listing.of(now), outcomes))

    def _read_with_care(self, entry: Entry) -> tuple[Entry, bytes | Streamed]:
        """A file that is large, has changed or gave an error, with its entry brought up to date."""
        path = join(self.root, entry.name)
        for _ in range(_ATTEMPTS):
            before = self.store.status(path)
            if before.kind != "file":
                raise StoreError(f"{self.store.url(path)}: is not a regular file any more")
            entry = entry._replace(
                size=before.size, mtime_ns=clamp_time(before.mtime_ns), file_id=before.file_id
            )
            if before.size > WHOLE_LIMIT:
                self.store.read(path, 0, 1)  # A refusal that came later would cost the part around it.
                return entry, Streamed(entry, partial(self._pieces, entry))
            data = self.store.read(path, 0, before.size + 1)
            if len(data) == before.size and is_unchanged(entry, self.store.status(path)):
                return entry, data
        raise self._unsteady(path)

    def _pieces(self, entry: Entry) -> Iterator[bytes]:
        path, size = join(self.root, entry.name), 0
        with closing(self.store.stream(path, 0, entry.size + 1)) as pieces:
            for piece in pieces:
                size += len(piece)
                if size > entry.size:
                    break
                yield piece
        if size != entry.size or not is_unchanged(entry, self.store.status(path)):
            raise self._unsteady(path)

    def _unsteady(self, path: str) -> Error:
        if self.store.being_written(path, self.store.status(path), may_touch=False):
            return SkippedError(STILL_OPEN)
        return StoreError(f"{self.store.url(path)}: changed while it was being read")


def is_unchanged(entry: Entry, status: Status) -> bool:
    """Whether `status` is of the file that `entry` lists, with its size and mtime."""
    now = status.kind, status.file_id, 0 if entry.link else status.size, clamp_time(status.mtime_ns)
    return now == ("link" if entry.link else "file", entry.file_id, entry.size, entry.mtime_ns)


def entry_of(name: str, status: Status) -> Entry:
    size = status.size if status.kind == "file" else 0
    return Entry(
        name,
        size,
        clamp_time(status.mtime_ns),
        status.mode,
        status.owner,
        status.group,
        file_id=status.file_id,
    )
