"""An HTTP gateway on loopback in front of WebHDFS, as strict or as faulty as a test asks."""

import base64
import contextlib
import http.client
import http.server
import sys
import threading

from tests.cluster.proxy import ServedInThread

_PER_CONNECTION = {"connection", "content-length", "expect", "host", "transfer-encoding"}


class Gateway(ServedInThread, http.server.ThreadingHTTPServer):
    """Serves a plain cluster's WebHDFS at `url`, and rewrites redirects so that data passes through too.

    Like Knox, it can have a path `prefix`, ask for `credentials` (user, password) by basic auth and then
    act as that user, and speak TLS with `certificates`. These can be set at any time:

    - `refuse_chunked`: answer 411 to a body of unknown length.
    - `require_binary`: answer 400 to data that is not sent as application/octet-stream, as HttpFS does.
    - `drop_uploads`: take this many whole bodies and then drop the connection, passing nothing on.
    - `drop_upload_replies`: store this many bodies and then drop the connection.
    - `cut_downloads`: send only half of this many file bodies.
    - `redirect_to`: a `host:port` to name in redirects, in place of the gateway's own data path.

    `requests` lists the method and target of everything received. Bodies are held in memory.
    """

    def __init__(self, cluster, *, prefix="", credentials=None, certificates=None):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.cluster = cluster
        self.prefix = prefix
        self.credentials = credentials
        self.refuse_chunked = self.require_binary = False
        self.drop_uploads = self.drop_upload_replies = self.cut_downloads = 0
        self.redirect_to = None
        self.requests = []
        self._tls = certificates and certificates.server_context()
        self._lock = threading.Lock()

    @property
    def url(self):
        """The address that `/webhdfs/v1/PATH` follows."""
        return f"{'https' if self._tls else 'http'}://{self.address}{self.prefix}"

    def take_fault(self, name):
        with self._lock:
            due = getattr(self, name) > 0
            setattr(self, name, getattr(self, name) - due)
        return due

    def finish_request(self, client, address):
        with (
            self._tls.wrap_socket(client, server_side=True)
            if self._tls
            else contextlib.nullcontext(client) as end
        ):
            super().finish_request(end, address)

    def handle_error(self, request, address):
        if not isinstance(sys.exc_info()[1], OSError):  # Clients may hang up or distrust us.
            super().handle_error(request, address)


class _Relay(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay(self):
        gateway = self.server
        gateway.requests.append((self.command, self.path))
        body = self._read_body()
        target = self.path.removeprefix(gateway.prefix)
        for_datanode = target.startswith("/data/")
        is_upload = for_datanode and self.command != "GET"
        if self._refused(is_upload):
            return
        if is_upload and gateway.take_fault("drop_uploads"):
            raise ConnectionResetError
        cluster = gateway.cluster
        node = cluster.datanode if for_datanode else cluster.namenode
        status, headers, content = self._ask(cluster.address(node, "web"), target.removeprefix("/data"), body)
        if is_upload and gateway.take_fault("drop_upload_replies"):
            raise ConnectionResetError
        cut = for_datanode and "op=OPEN" in target and gateway.take_fault("cut_downloads")
        self._answer(status, headers, content, cut)

    do_GET = do_PUT = do_POST = do_DELETE = relay

    def log_message(self, *_):
        pass

    def _refused(self, is_upload):
        gateway = self.server
        if gateway.credentials and self.headers["Authorization"] != _basic(*gateway.credentials):
            self._answer(401, [("WWW-Authenticate", 'Basic realm="gateway"')], b"Unauthorized")
        elif not self.path.startswith((f"{gateway.prefix}/webhdfs/v1", f"{gateway.prefix}/data/")):
            self._answer(404, [], b"Not Found")
        elif gateway.refuse_chunked and "Transfer-Encoding" in self.headers:
            self._answer(411, [], b"Length Required")
        elif (
            gateway.require_binary
            and is_upload
            and self.headers["Content-Type"] != "application/octet-stream"
        ):
            self._answer(400, [], b"Data must be sent as application/octet-stream")
        else:
            return False
        return True

    def _read_body(self):
        if "Transfer-Encoding" not in self.headers:
            return self._read_exactly(int(self.headers["Content-Length"] or 0))
        chunks = []
        while True:
            size_line = self.rfile.readline()
            if not size_line:
                raise ConnectionResetError
            chunks.append(self._read_exactly(int(size_line, 16) + 2)[:-2])
            if not chunks[-1]:
                return b"".join(chunks)

    def _read_exactly(self, size):
        data = self.rfile.read(size)
        if len(data) < size:
            raise ConnectionResetError
        return data

    def _ask(self, address, target, body):
        headers = {name: value for name, value in self.headers.items() if name.lower() not in _PER_CONNECTION}
        if self.server.credentials:
            path, _, query = target.partition("?")
            kept = [pair for pair in query.split("&") if not pair.startswith("user.name=")]
            target = f"{path}?{'&'.join(kept)}&user.name={self.server.credentials[0]}"
            headers = {name: value for name, value in headers.items() if name.lower() != "authorization"}
        with contextlib.closing(http.client.HTTPConnection(address, timeout=60)) as connection:
            connection.request(self.command, target, body, headers)
            response = connection.getresponse()
            return response.status, response.getheaders(), response.read()

    def _answer(self, status, headers, content, cut=False):
        cluster = self.server.cluster
        datanode = f"http://{cluster.address(cluster.datanode, 'web')}"
        elsewhere = self.server.redirect_to
        stand_in = f"http://{elsewhere}" if elsewhere else f"{self.server.url}/data"
        if content.startswith(b'{"Location":'):  # The form of a redirect under noredirect=true.
            content = content.replace(datanode.encode(), stand_in.encode())
        self.send_response_only(status)
        for name, value in headers:
            if name.lower() not in _PER_CONNECTION:
                self.send_header(name, value.replace(datanode, stand_in))
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content[: len(content) // 2] if cut else content)
        self.close_connection |= cut


def _basic(user, password):
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()
