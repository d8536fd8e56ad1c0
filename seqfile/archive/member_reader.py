"""Reading one small member by name, with as little work around the read as can be."""

import io
import os
import struct
import time

from seqfile.archive.format import layout
from seqfile.archive.format.read_lease import LEASE_SECONDS
from seqfile.archive.format.segments import PREFIX_SIZE
from seqfile.archive.snapshot import Snapshot
from seqfile.codec import Decoder, read_header
from seqfile.codec.compression.codec import Codec
from seqfile.errors import CorruptError, NotFoundError
from seqfile.model.content import WHOLE_LIMIT, checksum
from seqfile.model.listing import Entry
from seqfile.storage import Status, join
from seqfile.storage.store import same_file

_HEAD = struct.Struct(">4xi")  # A record's length, and its key's.


class MemberReader:
    """The short way to a sound record. Anything else is None, and PartSource then says what it is."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self._parts: dict[int, tuple[str, Codec | None] | None] = {}
        self._may_keep_open = snapshot.store.can.keep_open and snapshot.manifest is not None
        self._holder = int.from_bytes(os.urandom(8))
        self._manifest: Status | None = None
        self._lease_ends = 0.0
        self._is_first_read = True

    def __reduce__(self) -> tuple[type[MemberReader], tuple[Snapshot]]:
        return MemberReader, (self.snapshot,)

    def read(self, entry: Entry) -> bytes | None:
        size, length = entry.size, entry.length
        try:
            part = self._parts[entry.part] if entry.part in self._parts else self._learn(entry.part)
            if part is None or size > WHOLE_LIMIT or length > 2 * WHOLE_LIMIT:
                return None
            path, codec = part
            store = self.snapshot.store
            if self._may_keep_open and self._is_latest():
                record = store.read_kept(path, entry.position, length, self._holder)
            else:
                record = store.read(path, entry.position, length)
            start = _HEAD.size + _HEAD.unpack_from(record)[0]
            content = (
                codec.decompress(record[start:], size + PREFIX_SIZE)[PREFIX_SIZE:]
                if codec
                else record[start + PREFIX_SIZE :]
            )
        except CorruptError, NotFoundError, struct.error, OverflowError:
            return None
        return content if len(content) == size and checksum(content) == entry.checksum else None

    def _is_latest(self) -> bool:
        """Whether the snapshot was the latest commit within the time of a lease."""
        if (now := time.monotonic()) < self._lease_ends:
            return True
        if self._is_first_read:  # One read alone gains nothing.
            self._is_first_read = False
            return False
        snapshot = self.snapshot
        found = snapshot.store.find(join(snapshot.root, layout.MANIFEST))
        if not found or not (
            same_file(self._manifest, found) if self._manifest else snapshot.later() is None
        ):
            self._may_keep_open = False
            return False
        self._manifest, self._lease_ends = found, now + LEASE_SECONDS
        return True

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
