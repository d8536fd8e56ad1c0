"""Records from parts into a new part of the same layout, without decompressing them."""

from array import array
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from itertools import compress, count, groupby, pairwise, repeat
from operator import add, gt, ne

from seqfile.archive.format.manifest import Part
from seqfile.archive.format.segments import PartFormat, SegmentEncoder, record_keys
from seqfile.archive.part_reader import PartSource
from seqfile.archive.part_writer import StagedPart
from seqfile.codec import SYNC_INTERVAL, encode_vint
from seqfile.codec.encoder import RECORD_HEAD
from seqfile.codec.header import SYNC_ENTRY_SIZE
from seqfile.errors import FATAL, CorruptError, Error
from seqfile.model.content import Batch, Checksummer
from seqfile.model.listing import Listing
from seqfile.runtime.threads import prefetch
from seqfile.storage import Attributes, Store, join

type _Piece = bytes | memoryview
_SEND_BYTES = 1 << 20
_READ_AHEAD = 8


class UncopyableError(Exception):
    """A part is not as it was written, or cannot be read, so its members must be checked one by one."""


def by_part(entries: Listing) -> Iterator[Listing]:
    """Entries in stored order, part by part."""
    cuts = [0, *compress(count(1), map(ne, entries.parts[1:], entries.parts)), len(entries)]
    return (entries.slice(start, stop) for start, stop in pairwise(cuts) if start < stop)


class PartCopier:
    """Joins `entries` of the parts in `source` into one part. Each record's key is its entry's target.

    A member's checksum covers its content, which is never seen here. So each part is read to its end, and
    its own checksum vouches for the records instead.
    """

    def __init__(self, source: PartSource, entries: Listing, part_format: PartFormat) -> None:
        self._source = source
        self._entries = entries
        self._header = part_format.header
        self._encode = SegmentEncoder(part_format)
        self._copied: list[Listing] = []
        self._checksum = Checksummer()
        self._length = self._synced = 0

    def stage(
        self, store: Store, prefix: str, attributes: Attributes, abort: Callable[[], None]
    ) -> StagedPart:
        """Raises UncopyableError, and then leaves no file."""

        def body() -> Iterator[bytes]:
            self._checksum.reset()
            with closing(prefetch(self._chunks(), depth=_READ_AHEAD, abort=abort)) as chunks:
                for chunk in chunks:
                    self._checksum.update(chunk)
                    yield chunk

        path = store.stage(prefix, body, attributes, durable=True)
        header, entries = self._header.to_bytes(), Listing.concat(self._copied)
        return StagedPart(path, self._length, self._checksum.intdigest(), header, entries)

    def _chunks(self) -> Generator[bytes]:
        self._copied, self._length, self._synced, sent = [], 0, -SYNC_INTERVAL, 0
        waiting: list[_Piece] = []
        try:
            for piece in self._pieces():
                waiting.append(piece)
                self._length += len(piece)
                if self._length - sent >= _SEND_BYTES:
                    yield b"".join(waiting)
                    waiting, sent = [], self._length
        except FATAL:
            raise
        except Error as error:
            raise UncopyableError from error
        if waiting:
            yield b"".join(waiting)

    def _pieces(self) -> Iterator[_Piece]:
        yield self._header.to_bytes()
        for entries in by_part(self._entries):
            part = self._source.parts[entries.parts[0]]
            with closing(self._source.store.stream(join(self._source.root, part.name))) as stream:
                cursor = _Cursor(stream)
                if self._header.compression == "BLOCK":
                    yield from self._blocks(cursor, entries)
                elif entries.targets == entries.names:
                    yield from self._records(cursor, entries)
                else:
                    yield from self._renamed_records(cursor, entries)
                cursor.require_whole(part)

    def _sync_before(self, size: int) -> Iterator[bytes]:
        if self._length + size - self._synced > SYNC_INTERVAL:
            self._synced = self._length
            yield self._header.sync_entry

    def _records(self, cursor: _Cursor, entries: Listing) -> Iterator[_Piece]:
        """Neighbours go as one range. What lies between ranges is an old sync entry, or is no member."""
        starts, positions = entries.positions, array("Q")
        ends = list(map(add, starts, entries.lengths))
        if any(map(gt, ends, starts[1:])):
            raise CorruptError("the records overlap")
        for first, last in pairwise([0, *compress(count(1), map(ne, starts[1:], ends)), len(ends)]):
            start, size = starts[first], ends[last - 1] - starts[first]
            yield from self._sync_before(size)
            positions.extend(map(add, starts[first:last], repeat(self._length - start)))
            yield from cursor.pieces(start, size)
        self._copied.append(entries.replace(positions=positions))

    def _renamed_records(self, cursor: _Cursor, entries: Listing) -> Iterator[_Piece]:
        positions, lengths = array("Q"), array("q")
        keys = zip(record_keys(entries.names), record_keys(entries.targets), strict=True)
        for start, length, (old, new) in zip(entries.positions, entries.lengths, keys, strict=True):
            size = length - RECORD_HEAD.size - len(old)
            if not 0 <= size < 2**31 - len(new):
                raise CorruptError("no record can hold the value")
            head = RECORD_HEAD.pack(len(new) + size, len(new)) + new
            yield from self._sync_before(len(head) + size)
            positions.append(self._length)
            lengths.append(len(head) + size)
            yield head
            yield from cursor.pieces(start + length - size, size)
        self._copied.append(entries.replace(positions=positions, lengths=lengths))

    def _blocks(self, cursor: _Cursor, entries: Listing) -> Iterator[_Piece]:
        """A block that holds anything but these entries is made anew."""
        row = 0
        for position, members in groupby(entries.positions):
            block = entries.slice(row, row := row + len(list(members)))
            head, start = encode_vint(len(block)), position + SYNC_ENTRY_SIZE
            if b"".join(cursor.pieces(start, len(head))) == head:
                self._copied.append(block.replace(positions=[self._length] * len(block)))
                yield self._header.sync_entry + head
                yield from cursor.pieces(start + len(head), block.lengths[0] - SYNC_ENTRY_SIZE - len(head))
                continue
            for content in list(self._source.read(block)):
                if not isinstance(content, Batch):
                    raise CorruptError("the block cannot be read")
                for segment in self._encode.segments(content):
                    self._copied.append(
                        segment.entries.replace(positions=[self._length] * len(segment.entries))
                    )
                    yield segment.data


class _Cursor:
    """Reads a part forwards, and sums all of it."""

    def __init__(self, stream: Iterable[bytes]) -> None:
        self._stream = iter(stream)
        self._held = memoryview(b"")
        self._start = self._given = 0  # Of what is held, and of what has not been asked for yet.
        self._checksum = Checksummer()

    def _advance(self) -> bool:
        self._start += len(self._held)
        piece = next(self._stream, None)
        self._held = memoryview(piece or b"")
        self._checksum.update(self._held)
        return piece is not None

    def pieces(self, start: int, size: int) -> Iterator[memoryview]:
        if start < self._given or size < 0:
            raise CorruptError("the records overlap")
        end = self._given = start + size
        while start < end:
            if piece := self._held[start - self._start : end - self._start]:
                start += len(piece)
                yield piece
            elif not self._advance():
                raise CorruptError("the part is cut short")

    def require_whole(self, part: Part) -> None:
        while self._advance():
            pass
        if (self._start, self._checksum.intdigest()) != (part.length, part.checksum):
            raise CorruptError("the part's checksum does not match")
