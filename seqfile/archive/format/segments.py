"""From batches of small files to the bytes that a part holds for them."""

import struct
from array import array
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import repeat
from operator import add, sub
from typing import NamedTuple

from seqfile.archive.format import layout
from seqfile.codec import SYNC_INTERVAL, Encoder, Header, encode_vint, new_header
from seqfile.model.content import Batch, Content, Failure, Streamed, checksum, runs
from seqfile.model.listing import Listing
from seqfile.model.options import Size, parse_size, require_switches

_BLOCK_BYTES = 1_000_000
PREFIX_SIZE = 4  # BytesWritable's own length.
length_prefix = struct.Struct(">i").pack
_length_vint = lru_cache(1024)(encode_vint)


def record_keys(names: Iterable[str]) -> list[bytes]:
    """The names as serialised Text."""
    encoded = [name.encode("utf-8", "surrogateescape") for name in names]
    return list(map(add, map(_length_vint, map(len, encoded)), encoded))


class PartFormat(NamedTuple):
    """How new parts are written."""

    header: Header
    level: int | None
    part_size: int

    @classmethod
    def of(cls, compression: str, level: int | None, block: bool, part_size: Size) -> PartFormat:
        """Check a user's options. The parts of one run share a random sync marker."""
        require_switches(block=block)
        metadata = {layout.VERSION_KEY: str(layout.FORMAT_VERSION)}
        header = new_header("Text", "BytesWritable", compression=compression, block=block, metadata=metadata)
        Encoder(header, level)
        return cls(header, level, parse_size(part_size, "part_size", least=1))


class Segment(NamedTuple):
    """Records, or one block, after a sync entry. Positions count from the start of `data`."""

    entries: Listing
    data: bytes


class SegmentEncoder:
    """Threads may share it, and it pickles."""

    def __init__(self, part_format: PartFormat) -> None:
        self._format = part_format
        self.encoder = Encoder(part_format.header, part_format.level)
        # Segments are what a part is cut between, so a small part needs small ones.
        self._limit = part_format.part_size // 8

    def __reduce__(self) -> tuple[type[SegmentEncoder], tuple[PartFormat]]:
        return SegmentEncoder, (self._format,)

    def __call__(self, content: Content) -> Sequence[Segment | Streamed | Failure]:
        """The segments of a batch. Other content stays as it is."""
        return self.segments(content) if isinstance(content, Batch) else [content]

    def segments(self, batch: Batch) -> list[Segment]:
        entries, contents = batch
        entries = entries.replace(checksums=map(checksum, contents))
        values = list(map(add, map(length_prefix, map(len, contents)), contents))
        encode = self._blocks if self._format.header.compression == "BLOCK" else self._records
        return list(encode(entries, record_keys(entries.targets), values))

    def _blocks(self, entries: Listing, keys: list[bytes], values: list[bytes]) -> Iterator[Segment]:
        for start, stop in runs(list(map(len, values)), min(self._limit, _BLOCK_BYTES)):
            block, count = self.encoder.block(keys[start:stop], values[start:stop]), stop - start
            placed = entries.slice(start, stop).replace(positions=[0] * count, lengths=[len(block)] * count)
            yield Segment(placed, block)

    def _records(self, entries: Listing, keys: list[bytes], values: list[bytes]) -> Iterator[Segment]:
        sync, records = self._format.header.sync_entry, self.encoder.records(keys, values)
        lengths = array("q", map(sub, records.bounds[1:], records.bounds))
        for start, stop in runs(lengths, self._limit):
            pieces, positions, shift = [], array("Q"), -records.bounds[start]
            for first, last in runs(lengths[start:stop], SYNC_INTERVAL):
                shift += len(sync)
                pieces += [sync, *records.between(start + first, start + last)]
                positions.extend(map(add, records.bounds[start + first : start + last], repeat(shift)))
            placed = entries.slice(start, stop).replace(positions=positions, lengths=lengths[start:stop])
            yield Segment(placed, b"".join(pieces))
