"""What `pack` and `upload` read from: a folder on some store, or an open tar or zip file."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, TypeAlias

from seqfile.errors import UsageError
from seqfile.storage import Location, StorageOptions, Store
from seqfile.transfer.folder_sink import Wave
from seqfile.transfer.folder_source import FolderSource
from seqfile.transfer.job import Job
from seqfile.transfer.places import require_deletable
from seqfile.transfer.scan import Tree, scan
from uploader.disk_order import sort_by_disk_order

if TYPE_CHECKING:
    from tarfile import TarFile
    from zipfile import ZipFile

Origin: TypeAlias = "Location | TarFile | ZipFile"


def is_container(source: object) -> bool:
    """Whether `source` is an open TarFile or ZipFile. If it is, its module has been imported."""
    kinds = (("tarfile", "TarFile"), ("zipfile", "ZipFile"))
    return any(isinstance(source, getattr(sys.modules.get(module), name, ())) for module, name in kinds)


def container_waves(job: Job, container: object) -> Iterator[Wave]:
    from uploader import containers

    if job.delete:
        raise UsageError("delete=True needs a folder as its source, not an open tar or zip file")
    return job.keep(containers.waves(job, container))


class SourceFolder(FolderSource):
    """A folder that a job reads, and may delete from."""

    def __init__(
        self,
        job: Job,
        location: Location,
        source_options: StorageOptions | None,
        destination: Store | None,
        storage_options: StorageOptions | None,
    ) -> None:
        super().__init__(*job.locate_source(location, source_options, destination, storage_options))
        self.url = self.store.url(self.root)
        self.place = (self.store, self.root)
        if job.delete:
            require_deletable(*self.place)

    def scan(self, job: Job, avoid: str | None = None) -> Tree:
        """List the folder, with its files in the order in which to read them."""
        tree = scan(job, self.store, self.root, avoid=avoid)
        if self.store.is_local:
            sort_by_disk_order(job, self.root, tree.files)
        return tree

    def narrowed(self, entries: object) -> FolderSource:
        return FolderSource(self.store, self.root)
