"""Checking an archive: each member against its checksum, and every byte of each part against the part's."""

import threading
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from functools import partial
from typing import Any, cast

from seqfile.archive.format.manifest import Part
from seqfile.archive.inventory import take_inventory
from seqfile.archive.part_reader import PartSource
from seqfile.archive.snapshot import Snapshot
from seqfile.errors import CorruptError, Error, NotFoundError
from seqfile.jobs.comparing import fingerprints_of
from seqfile.jobs.job import Job
from seqfile.jobs.runner import Context, Written
from seqfile.model.content import Checksummer, Content, Failure, Streamed, checksum, entries_of
from seqfile.model.listing import Listing
from seqfile.model.selection import Selection
from seqfile.runtime.content_map import map_content
from seqfile.storage import Store, join


def verify_archive(job: Job, snapshot: Snapshot) -> None:
    """If a writer replaces parts meanwhile, go on with the parts that its commit has in their place."""
    job.runner.require_access(snapshot.store, snapshot.path)
    if not (job.runner.is_distributed or job.selection):  # Workers start while the index is read.
        job.processes.expect(len(snapshot), sum(part.length for part in snapshot.parts.values()))
    checked: set[int] = set()
    counted: list[Listing] = []
    failures: list[tuple[int, Failure]] = []
    while True:
        snapshot, (files, damage) = snapshot.steadily(partial(_select, job.selection))
        known = set(Listing.concat(counted).names)
        job.report.total_files, job.report.total_bytes = len(files), sum(files.sizes)
        files, links = files.split_links()  # The index's checksums cover all there is to a link.
        counted.append(links.without(known))
        job.moved(counted[-1], action="verified")
        for number, result in job.keep(job.runner.map(verify_part, _calls(job, snapshot, files, checked))):
            failures += [(number, failure) for failure in result.failures]
            counted.append(result.files.without(known))
            job.moved(counted[-1], action="verified")
        later = snapshot.later() if failures or damage else None
        if later is None or not (damage or any(number not in later.parts for number, _ in failures)):
            break
        checked.update(snapshot.parts)
        snapshot, failures = (
            later,
            [(number, failure) for number, failure in failures if number in later.parts],
        )
    job.fail_all([*(failure for _, failure in failures), damage])
    job.report.stored_bytes = sum(part.length for part in snapshot.parts.values())
    if snapshot.manifest:
        _report_stray_parts(job, snapshot)
    else:
        job.note(".", "has no checksums, so it was only checked to decode, and wrong bytes may go unnoticed")


def _select(selection: Selection, snapshot: Snapshot) -> tuple[Listing, Failure | None]:
    """The files to check, and damage to the index that reading its pages does not meet."""
    files, _ = snapshot.chosen(selection, snapshot.pages(), snapshot.folders())
    store, manifest = snapshot.store, snapshot.manifest
    if manifest is None:
        return files, None
    path = join(snapshot.root, manifest.index_path)
    length = manifest.index_start + sum(page.length for page in manifest.file_pages + manifest.folder_pages)
    with suppress(NotFoundError):
        if (
            store.status(path).size == length
            and checksum(store.read(path, 0, manifest.index_start)) == manifest.index_checksum
        ):
            return files, None
    return files, _damage(snapshot, manifest.index_path, "the index's header or length is wrong")


def _calls(job: Job, snapshot: Snapshot, files: Listing, checked: set[int]) -> Iterator[tuple[Any, ...]]:
    is_whole = bool(snapshot.manifest) and not job.selection
    source, start = snapshot.part_source(), 0
    for number, count in Counter(files.parts).items():
        entries, start = files.slice(start, start + count), start + count
        if number not in checked:
            yield source.narrowed(entries), entries, number, snapshot.parts.get(number) if is_whole else None
    for number in snapshot.parts.keys() - set(files.parts) - checked if is_whole else ():
        yield source.narrowed(Listing()), Listing(), number, snapshot.parts[number]


def _report_stray_parts(job: Job, snapshot: Snapshot) -> None:
    """Plain SequenceFile readers take every part in the folder, whatever the manifest says."""

    def look() -> tuple[set[str], set[str]]:
        found = take_inventory(snapshot.store, snapshot.root)
        replaced = found.sizes.keys() & (found.manifest.retired if found.manifest else ())
        unfinished = {*found.pending, *(replaced if found.runs else ())}
        return {*found.unlisted, *replaced} - unfinished, unfinished

    stray, unfinished = look()
    # A listing beside a writer is no snapshot, but a writer's passing states do not show twice.
    for name in sorted(stray and stray & look()[0]):
        job.fail(
            *_damage(
                snapshot, name, "the manifest does not list this part, and plain readers take its records"
            )
        )
    for name in sorted(unfinished):
        job.note(name, "belongs to a writer that is running, or was stopped and must be run again")


def _damage(snapshot: Snapshot, name: str, problem: str) -> Failure:
    where = snapshot.store.url(join(snapshot.root, name))
    return Failure(name, CorruptError(f"{where}: {problem}", path=where))


def verify_part(
    context: Context, source: PartSource, entries: Listing, number: int, part: Part | None
) -> Generator[tuple[int, Written]]:
    """The task that checks `entries`, and if `part` is given, also the bytes of it that no member covers."""
    tap = part and _Tap(source.store, join(source.root, part.name))
    reader = PartSource(
        cast(Store, tap) if tap else source.store, source.root, source.parts, indexed=source.indexed
    )
    is_sound = True
    with closing(map_content(_checked, reader, entries, context.processes, threads=1)) as results:
        for result in results:
            is_sound &= not result.failures
            yield number, result
    if part and tap and is_sound and (problem := tap.problem(part)):
        where = source.store.url(tap.path)
        yield (
            number,
            Written(Listing(), [Failure(part.name, CorruptError(f"{where}: {problem}", path=where))]),
        )


def _checked(content: Content) -> Written:
    if isinstance(content, Streamed) and isinstance(error := fingerprints_of(content)[0], Error):
        content = Failure(content.entry.name, error)
    return Written(Listing(), [content]) if isinstance(content, Failure) else Written.of(entries_of(content))


class _Tap:
    """Stands in for a store, and sums one file as it is read forwards, fetching whatever is passed over."""

    def __init__(self, store: Store, path: str) -> None:
        self._store = store
        self.path = path
        self.url, self.interrupt, self.can = store.url, store.interrupt, store.can
        self._sum = Checksummer()
        self._offset = 0
        self._summing = threading.Lock()  # A large member may be read beside the small ones that follow it.

    def read(self, path: str, offset: int = 0, length: int | None = None) -> bytes:
        return b"".join(self.stream(path, offset, length))

    def stream(self, path: str, offset: int = 0, length: int | None = None) -> Generator[bytes]:
        if path != self.path:
            yield from self._store.stream(path, offset, length)
            return
        position = min(offset, self._offset)
        for piece in self._store.stream(
            path, position, None if length is None else offset + length - position
        ):
            with self._summing:
                unsummed = memoryview(piece)[max(self._offset - position, 0) :]
                self._sum.update(unsummed)
                self._offset += len(unsummed)
            if wanted := piece[max(offset - position, 0) :]:
                yield wanted
            position += len(piece)

    def problem(self, part: Part) -> str | None:
        try:
            for _ in self.stream(self.path, self._offset):
                pass
        except NotFoundError:
            return "the part is missing"
        if self._offset != part.length:
            return f"the part has {self._offset} bytes, and should have {part.length}"
        if self._sum.intdigest() != part.checksum:
            return "the part is damaged outside its members' content, which may stop Hadoop from reading it"
        return None
