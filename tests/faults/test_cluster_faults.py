"""Whole jobs on a cluster that fails under them."""

import os
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import seqfile
from tests.cluster.gateway import Gateway
from tests.cluster.proxy import TcpProxy
from tests.faults import trials
from tests.faults.scenarios import Pack, Unpack, Upload, small_tree
from tests.places import HdfsPlace, LocalPlace
from uploader import pack

KINDS = [Pack, Unpack, Upload]


def all_jobs(cluster, tmp_path, protocols=("hdfs", "webhdfs"), tree=None, **options):
    """Every job, with and without delete, over each protocol in turn."""
    jobs = []
    for kind in KINDS:
        for delete in (False, True):
            far = HdfsPlace(
                cluster.new_folder(), cluster, protocols[(len(jobs) + len(jobs) // 2) % len(protocols)]
            )
            near = far if kind is Unpack else LocalPlace(tmp_path / str(len(jobs)))
            jobs.append(kind(near, far, delete=delete, tree=tree or small_tree(10), workers=2, **options))
    return jobs


def run_through(jobs, strike, heal, outage=1.0, **options):
    """Run the jobs together, `strike` once all are under way, and `heal` while they struggle."""
    under_way, struck = threading.Barrier(len(jobs) + 1, timeout=120), threading.Event()

    def run(job):
        def pause(report):
            if report.files and not struck.is_set():
                under_way.wait()
                assert struck.wait(120)

        return job.run(progress=pause, **options)

    with ThreadPoolExecutor(len(jobs)) as pool:
        futures = [pool.submit(run, job) for job in jobs]
        under_way.wait()
        try:
            strike()
            struck.set()
            threading.Event().wait(outage)
            waiting = sum(not future.done() for future in futures)
        finally:
            struck.set()
            heal()
        for future in futures:
            future.result()
    for job in jobs:
        job.check_finished()
    return waiting


def test_safe_mode(cluster, tmp_path):
    jobs = all_jobs(cluster, tmp_path)
    assert run_through(jobs, lambda: cluster.set_safe_mode(True), lambda: cluster.set_safe_mode(False)) == 6


def test_a_datanode_killed_and_restarted(cluster, tmp_path):
    assert run_through(all_jobs(cluster, tmp_path), cluster.kill_datanode, cluster.start_datanode) == 6


def test_a_namenode_restart(cluster, tmp_path):
    assert run_through(all_jobs(cluster, tmp_path), cluster.kill_namenode, cluster.start_namenode) == 6


def test_failover_by_way_of_two_standbys(ha_cluster, tmp_path, monkeypatch):
    for name, value in ha_cluster.env.items():
        monkeypatch.setenv(name, value)
    jobs = all_jobs(ha_cluster, tmp_path)
    both = f"webhdfs://{','.join(ha_cluster.addresses('web'))}"
    for place in [place for job in jobs for place in (job.source, job.target)]:
        place.url = place.url.replace(ha_cluster.webhdfs_url, both)
    assert run_through(jobs, ha_cluster.deactivate, ha_cluster.failover, outage=2) == 6


def test_a_datanode_killed_in_the_middle_of_a_part(cluster, local, hdfs):
    job = Pack(local, hdfs, delete=True, tree={**small_tree(), "big": os.urandom(30 << 20)}, part_size="1GiB")
    restarts = []

    def restart(report):
        if report.bytes > 8 << 20 and not restarts:
            restarts.append(cluster.restart_datanode())

    job.run(progress=restart)
    assert restarts
    job.check_finished()


@pytest.mark.parametrize("fault", ["drop", "stall", "throttle"])
@pytest.mark.parametrize(("protocol", "port"), [("hdfs", "rpc"), ("webhdfs", "web")])
def test_bad_connections(cluster, tmp_path, fault, protocol, port):
    address = cluster.address(cluster.namenode, port)
    with TcpProxy(address) as proxy:
        jobs = [
            job.by_way_of(address, proxy.address)
            for job in all_jobs(cluster, tmp_path, [protocol], small_tree(6))
        ]
        strike = {
            "drop": lambda: (proxy.drop(), proxy.drop_reply(times=12)),
            "stall": proxy.stall,
            "throttle": lambda: proxy.throttle(5000),
        }[fault]
        waiting = run_through(jobs, strike, proxy.heal, outage=1.5, storage_options={"timeout": 1})
    assert proxy.faults if fault == "drop" else waiting


def test_a_body_that_the_datanode_took_and_dropped_is_sent_again(cluster, tmp_path):
    with Gateway(cluster) as gateway:
        jobs = all_jobs(cluster, tmp_path, ["webhdfs"], small_tree())
        for job in jobs:
            job.by_way_of(cluster.webhdfs_url, f"{gateway.url}/webhdfs/v1")
            gateway.drop_uploads, gateway.drop_upload_replies = 2, 2
            job.run()
            assert gateway.drop_uploads == gateway.drop_upload_replies == 0
            job.check_finished()


def test_a_slow_network_holds_the_reader_back(cluster, local):
    source = (local / "source").write({f"f{number}": os.urandom(1 << 20) for number in range(150)})
    reads, lead, cancel, read = [], [], threading.Event(), os.read

    def watch(report):
        if report.files:
            threading.Event().wait(0.3)  # The sender is stuck, as behind a slow link.
            lead.append(reads.count((1 << 20) + 1) - report.files)
            cancel.set() if len(lead) == 4 else None

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "read", lambda file, size: reads.append(size) or read(file, size))
        with pytest.raises(seqfile.CancelledError):
            pack(
                source.url, cluster.hdfs_url + cluster.new_folder(), progress=watch, cancel=cancel, workers=2
            )
    assert 4 < max(lead) < 40


@pytest.mark.parametrize("quota", [{"names": 9}, {"space": 1000}], ids=["names", "space"])
def test_a_quota_stops_the_job_and_costs_nothing(cluster, tmp_path, quota):
    for job in all_jobs(cluster, tmp_path):
        job.target.write({})
        cluster.set_quota(job.target.path, **quota)
        with pytest.raises(seqfile.FullError, match=r"(?i)quota"):
            job.run(on_error="skip")
        assert job.originals() == {name: content for name, content in job.tree.items() if content is not None}
        assert not [name for name in job.target.names() if "_seqpack" in name or "_run" in name]
        cluster.set_quota(job.target.path)
        job.original = None
        trials.recover(job)


def test_permission_denied_and_other_files_are_untouched(cluster, tmp_path):
    for job in all_jobs(cluster, tmp_path, tree=small_tree()):
        folder = job.target.parent.write({"theirs": b"kept"})
        folder.chmod(0o555)
        with pytest.raises(PermissionError):
            job.run()
        folder.chmod(0o755)
        assert folder.files()["theirs"] == b"kept"
        trials.recover(job)


def test_one_forbidden_folder_fails_alone(local, remote):
    job = Upload(local, remote, delete=True)
    job.target.write({"d0/theirs": b"kept"})
    (job.target / "d0").chmod(0o555)
    with pytest.raises(seqfile.IncompleteError, match="Permission denied"):
        job.run()
    assert sorted(job.source.files()) == ["d0/f0", "d0/f2"]
    assert sorted(job.target.files()) == [".hidden", "d0/theirs", "d1/f1", "d1/f3"]


def test_an_unreachable_store_stops_the_job_whatever_on_error_says(cluster, local, hdfs):
    address = cluster.address(cluster.namenode, "rpc")
    job = Upload(local, hdfs, delete=True, tree=small_tree(20), workers=2)
    with TcpProxy(address) as proxy, pytest.raises(seqfile.UnreachableError):
        impatience = {"timeout": 0.5, "retry_for": 0.5}
        job.by_way_of(address, proxy.address).run(
            on_error="skip",
            progress=lambda report: report.files and proxy.stall(),
            storage_options=impatience,
        )
    assert len(job.source.files()) == 21


@pytest.fixture
def tiny_disk(tmp_path):
    """A real file system of 1 MiB, and a function that enlarges it."""
    mount = shutil.which("mount")
    if (
        not mount
        or subprocess.run([mount, "-t", "tmpfs", "-o", "size=1m", "tmpfs", tmp_path], check=False).returncode
    ):
        pytest.skip("cannot run: run as root on Linux, to mount a small disk")
    yield (
        LocalPlace(tmp_path),
        lambda: subprocess.run([mount, "-o", "remount,size=64m", tmp_path], check=True),
    )
    subprocess.run(["umount", tmp_path], check=True)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("delete", [False, True])
def test_a_full_local_disk(local, tiny_disk, kind, delete):
    disk, enlarge = tiny_disk
    job = kind(
        local,
        disk,
        delete=delete,
        tree={**small_tree(), **{f"d0/b{n}": os.urandom(300_000) for n in range(6)}},
    )
    with pytest.raises(seqfile.FullError, match="No space"):
        job.run()
    enlarge()
    trials.recover(job)
