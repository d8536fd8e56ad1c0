"""Archives as the read-only fsspec file system `hz`, as in `hz://a/b.csv::hdfs://namenode/x.hz`."""

import datetime
import os
from collections.abc import Iterator, Mapping
from functools import cache, cached_property, partial
from typing import Any, NoReturn

from fsspec import AbstractFileSystem

from seqfile.api.archive import Archive, Member, members_of
from seqfile.archive.snapshot import Snapshot
from seqfile.errors import AccessError, IsAFolderError, NotFoundError, UsageError
from seqfile.model.content import WHOLE_LIMIT, Batch
from seqfile.model.links import NO_PART
from seqfile.model.listing import Listing
from seqfile.model.names import ancestors, bad_names, parent, printable, unsafe
from seqfile.storage import Location

Info = dict[str, Any]
_PIECE_SIZE = 1 << 20


class ArchiveFileSystem(AbstractFileSystem):  # type: ignore[misc]
    """The archive at `fo`, which seqpack's own stores open, so that `hdfs://` needs no JVM.

    Other keywords are storage options. It is thread-safe and pickles. Reading a file by name costs a few
    requests however large the archive is; the first listing reads the whole index.
    """

    protocol = "hz"
    root_marker = ""
    cachable = False  # An archive grows, and a cached instance would go on showing it as it was.

    def __init__(
        self,
        fo: Location | Archive | None = None,
        target_protocol: str | None = None,
        target_options: Mapping[str, Any] | None = None,
        **storage_options: Any,
    ) -> None:
        super().__init__()
        if fo is None:
            raise UsageError("name the archive after the member, as in hz://a/b.csv::hdfs://namenode/x.hz")
        if not isinstance(fo, Archive):
            location, options = _unchain(fo, target_protocol, dict(target_options or {}))
            # Where botocore is installed, pandas answers any PermissionError by trying again with this.
            if storage_options.pop("anon", False):
                options.setdefault("s3", {"anon": True})
            fo = Archive(location, storage_options={**options, **storage_options})
        self.archive = fo

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.archive,)

    @classmethod
    def _strip_protocol(cls, path: Any) -> Any:
        if isinstance(path, list):
            return [cls._strip_protocol(each) for each in path]
        return super()._strip_protocol(path).lstrip("/")

    def close(self) -> None:
        """End the archive's connections."""
        self.archive.close()

    @cached_property
    def _folders(self) -> dict[str, dict[str, Member | None]]:
        """Each folder's entries by full name. None stands for a folder."""
        folders: dict[str, dict[str, Member | None]] = {"": {}}
        _, tree = self.archive.snapshot.steadily(Snapshot.without_links)
        members, listed = list(members_of(tree.files)), tree.folders.names
        # A copy of the tree, such as `get` makes, must not lead outside its destination.
        names = [*(member.name for member in members), *filter(None, listed)]
        if problems := {name: problem for name in names if (problem := unsafe(name))}:
            raise bad_names(problems, f"a listing of {self.archive.url}")
        for member in members:
            folders.setdefault(parent(member.name), {})[member.name] = member
        for name in [*folders, *listed]:
            folders.setdefault(name, {})
            for above in ancestors(name):
                folders.setdefault(above, {})[name] = None
                name = above
        return folders

    def _member(self, path: str) -> Member:
        if self._is_file(path):
            return self.archive.getmember(path)
        if path in self._folders:
            raise IsAFolderError(f"{printable(path)} is a folder in {self.archive.url}")
        raise NotFoundError(f"{self.archive.url} has no member {printable(path)}")

    def _is_file(self, name: str) -> bool:
        """A link to a file counts as one."""
        is_member, snapshot = name in self.archive, self.archive.snapshot
        entry = is_member and snapshot.has_links and snapshot.steadily(lambda commit: commit.resolve(name))[1]
        return is_member and not (entry and entry.part == NO_PART)

    def info(self, path: str, **kwargs: Any) -> Info:
        """Describe a file or a folder."""
        path = self._strip_protocol(path)
        try:
            return _describe(path, self._member(path) if path else None)
        except IsAFolderError:
            return _describe(path, None)

    def ls(self, path: str, detail: bool = True, **kwargs: Any) -> list[Info] | list[str]:
        """A folder's entries, sorted by name, or a file itself."""
        path = self._strip_protocol(path)
        entries = self._folders[path] if path in self._folders else {path: self._member(path)}
        return [_describe(name, entries[name]) for name in sorted(entries)] if detail else sorted(entries)

    def modified(self, path: str) -> datetime.datetime:
        """A file's modification time."""
        mtime = self.info(path).get("mtime")
        if mtime is None:
            raise NotImplementedError(f"{self.archive.url} has no time for {printable(path)}")
        return datetime.datetime.fromtimestamp(mtime, datetime.UTC)

    def _open(self, path: str, mode: str = "rb", *arguments: Any, **kwargs: Any) -> Any:
        if mode != "rb":
            self._refuse()
        member = self._member(path)
        stream: Any = self.archive.open(member)
        stream.size = member.size  # fsspec's files have one.
        getattr(stream, "raw", stream).name = member.name  # A buffered stream shows its raw one's name.
        return stream

    def cat_file(self, path: str, start: int | None = None, end: int | None = None, **kwargs: Any) -> bytes:
        """A file's content, or the part of it that `[start:end]` would give."""
        with self._open(self._strip_protocol(path)) as stream:
            first, last, _ = slice(start, end).indices(stream.size)
            stream.seek(first)
            content: bytes = stream.read(max(last - first, 0))
            # A large member is checked only at its end, and no byte leaves unchecked.
            while content and stream.read(_PIECE_SIZE):
                pass
            return content

    def cat(self, path: Any, recursive: bool = False, on_error: str = "raise", **kwargs: Any) -> Any:
        """One file's content, or a dict for a list or a pattern. Neighbours are fetched together."""
        if isinstance(path, str) and self._is_file(name := self._strip_protocol(path)):
            return self.cat_file(name, **kwargs)
        paths = self.expand_path(path, recursive=recursive)
        if isinstance(path, str) and paths == [self._strip_protocol(path)]:
            return self.cat_file(path, **kwargs)
        found: dict[str, Any] = {} if kwargs else dict(self._read_together(paths))
        for name in [name for name in paths if name not in found]:
            try:
                found[name] = self.cat_file(name, **kwargs)
            except Exception as error:
                if isinstance(error, IsAFolderError) and (recursive or isinstance(path, str)):
                    continue
                if on_error == "raise":
                    raise
                if on_error == "return":
                    found[name] = error
        return {name: found[name] for name in paths if name in found}

    def get(self, rpath: Any, lpath: Any, *arguments: Any, **kwargs: Any) -> None:
        """Copy files to the local disk. Neighbours are fetched together."""
        noted: dict[str, str] = {}
        super().get(rpath, lpath, *arguments, noted=noted, **kwargs)
        wanted: dict[str, list[str]] = {}
        for path, name in noted.items():
            wanted.setdefault(name, []).append(path)
        made = cache(partial(os.makedirs, exist_ok=True))
        for name, content in self._read_together(list(wanted)):
            for path in wanted.pop(name):
                made(os.path.dirname(path) or ".")
                with open(path, "wb") as file:
                    file.write(content)
        for name, paths in wanted.items():
            for path in paths:
                self.get_file(name, path)

    def get_file(self, rpath: str, lpath: Any = None, *arguments: Any, **kwargs: Any) -> None:
        """Copy one file. For `get`, a small one's name is only `noted` under its new path."""
        noted, name = kwargs.pop("noted", None), self._strip_protocol(rpath)
        if noted is not None and isinstance(lpath, str):
            if self._is_file(name) and self.archive.getmember(name).size <= WHOLE_LIMIT:
                noted[lpath] = name
                return
            noted.pop(lpath, None)
        super().get_file(rpath, lpath, *arguments, **kwargs)

    def _read_together(self, names: list[str]) -> Iterator[tuple[str, bytes]]:
        """Those of the files that are small and sound."""
        snapshot, entries = self.archive.snapshot.steadily(
            lambda commit: Listing.of(filter(None, map(commit.resolve, names)))
        )
        for content in snapshot.source(workers=2).read(entries.in_stored_order()):
            if isinstance(content, Batch):
                yield from zip(content.entries.names, content.contents, strict=True)

    def expand_path(
        self, path: Any, recursive: bool = False, maxdepth: int | None = None, **kwargs: Any
    ) -> Any:
        """Expand patterns. A file's own name, such as `a[1].csv`, stands for that file."""
        names = self._strip_protocol(list(path) if isinstance(path, list | tuple | set) else [path])
        files = set(filter(self._is_file, names))
        others = [name for name in names if name not in files]
        return sorted(
            files.union(super().expand_path(others, recursive, maxdepth, **kwargs) if others else ())
        )

    def _refuse(self, *arguments: Any, **kwargs: Any) -> NoReturn:
        """Raise PermissionError: the file system is read-only."""
        raise AccessError(f"{self.archive.url} is read-only here; seqpack.ArchiveWriter adds to an archive")

    mkdir = makedirs = rmdir = rm = rm_file = _rm = cp_file = mv = put_file = pipe_file = touch = _refuse


def _describe(name: str, member: Member | None) -> Info:
    if member is None:
        return {"name": name, "type": "directory", "size": 0}
    return {"name": name, "type": "file", "size": member.size, "mtime": member.mtime, "mode": member.mode}


def _unchain(path: Any, protocol: str | None, options: dict[str, Any]) -> tuple[Location, dict[str, Any]]:
    """The archive's URL and storage options, from the pieces that fsspec has cut a chain into."""
    if protocol in (None, "file", "local"):
        return path, {}
    if protocol in ("http", "https") and "/webhdfs/v1" in path:
        return path, options
    if protocol not in ("hdfs", "viewfs", "webhdfs"):
        return (path if "://" in path else f"{protocol}://{path}"), {"fsspec": options}
    host, port = options.pop("host", None) or "", options.pop("port", None)
    if ":" in host and "[" not in host and "," not in host:  # An IPv6 address has lost its brackets.
        host = f"[{host}]"
    # fsspec takes ? and # in a path for a query and a fragment, and puts only the fragment back.
    query, fragment = options.pop("url_query", None), options.pop("url_fragment", None)
    if query is not None:
        tail = f"#{fragment}" if fragment else ""
        path = f"{path.removesuffix(tail)}?{query}{tail}"
    return f"{protocol}://{host}{f':{port}' if port else ''}{path}", options
