"""The HA, Kerberized and encrypting clusters, and HttpFS, are the real things."""

import os
import subprocess
import sys

import pytest
import requests

from tests.cluster import OTHER_USER, SUPERUSER, USER

READ_OVER_RPC = """
import os, sys, hdfs_native
print(hdfs_native.Client(os.environ["HDFS_URL"]).read(sys.argv[1]).read().decode())
"""


def read_over_rpc(env, path):
    command = [sys.executable, "-c", READ_OVER_RPC, path]
    return subprocess.run(command, env={**os.environ, **env}, capture_output=True, text=True, timeout=60)


def test_failover_keeps_the_data(ha_cluster):
    path = f"{ha_cluster.new_folder()}/a"
    ha_cluster.write(path, b"kept")
    first = ha_cluster.namenode
    ha_cluster.deactivate()
    try:
        with pytest.raises(requests.HTTPError, match="StandbyException"):
            ha_cluster.status(path)
    finally:
        ha_cluster.failover()
    assert (ha_cluster.state(first), ha_cluster.state(ha_cluster.namenode)) == ("standby", "active")
    assert read_over_rpc(ha_cluster.env, path).stdout == "kept\n"


def test_failover_from_a_dead_namenode(ha_cluster):
    path = f"{ha_cluster.new_folder()}/a"
    ha_cluster.write(path, b"kept")
    ha_cluster.kill_namenode()
    ha_cluster.failover()
    ha_cluster.start_namenode(ha_cluster.standby)
    assert ha_cluster.read(path) == b"kept"
    assert ha_cluster.state(ha_cluster.standby) == "standby"


def test_kerberos_admits_only_those_with_a_ticket(kerberos_cluster):
    path = f"{kerberos_cluster.new_folder()}/a"
    kerberos_cluster.write(path, b"secret")
    assert read_over_rpc(kerberos_cluster.env, path).stdout == "secret\n"
    assert read_over_rpc(kerberos_cluster.env_without_ticket, path).returncode != 0
    url = f"{kerberos_cluster.http_url}/webhdfs/v1{path}?op=OPEN&user.name={USER}"
    assert requests.get(url, verify=kerberos_cluster.ca_file, timeout=30).status_code == 401


def test_a_delegation_token_stands_in_for_a_ticket_until_cancelled(kerberos_cluster):
    issued = kerberos_cluster.webhdfs("GET", "/", "GETDELEGATIONTOKEN", renewer=USER)
    token = issued.json()["Token"]["urlString"]
    url = f"{kerberos_cluster.http_url}/webhdfs/v1/?op=GETFILESTATUS&delegation={token}"
    assert requests.get(url, verify=kerberos_cluster.ca_file, timeout=30).ok
    kerberos_cluster.webhdfs("PUT", "/", "CANCELDELEGATIONTOKEN", token=token)
    assert not requests.get(url, verify=kerberos_cluster.ca_file, timeout=30).ok


def test_the_ordinary_user_may_act_for_one_other(kerberos_cluster):
    path = f"{kerberos_cluster.new_folder(OTHER_USER)}/made"
    kerberos_cluster.webhdfs("PUT", path, "MKDIRS", doas=OTHER_USER)
    assert kerberos_cluster.status(path)["owner"] == OTHER_USER
    with pytest.raises(requests.HTTPError, match="not allowed to impersonate"):
        kerberos_cluster.webhdfs("GET", path, "GETFILESTATUS", doas=SUPERUSER)


def test_a_zone_encrypts_and_cannot_be_left_by_renaming(encrypted_cluster):
    zone = encrypted_cluster.new_folder()
    encrypted_cluster.create_zone(zone)
    encrypted_cluster.write(f"{zone}/a", b"plain text")
    assert read_over_rpc(encrypted_cluster.env, f"{zone}/a").stdout == "plain text\n"
    assert encrypted_cluster.read(f"/.reserved/raw{zone}/a", user=SUPERUSER) != b"plain text"
    with pytest.raises(requests.HTTPError, match="encryption zone"):
        encrypted_cluster.webhdfs("PUT", f"{zone}/a", "RENAME", destination=f"/user/{USER}/moved")


def test_httpfs_serves_the_plain_cluster(cluster, httpfs):
    path = f"{cluster.new_folder()}/a"
    url = f"{httpfs}/webhdfs/v1{path}?op=CREATE&user.name={USER}"
    assert requests.put(url, data=b"content", timeout=30).status_code == 400
    binary = {"Content-Type": "application/octet-stream"}
    assert requests.put(url, data=b"content", headers=binary, timeout=30).status_code == 201
    assert cluster.read(path) == b"content"
