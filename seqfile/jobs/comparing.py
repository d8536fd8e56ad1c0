"""Reading files to the end, to tell by content whether they equal others."""

from array import array
from collections.abc import Generator

from seqfile.errors import Error, attempt
from seqfile.jobs.job import Job
from seqfile.jobs.runner import Context
from seqfile.model.content import Batch, Content, Source, Streamed, checksum, checksum_of_pieces
from seqfile.model.links import as_link
from seqfile.model.listing import UNKNOWN_CHECKSUM, Entry, Listing
from seqfile.runtime.content_map import map_content

Fingerprint = tuple[int, int] | Error  # Size and checksum.
_MOST_WORKERS = 4


def fingerprint_files(context: Context, source: Source, entries: Listing) -> Generator[list[Fingerprint]]:
    """The task that reads files to the end. Its lists, joined, match `entries` row for row."""
    workers = min(source.store.concurrency, _MOST_WORKERS) if source.store else 1
    return map_content(
        fingerprints_of, source, entries, context.processes, threads=workers, abort=context.abort
    )


def fingerprints_of(content: Content) -> list[Fingerprint]:
    if isinstance(content, Batch):
        return [(len(data), checksum(data)) for data in content.contents]
    if not isinstance(content, Streamed):
        return [content.error]
    return [attempt(lambda: (content.entry.size, checksum_of_pieces(content.pieces())))]


def fingerprints(job: Job, source: Source, entries: Listing) -> list[Fingerprint]:
    """Read each entry, in the order that suits its source, and answer in the order given."""
    if entries.has_links:
        files = iter(fingerprints(job, source, entries.split_links()[0]))
        return [attempt(_of_link, source, entry) if entry.link else next(files) for entry in entries]
    order = entries.stored_order()
    found: list[Fingerprint] = []
    for some in job.keep(job.runner_for(source.store).run(fingerprint_files, source, entries.take(order))):
        found += some
        job.tick()
    answers = found[:]
    for row, fingerprint in zip(order, found, strict=True):
        answers[row] = fingerprint
    return answers


def _of_link(source: Source, link: Entry) -> tuple[int, int]:
    return 0, as_link(link, source.read_link(link)).checksum


def with_checksums(
    job: Job, source: Source, entries: Listing, *, reread: bool = False
) -> tuple[Listing, dict[str, Error]]:
    """`entries` with the checksums that they lack, and the errors of those that could not be read."""
    rows = [row for row, known in enumerate(entries.checksums) if reread or known == UNKNOWN_CHECKSUM]
    checksums, errors = array("Q", entries.checksums), {}
    for row, found in zip(rows, fingerprints(job, source, entries.take(rows)), strict=True):
        if isinstance(found, Error):
            errors[entries.names[row]] = found
        else:
            checksums[row] = found[1]
    return entries.replace(checksums=checksums), errors
