"""How file content travels from a source to a sink."""

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from xxhash import xxh3_64, xxh3_64_intdigest

from seqfile.errors import Error
from seqfile.model.listing import Entry, Listing

CHECKSUM_NAME = "xxh3_64"
checksum = xxh3_64_intdigest
Checksummer = xxh3_64

WHOLE_LIMIT = 4 << 20  # A larger file is never held in memory.
BATCH_BYTES = 2 << 20
BATCH_FILES = 512


class Batch(NamedTuple):
    """Small files, read whole."""

    entries: Listing
    contents: list[bytes]


class Streamed(NamedTuple):
    """A large file. Each call of `pieces` starts again, and gives exactly its size or raises."""

    entry: Entry
    pieces: Callable[[], Iterable[bytes]]


class Failure(NamedTuple):
    """A file that could not be moved."""

    name: str
    error: Error


class SkippedError(Error):
    """A file is left out by rule, which does not make the job fail."""


class ReplacedError(Error):
    """A writer replaced a member after some of it was read."""


Content = Batch | Streamed | Failure


class Deferred(NamedTuple):
    """Small files that `load` has yet to read or to decode. It pickles, so another process can do that."""

    entries: Listing
    load: Callable[[Listing], list[Content]]
    reads_disk: bool = False


class Source(ABC):
    """Somewhere that files can be read from."""

    store: Any = None  # The Store that holds the files. A stream has none.
    is_repeatable = True  # Whether comparing a file still leaves it to be read.

    @abstractmethod
    def read(self, entries: Listing) -> Generator[Content]:
        """Account for each entry once, in order. One that has changed comes with its new size and mtime."""

    def read_lazily(self, entries: Listing) -> Generator[Content | Deferred]:
        """Like `read`, but work that any process on this machine could do may be left undone."""
        return self.read(entries)

    def read_link(self, link: Entry) -> str:
        """A link's present target. In an archive, the entry is all there is."""
        return link.link

    def narrowed(self, entries: Listing) -> Source:
        """No more of this source than a task on another machine needs in order to read `entries`."""
        return self


def runs(weights: Sequence[int], limit: int, most: int | None = None) -> Iterator[tuple[int, int]]:
    """Cut rows into (start, stop) runs of at most `limit` in weight and `most` in number, or of one row."""
    window = most or 4096
    start = 0
    while start < len(weights):
        stop, room = start, limit
        while stop < len(weights):
            totals = list(accumulate(weights[stop : stop + window]))
            fitting = bisect_right(totals, room)
            stop += fitting
            if most or fitting < len(totals):
                break
            room -= totals[-1]
        stop = max(stop, start + 1)
        # Looking just far enough ahead keeps many short runs linear.
        window = most or min(2 * (stop - start), 4096)
        yield start, stop
        start = stop


def in_order(entries: Listing, outcomes: Sequence[bytes | Streamed | Error]) -> Iterator[Content]:
    """Group a run's outcomes, where bytes are an entry's content, into batches and exceptions to them."""
    if set(map(type, outcomes)) == {bytes}:
        yield Batch(entries, list(outcomes))  # type: ignore[arg-type]
        return
    start = 0
    for row, outcome in enumerate([*outcomes, None]):
        if not isinstance(outcome, bytes):
            if start < row:
                yield Batch(entries.slice(start, row), list(outcomes[start:row]))  # type: ignore[arg-type]
            if isinstance(outcome, Error):
                yield Failure(entries.names[row], outcome)
            elif outcome is not None:
                yield outcome
            start = row + 1


def pieces_of(content: Content) -> Iterable[bytes]:
    """The content of one file, or its error."""
    if isinstance(content, Failure):
        raise content.error
    return content.contents if isinstance(content, Batch) else content.pieces()


def entries_of(content: Batch | Streamed) -> Listing:
    return content.entries if isinstance(content, Batch) else Listing.of([content.entry])


def count_files(content: Content | Deferred) -> int:
    return len(content.entries) if isinstance(content, Batch | Deferred) else 1


def checksum_of_pieces(pieces: Iterable[bytes]) -> int:
    running = Checksummer()
    for piece in pieces:
        running.update(piece)
    return running.intdigest()
