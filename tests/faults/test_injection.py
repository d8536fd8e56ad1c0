"""Fault injection reaches every store operation, and these tests notice if it misses one."""

import contextlib
import inspect
import sys
import threading

import pytest

import seqfile
from seqfile.storage import Attributes, Store, locate
from tests.cluster.proxy import TcpProxy
from tests.faults import injection
from tests.faults.injection import Injection, failing
from tests.faults.scenarios import SCENARIOS
from tests.faults.trials import NO_RETRIES

_watchers = []
sys.addaudithook(lambda event, arguments: _watchers and _watchers[0](event, arguments))


def disk_calls_out_of_reach(job, root):
    """What Python's audit events show `job` to do under `root` from outside any intercepted operation."""
    missed = []

    def watch(event, arguments):
        if not (event == "open" or event.startswith(("os.", "shutil."))) or root not in str(arguments):
            return
        frame = sys._getframe(1)
        while frame and frame.f_code.co_filename != injection.__file__:
            frame = frame.f_back
        if not frame:
            missed.append((event, threading.current_thread().name, arguments))

    with failing():
        _watchers.append(watch)
        try:
            job.run()
        finally:
            _watchers.clear()
    return missed


@pytest.mark.parametrize("kind", SCENARIOS)
def test_no_job_reaches_the_disk_another_way(kind, local):
    assert disk_calls_out_of_reach(kind(local, local, delete=True), local.path) == []


def test_a_local_operation_that_is_left_out_is_noticed(local, monkeypatch):
    monkeypatch.setattr(injection, "_NEEDS_NO_DISK", {*injection._NEEDS_NO_DISK, "make_folder"})
    missed = disk_calls_out_of_reach(SCENARIOS[0](local, local, delete=True), local.path)
    assert "os.mkdir" in {event for event, _, _ in missed}


def sample_calls(store, place):
    """A call of each of the store's operations. A parameter that is new to this table raises KeyError."""
    file = f"{place.path}/x"
    with locate(place.url)[0] as direct:
        status = direct.status(file)
    samples = {
        **dict.fromkeys(("path", "source"), file),
        **dict.fromkeys(("folder", "root"), place.path),
        **dict.fromkeys(("target", "prefix"), f"{file}2"),
        **dict.fromkeys(("owner", "group"), "etl"),
        **dict.fromkeys(("may_touch", "one_by_one"), True),
        **{"paths": [file], "names": ["x"], "sizes": [1], "mtimes": [status.mtime_ns], "mtime_ns": 0},
        **{"body": b"1", "attributes": Attributes(0o644, 0), "mode": 0o755, "status": status, "other": store},
        **{"entries": ["user::rw-", "group::r--", "other::r--"], "values": {"user.a": b"1"}},
        **{"least": 2, "model": place.path, "text": "x", "size": 1, "offset": 0, "length": 1, "holder": 0},
    }
    for name, method in vars(Store).items():
        if (
            inspect.isfunction(method)
            and name[0] != "_"
            and name not in ("close", "interrupt", "disk_positions")
        ):
            parameters = inspect.signature(getattr(store, name)).parameters.values()
            yield name, {one.name: samples[one.name] for one in parameters if one.default is one.empty}


def operations_out_of_reach(place, cluster):
    """The operations that send the NameNode anything although every request is made to fail."""
    address = cluster.address(cluster.namenode, "rpc" if place.protocol == "hdfs" else "web")
    missed = []
    with (
        TcpProxy(address) as proxy,
        locate(place.url.replace(address, proxy.address), NO_RETRIES)[0] as store,
    ):
        store.status(place.path)  # Else a fault makes it probe what kind of port this is.
        for name, arguments in list(sample_calls(store, place.write({"x": b"1"}))):
            before = proxy.bytes_sent
            with failing(Injection(0, lasting=True)), contextlib.suppress(seqfile.Error):
                result = getattr(store, name)(**arguments)
                if inspect.isgenerator(result):
                    list(result)
            if proxy.bytes_sent > before:
                missed.append(name)
    return missed


def test_no_operation_reaches_a_cluster_another_way(remote, cluster):
    assert operations_out_of_reach(remote, cluster) == []


def test_requests_that_are_left_out_are_noticed(remote, cluster, monkeypatch):
    monkeypatch.setattr(injection, "INTERCEPTORS", [])
    assert {"publish", "read_many", "being_written"} <= set(operations_out_of_reach(remote, cluster))
