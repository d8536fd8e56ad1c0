"""The task that turns a source's content into files."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple

from seqfile.errors import ExistsError, attempt
from seqfile.jobs.runner import Context, Written
from seqfile.jobs.sinks.restoring import restore_extras
from seqfile.model.content import (
    Batch,
    Checksummer,
    Content,
    Deferred,
    Failure,
    Source,
    Streamed,
    checksum,
    checksum_of_pieces,
    entries_of,
)
from seqfile.model.extras import parse_extras
from seqfile.model.listing import UNKNOWN_TIME, Entry, Listing
from seqfile.model.names import parent
from seqfile.runtime.content_map import map_content
from seqfile.runtime.processes import MOST_PROCESSES, are_small
from seqfile.runtime.threads import cpu_count, parallel_map
from seqfile.storage import Attributes, Body, Store, join
from seqfile.storage.store import removed_on_failure

_HELD_BYTES = 96 << 20
_STREAM_WEIGHT = 16 << 20
_MOST_LOCAL_WRITERS = 4


class Destination(NamedTuple):
    """Where files go. Each is written beside its final name, under one that starts with `temporary`."""

    store: Store
    root: str
    temporary: str
    overwrite: bool = False
    wants_checksums: bool = False


def write_files(
    context: Context, source: Source, entries: Listing, destination: Destination
) -> Generator[Written]:
    """Write each entry under its target name, with the mode, owner and group that it carries."""
    store = destination.store
    workers = context.workers or _thread_count(store, entries)
    lightest = _HELD_BYTES // (2 * (workers if store.concurrency > 1 else max(workers, MOST_PROCESSES)))

    def weigh(content: Content | Deferred) -> int:
        held = sum(content.entries.sizes) if isinstance(content, Batch | Deferred) else _STREAM_WEIGHT
        return max(held, lightest)

    write = partial(_write, destination)
    options: dict[str, Any] = {
        "window": _HELD_BYTES,
        "weigh": weigh,
        "ordered": False,
        "abort": context.abort,
    }
    if store.concurrency == 1:  # The work is bound by the CPU, and not by waiting for replies.
        yield from map_content(write, source, entries, context.processes, threads=workers, **options)
        return
    with closing(source.read(entries)) as contents:
        yield from parallel_map(write, _one_by_one(contents), workers=workers, **options)


def write_link(destination: Destination, link: Entry) -> Written:
    store, path = destination.store, join(destination.root, link.target)
    mtime_ns = None if link.mtime_ns == UNKNOWN_TIME else link.mtime_ns
    attributes = Attributes(link.mode, mtime_ns, link.owner or None, link.group or None)

    def publish() -> None:
        staged = store.stage_link(f"{parent(path)}/{destination.temporary}", link.link, attributes)
        with removed_on_failure(store, staged):
            store.rename(staged, path, overwrite=destination.overwrite)

    error = attempt(publish)
    return Written.of(Listing.of([link]), [Failure(link.name, error)] if error else [])


def _thread_count(store: Store, entries: Listing) -> int:
    if store.concurrency > 1:
        return store.concurrency
    # More than two threads on small files spend longer passing the GIL around than they gain.
    return min(cpu_count(), 2 if are_small(entries.sizes) else _MOST_LOCAL_WRITERS)


def _one_by_one(contents: Iterable[Content]) -> Iterator[Content]:
    for content in contents:
        if isinstance(content, Batch):
            for row, data in enumerate(content.contents):
                yield Batch(content.entries.slice(row, row + 1), [data])
        else:
            yield content


def _write(destination: Destination, content: Content) -> Written:
    if isinstance(content, Failure):
        return Written(Listing(), [content])
    entries = entries_of(content)
    running = Checksummer()
    bodies: Sequence[Body] = (
        content.contents if isinstance(content, Batch) else [partial(_summed, content, running)]
    )
    root = destination.root.rstrip("/")
    failures = []
    columns = (
        entries.names,
        entries.targets,
        entries.sizes,
        entries.mtimes,
        entries.modes,
        entries.owners,
        entries.groups,
        entries.extras,
    )
    for name, target, size, mtime_ns, mode, owner, group, extras, body in zip(*columns, bodies, strict=True):
        attributes = Attributes(
            mode, None if mtime_ns == UNKNOWN_TIME else mtime_ns, owner or None, group or None
        )
        if error := attempt(_publish, destination, f"{root}/{target}", body, size, attributes, extras):
            failures.append(Failure(name, error))
    if destination.wants_checksums:
        entries = entries.replace(
            checksums=map(checksum, content.contents) if isinstance(content, Batch) else [running.intdigest()]
        )
    return Written.of(entries, failures)


def _summed(file: Streamed, running: Checksummer) -> Iterator[bytes]:
    running.reset()
    for piece in file.pieces():
        running.update(piece)
        yield piece


def _publish(
    destination: Destination, path: str, body: Body, size: int, attributes: Attributes, extras: str
) -> None:
    store, _, temporary, overwrite, _ = destination
    prefix = path[: path.rindex("/") + 1] + temporary
    try:
        if not extras:
            store.publish(path, body, attributes, prefix=prefix, size=size, overwrite=overwrite)
            return
        # Setting extended attributes takes write permission.
        writable = attributes._replace(mode=attributes.mode | 0o200)
        staged = store.stage(prefix, body, writable, size=size, durable=overwrite)
        with removed_on_failure(store, staged):
            kept = parse_extras(extras)
            if not restore_extras(store, staged, kept, kept.mode) and writable != attributes:
                store.set_mode(staged, store.status(staged).mode & ~0o200)
            store.rename(staged, path, overwrite=overwrite)
    except ExistsError:
        # Another attempt at the same task may have got there first.
        if not _holds(store, path, size, body):
            raise ExistsError(f"{store.url(path)} has just appeared with other content") from None


def _holds(store: Store, path: str, size: int, body: Body) -> bool:
    status = store.status(path)
    if status.kind != "file" or status.size != size:
        return False
    return checksum_of_pieces(store.stream(path)) == checksum_of_pieces(
        [body] if isinstance(body, bytes) else body()
    )
