"""The plain cluster is what the other tests take it for."""

import subprocess
import sys
from pathlib import Path

import pytest
import requests

from tests.cluster import USER
from tests.cluster.processes import wait_until

ROOT = Path(__file__).parents[2]


def test_the_ordinary_user_owns_a_home_and_nothing_else(cluster, hdfs_url):
    cluster.webhdfs("PUT", f"{hdfs_url}/a", "CREATE", data=b"content")
    assert cluster.webhdfs("GET", f"{hdfs_url}/a", "OPEN").content == b"content"
    assert cluster.webhdfs("GET", f"{hdfs_url}/a", "GETFILESTATUS").json()["FileStatus"]["owner"] == USER
    with pytest.raises(requests.HTTPError, match="AccessControlException"):
        cluster.webhdfs("PUT", "/elsewhere", "MKDIRS")


def test_a_server_ends_with_a_parent_that_is_killed(tmp_path):
    parent = """
import os, pathlib, sys, time
from tests.cluster.processes import Server, wait_until
log = pathlib.Path(sys.argv[1])
server = Server(["sh", "-c", "echo $$; exec sleep 60"], log)
server.start()
wait_until(log.read_text, server)
os.kill(os.getpid(), 9)
"""
    subprocess.run([sys.executable, "-c", parent, tmp_path / "log"], cwd=ROOT)
    pid = str(int((tmp_path / "log").read_text()))

    def gone():
        state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True).stdout
        return state.strip()[:1] in ("", "Z")

    wait_until(gone, timeout=10)
    assert gone()


def test_the_command_gets_addresses_and_its_status_is_returned(cluster):
    script = 'echo "$HADOOP_USER_NAME $HDFS_URL $WEBHDFS_URL"; exit 3'
    command = [sys.executable, "-m", "tests.cluster", "--", "sh", "-c", script]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 3, done.stderr
    user, rpc, web = done.stdout.split()
    assert user == USER
    assert rpc.startswith("hdfs://127.0.0.1:")
    assert web.startswith("webhdfs://127.0.0.1:")


def test_spark_tries_a_task_twice_in_this_python(spark):
    def second_attempt(_):
        from pyspark import TaskContext

        if TaskContext.get().attemptNumber() == 0:
            raise RuntimeError("first attempt")
        return sys.prefix

    assert spark.sparkContext.parallelize([0], 1).map(second_attempt).collect() == [sys.prefix]
