"""HDFS over its own RPC protocol, through hdfs-native."""

import os
import posixpath
import re
import sys
import threading
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from typing import Any

from seqfile import errors
from seqfile.storage.faults import PERHAPS_ABSENT, PLAINLY_ABSENT, Fault, Leg
from seqfile.storage.hdfs import hdfs_rules
from seqfile.storage.hdfs.endpoints import Endpoint
from seqfile.storage.hdfs.hdfs_store import PIECE_SIZE, Content, RemoteStore
from seqfile.storage.hdfs.rpc import rpc_setup
from seqfile.storage.hdfs.rpc.rpc_errors import Disconnected, Undecodable
from seqfile.storage.hdfs.rpc.rpc_line import Line, Lost
from seqfile.storage.hdfs.rpc.rpc_link import RpcLink, Silence
from seqfile.storage.hdfs.rpc.rpc_twin import ADVICE, Twin
from seqfile.storage.store import Attributes, Status, Store
lazy from seqfile.storage.hdfs.delegation import delegate_rpc
lazy from seqfile.storage.hdfs.tokens import Token
lazy from seqfile.storage.hdfs.web.web_store import WebHdfsStore

_TRANSFER = 4 * PIECE_SIZE  # What one call moves, and so what must get through within `timeout`.
_UNSENT = 4  # How many such amounts hdfs-native may still hold when a file is closed.
_PAGE = 1000
_FEW_ENTRIES = 100  # More are listed over WebHDFS, which tells of their ACLs without a call for each.
_JAVA_BYTE_ORDER = bytes(byte ^ 0x80 for byte in range(256))
_IS_SILENT = re.compile("No data received|no answer within")  # A DataNode took the connection.
_TRIES = 3  # Before a write is made in a worse way.
_LARGEST_BLOCK = 1 << 30
_MORE = "more", ()
_DATA_CALLS = {"read", "read_kept", "put", "create", "reopen"}


class _Failures(threading.local):
    """How many of this thread's attempts to move content have failed in a row. It decides the next route."""

    over_rpc = over_web = 0


class RpcStore(RemoteStore[RpcLink]):
    """`hdfs://` and `viewfs://`.

    hdfs-native cannot ask the NameNode to leave a dead DataNode out, and knows one erasure code, whose
    parity it writes under any policy. In those cases content goes through WebHDFS.
    """

    can = RemoteStore.can._replace(keep_open=True)
    concurrency = 128

    def __init__(self, endpoint: Endpoint, reached: Iterable[Leg] = ()) -> None:
        rpc_setup.check_options(endpoint)
        super().__init__(endpoint, reached)
        self._twin = Twin(endpoint)
        self.hides_xattrs = endpoint.settings.xattrs
        self._failures = _Failures()
        self._identity = os.urandom(8)
        self._codecs: dict[str, str] = {}  # By folder. Empty where files are replicated.

    def _connect(self) -> RpcLink:
        return RpcLink(self.endpoint)

    def warm_up(self) -> None:
        with suppress(Fault):  # The first request will meet it again, and explain it.
            self._link  # noqa: B018 (this starts the helper process)

    @cached_property
    def user(self) -> str:
        endpoint = self.endpoint
        if endpoint.settings.token:
            return Token(endpoint.settings.token).owner
        if not endpoint.wants_kerberos:
            return endpoint.login
        environment = rpc_setup.client_spec(endpoint).environment
        if environment["HADOOP_TOKEN_FILE_LOCATION"]:
            return ""
        with suppress(errors.AccessError):
            return environment["HADOOP_PROXY_USER"] or self._retrying("/", lambda: self._call("login"))
        return ""

    def acl(self, path: str) -> list[str]:
        return list(self._retrying(path, lambda: self._call("acl", path)))

    def set_acl(self, path: str, entries: Sequence[str]) -> None:
        self._changing("set_acl", path, list(entries))

    def xattrs(self, path: str) -> dict[str, bytes]:
        return self._for_xattrs().xattrs(path)

    def set_xattrs(self, path: str, values: Mapping[str, bytes]) -> None:
        self._for_xattrs().set_xattrs(path, values)

    def _for_xattrs(self) -> WebHdfsStore:
        if web := self._twin.store():
            return web
        raise errors.StoreError(f"{self.endpoint.root}: extended attributes need WebHDFS; {ADVICE}")

    @contextmanager
    def _line(self, name: str) -> Iterator[Line]:
        """A line to the helper for one attempt, which begins with the call `name`."""
        try:
            with self._link.line(survives_faults=name not in _DATA_CALLS) as line:
                yield line
        except Fault as fault:
            raise self._explain(fault, name) from None
        self.reached.update(("namenode", "datanode") if name in _DATA_CALLS else ("namenode",))

    def _call(self, name: str, *arguments: Any) -> Any:
        with self._line(name) as line:
            return line.call((name, arguments))

    def _explain(self, fault: Fault, name: str) -> Fault:
        """Say which server a network fault is about, and what may be wrong with one that never answered."""
        text = str(fault)
        if fault.java_class or fault.suspect or fault.unanswered:
            self.reached.add("namenode")
        if fault.java_class or fault.suspect or not fault.passing or isinstance(fault, Undecodable):
            return fault
        absent = re.search("refused|failed to lookup|No route|unreachable", text)
        if "namenode" in self.reached:
            if isinstance(fault, Disconnected):
                return fault
            if name in _DATA_CALLS and "datanode" not in self.reached and not _IS_SILENT.search(text):
                advice = "over hdfs:// the client must also reach every DataNode's transfer port"
                return Fault(
                    f"{text[:300]}; {advice}", doubtful=True, unanswered=("datanode", PERHAPS_ABSENT)
                )
            return Fault(text[:300], doubtful=True)
        addresses = self.endpoint.addresses
        if not absent and not isinstance(fault, Silence) and addresses:
            diagnosis = rpc_setup.diagnose(self.endpoint)
            if diagnosis:
                return diagnosis
        patience = PLAINLY_ABSENT if absent and len(addresses) == 1 else PERHAPS_ABSENT
        where = ", ".join(addresses) or self.endpoint.root
        return Fault(f"cannot reach {where}: {text}", doubtful=True, unanswered=("namenode", patience))

    def _status(self, path: str) -> Status:
        status: Status = self._call("status", path)
        return status

    def _usage(self, folder: str) -> tuple[int, int]:
        usage: tuple[int, int] = self._call("usage", folder)
        return usage

    def list_quickly(self, path: str) -> Iterator[Status]:
        return self._resuming(path, partial(self._entries, with_acls=False))

    def _entries(self, path: str, after: str, *, with_acls: bool = True) -> Generator[Status]:
        # A listing cannot start in the middle, so one that is resumed skips what sorts up to `after`.
        done = after.encode().translate(_JAVA_BYTE_ORDER)
        most = _FEW_ENTRIES if with_acls and self._twin.may_work else _PAGE
        with self._line("entries") as line:
            page = line.call(("entries", (path, _PAGE, most, with_acls)))
            self.reached.add("namenode")
            if page is None and (web := self._twin.store()):
                yield from (entry._replace(file_id=0) for entry in web._entries(path, after))
            elif page is None:
                page = line.call(("entries", (path, _PAGE, _PAGE, with_acls)))
            while page:
                for entry in page:
                    if not after or entry.name.encode().translate(_JAVA_BYTE_ORDER) > done:
                        yield entry
                page = len(page) == _PAGE and line.call(_MORE)

    def _pieces(self, path: str, offset: int, length: int | None) -> Generator[bytes]:
        if self._failures.over_rpc and (web := self._twin.store()):
            with self._over_web():
                yield from web._pieces(path, offset, length)
            return
        try:
            yield from self._read(path, offset, length)
        except Undecodable as fault:
            self._failures.over_rpc += 1
            raise fault if self._twin.store() else Fault(f"{fault}; {ADVICE}", errors.StoreError) from None

    @contextmanager
    def _over_web(self) -> Iterator[None]:
        """One attempt through WebHDFS. After two that fail, RPC has the next."""
        self._failures.over_rpc = 0
        try:
            yield
        except Fault as fault:
            self._failures.over_web += fault.passing
            self._failures.over_rpc = self._failures.over_web % 2  # One may just have met the dead node.
            fault.unanswered = None  # There is another way, so this is no reason to give up early.
            raise
        self._failures.over_web = 0

    def _read(self, path: str, offset: int, length: int | None) -> Generator[bytes]:
        left = sys.maxsize if length is None else length
        with self._line("read") as line:
            piece = line.call(("read", (path, offset, left, _TRANSFER)))
            self.reached.update(("namenode", "datanode"))
            while len(piece) >= _TRANSFER and (left := left - len(piece)):
                line.send(_MORE)  # The helper reads on while the caller works.
                yield piece
                piece = line.result()
        if piece:
            yield piece

    def read_kept(self, path: str, offset: int, length: int, holder: int) -> bytes:
        if not self._failures.over_rpc:
            with suppress(Fault):  # The ordinary way retries it, and words its error.
                data: bytes = self._call("read_kept", path, offset, length, holder)
                return data
        return self.read(path, offset, length)

    def read_many(self, paths: Sequence[str]) -> list[bytes | errors.Error]:
        results: list[Any] = [None] * len(paths)
        if paths and not any(map(hdfs_rules.unaddressable, paths)):
            with suppress(Fault):
                results = self._read_many(paths)
        # The few that failed go the ordinary way, which retries them and words their errors.
        failed = [index for index, result in enumerate(results) if result is None]
        if len(failed) < len(paths):
            self.reached.update(("namenode", "datanode"))
        for index, result in zip(failed, super().read_many([paths[index] for index in failed]), strict=True):
            results[index] = result
        return results

    def _read_many(self, paths: Sequence[str]) -> Any:
        with self._link.line() as line:
            return line.call(("read_many", (list(paths), self.endpoint.settings.timeout)), len(paths) + 2)

    def _create(self, path: str, content: Content, attributes: Attributes, block_size: int | None) -> None:
        folder, failures = posixpath.dirname(path), self._failures
        codec = self._codecs.get(folder)
        if codec not in (None, "", "rs") or (failures.over_rpc and self._twin.store()):
            with self._over_web():
                return self._web_for_stripes()._create(path, content, attributes, block_size)
        if failures.over_rpc >= _TRIES and not isinstance(content, bytes):
            block_size = _LARGEST_BLOCK  # Each block is another chance to be given the dead DataNode.
        is_checked = codec is None and content != b""
        try:
            is_written = self._write(path, content, attributes, block_size, is_checked)
        except Fault as fault:
            if not fault.passing or fault.java_class or isinstance(fault, Disconnected):
                raise
            failures.over_rpc += 1
            if self._twin.store():
                fault.unanswered = None
            elif "namenode" in self.reached:
                fault.args = (f"{fault}; to write around a DataNode that is down, {ADVICE}",)
            raise
        failures.over_rpc = failures.over_web = 0
        if not is_written:
            self._codecs[folder] = self._web_for_stripes()._coding(folder) or "unknown"
            self._create(path, content, attributes, block_size)
        elif is_checked:
            self._codecs[folder] = ""

    def _web_for_stripes(self) -> WebHdfsStore:
        if web := self._twin.store():
            return web
        raise Fault(
            f"is erasure-coded, and only WebHDFS tells whether RPC would write the right parity; {ADVICE}, "
            "or use webhdfs://",
            errors.StoreError,
        )

    def _write(
        self,
        path: str,
        content: Content,
        attributes: Attributes,
        block_size: int | None,
        unless_striped: bool,
    ) -> bool:
        """False, with none of `content` used, if the file would be striped and must not be."""
        replication = attributes.replication or hdfs_rules.replication(self.endpoint.conf)
        options = attributes, block_size, replication, self._identity if unless_striped else None
        if isinstance(content, bytes) and len(content) <= PIECE_SIZE:
            return bool(self._call("put", path, content, *options))
        with self._line("create") as line:
            if not line.call(("create", (path, *options))):
                return False
            self._send(line, (content,) if isinstance(content, bytes) else content, attributes)
        return True

    def _append(self, path: str, content: Iterator[bytes]) -> None:
        if self._call("is_striped", path):
            if (codec := self._web_for_stripes()._coding(path)) != "rs":
                reason = f"cannot append to a file with the erasure code {codec}; write a new file"
                raise Fault(reason, errors.StoreError)
        elif self._failures.over_web < _TRIES and (web := self._twin.store()):
            with self._over_web():  # A failed append cannot be repeated, and a DataNode may be dead.
                return web._append(path, content)
        with self._line("reopen") as line:
            line.call(("reopen", (path,)))
            self._send(line, content, None)

    def _send(self, line: Line, pieces: Iterable[bytes], attributes: Attributes | None) -> None:
        """Write each piece while the caller's generator makes the next, and close the file."""
        self.reached.add("namenode")
        size = 0

        def finish(attributes: Attributes | None) -> None:
            if size:
                line.result()
            line.call(("finish", (size, attributes)), 1 + min(size // _TRANSFER, _UNSENT))

        try:
            for piece in pieces:
                for start in range(0, len(piece), _TRANSFER):
                    part = memoryview(piece)[start : start + _TRANSFER]
                    if size:
                        line.result()
                        self.reached.add("datanode")
                    line.send(part)
                    size += len(part)
        except Fault, Lost:
            raise
        except Exception:
            with suppress(Fault, Lost):  # Else the file stays leased.
                finish(None)
            raise
        finish(attributes)

    def _change(self, call: str, path: str, *arguments: Any) -> None:
        self._call(call, path, *arguments)

    def being_written(self, path: str, status: Status, *, may_touch: bool) -> bool:
        # Asked first, since asking about a lease ends a writer that has been silent for a minute.
        seems_open, is_sure = self._retrying(path, lambda: self._call("seems_open", path, status.block_size))
        if not is_sure and (seems_open or not may_touch) and (web := self._twin.store()):
            return web.being_written(path, status, may_touch=may_touch)
        if not may_touch or (seems_open and is_sure):
            return bool(seems_open)

        def attempt() -> bool:
            try:
                return bool(self._call("is_leased", path))
            except Fault as fault:
                if fault.error is not errors.AccessError:
                    raise
                raise Fault(f"cannot tell whether a writer has it open: {fault}", fault.error) from None

        return self._retrying(path, attempt)

    def is_boundary(self, path: str) -> bool:
        answer = path != "/" and self._retrying(path, lambda: self._call("is_zone_root", path))
        if answer is None and (web := self._twin.store()):
            return web.is_boundary(path)
        return bool(answer)

    def copy_policies(self, folder: str, model: str) -> None:
        if web := self._twin.store():
            web.copy_policies(folder, model)

    def interrupt(self) -> None:
        super().interrupt()
        self._twin.interrupt()

    def close(self) -> None:
        super().close()
        self._twin.close()

    @contextmanager
    def delegated(self) -> Iterator[Store]:
        with delegate_rpc(self) as store:
            yield store
