"""Taking an original out of reach before it is deleted, and putting it back if it must stay.

Once a file has a name that only this job knows, nobody can replace it or open it anew. And a job that has
set its original aside, and only then reads the copy back, cannot have been fooled by an alias or by
another job that deletes in the other direction: that one would find its own copy gone.
"""

import os
import re
from contextlib import suppress

from seqfile.errors import ExistsError, NotFoundError
from seqfile.model.content import checksum_of_pieces
from seqfile.model.modes import PRIVATE
from seqfile.model.names import parent
from seqfile.storage import Status, Store, join
from seqfile.storage.store import same_file

IS_OWN_COPY = "its copy is the very same file, by another path, so it is kept"
PREFIX = "_seqpack-original-"
# The file's name follows. Where that would be too long, this is a folder that holds the file.
ASIDE = re.compile(rf"{PREFIX}([0-9a-f]{{8}})(?:[-/](.+))?", re.DOTALL)


def aside_name(store: Store, root: str, name: str) -> str:
    """A new name for the file `name` under `root`, in the same folder."""
    folder, slash, last = name.rpartition("/")
    front = f"{folder}{slash}{PREFIX}{os.urandom(4).hex()}"
    return f"{front}/{last}" if store.name_problem(join(root, f"{front}-{last}")) else f"{front}-{last}"


def set_aside(store: Store, path: str, aside: str) -> None:
    if parent(aside) != parent(path):
        store.make_folder(parent(aside), PRIVATE)
    store.rename(path, aside)


def tidy_after(store: Store, path: str, aside: str) -> None:
    if parent(aside) != parent(path):
        store.remove(parent(aside))


def put_back(store: Store, path: str, aside: str) -> str:
    """Undo `set_aside`, if that took effect. Returns the file's path, which differs if its name was taken."""
    try:
        store.rename(aside, path)
    except NotFoundError:
        pass
    except ExistsError:
        if _are_twins(store, path, aside):
            store.remove(aside)
            tidy_after(store, path, aside)
            return path
        kept = join(parent(path) or "/", "kept-" + aside[len(parent(path)) + 1 :].removeprefix(PREFIX))
        if parent(aside) != parent(path):
            store.rename(parent(aside), parent(kept))
        else:
            store.rename(aside, kept)
        return kept
    tidy_after(store, path, aside)
    return path


def _are_twins(store: Store, path: str, aside: str) -> bool:
    """Whether the file that has taken the name is a true copy, as when another job has brought it back."""
    if text := store.read_link(aside):
        return text == store.read_link(path)
    store.forget_writers()
    theirs, ours = store.link_status(path), store.status(aside)
    return (
        same_file(theirs._replace(file_id=ours.file_id), ours)
        and checksum_of_pieces(store.stream(path)) == checksum_of_pieces(store.stream(aside))
        and not store.being_written(aside, ours, may_touch=True)
        and same_file(ours, store.status(aside))
    )


def recover(store: Store, folder: str, found: Status) -> None:
    """Put back what an interrupted run left in `folder` under the name of `found`."""
    match, aside = ASIDE.fullmatch(found.name), join(folder, found.name)
    if match and match[2]:
        put_back(store, join(folder, match[2]), aside)
    elif found.kind == "folder":
        with suppress(NotFoundError):  # That run may still be ending, and have removed it.
            for inner in list(store.list_folder(aside)):
                put_back(store, join(folder, inner.name), join(aside, inner.name))
        store.remove(aside)
