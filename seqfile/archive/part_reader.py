"""Members out of parts, by the byte ranges that an index gives."""

import io
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import partial
from itertools import chain
from operator import add

from seqfile.archive.format.manifest import Part
from seqfile.archive.format.segments import PREFIX_SIZE
from seqfile.archive.format.spans import Span, check_framing, damage, failure_of
from seqfile.codec import Decoder, Header, read_header
from seqfile.errors import FATAL, CorruptError, Error, NotFoundError
from seqfile.model.content import (
    WHOLE_LIMIT,
    Checksummer,
    Content,
    Deferred,
    Failure,
    Source,
    Streamed,
    in_order,
)
from seqfile.model.listing import UNKNOWN_CHECKSUM, Entry, Listing
from seqfile.runtime.threads import parallel_map
from seqfile.storage import Store, join

_SPAN_BYTES = 4 << 20
_SPAN_FILES = 2048
_GAP_BYTES = 64 << 10  # Reading through a smaller gap is cheaper than asking again.


class PartSource(Source):
    """The Source over an archive's parts. Every member that it gives has passed its checksum.

    `indexed` is false for parts that another tool wrote. Their keys need not equal the entries' names, nor
    need ours without `checks_names`.
    """

    def __init__(
        self,
        store: Store,
        root: str,
        parts: Mapping[int, Part],
        *,
        indexed: bool = True,
        checks_names: bool = True,
        workers: int = 1,
    ) -> None:
        self.store: Store = store
        self.root = root
        self.parts = parts
        self.indexed = indexed
        self.checks_names = indexed and checks_names
        self.workers = workers
        self._headers: dict[int, Header] = {}

    def narrowed(self, entries: Listing) -> PartSource:
        parts = {number: self.parts[number] for number in set(entries.parts) if number in self.parts}
        return PartSource(
            self.store, self.root, parts, indexed=self.indexed, checks_names=self.checks_names, workers=2
        )

    def read(self, entries: Listing) -> Generator[Content]:
        with closing(self._map_spans(self._read_span, entries)) as contents:
            yield from chain.from_iterable(contents)

    def read_lazily(self, entries: Listing) -> Generator[Content | Deferred]:
        with closing(self._map_spans(self._fetch_span, entries)) as spans:
            for span in spans:
                yield from [span] if isinstance(span, Deferred) else span

    def _map_spans[R](self, function: Callable[[Listing], R], entries: Listing) -> Generator[R]:
        spans = (entries.slice(start, stop) for start, stop in self._spans(entries))
        workers = self.workers if len(entries) > 1 else 1
        return parallel_map(function, spans, workers=workers, abort=self.store.interrupt)

    def has_part_of(self, entry: Entry) -> bool:
        return self.store.find(self._path(self._part(entry))) is not None

    def _spans(self, entries: Listing) -> Iterator[tuple[int, int]]:
        """Runs of rows that one request can serve. A member too large for memory stands alone."""
        start = begin = end = held = last_part = last_position = 0
        columns = zip(entries.parts, entries.positions, entries.lengths, entries.sizes, strict=True)
        for row, (part, position, length, size) in enumerate(columns):
            held += size
            same_block = (
                position == last_position
                and position + length == end
                and held <= 4 * _SPAN_BYTES
                and size <= WHOLE_LIMIT
            )
            follows = (
                0 <= position - end <= _GAP_BYTES
                and position + length - begin <= _SPAN_BYTES
                and held <= _SPAN_BYTES
                and row - start < _SPAN_FILES
            )
            if not row or part != last_part or not (same_block or follows):
                if row:
                    yield start, row
                start, begin, held = row, position, size
            end, last_part, last_position = position + length, part, position
        if entries:
            yield start, len(entries)

    def _read_span(self, entries: Listing) -> list[Content]:
        fetched = self._fetch_span(entries)
        return fetched.load(entries) if isinstance(fetched, Deferred) else fetched

    def _fetch_span(self, entries: Listing) -> Deferred | list[Content]:
        first, last = entries[0], entries[-1]
        try:
            part = self._part(first)
            if len(entries) == 1 and self._streams(first, part):
                return [Streamed(first, partial(self._pieces, first))]
            if not part.header:
                return list(in_order(entries, self._plain_ranges(entries, part)))
            length = last.position + last.length - first.position
            data = self.store.read(self._path(part), first.position, length)
        except FATAL:
            raise
        except Error as error:
            return [Failure(entry.name, failure_of(self._url(first), entry, error)) for entry in entries]
        span = Span(self._url(first), part.header, first.position, data, self.checks_names)
        return Deferred(entries, span.members)

    def _plain_ranges(self, entries: Listing, part: Part) -> list[bytes | Error]:
        origin = entries.positions[0]
        ends = list(map(add, entries.positions, entries.sizes))
        data = self.store.read(self._path(part), origin, max(ends) - origin) if max(ends) > origin else b""
        return [
            data[start - origin : end - origin]
            if end - origin <= len(data)
            else damage(self._url(entries[row]), entries[row], Error("the part is cut short"))
            for row, (start, end) in enumerate(zip(entries.positions, ends, strict=True))
        ]

    def _streams(self, entry: Entry, part: Part) -> bool:
        if part.content or not part.header:
            return bool(part.content) or entry.size > WHOLE_LIMIT
        # Another tool may have put a large value into a block with others.
        alone = self.indexed or self._header(part).compression != "BLOCK"
        return alone and (entry.size > WHOLE_LIMIT or entry.length > 4 * WHOLE_LIMIT)

    def _pieces(self, entry: Entry) -> Iterator[bytes]:
        """A member's content, with the last piece held back until the whole has passed its checksum."""
        part, running, size, held = self._part(entry), Checksummer(), 0, b""
        with self._blaming(entry):
            if part.content:
                pieces: Iterable[bytes] = self.store.stream(self._path(part))
            elif not part.header:
                pieces = self.store.stream(self._path(part), entry.position, entry.size)
            else:
                pieces = self._record_pieces(entry, part)
            for piece in pieces:
                size += len(piece)
                if size > entry.size:
                    break
                running.update(piece)
                if held:
                    yield held
                held = piece
            if size != entry.size:
                raise CorruptError(f"it is not {entry.size} bytes long")
            if running.intdigest() != entry.checksum and (self.indexed or entry.checksum != UNKNOWN_CHECKSUM):
                raise CorruptError("its checksum does not match")
        yield held

    def _record_pieces(self, entry: Entry, part: Part) -> Iterator[bytes]:
        if entry.size >= 2**31:
            raise CorruptError("no record can hold its size")
        stored = self.store.stream(self._path(part), entry.position, entry.length)
        key, value = Decoder(self._header(part)).large(stored, max_size=entry.size + PREFIX_SIZE)
        start = b""
        for piece in value:
            start += piece
            if len(start) >= PREFIX_SIZE:
                break
        check_framing([entry.name] if self.checks_names else None, [entry.size], [key], [start[:PREFIX_SIZE]])
        yield start[PREFIX_SIZE:]
        yield from value

    def _part(self, entry: Entry) -> Part:
        part = self.parts.get(entry.part)
        if part is None or not (part.content or entry.position + entry.length <= part.length):
            raise CorruptError("the index places it outside the archive's parts")
        return part

    def _header(self, part: Part) -> Header:
        if part.number not in self._headers:
            self._headers[part.number] = read_header(io.BytesIO(part.header))
        return self._headers[part.number]

    def _path(self, part: Part) -> str:
        return join(self.root, part.content or part.name)

    @contextmanager
    def _blaming(self, entry: Entry) -> Iterator[None]:
        try:
            yield
        except (CorruptError, NotFoundError) as error:
            raise damage(self._url(entry), entry, error) from None

    def _url(self, entry: Entry) -> str:
        part = self.parts.get(entry.part)
        return self.store.url(self._path(part) if part else self.root)
