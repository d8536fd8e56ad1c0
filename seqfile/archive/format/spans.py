"""From a stretch of a part's bytes to the members in it."""

import io
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from seqfile.archive.format.segments import PREFIX_SIZE, length_prefix, record_keys
from seqfile.codec import Decoder, read_header
from seqfile.codec.spans import Spans
from seqfile.errors import CorruptError, Error, NotFoundError
from seqfile.model.content import Content, checksum, in_order
from seqfile.model.listing import Entry, Listing
from seqfile.model.names import printable


class Span(NamedTuple):
    """`data` is the part at the URL `where`, from the position `origin` on."""

    where: str
    header: bytes
    origin: int
    data: bytes
    checks_names: bool

    def members(self, entries: Listing) -> list[Content]:
        """Every member that it gives has passed its checksum."""
        try:
            decoder = Decoder(read_header(io.BytesIO(self.header)))
        except Error as error:
            cause = error
            return list(in_order(entries, [failure_of(self.where, entry, cause) for entry in entries]))
        decode = self._from_blocks if decoder.header.compression == "BLOCK" else self._from_records
        return list(in_order(entries, list(decode(entries, decoder))))

    def _from_records(self, entries: Listing, decoder: Decoder) -> Iterable[bytes | Error]:
        try:
            return self._decode_records(entries, decoder)
        except Error as error:
            if len(entries) == 1:
                return [damage(self.where, entries[0], error)]
        # One at a time, to find which are damaged.
        return chain.from_iterable(
            self._from_records(entries.slice(row, row + 1), decoder) for row in range(len(entries))
        )

    def _decode_records(self, entries: Listing, decoder: Decoder) -> list[bytes]:
        data, origin = self.data, self.origin
        starts, sizes = [position - origin for position in entries.positions], list(entries.sizes)
        self._require_held(starts[-1] + entries.lengths[-1])
        keys, values = decoder.records(data, starts, entries.lengths, sum(sizes) + PREFIX_SIZE * len(sizes))
        contents = _contents(values)
        if list(map(len, contents)) != sizes or list(map(checksum, contents)) != list(entries.checksums):
            raise CorruptError("its checksum does not match")
        prefixes = [
            buffer[start : start + PREFIX_SIZE] for buffer, start, end in values if end - start >= PREFIX_SIZE
        ]
        check_framing(entries.names if self.checks_names else None, sizes, keys.to_list(), prefixes)
        return contents

    def _from_blocks(self, entries: Listing, decoder: Decoder) -> Iterator[bytes | Error]:
        opened, contents = None, dict[int, bytes]()
        rows = zip(entries.positions, entries.lengths, entries.sizes, entries.checksums, strict=True)
        for row, (position, length, size, expected) in enumerate(rows):
            if position != opened:
                opened, problem = position, Error("its checksum does not match")
                try:
                    self._require_held(end := opened - self.origin + length)
                    _, values = decoder.block(self.data[opened - self.origin : end])
                    contents = {checksum(content): content for content in _contents(values)}
                except Error as error:
                    contents, problem = {}, error
            content = contents.get(expected)
            if content is not None and len(content) == size:
                yield content
            else:
                yield damage(self.where, entries[row], problem)

    def _require_held(self, end: int) -> None:
        if end > len(self.data):
            raise CorruptError("the part is cut short")


def check_framing(
    names: Sequence[str] | None, sizes: list[int], keys: list[bytes], prefixes: list[bytes]
) -> None:
    """Refuse records that say other than the index. Without `names`, any key will do."""
    if prefixes != list(map(length_prefix, sizes)):
        raise CorruptError("its record gives another size")
    if names is not None and keys != record_keys(names):
        raise CorruptError("its record has another name")


def failure_of(where: str, entry: Entry, error: Error) -> Error:
    """What `error` means for a member of the part at `where`."""
    return damage(where, entry, error) if isinstance(error, CorruptError | NotFoundError) else error


def damage(where: str, entry: Entry, error: Error) -> CorruptError:
    cause = "the part is missing" if isinstance(error, NotFoundError) else error
    message = f"{where}, byte {entry.position}: {printable(entry.name)} is damaged: {cause}"
    return CorruptError(message, path=where, offset=entry.position, members=[entry.name])


def _contents(values: Spans) -> list[bytes]:
    return [buffer[start + PREFIX_SIZE : end] for buffer, start, end in values]
