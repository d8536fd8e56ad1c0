"""Listing folders into columns, which worker processes can do for a large tree on the local disk."""

import sys
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from itertools import batched, chain
from typing import NamedTuple

from seqfile.errors import Error, attempt
from seqfile.model.listing import LATEST_TIME, UNKNOWN_TIME, Listing, clamp_time
from seqfile.runtime.processes import Processes
from seqfile.runtime.threads import parallel_map
from seqfile.storage import Status, Store, join

_IN_PROGRESS_HINTS = ("_temporary", ".hive-staging", "._COPYING_", "_seqpack-", "_run-")
_CHUNK = 8192
_FOLDERS_A_CALL = 8


class Chunk(NamedTuple):
    """Some entries of one folder: the plain files of a disk, and whatever needs a closer look."""

    plain: Listing
    others: Sequence[Status]
    may_be_in_progress: bool


def chunks_of(store: Store, root: str, folder: str) -> Iterator[Chunk]:
    for statuses in batched(store.list_folder(join(root, folder)), _CHUNK, strict=False):
        names = "/".join([status.name for status in statuses])
        is_suspect = any(hint in names for hint in _IN_PROGRESS_HINTS)
        if is_suspect or store.concurrency > 1:
            yield Chunk(Listing(), statuses, is_suspect)
            continue
        plain = [status for status in statuses if status.kind == "file" and not status.has_extras]
        others = (
            [status for status in statuses if status.kind != "file" or status.has_extras]
            if len(plain) < len(statuses)
            else []
        )
        yield Chunk(listing_of(folder, plain) if plain else Listing(), others, False)


def listing_of(folder: str, files: Sequence[Status]) -> Listing:
    """Files that have no ACL and no extended attributes."""
    column = dict(zip(Status._fields, zip(*files, strict=True), strict=True))
    prefix, mtimes = f"{folder}/" if folder else "", column["mtime_ns"]
    return Listing(
        names=[prefix + name for name in column["name"]],
        sizes=column["size"],
        mtimes=mtimes
        if UNKNOWN_TIME <= min(mtimes) <= max(mtimes) <= LATEST_TIME
        else map(clamp_time, mtimes),
        modes=column["mode"],
        owners=map(sys.intern, column["owner"]),
        groups=map(sys.intern, column["group"]),
        file_ids=column["file_id"],
        ctimes=column["ctime_ns"],
    )


def listed_ahead(
    processes: Processes, store: Store, root: str, folders: Sequence[str]
) -> Generator[list[Chunk] | Error | None]:
    """Each folder's chunks. Until a process is ready it gives None, and the caller lists that folder."""
    for done in range(len(folders)):
        if store.concurrency == 1 and processes.are_ready and len(folders) - done > _FOLDERS_A_CALL:
            break
        yield None
    else:
        return
    groups = batched(folders[done:], _FOLDERS_A_CALL, strict=False)
    listed = parallel_map(
        lambda group: list(processes.run(_list_each, store, root, group)),
        groups,
        workers=processes.count,
        abort=store.interrupt,
    )
    with closing(listed):
        yield from chain.from_iterable(listed)


def _list_each(store: Store, root: str, folders: Sequence[str]) -> Iterator[list[Chunk] | Error]:
    for folder in folders:
        yield attempt(list, chunks_of(store, root, folder))
