"""Getting a transaction's new parts written, by this process or by Spark's executors."""

import sys
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Generator
from itertools import accumulate, pairwise

from seqfile.archive.format.segments import PartFormat
from seqfile.archive.part_reader import PartSource
from seqfile.archive.part_writer import PartWriter, StagedPart
from seqfile.archive.recoding import Layout, Recoding, header_of, layout_of
from seqfile.archive.snapshot import MemberSource
from seqfile.archive.transaction import Transaction
from seqfile.errors import CorruptError
from seqfile.jobs.job import Job
from seqfile.jobs.runner import Runner
from seqfile.jobs.sinks.part_copier import by_part
from seqfile.jobs.sinks.part_task import PartOrder, copy_part, read_back_part, write_parts
from seqfile.model.content import Failure, Source, runs
from seqfile.model.listing import Listing

_RECORD_OVERHEAD = 64  # Bytes that framing and a codec's header may add to a file.
_READ_IN_VAIN = 4 << 20


class PartStager:
    def __init__(self, job: Job, transaction: Transaction) -> None:
        self._job = job
        self._transaction = transaction

    @property
    def order(self) -> PartOrder:
        transaction = self._transaction
        return PartOrder(
            transaction.store,
            transaction.claim.prefix,
            transaction.format,
            transaction.file_mode,
            transaction.replication,
        )

    def _runner(self, source: Source) -> Runner:
        store = self._transaction.store
        runner = self._job.runner_for(source.store, store)
        if runner.is_distributed:
            runner.require_access(store, self._transaction.root)
        return runner

    def encode(
        self, source: Source, files: Listing, order: PartOrder, part_count: int | None = None
    ) -> Generator[StagedPart | Failure]:
        """Compress `files` into parts, or into `part_count` of them."""
        if not files:
            return
        job, runner, shares = self._job, self._runner(source), [files]
        if runner.is_distributed or part_count:
            shares = _shares(files, order.format.part_size, part_count)
        if part_count:
            order = order._replace(format=order.format._replace(part_size=sys.maxsize))
        if runner.is_distributed:
            yield from runner.map(write_parts, ((source.narrowed(share), share, order) for share in shares))
            return
        writer = PartWriter(
            *order,
            workers=job.threads.context.workers,
            processes=job.processes,
            abort=job.abort,
            on_sent=lambda files, size: job.tick(files=files, bytes=size),
        )
        for share in shares:
            yield from writer.write(source, share)

    def carry(
        self, source: MemberSource | PartSource, files: Listing, order: PartOrder, recoding: Recoding
    ) -> Generator[StagedPart | Failure]:
        """Stage members of an archive of ours, given in stored order, as raw records where that can be."""
        parts = source.parts if isinstance(source, MemberSource) else source
        formats: dict[Layout | None, PartFormat] = {None: order.format}
        raw: dict[Layout | None, list[Listing]] = defaultdict(list)
        recoded: dict[Layout | None, list[Listing]] = defaultdict(list)
        for entries in by_part(files):
            part, layout, is_raw = parts.parts.get(entries.parts[0]), None, False
            if part and not part.content:
                header = header_of(part)
                wanted = recoding.new_format(header)
                formats.setdefault(layout := layout_of(wanted.header), wanted)
                # A raw copy reads the whole part, which a few members of another archive are not worth.
                is_worth_it = parts is source or part.length <= 4 * _stored_bytes(entries) + _READ_IN_VAIN
                is_raw = (
                    recoding.keeps_records(header)
                    and not (recoding.splits(part.length) and len(entries) > 1)
                    and is_worth_it
                    and parts.checks_names  # Else a link's copy would get its target's key.
                    and (header.compression != "BLOCK" or entries.targets == entries.names)
                )
            (raw if is_raw else recoded)[layout].append(entries)
        calls = []
        for layout, lists in raw.items():
            room = formats[layout].part_size
            for start, stop in runs([parts.parts[entries.parts[0]].length for entries in lists], room):
                share, own = Listing.concat(lists[start:stop]), order._replace(format=formats[layout])
                calls.append((source.narrowed(share), parts.narrowed(share), share, own))
        if calls:
            yield from self._runner(source).map(copy_part, calls)
        for layout, lists in recoded.items():
            yield from self.encode(source, Listing.concat(lists), order._replace(format=formats[layout]))

    def rewrite(
        self, stale: Collection[int], optional: Collection[int], recoding: Recoding
    ) -> tuple[list[StagedPart], list[Failure], list[Failure]]:
        """Move the members of these parts into new ones, for `Transaction.commit`.

        Returns the new parts, the damaged members that keep a `stale` part alive, and the unreadable ones
        for whose sake an `optional` part was left as it is.
        """
        transaction, optional, spared = self._transaction, set(optional) - set(stale), list[Failure]()
        while True:
            numbers, members = {*stale, *optional}, transaction.members
            if not numbers:
                return [], [], spared
            moving = members.where(map(numbers.__contains__, members.parts)).in_stored_order()
            staged, failures = self._move(moving, transaction.mode_after(numbers), recoding)
            homes = dict(zip(moving.names, moving.parts, strict=True)) if failures else {}
            unmovable = [failure for failure in failures if homes[failure.name] in optional]
            if not unmovable:
                break
            # Else plain readers would meet the part's sound members twice for good.
            spared += unmovable
            optional -= {homes[failure.name] for failure in unmovable}
            for part in staged:
                transaction.store.remove(part.path)
        for _, error in failures:
            if not isinstance(error, CorruptError):
                raise error
        # All at the end, since plain readers see both copies from here until the commit.
        for part in staged:
            transaction.add(part)
        return staged, failures, spared

    def _move(self, files: Listing, mode: int, recoding: Recoding) -> tuple[list[StagedPart], list[Failure]]:
        job, source, order = self._job, self._transaction.source, self.order._replace(mode=mode)
        results = []
        for result in job.keep(self.carry(source, files, order, recoding)):
            results.append(result)
            job.tick()
        staged = [result for result in results if isinstance(result, StagedPart)]
        calls = [(order.store, part.path, part.checksum) for part in staged]
        calls += [(order.store, part.content, part.entries.checksums[0]) for part in staged if part.content]
        for _ in job.keep(self._runner(source).map(read_back_part, calls)) if calls else ():
            job.tick()
        return staged, [result for result in results if isinstance(result, Failure)]


def _stored_bytes(entries: Listing) -> int:
    """Members of one block share its position and its length."""
    return sum(dict(zip(entries.positions, entries.lengths, strict=True)).values())


def _shares(files: Listing, part_size: int, count: int | None) -> list[Listing]:
    """The files divided among `count` parts, or else among parts that they fill before compression."""
    weights = [
        size + len(name) + _RECORD_OVERHEAD for size, name in zip(files.sizes, files.targets, strict=True)
    ]
    if not count:
        return [files.slice(start, stop) for start, stop in runs(weights, part_size)]
    count, totals, cuts = min(count, len(files)), list(accumulate(weights)), [0]
    for number in range(1, count):
        even = bisect_left(totals, totals[-1] * number // count) + 1
        cuts.append(min(max(even, cuts[-1] + 1), len(files) - count + number))
    return [files.slice(start, stop) for start, stop in pairwise([*cuts, len(files)])]
