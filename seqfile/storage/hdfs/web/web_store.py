"""HDFS over HTTP: WebHDFS itself, HttpFS, and gateways such as Knox."""

import posixpath
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Any
from urllib.parse import parse_qs, urlsplit

from hdfs import HdfsError
from requests import Response

from seqfile import errors
from seqfile.model.extras import USER_NAMESPACE
from seqfile.storage.faults import Fault, Leg
from seqfile.storage.hdfs import hdfs_rules
from seqfile.storage.hdfs.endpoints import Endpoint
from seqfile.storage.hdfs.hdfs_store import PIECE_SIZE, Content, RemoteStore
from seqfile.storage.hdfs.web.web_content import read_piece, send_chunked, send_measured
from seqfile.storage.hdfs.web.web_link import NameNode, WebLink
from seqfile.storage.hdfs.web.web_policies import copy_policies
from seqfile.storage.hdfs.web.web_redirects import with_range
from seqfile.storage.hdfs.web.web_session import LengthRequired, not_webhdfs
from seqfile.storage.store import Attributes, Kind, Status, join, same_file, temporary_name

_KINDS: dict[str, Kind] = {"FILE": "file", "DIRECTORY": "folder", "SYMLINK": "link"}
_UNKNOWN_OPERATION = ("IllegalArgumentException", "UnsupportedOperationException", "QueryParamException")
_ONLY_NEW = {"overwrite": "false", "createparent": "false"}
_STICKY = 0o1000


class WebHdfsStore(RemoteStore[WebLink]):
    """`webhdfs://`, `swebhdfs://` and `http(s)://.../webhdfs/v1`."""

    concurrency = 32

    def __init__(self, endpoint: Endpoint, reached: Iterable[Leg] = ()) -> None:
        super().__init__(endpoint, reached)
        self._unsupported: set[str] = set()
        self._renames_strictly: bool | None = None
        self.hides_xattrs = endpoint.settings.xattrs

    def _connect(self) -> WebLink:
        return WebLink(self.endpoint, self.reached, 8 * self.concurrency)

    def query[T](self, request: Callable[..., T], path: str, *arguments: Any, **options: Any) -> T:
        """Call a method of `NameNode` that is safe to repeat, with retries."""
        return self._retrying(path, lambda: self._link.ask(request, path, *arguments, **options))

    def _optional(self, path: str, op: str, key: str, **parameters: Any) -> Any:
        """The `key` of an answer, or None from a server or gateway that lacks the operation."""
        if op not in self._unsupported:
            try:
                return self._link.ask(NameNode.fetch, path, op, key, **parameters)
            except Fault as fault:
                if fault.java_class not in _UNKNOWN_OPERATION or op not in str(fault):
                    raise
            self._unsupported.add(op)
        return None

    @cached_property
    def user(self) -> str:
        # Kerberos and gateways map names by rules of their own. The home folder shows the outcome.
        home = errors.attempt(self.query, NameNode.fetch, "/", "GETHOMEDIRECTORY", "Path")
        return posixpath.basename(home) if isinstance(home, str) else ""

    def acl(self, path: str) -> list[str]:
        try:
            return list(self.query(NameNode.acl_status, path)["entries"])
        except errors.StoreError as error:
            if "dfs.namenode.acls.enabled" not in str(error).replace(path, ""):
                raise
        return []

    def set_acl(self, path: str, entries: Sequence[str]) -> None:
        self._retrying(path, lambda: self._link.change(NameNode.set_acl, path, ",".join(entries)))

    def xattrs(self, path: str) -> dict[str, bytes]:
        found = self.query(NameNode.fetch, path, "GETXATTRS", "XAttrs", encoding="hex") or ()
        values = {each["name"]: bytes.fromhex((each.get("value") or "")[2:]) for each in found}
        return {name: value for name, value in values.items() if name.startswith(USER_NAMESPACE)}

    def set_xattrs(self, path: str, values: Mapping[str, bytes]) -> None:
        def set_one(name: str, value: bytes) -> None:
            query = {"xattr.name": name, "xattr.value": f"0x{value.hex()}", "flag": "CREATE,REPLACE"}
            self._link.change(NameNode.operate, path, "SETXATTR", "PUT", **query)

        for name, value in values.items():
            self._retrying(path, partial(set_one, name, value))

    def _status(self, path: str) -> Status:
        return _describe(self._link.ask(NameNode.status, path), posixpath.basename(path))

    def _coding(self, path: str) -> str:
        """The erasure codec at `path`, such as "rs" for RS-6-3-1024k. Empty if files are replicated."""
        return str(self._link.ask(NameNode.status, path).get("ecPolicy", "")).rsplit("-", 3)[0].lower()

    def _entries(self, path: str, after: str) -> Generator[Status]:
        cursors = {after}
        # Lower case matters: the NameNode mangles & and + in a query that has a capital in any name.
        while batch := self._optional(path, "LISTSTATUS_BATCH", "DirectoryListing", startafter=after or None):
            page = batch["partialListing"]["FileStatuses"]["FileStatus"]
            if page and batch["remainingEntries"] and page[-1]["pathSuffix"] in cursors:
                raise Fault("the server sends the same page of the listing again", errors.StoreError)
            yield from self._describe_page(path, page)
            if not page or not batch["remainingEntries"]:
                return
            cursors.add(after := page[-1]["pathSuffix"])
        try:
            entries = self._link.ask(NameNode.list, path, status=True)
        except HdfsError:  # The session raises the server's refusals, so this is the library's only one.
            raise Fault("is not a folder", errors.NotAFolderError) from None
        yield from (_describe(entry, name) for name, entry in entries)

    def _describe_page(self, path: str, page: list[Any]) -> Iterator[Status]:
        # HttpFS lists a file under its own name, as if it were a folder's only entry.
        namesake = len(page) == 1 and page[0]["pathSuffix"] == posixpath.basename(path)
        if namesake and self._status(path).kind == "file":
            page[0]["pathSuffix"] = ""
        return (_describe(entry, entry["pathSuffix"]) for entry in page)

    def _pieces(self, path: str, offset: int, length: int | None) -> Generator[bytes]:
        link, is_short = self._link, bool(offset and length and length < PIECE_SIZE)
        if is_short and (redirect := link.redirects.recall(path)):
            try:
                with link.datanode(redirect, path) as url:
                    response = link.session.exchange("GET", with_range(url, offset, length), "datanode")
                    pieces = list(self._receive(response, path, offset, length))
            except Fault:
                link.redirects.forget(path)
            else:
                yield from pieces
                return
        try:
            response = link.begin_transfer(path, "OPEN", "GET", offset=offset, length=length)
            if response.status_code == 200:  # HttpFS sends the content itself.
                yield from self._receive(response, path, offset, length)
                return
            with link.datanode(response, path) as url:
                yield from self._receive(link.session.exchange("GET", url, "datanode"), path, offset, length)
            if is_short:
                link.redirects.remember(path, response)
        except Fault as fault:
            # Each kind of server has its own way to refuse a range that starts at or past the end.
            if not offset or fault.unanswered or offset < self._status(path).size:
                raise

    def _receive(self, response: Response, path: str, offset: int, length: int | None) -> Iterator[bytes]:
        received = 0
        with response:
            if response.status_code != 200 or "text/html" in response.headers.get("Content-Type", ""):
                raise not_webhdfs(response)
            while len(piece := read_piece(self._link.session, response)) == PIECE_SIZE:
                received += PIECE_SIZE
                yield piece
        received += len(piece)
        unmeasured = "Content-Length" not in response.headers and received != length
        if unmeasured and offset + received < self._status(path).size:
            raise Fault("the content ended early")
        if piece:
            yield piece

    def _upload(self, op: str, path: str, content: Content, **parameters: Any) -> int:
        method, link = "PUT" if op == "CREATE" else "POST", self._link
        with link.datanode(link.begin_transfer(path, op, method, **parameters), path) as url:

            def send(body: Any) -> None:
                response = link.session.exchange(method, url, "datanode", body=body)
                if response.status_code not in (200, 201):
                    raise not_webhdfs(response)

            if isinstance(content, bytes) and len(content) <= PIECE_SIZE:
                send(content)
                return len(content)
            pieces = iter((content,)) if isinstance(content, bytes) else content
            if "chunks" in self._unsupported:
                return send_measured(send, pieces)
            try:
                return send_chunked(send, pieces)
            except LengthRequired as fault:
                self._unsupported.add("chunks")
                raise Fault(str(fault)) from None

    def _create(self, path: str, content: Content, attributes: Attributes, block_size: int | None) -> None:
        mode = hdfs_rules.creation_mode(attributes)
        replication = attributes.replication or hdfs_rules.replication(self.endpoint.conf)
        layout = {"blocksize": block_size, "replication": replication}
        size = self._upload("CREATE", path, content, permission=f"{mode:o}", **layout, **_ONLY_NEW)
        stored = self._status(path)
        if stored.size != size:  # Before Hadoop 3, a DataNode reports success whatever became of the file.
            raise Fault(f"only {stored.size} of {size} bytes were stored; is a space quota used up?")
        for call, *values in hdfs_rules.finishing_calls(attributes, stored.mode):
            self._change(call, path, *values)

    def _append(self, path: str, content: Iterator[bytes]) -> None:
        self._upload("APPEND", path, content)

    def _change(self, call: str, path: str, *arguments: Any) -> None:
        change, first = self._link.change, arguments[0]
        match call:
            case "rename":
                self._rename(path, *arguments)
            case "delete":
                change(NameNode.delete, path, recursive=str(first).lower())
            case "set_times":  # As text, since the library takes the number 0 for no time at all.
                change(NameNode.set_times, path, modification_time=str(first))
            case "set_owner":
                change(NameNode.set_owner, path, *arguments)
            case "set_permission":
                change(NameNode.set_permission, path, f"{first:o}")
            case "mkdirs":
                change(NameNode.makedirs, path, f"{first:o}")
                if first & _STICKY and not (mode := self._status(path).mode) & _STICKY:  # HttpFS drops it.
                    self._change("set_permission", path, mode | _STICKY)

    def _rename(self, source: str, target: str, overwrite: bool) -> None:
        if self._renames_strictly is None:
            try:  # A NameNode refuses to rename a missing file. HttpFS ignores the options and says false.
                prefix = join(posixpath.dirname(source), "_")
                self._ask_rename(temporary_name(prefix), temporary_name(prefix), False)
                self._renames_strictly = False
            except Fault as fault:
                if fault.error is not errors.NotFoundError:
                    raise
                self._renames_strictly = True
        if self._renames_strictly:
            self._ask_rename(source, target, overwrite)
        else:
            self._rename_loosely(source, target, overwrite)

    def _ask_rename(self, source: str, target: str, overwrite: bool) -> bool:
        options = "OVERWRITE" if overwrite else "NONE"
        if self._renames_strictly is False:
            target += "/"  # HttpFS trims spaces and control characters from the end of a parameter.
        return self._link.change(NameNode.rename_with, source, target, options)

    def _rename_loosely(self, source: str, target: str, overwrite: bool) -> None:
        """For a server with only Hadoop's older rename: it gives no reasons, and moves into a folder."""
        original = self._status(source)
        if not self._find(target) and self._ask_rename(source, target, False):
            found = self._find(target)
            if not found or found.kind != "folder" or same_file(original, found):
                return
            self._ask_rename(join(target, original.name), source, False)  # A folder took the name meanwhile.
        self._status(source)
        if not self._find(target):
            raise Fault("its folder does not exist", errors.NotFoundError)
        if overwrite:
            reason = "HttpFS cannot replace a file in one step; use the NameNode's own address, or a new name"
            raise Fault(reason, errors.StoreError)
        raise Fault("already exists", errors.ExistsError)

    def _usage(self, folder: str) -> tuple[int, int]:
        summary = self._link.ask(NameNode.content, folder)
        return summary["length"], summary["spaceConsumed"]

    def being_written(self, path: str, status: Status, *, may_touch: bool) -> bool:
        def attempt() -> bool:
            blocks = self._optional(path, "GET_BLOCK_LOCATIONS", "LocatedBlocks", length=1)
            return bool(blocks["isUnderConstruction"]) if blocks else may_touch and self._is_leased(path)

        return self._retrying(path, attempt)

    def _is_leased(self, path: str) -> bool:
        """Ask to create a file that exists. The refusal is of one kind if it is open, and another if not."""
        try:
            self._upload("CREATE", path, b"", permission="600", **_ONLY_NEW)
        except Fault as fault:
            if hdfs_rules.LEASE_HELD in str(fault).replace(path, ""):
                return True
            if fault.error is errors.ExistsError:
                return False
            if fault.error in (errors.AccessError, errors.StoreError):
                raise Fault(f"cannot tell whether a writer has it open: {fault}", fault.error) from None
            raise
        self._change("delete", path, False)  # The file had vanished a moment before.
        raise Fault("no such file", errors.NotFoundError)

    def is_boundary(self, path: str) -> bool:
        def is_encrypted(path: str) -> bool:
            return bool(self._link.ask(NameNode.status, path).get("encBit"))

        def attempt() -> bool:
            if not is_encrypted(path):
                return False
            if path == "/" or not is_encrypted(posixpath.dirname(path)):
                return True
            # Each zone has its own trash, at its root.
            trash = self._optional(posixpath.join(path, "_"), "GETTRASHROOT", "Path") or ""
            return trash.startswith(f"{path}/.Trash/")

        return self._retrying(path, attempt)

    def copy_policies(self, folder: str, model: str) -> None:
        self._retrying(folder, lambda: copy_policies(self._link, folder, model))

    @property
    def uses_kerberos(self) -> bool:
        """Whether the server asks this store for a Kerberos ticket."""
        self.status("/")
        return self._link.session.negotiates

    def rpc_address(self) -> str | None:
        """What the NameNode calls its RPC side, which it tells DataNodes in a redirect. Gateways do not."""
        with suppress(errors.StoreError, Fault):
            # Only the DataNode that it names would create the file.
            redirect = self._link.ask(NameNode.operate, temporary_name("/_"), "CREATE", "PUT")
            query = parse_qs(urlsplit(redirect.headers.get("Location", "")).query)
            return query.get("namenoderpcaddress", [""])[0] or None
        return None


def _describe(entry: Any, name: str) -> Status:
    return Status(
        name,
        _KINDS[entry["type"]],
        entry["length"],
        entry["modificationTime"] * 1_000_000,
        int(entry["permission"], 8) & 0o1777,
        entry["owner"],
        entry["group"],
        entry.get("fileId", 0),
        entry.get("blockSize", 0),
        replication=entry.get("replication", 0),
        has_acl=entry.get("aclBit", False),
    )
