"""From the bytes of records and blocks to serialised keys and values."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from copy import copy
from itertools import repeat
from operator import add, gt
from typing import NamedTuple

from seqfile.codec.compression import load_codec
from seqfile.codec.encoder import RECORD_HEAD
from seqfile.codec.header import SYNC_ENTRY_SIZE, Header
from seqfile.codec.limits import DEFAULT_LIMITS, Limits, too_large
from seqfile.codec.source import Source, cut_short
from seqfile.codec.spans import Spans
from seqfile.codec.vint import Buffer, decode_lengths
from seqfile.errors import CorruptError, LimitError
from seqfile.runtime.allocator import expect_large_buffers

Adjoining = Callable[[bytes, bytes | list[int]], Spans]

_RECORD_COST = 64  # What holding a record costs beyond its bytes, charged against `free_inflation`.
_RECORDS_A_BYTE = 16  # Past that allowance, the most records for each stored byte of a block.
_LONGEST_VINT = 9


class Block(NamedTuple):
    """A block's record count and its four buffers, still compressed."""

    size: int
    key_lengths: bytes
    keys: bytes
    value_lengths: bytes
    values: bytes


class Decoder:
    """Takes apart the records or blocks of one header. It holds no state, so threads may share it.

    It raises CorruptError, LimitError and UnsupportedError, with no path or offset. Wherever `max_size`
    is given, it replaces the limit on what the values may inflate to.
    """

    def __init__(self, header: Header, limits: Limits | None = None) -> None:
        expect_large_buffers()
        self.header = header
        self.limits = limits or DEFAULT_LIMITS
        self.codec = None if header.codec is None else load_codec(header.codec)
        self.adjoining: Adjoining = Spans.adjoining

    def records(
        self, data: bytes, starts: Sequence[int], lengths: Sequence[int], max_size: int
    ) -> tuple[Spans, Spans]:
        """The keys and values of the framed records that lie so in `data`. The values total `max_size`."""
        ends = list(map(add, starts, lengths))
        if any(map(gt, ends, starts[1:])):  # The same bytes could otherwise be copied without end.
            raise CorruptError("the records overlap")
        if ends[-1] > len(data):
            raise cut_short(ends[-1], len(data))
        if min(lengths) < RECORD_HEAD.size:
            raise cut_short(RECORD_HEAD.size, min(lengths))
        heads = map(RECORD_HEAD.unpack_from, repeat(data), starts)
        firsts, middles = list(map(add, starts, repeat(RECORD_HEAD.size))), []
        most = self.limits.max_record_size
        for (size, key_size), first, end in zip(heads, firsts, ends, strict=True):
            if size != end - first:
                raise CorruptError(f"the record declares {size:,} bytes but has {end - first:,}")
            if not 0 <= key_size <= size <= most:
                self.check_record(size, key_size)
            middles.append(first + key_size)
        keys, values = Spans(data, firsts, middles), Spans(data, middles, ends)
        if not self.codec:
            return keys, values
        if len(values) > 1 and (run := self.codec.decompress_run(values, max_size)):
            return keys, Spans.adjoining(*run)
        inflated = []
        for payload in values.views():
            inflated.append(self.inflate(payload, max_size))
            max_size -= len(inflated[-1])
        return keys, Spans.separate(inflated)

    def block(self, buffer: Buffer, *, max_size: int | None = None) -> tuple[Spans, Spans]:
        """The keys and values of the one block, with its sync entry, that `buffer` holds."""
        if self.header.compression != "BLOCK":
            raise CorruptError("a block was expected, but the header declares none")
        source = Source.of([buffer])
        self.take_sync_entry(source)
        block = self.take_block(source)
        _expect_end(source)
        return self.block_keys(block), self.block_values(block, max_size)

    def large(
        self, pieces: Iterable[Buffer], *, max_size: int | None = None
    ) -> tuple[bytes, Iterator[bytes]]:
        """The key of one record, or of a block of one, and its value in pieces of bounded size.

        The value is known to be sound only once its iterator has ended.
        """
        source = Source.of(pieces)
        size = None
        if self.header.compression == "BLOCK":
            self.take_sync_entry(source)
            if (count := source.vint()) != 1:
                raise CorruptError(f"a block of one record was expected, but it declares {count:,}")
            key_lengths, keys, value_lengths = (source.take(self._buffer_size(source)) for _ in range(3))
            [key] = self.block_keys(Block(1, key_lengths, keys, value_lengths, b"")).to_list()
            [size] = decode_lengths(self.inflate(value_lengths), 1)
            stored_size = self._buffer_size(source)
        else:
            total, key_size = RECORD_HEAD.unpack(source.take(RECORD_HEAD.size))
            self.check_record(total, key_size)
            key, stored_size = source.take(key_size), total - key_size
        return key, self._stream_value(source, stored_size, size, max_size)

    def _stream_value(
        self, source: Source, stored_size: int, size: int | None, max_size: int | None
    ) -> Iterator[bytes]:
        pieces = source.pieces(stored_size)
        if self.codec:
            pieces = self.codec.inflate(pieces, self._limit(stored_size, max_size))
        seen = 0
        try:
            for piece in pieces:
                seen += len(piece)
                yield piece
        except LimitError:
            raise self._too_inflated(stored_size, max_size) from None
        if size is not None and seen != size:
            raise CorruptError(f"the block lists {size:,} bytes but holds {seen:,}")
        _expect_end(source)

    def check_record(self, size: int, key_size: int) -> None:
        """Refuse the two lengths that start a record, unless they are possible and within the limit."""
        if not 0 <= key_size <= size:
            raise CorruptError(f"a record declares {size:,} bytes with a key of {key_size:,}")
        if size > self.limits.max_record_size:
            raise too_large(f"a record of {size:,} bytes", self.limits.max_record_size, "max_record_size")

    def take_sync_entry(self, source: Source) -> None:
        """Consume the sync entry that must come next."""
        if source.take(SYNC_ENTRY_SIZE) != self.header.sync_entry:
            raise CorruptError("the sync marker differs from the header's")

    def take_block(self, source: Source) -> Block:
        """Consume what follows a block's sync entry."""
        count = source.vint()
        if count < 0:
            raise CorruptError(f"a block declares {count:,} records")
        return Block(count, *(source.take(self._buffer_size(source)) for _ in range(4)))

    def block_keys(self, block: Block) -> Spans:
        """Decompress a block's keys."""
        return self._block_column(block, block.key_lengths, block.keys, None)

    def block_values(self, block: Block, max_size: int | None = None) -> Spans:
        """Decompress a block's values."""
        return self._block_column(block, block.value_lengths, block.values, max_size)

    def _block_column(self, block: Block, lengths: bytes, items: bytes, max_size: int | None) -> Spans:
        stored_size = sum(map(len, block[1:]))
        most = max(self.limits.free_inflation // _RECORD_COST, _RECORDS_A_BYTE * stored_size)
        if block.size > most:
            raise too_large(f"a block of {block.size:,} records", most, "free_inflation")
        listed = decode_lengths(self.inflate(lengths, _LONGEST_VINT * block.size), block.size)
        data = self.inflate(items, max_size)
        if (size := sum(listed)) != len(data):
            raise CorruptError(f"the block lists {size:,} bytes but holds {len(data):,}")
        return self.adjoining(data, listed)

    def inflate_some(self, stored: Spans, room: int) -> Spans:
        """Decompress values from the first, up to one that is damaged or does not fit in `room` bytes."""
        assert self.codec
        room = min(room, self.limits.inflation(0))
        if len(stored) > 1 and (run := self.codec.decompress_run(stored, room)):
            return self.adjoining(*run)
        decompress = self.codec.decompress
        values = []
        with suppress(CorruptError):
            for payload in stored.views():
                values.append(value := decompress(payload, room))
                room -= len(value)
        return Spans.separate(values)

    def within(self, size: int) -> Decoder:
        """A decoder like this one that also refuses to inflate anything past `size`."""
        cautious = copy(self)
        cautious.limits = self.limits._replace(max_record_size=min(size, self.limits.max_record_size))
        return cautious

    def inflate(self, payload: Buffer, max_size: int | None = None) -> bytes:
        """Decompress one stored value or buffer."""
        assert self.codec
        try:
            return self.codec.decompress(payload, self._limit(len(payload), max_size))
        except LimitError:
            raise self._too_inflated(len(payload), max_size) from None

    def _too_inflated(self, stored_size: int, max_size: int | None) -> LimitError:
        if max_size is not None:
            return LimitError(f"the data inflates past the {max_size:,} bytes that are declared for it")
        limit = self.limits.inflation(stored_size)
        settings = (
            ["max_record_size"] if limit == self.limits.max_record_size else ["free_inflation", "max_ratio"]
        )
        return too_large(f"what {stored_size:,} stored bytes inflate to", limit, *settings)

    def _limit(self, stored_size: int, max_size: int | None) -> int:
        return self.limits.inflation(stored_size) if max_size is None else max_size

    def _buffer_size(self, source: Source) -> int:
        size = source.vint()
        if size < 0:
            raise CorruptError(f"a block declares a buffer of {size:,} bytes")
        if size > self.limits.max_record_size:
            raise too_large(
                f"a block buffer of {size:,} bytes", self.limits.max_record_size, "max_record_size"
            )
        return size


def _expect_end(source: Source) -> None:
    if source.fill(1):
        raise CorruptError("bytes follow the end of the record")
