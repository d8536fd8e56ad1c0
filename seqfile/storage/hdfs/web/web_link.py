"""Which server a request goes to, and how a path is spelled for it."""

import socket
import time
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import quote, unquote, urljoin, urlsplit

from hdfs import Client
from requests import JSONDecodeError, Response

from seqfile import errors
from seqfile.storage.faults import Fault, Leg
from seqfile.storage.hdfs.endpoints import WEBHDFS_PATH, Endpoint
from seqfile.storage.hdfs.web.web_redirects import Redirects
from seqfile.storage.hdfs.web.web_session import WebSession, not_webhdfs
from seqfile.storage.store import temporary_name

_REDIRECTS = (301, 302, 303, 307, 308)
_AVOID_FOR = 600.0  # As long as Hadoop's own client avoids a DataNode that failed.


class NameNode(Client):  # type: ignore[misc]
    """The `hdfs` client for one address."""

    def __init__(self, url: str, session: WebSession) -> None:
        super().__init__(url, session=session)
        self.session = session

    def resolve(self, hdfs_path: str) -> str:
        """The path as it is: the library would expand `#LATEST` in it."""
        return hdfs_path

    def operate(self, path: str, op: str, method: str = "GET", **parameters: Any) -> Response:
        """An operation that the library lacks, or offers only in a form that can lose data."""
        return self.session.request(method, self.url + WEBHDFS_PATH + quote(path), {"op": op, **parameters})

    def fetch(self, path: str, op: str, key: str, method: str = "GET", **parameters: Any) -> Any:
        """Like `operate`, for the `key` of an answer in JSON."""
        return self.operate(path, op, method, **parameters).json()[key]

    def software_version(self, _path: str) -> Any:
        bean = "Hadoop:service=NameNode,name=NameNodeInfo::SoftwareVersion"
        return self.session.request("GET", f"{self.url}/jmx", {"get": bean}).json()["beans"][0][
            "SoftwareVersion"
        ]

    def rename_with(self, path: str, destination: str, options: str) -> bool:
        """The library's own rename takes no options, without which a file moves into a folder in its way."""
        response = self.operate(path, "RENAME", "PUT", destination=destination, renameoptions=options)
        return not response.content.strip() or bool(response.json()["boolean"])


class WebLink:
    """One process's connections to a cluster's NameNodes and DataNodes."""

    broken = False

    def __init__(self, endpoint: Endpoint, reached: set[Leg], connections: int) -> None:
        self.session = WebSession(endpoint, reached, connections)
        self._namenodes = [NameNode(address, self.session) for address in endpoint.addresses]
        self.redirects = Redirects()
        self._active = 0
        self._addresses = {key.lower(): value for key, value in endpoint.settings.datanodes.items()}
        self._failed: dict[str, tuple[float, list[str]]] = {}  # By DataNode: when, and its IP addresses.
        self._greeted: set[str] = set()
        self._decodes_twice: dict[bool, bool] = {}  # For requests that change something, and for the rest.

    def ask[T](self, request: Callable[..., T], path: str, *arguments: Any, **options: Any) -> T:
        """Call a method of `NameNode` that changes nothing, on the active NameNode."""
        spelled = self._spell(path, changes=False)
        return self._on_active(lambda node: request(node, spelled, *arguments, **options), changes=False)

    def change[T](self, request: Callable[..., T], path: str, *arguments: Any, **options: Any) -> T:
        """Like `ask`, for a request that is not sent again if it may have taken effect."""
        spelled = self._spell(path, changes=True)
        return self._on_active(lambda node: request(node, spelled, *arguments, **options), changes=True)

    def _on_active[T](self, request: Callable[[NameNode], T], *, changes: bool) -> T:
        first = index = self._active
        while True:
            try:
                return request(self._namenodes[index])
            except JSONDecodeError, LookupError, TypeError:
                raise Fault("the server's JSON is no WebHDFS answer; check the address", final=True) from None
            except Fault as fault:
                if not fault.passing:
                    raise
                failed, index = index, (index + 1) % len(self._namenodes)
                if self._active == failed:
                    self._active = index
                if index == first or (changes and fault.doubtful):
                    raise

    def _spell(self, path: str, *, changes: bool) -> str:
        """`path`, encoded once more for a server that decodes it twice and would take `a+b` for `a b`.

        Hadoop 3.1.1 does that in a NameNode's GET requests and in all of a DataNode's (HDFS-14423).
        """
        if "%" not in path and "+" not in path:
            return path
        if changes not in self._decodes_twice:
            absent, said = temporary_name("/_seqpack-"), ""
            probe = ("SETTIMES", "PUT") if changes else ("GETFILESTATUS", "GET")
            try:
                self._on_active(lambda node: node.operate(absent + "%41", *probe), changes=False)
            except Fault as fault:
                if issubclass(fault.error, errors.StoreDownError):
                    raise
                said = str(fault)
            self._decodes_twice[changes] = absent + "A" in said
        return path.replace("%", "%25").replace("+", "%2B") if self._decodes_twice[changes] else path

    def begin_transfer(self, path: str, op: str, method: str, **parameters: Any) -> Response:
        """Ask the NameNode for a DataNode. Unless told not to, it names a dead one for ten minutes."""
        call, now = self.ask if method == "GET" else self.change, time.monotonic()
        if avoided := [
            ip for when, ips in list(self._failed.values()) if now - when < _AVOID_FOR for ip in ips
        ]:
            try:
                return call(
                    NameNode.operate, path, op, method, excludedatanodes=",".join(avoided), **parameters
                )
            except Fault as fault:
                if not fault.java_class:  # A refusal may only mean that no other node will do.
                    raise
        return call(NameNode.operate, path, op, method, **parameters)

    @contextmanager
    def datanode(self, redirect: Response, path: str) -> Iterator[str]:
        """The URL that a redirect leads to. A node that fails to answer inside the block is then avoided.

        A transfer must outwait the node's own wait for a frozen peer. So before its first one, a node
        is asked something that needs no peer, which shows much sooner whether it is frozen itself.
        """
        if redirect.status_code not in _REDIRECTS or "Location" not in redirect.headers:
            raise not_webhdfs(redirect)
        target = urlsplit(urljoin(redirect.url, redirect.headers["Location"]))
        if redirect.url.startswith("https:") and target.scheme != "https":
            raise Fault(f"the redirect to {target.netloc} would send content without TLS", final=True)
        # Java composes the accents in a redirect and leaves + and ; bare, which would name another file.
        front, *back = target.path.rsplit("/", path.count("/"))
        if unicodedata.normalize("NFC", unquote("/".join(back))) == unicodedata.normalize("NFC", path[1:]):
            target = target._replace(path=front + quote(self._spell(path, changes=False)))
        host, mapping = target.hostname or "", self._addresses
        address = mapping.get(target.netloc.lower()) or mapping.get(host) or mapping.get("*") or target.netloc
        if target.port and not address.rpartition(":")[2].isdecimal():
            address = f"{address}:{target.port}"
        url = target._replace(netloc=address).geturl()
        try:
            if address not in self._greeted:
                try:
                    self.session.greet(url)
                finally:
                    self._greeted.add(address)
            yield url
        except Fault as fault:
            if fault.unanswered and not self.session.sockets.stopped:
                with suppress(OSError):  # The NameNode knows its nodes by IP address alone.
                    self._failed[host] = time.monotonic(), socket.gethostbyname_ex(host)[2]
            raise
        self._failed.pop(host, None)

    def interrupt(self) -> None:
        self.session.sockets.stop()

    def close(self) -> None:
        self.interrupt()
        self.session.close()
