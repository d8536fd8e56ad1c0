"""Reading one small member by name, with as little work around the read as can be."""

import io
import struct

from seqfile.archive.format.segments import PREFIX_SIZE
from seqfile.archive.snapshot import Snapshot
from seqfile.codec import Decoder, read_header
from seqfile.codec.compression.codec import Codec
from seqfile.errors import CorruptError, NotFoundError
from seqfile.model.content import WHOLE_LIMIT, checksum
from seqfile.model.listing import Entry
from seqfile.storage import join

_HEAD = struct.Struct(">4xi")  # A record's length, and its key's.


class MemberReader:
    """The short way to a sound record. Anything else is None, and PartSource then says what it is."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self._parts: dict[int, tuple[str, Codec | None] | None] = {}

    def __reduce__(self) -> tuple[type[MemberReader], tuple[Snapshot]]:
        return MemberReader, (self.snapshot,)

    def read(self, entry: Entry) -> bytes | None:
        size, length = entry.size, entry.length
        try:
            part = self._parts[entry.part] if entry.part in self._parts else self._learn(entry.part)
            if part is None or size > WHOLE_LIMIT or length > 2 * WHOLE_LIMIT:
                return None
            path, codec = part
            record = self.snapshot.store.read(path, entry.position, length)
            start = _HEAD.size + _HEAD.unpack_from(record)[0]
            content = (
                codec.decompress(record[start:], size + PREFIX_SIZE)[PREFIX_SIZE:]
                if codec
                else record[start + PREFIX_SIZE :]
            )
        except CorruptError, NotFoundError, struct.error, OverflowError:
            return None
        return content if len(content) == size and checksum(content) == entry.checksum else None

    def _learn(self, number: int) -> tuple[str, Codec | None] | None:
        part, found = self.snapshot.parts.get(number), None
        if (
            part
            and not part.content
            and (header := read_header(io.BytesIO(part.header))).compression != "BLOCK"
        ):
            found = join(self.snapshot.root, part.name), Decoder(header).codec
        self._parts[number] = found
        return found
