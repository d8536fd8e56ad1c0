"""Removing a folder's files, each only once its copy has been read back and found equal."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import batched, chain, takewhile

from seqfile.errors import FATAL, Error, NotEmptyError, NotFoundError, UnreachableError, UsageError, attempt
from seqfile.jobs.comparing import fingerprints
from seqfile.jobs.deleting.file_steps import (
    CHANGED,
    Original,
    remove,
    remove_all_if_idle,
    remove_if_idle,
    require_idle,
    take_aside,
)
from seqfile.jobs.deleting.set_aside import IS_OWN_COPY, aside_name, put_back
from seqfile.jobs.folder_source import FolderSource
from seqfile.jobs.job import Job
from seqfile.jobs.place import Place
from seqfile.jobs.sink import Sink
from seqfile.model.content import Failure, SkippedError, runs
from seqfile.model.links import as_link
from seqfile.model.listing import Entry, Listing
from seqfile.model.names import ancestors, by_depth, parent, printable
from seqfile.runtime.processes import MOST_PROCESSES
from seqfile.runtime.threads import parallel_map
from seqfile.storage import Status, Store, join

_MOST_WORKERS = 32
_BATCH = 256 << 20, 1000  # Bytes and files that are set aside at one time.
_SPARK_BATCH = 64 << 30, 10_000
type Outcome = tuple[Original, Error | None]


def require_deletable(place: Place) -> None:
    """Refuse `delete=True` where it could not work, or would have to go through a link."""
    store, path = place
    if not store.can.rename:
        raise UsageError(
            f"delete=True works on a local disk or HDFS only, not on {place.url}: without a rename, "
            "a file that is replaced at the last moment would be deleted unread"
        )
    status = attempt(store.link_status, path) if store.can.link else None
    if isinstance(status, Status) and status.kind == "link":
        raise UsageError(
            f"{path} is a link, and delete=True never goes through one; give {store.real_path(path)}"
        )


def read_back(job: Job, sink: Sink, files: Listing) -> dict[str, tuple[int, int]]:
    """The size and checksum of each file's copy. A file whose copy cannot be read has failed."""
    found = {}
    for name, copy in zip(files.names, fingerprints(job, sink.source, sink.copies_of(files)), strict=True):
        if isinstance(copy, Error):
            job.fail(name, copy)
        else:
            found[name] = copy
    return found


class Deleter:
    """Deletes under `place` what `sink` has committed. Nothing is deleted through a link.

    `link_texts` are the links' targets as listed. A link's copy has another if its file has been numbered.
    """

    def __init__(self, job: Job, place: Place, sink: Sink, link_texts: Mapping[str, str] = {}) -> None:
        self._link_texts = link_texts
        self._job = job
        self._store = place.store
        self._root = place.store.real_path(place.path)
        self._prefix = self._root.rstrip("/") + "/"
        self._source = FolderSource(self._store, self._root)
        self._sink = sink
        self._workers = min(self._store.concurrency, _MOST_WORKERS)
        self._aside: dict[str, tuple[str, str]] = {}  # Both paths of the files that may be set aside.
        self._direct: dict[str, bool] = {}
        job.on_failure(self._put_all_back)

    def delete_files(self, files: Listing) -> None:
        job = self._job
        for file in files if job.dry_run else ():
            job.record("deleted", file)
            job.report.deleted += 1
        if job.dry_run:
            return
        limits = _SPARK_BATCH if job.runner_for(self._store).is_distributed else _BATCH
        batches = (self._prepared(files.slice(start, stop)) for start, stop in runs(files.sizes, *limits))
        outcomes: Iterable[Outcome]
        if job.is_logged:
            outcomes = chain.from_iterable(map(self._remove_logging, batches))
        elif self._store.concurrency == 1 and job.processes.suit(files.sizes):
            outcomes = self._remove_in_processes(batches)
        else:
            outcomes = chain.from_iterable(self._each(remove_if_idle, batch) for batch in batches)
        for original, error in outcomes:
            if error:
                self._fail(original.file.name, error)
                self._put_back(original.file.name)
            else:
                del self._aside[original.file.name]
                job.report.deleted += 1
            job.tick()

    def _prepared(self, files: Listing) -> list[Original]:
        """Set files aside and compare them with their copies. Those that are not returned are back."""
        self._direct, found = {}, []
        for original, outcome in self._each(take_aside, self._recorded_as_aside(files)):
            if isinstance(outcome, Failure):
                del self._aside[outcome.name]
                self._fail(*outcome)
            elif isinstance(outcome, Error):
                self._fail(original.file.name, outcome)
            else:
                found.append(Original(*original[:3], outcome))
        self._store.forget_writers()  # One may have come just before its file was set aside.
        proven = self._proven(files, found)
        if len(proven) < len(files):
            for name in (self._aside.keys() & files.names) - {original.file.name for original in proven}:
                self._put_back(name)
        return proven

    def _put_back(self, name: str) -> None:
        path, aside = self._aside[name]
        if (kept := put_back(self._store, path, aside)) != path:
            remark = f"a new file has taken its name, so it is kept as {printable(self._store.url(kept))}"
            self._job.note(name, remark)
        del self._aside[name]

    def _recorded_as_aside(self, files: Listing) -> Iterator[Original]:
        """Each file is on record before anything is done to it, so that any failure can put it back."""
        for file in files:
            is_direct = attempt(self._is_direct, parent(file.name))
            if is_direct is not True:
                self._fail(file.name, is_direct or SkippedError(CHANGED))
                continue
            aside = aside_name(self._store, self._root, file.name)
            paths = self._aside[file.name] = self._prefix + file.name, self._prefix + aside
            yield Original(file, *paths)

    def _proven(self, files: Listing, found: list[Original]) -> list[Original]:
        """Those that equal their copies, with their checksums."""
        job, start = self._job, len(self._prefix)
        if len(found) < len(files):
            names = {original.file.name for original in found}
            files = files.where(name in names for name in files.names)
        hidden = files.replace(names=[original.aside[start:] for original in found], targets=files.targets)
        contents = fingerprints(job, self._source, hidden)
        # The copies come last, to leave the least time for something to happen to them.
        aliases = self._sink.aliases(hidden)
        job.fail_all(
            Failure(name, Error(IS_OWN_COPY))
            for name, target in zip(files.names, files.targets, strict=True)
            if target in aliases
        )
        copies = read_back(job, self._sink, files.where(target not in aliases for target in files.targets))
        proven = []
        for original, content in zip(found, contents, strict=True):
            file = original.file
            # One that is not found has been put back by another run, which sees to it.
            if file.name not in copies or isinstance(content, NotFoundError):
                continue
            if file.link and content == (0, as_link(file, self._link_texts[file.name]).checksum):
                content = 0, file.checksum
            if isinstance(content, Error):
                job.fail(file.name, content)
            elif content != copies[file.name]:
                job.fail(file.name, Error("differs from its copy, so it is kept"))
            elif job.is_logged:
                proven.append(original._replace(file=file._replace(checksum=content[1])))
            else:
                proven.append(original)
        return proven

    def _remove_logging(self, batch: list[Original]) -> Iterator[Outcome]:
        """A file's line in the log comes between its last check and its removal."""
        kept = []

        def logged() -> Iterator[Original]:
            for original, error in self._each(require_idle, batch):
                if error:
                    kept.append((original, error))
                else:
                    self._job.record("deleted", original.file)
                    yield original

        yield from self._each(remove, logged())
        yield from kept

    def _remove_in_processes(self, batches: Iterable[list[Original]]) -> Iterator[Outcome]:
        """Removing waits for the disk, so more processes than cores do it while this one goes on."""
        job, workers = self._job, self._job.threads.context.workers or MOST_PROCESSES
        job.processes.grow(workers := min(workers, MOST_PROCESSES))

        def remove_all(share: Sequence[Original]) -> Iterable[Outcome]:
            (errors,) = job.processes.run(remove_all_if_idle, self._store, share)
            return zip(share, errors, strict=True)

        size = -(-_BATCH[1] // workers)
        shares = (share for batch in batches for share in batched(batch, size, strict=False))
        return chain.from_iterable(job.map(remove_all, shares, workers))

    def _each[R](
        self, step: Callable[[Store, Original], R], originals: Iterable[Original]
    ) -> Iterator[tuple[Original, R | Error]]:
        return self._job.map(lambda each: (each, attempt(step, self._store, each)), originals, self._workers)

    def _fail(self, name: str, error: Error) -> None:
        """A file that someone else has removed is no failure."""
        if not isinstance(error, NotFoundError):
            self._job.fail(name or ".", error)

    def _put_all_back(self, cause: BaseException) -> None:
        """What this cannot do quickly, the next run does."""
        if self._aside and not isinstance(cause, UnreachableError):
            with suppress(Error), self._store.impatient() as store:
                pairs = list(self._aside.values())
                deque(
                    parallel_map(lambda pair: put_back(store, *pair), pairs, workers=self._workers), maxlen=0
                )

    def delete_folders(self, folders: Listing, files: Listing) -> None:
        """Remove those that are empty now. `files` are the ones that they held."""
        if self._job.dry_run:
            return
        self._direct = {}
        rows = folders.rows_by_name()
        implied = {*map(parent, files.names), *(parent(name) for name in folders.names if name)}
        for level in reversed(by_depth(folders.names)):
            removed = list(self._removed(folders.take([rows[name] for name in level])))
            # An empty folder is an original too, and the same order of steps keeps it safe.
            hollow = Listing.of(folder for folder in removed if folder.name not in implied)
            for folder in hollow.where(mark is None for mark in self._sink.marks(hollow)) if hollow else ():
                self._store.make_folder(join(self._root, folder.name), folder.mode)
                self._job.skip(folder.name or ".", "its copy has gone, so it is kept")
            self._job.tick()

    def _removed(self, folders: Listing) -> Iterator[Entry]:
        errors = self._job.map(partial(attempt, self._remove_folder), folders, self._workers)
        for folder, error in zip(folders, errors, strict=True):
            if error:
                self._fail(folder.name, error)
            else:
                yield folder

    def _remove_folder(self, folder: Entry) -> None:
        path = join(self._root, folder.name)
        try:
            if self._store.link_status(path).kind != "folder" or not self._is_direct(parent(folder.name)):
                raise NotEmptyError(path)
            self._store.remove(path)
        except NotEmptyError, NotFoundError:
            raise NotFoundError(path) from None  # Late arrivals keep their folder, and that needs no report.
        except FATAL:
            raise
        except (
            Error
        ) as error:  # No data is at stake. A user cannot remove a mount point or a home folder, say.
            raise SkippedError(f"the folder cannot be removed: {error}") from None

    def _is_direct(self, folder: str) -> bool:
        """Whether no link has taken the place of `folder`, or of one above it, since the scan."""
        unknown = takewhile(lambda name: name not in self._direct, chain([folder], ancestors(folder)))
        for name in reversed(list(unknown)) if self._store.can.link else ():
            is_folder = self._store.link_status(join(self._root, name)).kind == "folder"
            self._direct[name] = is_folder and (not name or self._direct[parent(name)])
        return self._direct.get(folder, True)
