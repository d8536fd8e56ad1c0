"""The frame of every job: its options, its stores and its tally."""

import copy
import logging
import posixpath
import re
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from functools import partial
from typing import Any, Self, cast

from seqfile.errors import (
    CancelledError,
    CorruptError,
    DamagedMembersError,
    Error,
    IncompleteError,
    UsageError,
)
from seqfile.jobs.audit import Listener, Log, open_listeners
from seqfile.jobs.bandwidth import Meter, paced
from seqfile.jobs.place import Place
from seqfile.jobs.progress import Bars, someone_is_watching
from seqfile.jobs.runner import Runner
from seqfile.model.content import Failure, SkippedError
from seqfile.model.listing import Entry, Listing
from seqfile.model.names import bad_names, printable, summarise
from seqfile.model.options import Age, Size, parse_size, require_count, require_switches
from seqfile.model.report import Event, Problem, Report
from seqfile.model.selection import Patterns, Selection
from seqfile.runtime.processes import Processes
from seqfile.runtime.scope import Resource, Scope
from seqfile.storage import Location, StorageOptions, Store, locate

Progress = Callable[[Report], object] | bool | None
CONTAINER_NAME = re.compile(r"-|.*\.(tar(\.\w+)?|tgz|tbz2?|txz|tzst|zip)", re.IGNORECASE | re.DOTALL)
_WORKER_MODULES = (
    "seqfile.runtime.content_map",
    "seqfile.archive.format.spans",
    "seqfile.jobs.sources.folder_lister",
)
logger = logging.getLogger(__name__)


class Job(Scope):
    """One call of pack, unpack, upload or the like. Only the caller's thread reports to it."""

    def __init__(
        self,
        name: str,
        *,
        include: Patterns = None,
        exclude: Patterns = None,
        names: Patterns = None,
        older_than: Age | None = None,
        delete: bool = False,
        overwrite: bool = False,
        on_error: str = "raise",
        dry_run: bool = False,
        workers: int | None = None,
        bandwidth: Size | None = None,
        progress: Progress = None,
        log: Log = None,
        cancel: threading.Event | None = None,
        storage_options: StorageOptions | None = None,
        source_options: StorageOptions | None = None,
    ) -> None:
        super().__init__(cancel)
        require_switches(delete=delete, overwrite=overwrite, dry_run=dry_run)
        require_count(workers=workers)
        if str(on_error).lower() not in ("raise", "skip"):
            raise UsageError(f'on_error must be "raise" or "skip", not {on_error!r}')
        if not (progress is None or isinstance(progress, bool) or callable(progress)):
            raise UsageError(f"progress must be a function, True, False or None, not {progress!r}")
        self.selection = Selection(include, exclude, names, older_than)
        self.delete, self.overwrite, self.dry_run = bool(delete), bool(overwrite), bool(dry_run)
        self.skips_errors = on_error.lower() == "skip"
        self.report = Report(job=name, dry_run=self.dry_run)
        self._bandwidth = (
            None
            if bandwidth is None
            else parse_size(
                bandwidth.removesuffix("/s") if isinstance(bandwidth, str) else bandwidth,
                "bandwidth",
                least=1,
            )
        )
        self._meters: dict[bool, Meter] = {}
        # A cap is kept by one meter, which other processes could not share.
        self.processes = self.own(Processes(1 if self._bandwidth else workers, _WORKER_MODULES))
        self.threads = self.runner = Runner(self.abort, workers, self.processes)
        self._storage_options, self._source_options = storage_options, source_options
        self._progress = progress
        self._log = log
        self._listeners: list[Listener] = []
        self._replacing: set[str] = set()
        self._damage: list[CorruptError] = []
        self._started = time.monotonic()
        self._next_snapshot = 0.0

    def __enter__(self) -> Self:
        with ExitStack() as opening:
            self._listeners = open_listeners(self._log, opening)
            self.cleanups.push(opening.pop_all())
        if self._progress is True or (self._progress is None and someone_is_watching()):
            self._progress = bars = Bars()
            self.cleanups.callback(bars.close)
        return super().__enter__()

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        try:
            super().__exit__(kind, error, trace)
        except IncompleteError as explanation:
            explanation.report = self._final_report()
            raise
        if isinstance(error, CancelledError):
            message = f"{self.report.job} was cancelled; the same call finishes it"
            raise CancelledError(message, report=self._final_report()) from None
        if isinstance(error, IncompleteError) and error.report is None:
            error.report = self._final_report()

    def locate(self, location: Location) -> Place:
        return self._locate(location, self._storage_options)

    def _locate(self, location: Location, options: StorageOptions | None) -> Place:
        store, path = locate(location, options)
        return Place(self.own(store), path)

    def own[R: Resource](self, resource: R) -> R:
        """A store comes back under the job's cap. This machine's disks share one, and all others another."""
        if self._bandwidth and isinstance(resource, Store):
            # `upload` is the one job in which this process and the executors move data at the same time.
            sides = 2 if self.report.job == "upload" and self.runner.is_distributed else 1
            meter = self._meters.setdefault(
                resource.can.share, Meter(self._bandwidth / sides, self.runner.slots)
            )
            return super().own(cast(R, paced(resource, meter)))
        return super().own(resource)

    def locate_destination(self, location: Location) -> Place:
        """A folder to write into. A name that promises a tar or zip file, or standard output, is refused."""
        place = self.locate(location)
        if CONTAINER_NAME.fullmatch(str(location)) and not (
            (found := place.store.find(place.path)) and found.kind == "folder"
        ):
            raise UsageError(
                f"{self.report.job} writes a folder, and {printable(posixpath.basename(place.path))} does "
                "not look like one. Use copy for a tar or zip file or standard output, or end the name with /"
            )
        return place

    def locate_source(self, source: Location, destination: Place | None) -> Place:
        """Without options of its own, a source shares the destination's unless it is on another host."""
        if self._source_options is not None:
            return self._locate(source, self._source_options)
        place = self.locate(source)
        if destination is None or len({_host(place.store), _host(destination.store)} - {None}) < 2:
            return place
        # Credentials for one cluster are never offered to another. These say themselves what they are for.
        options = self._storage_options or {}
        return self._locate(source, {key: options.get(key) for key in ("fsspec", "s3", "gs", "azure")})

    def runner_for(self, *stores: Store | None) -> Runner:
        """Executors work where every store is on a cluster, and this process does the rest."""
        return self.runner if all(store and store.can.share for store in stores) else self.threads

    def expect(self, new: Listing, replacing: Listing = Listing()) -> None:  # noqa: B008 (it is immutable)
        """Count files that are about to move. In a dry run that is all that happens to them."""
        self._replacing = set(replacing.names if self._listeners else ())
        for files in (new, replacing):
            self.report.total_files += len(files)
            self.report.total_bytes += sum(files.sizes)
            if self.dry_run:
                self.moved(files)
        self.tick()

    def moved(self, files: Listing, stored: int = 0, action: str = "stored") -> None:
        self.report.files += len(files)
        self.report.bytes += sum(files.sizes)
        self.report.stored_bytes += stored
        for file in files if self._listeners else ():
            self.record("replaced" if file.name in self._replacing else action, file)
        self.tick()

    def left(self, files: Listing) -> None:
        self.report.unchanged += len(files)
        for file in files if self._listeners else ():
            self.record("unchanged", file)

    @property
    def is_logged(self) -> bool:
        return bool(self._listeners)

    def record(self, action: str, file: Entry | str) -> None:
        """Tell `log=` of one file."""
        for listener in self._listeners:
            listener(
                Event(file, action)
                if isinstance(file, str)
                else Event(file.name, action, file.size, file.checksum or None)
            )

    def skip(self, name: str, reason: str) -> None:
        self.report.skipped.append(Problem(name, reason))
        self.record("skipped", name)

    def note(self, name: str, remark: str) -> None:
        self.report.notes.append(Problem(name, remark))

    def fail(self, name: str, error: Error) -> None:
        if isinstance(error, SkippedError):
            self.skip(name, str(error))
            return
        self.report.failed.append(Problem(name, str(error)))
        self.record("failed", name)
        if isinstance(error, CorruptError):
            self._damage.append(CorruptError("", path=error.path, offset=error.offset, members=error.members))

    def fail_all(self, failures: Iterable[Failure | None]) -> None:
        for failure in filter(None, failures):
            self.fail(*failure)

    def refuse(self, problems: Mapping[str, str], where: str, *, too_late: bool) -> None:
        """Report bad names: all at once before data moves, or else each as a failed file."""
        if problems and not (self.skips_errors or too_late):
            raise bad_names(problems, where)
        for name, reason in problems.items():
            self.fail(name, Error(f"the name {reason}"))

    def tick(self, **unfinished: int) -> None:
        """Stop if cancelled, and show progress, with counts for work in flight added to the report's."""
        if callable(self._progress) and (now := time.monotonic()) >= self._next_snapshot:
            report = self.report
            lists: dict[str, Any] = {
                "skipped": report.skipped[:],
                "failed": report.failed[:],
                "notes": report.notes[:],
            }
            counts = {count: getattr(report, count) + more for count, more in unfinished.items()}
            # Copying long lists for every file would take quadratic time.
            self._next_snapshot = now + sum(map(len, lists.values())) // 1000 * 1e-3
            self._progress(copy.replace(report, seconds=now - self._started, **lists, **counts))
        self.require_wanted()

    def _final_report(self) -> Report:
        self.report.seconds = time.monotonic() - self._started
        return self.report

    def finish(self) -> Report:
        """The report, or the error that failed files call for."""
        self._next_snapshot, self._cancel = 0.0, None
        self.tick()
        if isinstance(self._progress, Bars):
            self._progress.close()  # Before a warning is written after it.
        report = self._final_report()
        warn = partial(logger.warning, extra={"report": report})
        for verb, problems in (("skipped", report.skipped), ("has a note on", report.notes)):
            if problems:
                warn("%s %s %s", report.job, verb, summarise(problems, len(problems)))
        if not report.failed:
            return report
        count = len(report.failed)
        message = (
            f"{report.job} failed for {count} file{'s' * (count > 1)}: {summarise(report.failed, count)}"
        )
        if self.skips_errors:
            warn("%s", message)
            return report
        if not self._damage:
            raise IncompleteError(message, report=report)
        error = DamagedMembersError(message, report=report)
        error.path, error.offset = self._damage[0].path, self._damage[0].offset
        error.members = sorted({name for damage in self._damage for name in damage.members})
        raise error


def _host(store: Store) -> str | None:
    _, is_url, rest = store.url("/").partition("://")
    return re.split("[:/]", rest)[0].lower() if is_url else None
