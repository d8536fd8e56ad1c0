"""The proxies pass everything on, and break exactly what they are asked to."""

import time

import pytest
import requests

from tests.cluster import USER, Gateway, TcpProxy, path_of


def call(method, base, path, op, *, timeout=30, **options):
    parameters = {"op": op, "user.name": USER}
    return requests.request(method, f"{base}/webhdfs/v1{path}", params=parameters, timeout=timeout, **options)


def upload(gateway, path, data, **options):
    location = call("PUT", gateway.url, path, "CREATE", allow_redirects=False, **options).headers["Location"]
    assert location.startswith(gateway.url)
    return requests.put(location, data=data, timeout=30, **options)


def names(cluster, folder):
    listing = cluster.webhdfs("GET", folder, "LISTSTATUS").json()["FileStatuses"]["FileStatus"]
    return [entry["pathSuffix"] for entry in listing]


@pytest.fixture
def folder(hdfs_url):
    return path_of(hdfs_url)


@pytest.fixture
def proxy(cluster):
    with TcpProxy(cluster.address(cluster.namenode, "web")) as running:
        yield running


@pytest.fixture
def gateway(cluster):
    with Gateway(cluster) as running:
        yield running


@pytest.mark.parametrize(("fault", "left"), [("drop_request", []), ("drop_reply", ["a"])])
def test_a_dropped_call_takes_effect_only_if_the_reply_was_lost(cluster, proxy, folder, fault, left):
    getattr(proxy, fault)(b"op=MKDIRS")
    assert call("GET", f"http://{proxy.address}", folder, "GETFILESTATUS").ok
    with pytest.raises(requests.ConnectionError):
        call("PUT", f"http://{proxy.address}", f"{folder}/a", "MKDIRS")
    assert names(cluster, folder) == left
    assert call("PUT", f"http://{proxy.address}", f"{folder}/b", "MKDIRS").ok
    assert proxy.faults == 1


def test_stalling_and_throttling(proxy, folder):
    proxy.stall()
    with pytest.raises(requests.ReadTimeout):
        call("GET", f"http://{proxy.address}", folder, "GETFILESTATUS", timeout=0.3)
    proxy.heal()
    proxy.throttle(2000)
    start = time.monotonic()
    response = call("GET", f"http://{proxy.address}", folder, "GETFILESTATUS")
    assert time.monotonic() - start > len(response.content) / 2000 > 0


def test_a_gateway_like_knox(cluster, certificates, folder):
    login = (USER, "secret")
    with Gateway(cluster, prefix="/gateway/default", credentials=login, certificates=certificates) as knox:
        with pytest.raises(requests.exceptions.SSLError):
            call("GET", knox.url, folder, "GETFILESTATUS", auth=login)
        assert call("GET", knox.url, folder, "GETFILESTATUS", verify=certificates.ca_file).status_code == 401
        trusted = {"auth": login, "verify": certificates.ca_file}
        assert upload(knox, f"{folder}/a", iter([b"con", b"tent"]), **trusted).status_code == 201
        assert call("GET", knox.url, f"{folder}/a", "OPEN", **trusted).content == b"content"


def test_a_strict_gateway(gateway, folder):
    gateway.refuse_chunked = gateway.require_binary = True
    binary = {"Content-Type": "application/octet-stream"}
    assert upload(gateway, f"{folder}/a", iter([b"x"]), headers=binary).status_code == 411
    assert upload(gateway, f"{folder}/a", b"x").status_code == 400
    assert upload(gateway, f"{folder}/a", b"x", headers=binary).status_code == 201


@pytest.mark.parametrize(("fault", "left"), [("drop_uploads", []), ("drop_upload_replies", ["a"])])
def test_a_gateway_that_takes_the_body_and_drops(cluster, gateway, folder, fault, left):
    setattr(gateway, fault, 1)
    with pytest.raises(requests.ConnectionError):
        upload(gateway, f"{folder}/a", b"content")
    assert names(cluster, folder) == left
    assert upload(gateway, f"{folder}/b", b"content").ok


def test_a_gateway_that_cuts_a_download(cluster, gateway, folder):
    cluster.write(f"{folder}/a", b"content")
    gateway.cut_downloads = 1
    with pytest.raises(requests.exceptions.ChunkedEncodingError):
        call("GET", gateway.url, f"{folder}/a", "OPEN")
    assert call("GET", gateway.url, f"{folder}/a", "OPEN").content == b"content"
