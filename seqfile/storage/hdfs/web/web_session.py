"""Single WebHDFS requests: who we are, and what each kind of failure means."""

import ssl
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import quote, unquote, urlsplit

import requests
import urllib3
from requests import Response

from seqfile import errors
from seqfile.storage.faults import PERHAPS_ABSENT, PLAINLY_ABSENT, Fault, Leg, refusal
from seqfile.storage.hdfs.endpoints import Endpoint
from seqfile.storage.hdfs.web.kerberos import negotiate
from seqfile.storage.hdfs.web.web_sockets import Adapter, NotConnected, Sockets

# A DataNode that serves us waits 60 to 75 s for a frozen peer before it turns to another. We must outwait it.
_DATANODE_PATIENCE = 1.5
_GREETING_PATIENCE = 0.25
_CONTENT_OPERATIONS = {"OPEN", "CREATE", "APPEND"}
_PASSING_STATUSES = {408, 429, 500, 502, 503, 504}
_NETWORK_ERRORS = (requests.RequestException, urllib3.exceptions.HTTPError, OSError)
_HEADERS = {"Content-Type": "application/octet-stream", "Accept-Encoding": "identity", "X-XSRF-HEADER": "1"}


class LengthRequired(Fault):
    """A proxy takes no body of unknown length."""


class WebSession(requests.Session):
    """The session that the `hdfs` client is given. It adds credentials and deadlines, and raises Faults."""

    def __init__(self, endpoint: Endpoint, reached: set[Leg], connections: int) -> None:
        super().__init__()
        self._endpoint = endpoint
        self._reached = reached
        self._environments: dict[str, Any] = {}
        self.sockets = Sockets()
        self.negotiates = False  # Whether the server has asked for Kerberos.
        self.headers.update(_HEADERS)
        adapter = Adapter(endpoint, self.sockets, connections)
        self.mount("http://", adapter)
        self.mount("https://", adapter)

    def get_redirect_target(self, resp: Response) -> None:
        """We follow redirects ourselves."""

    def merge_environment_settings(self, url: Any, *options: Any) -> Any:
        """Looking through the environment for proxies takes a tenth of a request's time, so do it once."""
        origin = _origin(url)
        if origin not in self._environments:
            self._environments[origin] = super().merge_environment_settings(url, *options)
        return self._environments[origin]

    def request(self, method: str, url: str, params: Mapping[str, Any], **_: Any) -> Response:  # type: ignore[override]
        """Ask a NameNode or a gateway. Only a file's content is left unread in the response."""
        settings, query = self._endpoint.settings, dict(params)
        if settings.token:  # It already says on whose behalf it was issued.
            query["delegation"] = settings.token
        else:
            query["doas"] = settings.proxy_user
            query["user.name"] = None if settings.password or self.negotiates else self._endpoint.login
        text = "&".join(f"{key}={quote(str(value), '')}" for key, value in query.items() if value is not None)
        response = self.exchange(method, f"{url}?{text}", "namenode", target=query.get("destination", ""))
        if query.get("op") in _CONTENT_OPERATIONS:
            return response
        if response.status_code != 200 or response.content.lstrip()[:1] not in (b"", b"{"):
            raise not_webhdfs(response)
        return response

    def exchange(self, method: str, url: str, leg: Leg, *, body: Any = None, target: str = "") -> Response:
        """One request, with credentials only for an address that the user gave. `target` is a rename's."""
        settings, parts, origin = self._endpoint.settings, urlsplit(url), _origin(url)
        ours = origin in map(_origin, self._endpoint.addresses)
        password = settings.password if ours else None
        auth: Any = (self._endpoint.login.encode(), password.encode()) if password else None
        has_content = leg == "datanode" or "op=OPEN" in parts.query.split("&")
        timeout = settings.timeout * (_DATANODE_PATIENCE if has_content else 1)

        def send(**headers: str) -> Response:
            with self.translating(url, leg):
                response = requests.Session.request(
                    self,
                    method,
                    url,
                    data=body,
                    headers=headers,
                    auth=auth,
                    stream=True,
                    allow_redirects=False,
                    timeout=timeout,
                )
                self._reached.add(leg)
                if response.status_code != 200 or method != "GET" or not has_content:
                    response.content  # noqa: B018 (reading it returns the connection to the pool)
            return response

        response = send()
        challenged = "negotiate" in response.headers.get("WWW-Authenticate", "").lower()
        may_negotiate = ours and settings.kerberos is not False and not (settings.token or password)
        if response.status_code == 401 and challenged and may_negotiate:
            if body is not None:  # It has been used up. The next attempt logs in again at the NameNode.
                raise Fault("the login ran out during an upload")
            self.negotiates = True
            response = send(Authorization=negotiate(parts.hostname or "", settings))
        if response.status_code >= 400:
            raise self._refused(response, origin, unquote(parts.path), target)
        return response

    def greet(self, url: str) -> None:
        """Raise a Fault if the DataNode at `url` takes a connection and then says nothing."""
        origin, timeout = _origin(url), self._endpoint.settings.timeout * _GREETING_PATIENCE
        if origin not in map(_origin, self._endpoint.addresses):  # A gateway has just answered.
            with self.translating(url, "datanode"):
                try:
                    requests.Session.request(
                        self, "HEAD", origin, stream=True, allow_redirects=False, timeout=timeout
                    ).close()
                except requests.ReadTimeout:
                    raise
                except requests.RequestException:
                    pass  # The transfer itself will show whether this matters.

    @contextmanager
    def translating(self, url: str, leg: Leg) -> Iterator[None]:
        """Turn the network's exceptions into Faults."""
        try:
            yield
        except NotConnected as error:
            raise _not_connected(error, leg) from None
        except _NETWORK_ERRORS as error:
            raise _broken(error, _origin(url), leg in self._reached, leg) from None

    def _refused(self, response: Response, origin: str, *paths: str) -> Fault:
        status, settings = response.status_code, self._endpoint.settings

        def clean(text: str) -> str:
            for secret in filter(None, (settings.token, settings.password)):
                text = text.replace(secret, "***")
            return text

        with suppress(ValueError, KeyError, TypeError):
            remote = response.json()["RemoteException"]
            return refusal(remote["exception"], clean(remote.get("message") or ""), *paths)
        if b"Hadoop IPC port" in response.content:
            address = origin.partition("://")[2]
            return Fault(
                f"{address} is the NameNode's RPC port, so write hdfs://{address}, or give webhdfs:// its "
                "web port (often 9870)",
                final=True,
            )
        text = clean(f"{origin} answered HTTP {status} {response.reason}")
        if status == 411:
            return LengthRequired(text, errors.StoreError)
        if status in (401, 403, 407):
            if "StandbyException" in response.text or "in state standby" in response.text:
                return Fault(f"{origin} is a standby NameNode")
            advice = "check the user and password, the token, or the Kerberos ticket"
            return Fault(f"{text}; {advice}", errors.AuthenticationError)
        if status in _PASSING_STATUSES:
            return Fault(text, doubtful=True)
        if status in (404, 405):  # Only HDFS itself can say that a file is absent.
            advice = "check the port and any gateway's prefix"
            return Fault(f"{text}, which is no WebHDFS answer; {advice}", final=True)
        return Fault(text, errors.StoreError)


def not_webhdfs(response: Response) -> Fault:
    """The Fault for a response that HDFS would not have sent."""
    response.close()
    moved = response.headers.get("Location", "").partition("?")[0]
    kind = f"a redirect to {moved}" if moved else response.headers.get("Content-Type", "no content type")
    return Fault(
        f"HTTP {response.status_code} with {kind} is no WebHDFS answer; check the address, and whether a "
        "login page stands in front of it",
        final=True,
    )


def _origin(url: str) -> str:
    parts = urlsplit(url)
    host = parts.netloc.lower().removesuffix(":443" if parts.scheme == "https" else ":80")
    return f"{parts.scheme}://{host}"


def _not_connected(error: NotConnected, leg: Leg) -> Fault:
    if leg == "namenode":
        patience = PERHAPS_ABSENT if error.silent else PLAINLY_ABSENT
        return Fault(f"cannot connect to {error}", unanswered=(leg, patience))
    return Fault(
        f"the NameNode answers, but it redirects file content to the DataNode {error}, which cannot be "
        "reached from here; map that address to one that can with the storage option "
        'datanodes={"host:port": "other:port"}, or use an HttpFS or Knox gateway',
        unanswered=(leg, PLAINLY_ABSENT if error.unknown_host else PERHAPS_ABSENT),
    )


def _broken(error: BaseException, origin: str, has_answered: bool, leg: Leg) -> Fault:
    """The Fault for a connection that was made and then failed."""
    while inner := next(
        (e for e in (getattr(error, "reason", None), *error.args) if isinstance(e, BaseException)), None
    ):
        error = inner
    text = str(error) or type(error).__name__
    if isinstance(error, ssl.CertificateError):
        advice = (
            "give its CA's certificate as the storage option ca_file, and use the host name that it is for"
        )
        return Fault(f"the certificate of {origin} is not trusted ({text}); {advice}", final=True)
    if not has_answered and leg == "namenode":
        was_cut = isinstance(error, ssl.SSLEOFError | ssl.SSLZeroReturnError)
        if isinstance(error, ssl.SSLError) and not was_cut:
            advice = "a port without TLS needs webhdfs://, or hdfs:// if it is the RPC port"
            return Fault(f"TLS with {origin} failed ({text}); {advice}", final=True)
        if "\x15\x03" in text:  # The start of a TLS alert.
            return Fault(f"{origin.partition('://')[2]} expects TLS, so write swebhdfs://", final=True)
    return Fault(
        f"the connection to {origin} failed: {text}", doubtful=True, unanswered=(leg, PERHAPS_ABSENT)
    )
