"""The Store interface: what the rest of seqpack may ask of a file system.

Paths are absolute, use "/" and are never patterns. A store is thread-safe, works after a fork, and
pickles as its settings. It raises only `seqfile.Error`s whose message names the path; whatever a
caller's own body raises passes through unchanged. Passing faults are retried here and nowhere above.
"""

import os
import posixpath
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import BinaryIO, Literal, NamedTuple, Self

from seqfile.errors import (
    FATAL,
    AccessError,
    Error,
    NotAFolderError,
    NotFoundError,
    StoreError,
    attempt,
)
from seqfile.model.extras import umask_under
from seqfile.model.listing import UNKNOWN_MODE, Listing
from seqfile.model.modes import GROUP, OTHERS, guarded_bits, shut_out
from seqfile.runtime.threads import parallel_map

# Content to write. A function is called once for each attempt, and starts again from the first byte.
Body = bytes | Callable[[], Iterable[bytes]]
Kind = Literal["file", "folder", "link", "special"]


class Status(NamedTuple):
    """One folder entry. `name` is its last component, and `mode` is -1 where the store keeps none."""

    name: str
    kind: Kind
    size: int
    mtime_ns: int
    mode: int
    owner: str
    group: str
    file_id: int = 0  # 0 where the store has none
    block_size: int = 0
    ctime_ns: int = 0  # When the file or its attributes last changed, where the store records that.
    has_acl: bool = False  # If so, the group's bits are the ACL's mask, and an entry may deny someone.
    has_extras: bool = False  # It may have a default ACL, or extended attributes.
    replication: int = 0  # 0 for a folder, and where the store has no replicas.


class Attributes(NamedTuple):
    """What a new file is given before it takes its name. No umask applies; None keeps the default."""

    mode: int
    mtime_ns: int | None = None
    owner: str | None = None
    group: str | None = None
    replication: int | None = None


class Capabilities(NamedTuple):
    """What a store can do. The defaults describe a cluster."""

    write: bool = True
    rename: bool = True  # It has real folders, and moves a file or a folder in one step.
    conditional_put: bool = False  # It is an ObjectStore, which replaces a file only if that is unchanged.
    modes: bool = True
    share: bool = True  # Other machines see the same files, so Spark's executors can do the work.
    link: bool = False
    disk_order: bool = False  # Files are read fastest in the order of `disk_positions`.
    lease: bool = False  # It tells in microseconds, and without writing, whether a file is open.
    leave_litter: bool = True  # A write that fails, or is retried, may leave its temporary file behind.
    widen_group: bool = True  # As with `put`, its umask says whether the group may write to an upload.
    keep_open: bool = False  # `read_kept` is quicker than `read`.
    serve_deleted: bool = False  # A client that has a file open may still read it once it is deleted.
    flag_xattrs: bool = False  # `Status.has_extras` tells of extended attributes too.


class Store(ABC):
    """A file system, as narrow as seqpack can make it."""

    can = Capabilities()
    hides_xattrs = False  # Whether a scan must ask every file for them, since no Status tells.
    mtime_precision_ns = 1_000_000
    earliest_mtime_ns = 0
    concurrency = 32  # How many small operations are worth keeping in flight.

    @property
    def listers(self) -> int:
        """How many folders are worth listing at once."""
        return min(self.concurrency, 16)

    @abstractmethod
    def url(self, path: str) -> str:
        """The location of `path`, free of secrets, which `locate` takes back to the same file."""

    @property
    @abstractmethod
    def umask(self) -> int:
        """The permission bits that this store's own tools withhold from new files."""

    def umask_in(self, folder: str) -> int:
        """`umask` for new files in `folder`, which exists. A default ACL there takes the umask's place."""
        umask = umask_under(self.acl(folder))
        return self.umask if umask is None else umask

    @property
    def user(self) -> str:
        """Whom this handle acts as, spelled as in `Status.owner`. Empty if that is not known."""
        return ""

    @abstractmethod
    def name_problem(self, path: str) -> str | None:
        """Why this store cannot hold `path`, if it cannot. Makes no request."""

    @abstractmethod
    def status(self, path: str) -> Status:
        """Describe `path`, through a link. Raises NotFoundError only when it is surely absent."""

    @abstractmethod
    def list_folder(self, path: str) -> Iterator[Status]:
        """Each entry once, page by page, links as links. Raises NotAFolderError for a file."""

    def list_quickly(self, path: str) -> Iterator[Status]:
        """`list_folder` for a caller that needs no ACLs. Any entry may be said to have one."""
        return self.list_folder(path)

    @abstractmethod
    def stream(self, path: str, offset: int = 0, length: int | None = None) -> Generator[bytes]:
        """A range in pieces of a few MiB at most. It is short only where the file ends first."""

    @abstractmethod
    def open(self, path: str) -> BinaryIO:
        """A buffered, seekable reader, which the caller closes."""

    @abstractmethod
    def stage(
        self,
        prefix: str,
        body: Body,
        attributes: Attributes,
        *,
        size: int | None = None,
        durable: bool = False,
    ) -> str:
        """Write a whole file at `temporary_name(prefix)`, whose folder exists, and return that path.

        Each attempt takes a new name, and a failed one is removed if possible. On return the stored
        length is known to equal the bytes given. `size` is a hint. With `durable`, a local file also
        survives a power cut.
        """

    @abstractmethod
    def append(self, path: str, body: Body) -> None:
        """Add to the end of an existing file, never twice."""

    @abstractmethod
    def rename(self, source: str, target: str, *, overwrite: bool = False) -> None:
        """Move a file or folder to exactly `target`, in one step.

        Raises ExistsError if `target` is taken, and NotFoundError if `source` or the target's folder is
        missing. `overwrite` replaces a file only.
        """

    @abstractmethod
    def make_folder(self, path: str, mode: int) -> None:
        """Create `path` with exactly `mode`, and missing parents with the default. If there, it is kept."""

    @abstractmethod
    def remove(self, path: str) -> None:
        """Remove a file, a link or an empty folder (else NotEmptyError). A missing path is no error."""

    @abstractmethod
    def remove_tree(self, path: str) -> None:
        """Remove one of seqpack's own working folders and all in it. A missing path is no error."""

    @abstractmethod
    def set_mtime(self, path: str, mtime_ns: int) -> None:
        """Set the modification time, to the nearest that the store can hold."""

    @abstractmethod
    def set_mode(self, path: str, mode: int) -> None:
        """Set the permission bits and the sticky bit."""

    @abstractmethod
    def set_owner(self, path: str, owner: str | None, group: str | None) -> None:
        """Change owner, group or both. Raises AccessError if that is not allowed or a name is unknown."""

    def acl(self, path: str) -> list[str]:
        """The access and default entries that the mode does not show, as model/extras.py writes them."""
        return []

    def set_acl(self, path: str, entries: Sequence[str]) -> None:
        """Set the mode and the access entries, and any default entries, from a `whole_acl`."""
        raise StoreError(f"{self.url(path)}: this store takes no ACLs")

    def xattrs(self, path: str) -> dict[str, bytes]:
        """The extended attributes whose names start with "user."."""
        return {}

    def set_xattrs(self, path: str, values: Mapping[str, bytes]) -> None:
        """Add or replace extended attributes, which takes write permission."""
        raise StoreError(f"{self.url(path)}: this store takes no extended attributes")

    def find(self, path: str) -> Status | None:
        """Like `status`, with None for an absent path."""
        try:
            return self.status(path)
        except NotFoundError, NotAFolderError:
            return None

    def link_status(self, path: str) -> Status:
        """Like `status`, with a link as a link."""
        return self.status(path)

    def open_staged(self, prefix: str) -> tuple[str, BinaryIO] | None:
        """A new, private file like `stage`'s, open for writing. None where a write may be retried."""
        return None

    def require_writable(self, path: str) -> None:  # noqa: B027 (elsewhere, who may replace a file may write it)
        """Raise AccessError if the store's own tools would refuse to write over this file."""

    def undo_append(self, path: str, size: int) -> None:  # noqa: B027 (only a disk does this in one step)
        """After a failed `append`, cut the file back to `size` if that can be done."""

    def drop_sidecar(self, path: str) -> None:  # noqa: B027 (HDFS keeps its checksums itself)
        """Remove the checksums that Hadoop may keep beside a file that has changed, as far as that can be."""

    def read_link(self, path: str) -> str:
        """A link's target, or "" if no link is there."""
        return ""

    def stage_link(self, prefix: str, text: str, attributes: Attributes) -> str:
        """Like `stage`, for a link to `text`. A link has no mode."""
        raise StoreError(f"{self.url(prefix)}: this store has no links")

    def real_path(self, path: str) -> str:
        """`path` without links or aliases."""
        return path

    def volume(self, path: str) -> str:
        """What tells `path` from the same path on another machine's disk."""
        return ""

    def disk_positions(self, root: str, files: Listing) -> Sequence[int]:
        """Numbers that put the `files` under `root`, given by ascending id, in the order of their data."""
        return files.file_ids

    def blindness(self, folder: str) -> tuple[bool, bool]:
        """Whether `folder` ignores letter case, and how accents are composed. It may write a probe."""
        return False, False

    def read(self, path: str, offset: int = 0, length: int | None = None) -> bytes:
        """A range, or the whole file, in memory."""
        return b"".join(self.stream(path, offset, length))

    def read_kept(self, path: str, offset: int, length: int, holder: int) -> bytes:
        """`read` of a short range. The file may stay open for later calls with the same number `holder`."""
        return self.read(path, offset, length)

    def read_many(self, paths: Sequence[str]) -> list[bytes | Error]:
        """Whole small files, as concurrently as pays. A file that cannot be read gives its error."""
        return list(
            parallel_map(partial(attempt, self.read), paths, workers=self.concurrency, abort=self.interrupt)
        )

    def read_listed(
        self, paths: Sequence[str], sizes: Sequence[int], mtimes: Sequence[int]
    ) -> list[bytes | None]:
        """Small files that were listed so. One that gives an error, or is seen to have changed, is None."""
        contents = zip(self.read_many(paths), sizes, strict=True)
        return [data if isinstance(data, bytes) and len(data) == size else None for data, size in contents]

    def publish(
        self,
        path: str,
        body: Body,
        attributes: Attributes,
        *,
        prefix: str,
        size: int | None = None,
        overwrite: bool = False,
        durable: bool = False,
    ) -> None:
        """Make a file appear at `path` whole or not at all, by way of a temporary name at `prefix`."""
        # A replacement destroys the old content, so the new must be on the disk first.
        staged = self.stage(prefix, body, attributes, size=size, durable=durable or overwrite)
        with removed_on_failure(self, staged):
            self.rename(staged, path, overwrite=overwrite)

    def sync(self, paths: Iterable[str]) -> None:  # noqa: B027 (a cluster has done this by the time it replies)
        """Make these files and folders survive a power cut."""

    def sync_tree(self, root: str, names: Sequence[str], *, one_by_one: bool) -> None:  # noqa: B027 (likewise)
        """`sync` of those `names` that exist. Unless `one_by_one`, syncing their whole disk will do."""

    def being_written(self, path: str, status: Status, *, may_touch: bool) -> bool:
        """Whether a writer is known to hold the file open. Only `may_touch` allows a probe that writes."""
        return False

    def forget_writers(self) -> None:  # noqa: B027 (only a disk remembers them)
        """Have `being_written` rely on nothing that it has learned so far."""

    def may_hold_open_files(self, folder: str) -> bool:
        """False if one request shows that no file under `folder` has a block that is being written."""
        return False

    def same_tree(self, other: Store) -> bool:
        """Whether equal paths on both stores may be the same file, as over two protocols to one cluster."""
        return self.url("/") == other.url("/")

    def is_boundary(self, path: str) -> bool:
        """Whether `path` is known to be the root of an encryption zone."""
        return False

    def replication_for(self, least: int, prefix: str) -> int | None:
        """`Attributes.replication` for content that has had `least` replicas. It may write at `prefix`."""
        return None

    def copy_policies(self, folder: str, model: str) -> None:  # noqa: B027 (only HDFS has them)
        """Have `folder` pass on the storage and erasure-coding policies of `model`, which lies beside it."""

    @contextmanager
    def delegated(self) -> Iterator[Store]:
        """This store as Spark executors should use it, with any credentials kept valid until the exit."""
        yield self

    def impatient(self) -> Store:
        """A separate handle that gives up within a second, for tidying up after a failure."""
        return self

    def warm_up(self) -> None:  # noqa: B027 (most stores have nothing to start)
        """Begin whatever is slow to start, without waiting for it and without making a request."""

    def interrupt(self) -> None:  # noqa: B027 (local calls do not block)
        """From any thread: make calls in flight, and all later ones, raise CancelledError at once."""

    def close(self) -> None:  # noqa: B027 (not every store holds something)
        """End this handle's threads and connections."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


@contextmanager
def removed_on_failure(store: Store, staged: str) -> Iterator[None]:
    """Remove a staged file if the block fails, unless the store is down or the job has been stopped."""
    try:
        yield
    except FATAL:
        raise
    except Error:
        with suppress(Error):
            store.remove(staged)
        raise


def same_file(one: Status, other: Status | None) -> bool:
    """Whether both describe one file in one state, or one folder, as far as the store can tell."""
    if other is None or (one.kind, one.file_id) != (other.kind, other.file_id):
        return False
    return one.kind == "folder" or (one.size, one.mtime_ns) == (other.size, other.mtime_ns)


def safe_mode(status: Status) -> int:
    """The mode for a copy without the original's ACL, which lets in nobody whom that kept out."""
    return status.mode & ~(GROUP | OTHERS) if status.has_acl else status.mode


def closed_by(status: Status, right: int, group: str, *, is_guard: bool = False) -> int:
    """The bits that a file of `group` must lose to stay as safe as it is behind this file or folder.

    One that `is_guard` for what it holds is taken to be closed where the store does not say.
    """
    if status.has_acl or (is_guard and status.mode == UNKNOWN_MODE):
        return GROUP | OTHERS
    return guarded_bits(shut_out(status.mode, right), status.group, group)


def temporary_name(prefix: str) -> str:
    """A path that no attempt has used before."""
    return prefix + os.urandom(8).hex()


def join(folder: str, name: str) -> str:
    """The path of `name`, which may be empty or have several components, under `folder`."""
    return f"{folder.rstrip('/')}/{name}" if name else folder


def sync_upwards(store: Store, folder: str) -> None:
    """Make `folder`, and the path that leads to it, survive a power cut."""
    store.sync([folder])
    while folder != (folder := posixpath.dirname(folder)) and folder:
        with suppress(AccessError):  # We cannot have created a folder that we may not read.
            store.sync([folder])


def walk(store: Store, root: str) -> Iterator[tuple[str, Status]]:
    """Everything under a folder, by relative name, with links as links."""
    folders = [""]
    for folder in folders:
        for status in store.list_folder(join(root, folder)):
            name = f"{folder}/{status.name}" if folder else status.name
            yield name, status
            if status.kind == "folder":
                folders.append(name)
