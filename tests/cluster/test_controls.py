"""Each control really has its effect on the cluster."""

import hdfs_native
import pytest
import requests

from tests.cluster import OTHER_USER, SUPERUSER, path_of


def test_safe_mode_refuses_changes(cluster, hdfs_url):
    with cluster.safe_mode(), pytest.raises(requests.HTTPError, match="SafeModeException"):
        cluster.new_folder()
    cluster.write(f"{hdfs_url}/a", b"x")


@pytest.mark.parametrize(
    ("quota", "refusal"), [({"names": 1}, "NameSpace quota"), ({"space": 1}, "DiskSpace quota")]
)
def test_quotas_refuse_a_file_until_lifted(cluster, hdfs_url, quota, refusal):
    cluster.set_quota(hdfs_url, **quota)
    with pytest.raises(requests.HTTPError, match=refusal):
        cluster.write(f"{hdfs_url}/a", b"x")
    cluster.set_quota(hdfs_url)
    cluster.write(f"{hdfs_url}/b", b"x")


def test_users_have_their_own_rights(cluster, hdfs_url):
    with pytest.raises(RuntimeError, match="Permission denied"):
        cluster.dfs("-mkdir", f"{hdfs_url}/a", user=OTHER_USER)
    cluster.dfs("-chown", OTHER_USER, hdfs_url, user=SUPERUSER)
    cluster.dfs("-mkdir", f"{hdfs_url}/a", user=OTHER_USER)
    assert cluster.status(f"{hdfs_url}/a")["owner"] == OTHER_USER


def test_a_held_file_is_open_for_writing(cluster, hdfs_url):
    with cluster.open_for_writing(f"{hdfs_url}/log", b"so far"):
        assert f"{path_of(hdfs_url)}/log" in cluster.dfsadmin("-listOpenFiles")
    assert cluster.status(f"{hdfs_url}/log")["length"] == 6


def test_objects_and_calls_are_counted(cluster, hdfs_url):
    folder, client = path_of(hdfs_url), hdfs_native.Client(cluster.hdfs_url)
    objects = cluster.object_count()
    with cluster.counting_calls() as calls:
        for name in "abc":
            client.mkdirs(f"{folder}/{name}")
        with pytest.raises(RuntimeError):
            client.mkdirs("/forbidden")
        cluster.status(folder)
    del calls["renewLease"]
    assert calls == {"mkdirs": 3, "accessControlException": 1, "GETFILESTATUS": 1}
    assert cluster.object_count() == objects + 3


def test_a_small_folder_takes_several_pages(cluster, hdfs_url):
    cluster.dfs("-mkdir", *(f"{hdfs_url}/{number}" for number in range(60)))
    assert cluster.webhdfs("GET", hdfs_url, "LISTSTATUS_BATCH").json()["DirectoryListing"]["remainingEntries"]


def test_data_survives_the_death_of_each_server(cluster, hdfs_url):
    cluster.write(f"{hdfs_url}/a", b"kept")
    for kill, start in (
        (cluster.kill_datanode, cluster.start_datanode),
        (cluster.kill_namenode, cluster.start_namenode),
    ):
        kill()
        try:
            with pytest.raises(requests.ConnectionError):
                cluster.read(f"{hdfs_url}/a")
        finally:
            start()
        assert cluster.read(f"{hdfs_url}/a") == b"kept"
        cluster.write(f"{hdfs_url}/after-{kill.__name__}", b"new")
