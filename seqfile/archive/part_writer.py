"""From a source's files to finished parts under temporary names."""

from array import array
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from itertools import chain
from typing import NamedTuple

from seqfile.archive.format import layout
from seqfile.archive.format.manifest import Part
from seqfile.archive.format.segments import (
    PartFormat,
    Segment,
    SegmentEncoder,
    length_prefix,
    record_keys,
)
from seqfile.codec import MAX_VALUE_SIZE, new_header
from seqfile.errors import FATAL, Error
from seqfile.model.content import (
    Checksummer,
    Failure,
    Source,
    Streamed,
    checksum,
)
from seqfile.model.listing import Listing
from seqfile.model.names import escape_name
from seqfile.runtime.content_map import map_content
from seqfile.runtime.processes import Processes
from seqfile.runtime.threads import cpu_count, prefetch
from seqfile.storage import Attributes, Store

DEFAULT_PART_SIZE = 256 << 20
RECORD_LIMIT = MAX_VALUE_SIZE - 4  # Less the length that BytesWritable adds.
_SEND_BYTES = 1 << 20
_READ_AHEAD = 16  # Batches or pieces. Sending pauses at each block, until that is on the DataNode's disk.
_MOST_ENCODERS = 8


class StagedPart(NamedTuple):
    """A complete part that awaits its name. `content` is where its large file waits, if it has one."""

    path: str
    length: int
    checksum: int
    header: bytes
    entries: Listing
    content: str = ""

    def as_part(self, number: int, name: str, content: str = "") -> tuple[Part, Listing]:
        """The part under a number and a name, and its entries with that number."""
        records = 0 if content else len(self.entries)
        part = Part(number, name, self.length, records, self.checksum, self.header, content)
        return part, self.entries.replace(parts=array("i", [number]) * len(self.entries))


class _UnreadableError(Exception):
    """A file failed after some of it was sent, so its part must be written again without it."""


class PartWriter:
    """Writes parts at `prefix`: one thread reads, workers compress, and the caller's thread sends.

    Each record's key is its entry's target. Nothing is kept for a retry. An attempt that fails
    reads its part's files again.
    """

    def __init__(
        self,
        store: Store,
        prefix: str,
        part_format: PartFormat,
        mode: int,
        replication: int | None = None,
        *,
        workers: int | None = None,
        processes: Processes | None = None,
        most_files: int | None = None,
        abort: Callable[[], None] | None = None,
        on_sent: Callable[[int, int], None] = lambda files, size: None,
    ) -> None:
        self._store = store
        self._prefix = prefix
        self._format = part_format
        self._attributes = Attributes(mode, replication=replication)
        self._encode = SegmentEncoder(part_format)
        compresses = part_format.header.compression != "NONE"
        self._workers = min(workers or cpu_count(), cpu_count(), _MOST_ENCODERS) if compresses else 1
        self._processes = processes if compresses else None
        self._most_files = most_files
        self._abort = abort
        self._on_sent = on_sent

    def write(self, source: Source, entries: Listing) -> Generator[StagedPart | Failure]:
        """Yield each part as it is finished, and each file that could not be read."""
        unreadable: dict[str, Error] = {}
        with closing(_Feed(lambda start: self._segments(source, entries, start))) as feed:
            while (upcoming := feed.peek()) is not None:
                if isinstance(upcoming, Streamed) and upcoming.entry.name in unreadable:
                    upcoming = Failure(upcoming.entry.name, unreadable[upcoming.entry.name])
                try:
                    if isinstance(upcoming, Failure):
                        feed.take()
                        yield upcoming
                    elif isinstance(upcoming, Streamed) and upcoming.entry.size > RECORD_LIMIT:
                        feed.take()
                        yield self._write_large(upcoming)
                    else:
                        yield from self._write_part(feed, unreadable)
                    feed.mark()
                except _UnreadableError as error:
                    unreadable[error.args[0]] = error.args[1]
                    feed.rewind()

    def _segments(self, source: Source, entries: Listing, start: int) -> Generator[Sequence[_Item]]:
        entries = entries.slice(start) if start else entries
        encoded = map_content(self._encode, source, entries, self._processes, threads=self._workers)
        return prefetch(_with_own_names(encoded, entries), depth=_READ_AHEAD, abort=self._abort)

    def _write_part(self, feed: _Feed, unreadable: dict[str, Error]) -> Iterator[StagedPart | Failure]:
        header = self._format.header.to_bytes()
        draft = _Draft()

        def body() -> Iterator[bytes]:
            nonlocal draft
            feed.rewind()
            draft = _Draft()
            for piece in chain([header], self._fill(draft, feed, unreadable, len(header))):
                draft.checksum.update(piece)
                draft.length += len(piece)
                yield piece
                self._on_sent(draft.files, draft.size)

        path = self._store.stage(self._prefix, body, self._attributes, durable=True)
        yield from draft.failures
        if draft.files:
            yield StagedPart(
                path, draft.length, draft.checksum.intdigest(), header, Listing.concat(draft.entries)
            )
        else:
            self._store.remove(path)

    def _fill(self, draft: _Draft, feed: _Feed, unreadable: dict[str, Error], offset: int) -> Iterator[bytes]:
        waiting: list[bytes] = []
        while (item := feed.peek()) is not None:
            if isinstance(item, Streamed) and item.entry.name in unreadable:
                item = Failure(item.entry.name, unreadable[item.entry.name])
            if isinstance(item, Failure):
                draft.failures.append(item)
            elif self._is_full(draft, offset, item):
                break
            elif isinstance(item, Segment):
                draft.add(
                    item.entries.replace(positions=[offset + start for start in item.entries.positions])
                )
                draft.size += sum(item.entries.sizes)
                waiting.append(item.data)
                offset += len(item.data)
            feed.take()
            if waiting and (isinstance(item, Streamed) or offset - draft.length >= _SEND_BYTES):
                yield b"".join(waiting)
                waiting = []
            if isinstance(item, Streamed):
                yield from self._stream(draft, item)
                offset = draft.length
        if waiting:
            yield b"".join(waiting)

    def _is_full(self, draft: _Draft, offset: int, item: Segment | Streamed) -> bool:
        if isinstance(item, Streamed) and item.entry.size > RECORD_LIMIT:
            return True
        more = len(item.data) if isinstance(item, Segment) else item.entry.size
        too_many = self._most_files is not None and draft.files >= self._most_files
        return bool(draft.files) and (too_many or offset + more > self._format.part_size)

    def _stream(self, draft: _Draft, file: Streamed) -> Iterator[bytes]:
        if self._format.header.compression != "BLOCK":
            yield self._format.header.sync_entry
        entry, position, running = file.entry, draft.length, Checksummer()
        value = chain([length_prefix(entry.size)], _watched(file, running))
        record = self._encode.encoder.large(record_keys([entry.target])[0], entry.size + 4, value)
        before = draft.size
        with closing(prefetch(record, depth=_READ_AHEAD, abort=self._abort)) as pieces:
            for piece in pieces:
                draft.size = min(draft.size + len(piece), before + entry.size)
                yield piece
        draft.size = before + entry.size
        length = draft.length - position
        draft.add(
            Listing.of([entry._replace(position=position, length=length, checksum=running.intdigest())])
        )

    def _write_large(self, file: Streamed) -> StagedPart:
        """Store a file that no record can hold as it is, beside an empty part whose header names it."""
        entry, running = file.entry, Checksummer()

        def body() -> Iterator[bytes]:
            running.reset()
            sent = 0
            with closing(prefetch(_watched(file, running), depth=_READ_AHEAD, abort=self._abort)) as pieces:
                for piece in pieces:
                    yield piece
                    sent += len(piece)
                    self._on_sent(0, sent)

        content = self._store.stage(self._prefix, body, self._attributes, size=entry.size, durable=True)
        metadata = {**self._format.header.metadata, layout.LARGE_NAME_KEY: escape_name(entry.target)}
        header = new_header("Text", "BytesWritable", metadata=metadata).to_bytes()
        path = self._store.stage(self._prefix, header, self._attributes, size=len(header), durable=True)
        entries = Listing.of([entry._replace(position=0, length=entry.size, checksum=running.intdigest())])
        return StagedPart(path, len(header), checksum(header), header, entries, content)


_Item = Segment | Streamed | Failure


def _with_own_names(encoded: Generator[Sequence[_Item]], entries: Listing) -> Generator[Sequence[_Item]]:
    """Names that came back from a worker process would be held twice."""
    stop = 0

    def restored(item: _Item) -> _Item:
        nonlocal stop
        start, stop = stop, stop + _count(item)
        if not isinstance(item, Segment):
            return item
        return item._replace(entries=item.entries.named_as(entries.slice(start, stop)))

    with closing(encoded):
        for items in encoded:
            yield list(map(restored, items))


def _count(item: _Item) -> int:
    return len(item.entries) if isinstance(item, Segment) else 1


class _Draft:
    """What one attempt at a part has sent."""

    def __init__(self) -> None:
        self.entries: list[Listing] = []
        self.failures: list[Failure] = []
        self.checksum = Checksummer()
        self.files = self.length = self.size = 0

    def add(self, entries: Listing) -> None:
        self.entries.append(entries)
        self.files += len(entries)


class _Feed:
    """The encoded files in order, which can go back to a mark by reading them again."""

    def __init__(self, start_at: Callable[[int], Generator[Sequence[_Item]]]) -> None:
        self._start_at = start_at
        self._lists = start_at(0)
        self._ready: deque[_Item] = deque()
        self._marked = self._taken = 0

    def peek(self) -> _Item | None:
        if not self._ready:
            self._ready.extend(next(self._lists, ()))
        return self._ready[0] if self._ready else None

    def take(self) -> None:
        self._taken += _count(self._ready.popleft())

    def mark(self) -> None:
        self._marked = self._taken

    def rewind(self) -> None:
        if self._taken != self._marked:
            self.close()
            self._ready.clear()
            self._lists, self._taken = self._start_at(self._marked), self._marked

    def close(self) -> None:
        self._lists.close()


def _watched(file: Streamed, running: Checksummer) -> Iterator[bytes]:
    try:
        for piece in file.pieces():
            running.update(piece)
            yield piece
    except FATAL:
        raise
    except Error as error:
        raise _UnreadableError(file.entry.name, error) from None
