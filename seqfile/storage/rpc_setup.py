"""From an Endpoint to what hdfs-native needs, and why it might not connect."""

from __future__ import annotations

import os
import socket
import sys
from contextlib import suppress

from seqfile import errors
from seqfile.storage.endpoints import Endpoint, process_user
from seqfile.storage.faults import Fault
from seqfile.storage.rpc_calls import ClientSpec

_OWN_SERVICE = "seqpack"
_PROBE_TIMEOUT = 0.5
_GREETING = b"hrpc\x09\x00\x00\r\n\r\n"  # Hadoop RPC without SASL, ended so that a web server answers too.


def check_options(endpoint: Endpoint) -> None:
    """Refuse options that RPC cannot honour, where ignoring them would mean acting as someone else."""
    settings = endpoint.settings
    problem = None
    if settings.token and sys.platform != "linux":
        problem = "'token' works only on Linux; set HADOOP_TOKEN_FILE_LOCATION, or use webhdfs://"
    elif settings.token:
        return
    elif settings.user and endpoint.wants_kerberos:
        problem = "Kerberos decides who the user is; give 'principal' or 'proxy_user' in place of 'user'"
    elif settings.proxy_user and not endpoint.wants_kerberos:
        problem = "'proxy_user' needs Kerberos; give 'user', or use webhdfs://"
    if problem:
        raise errors.UsageError(f"{endpoint.root}: over RPC, {problem}")


def link_arguments(endpoint: Endpoint) -> tuple[ClientSpec, dict[str, str], bytes | None]:
    """The client's arguments, the changes that it needs in its environment, and a token file's content."""
    settings, addresses = endpoint.settings, endpoint.addresses
    conf = dict(endpoint.conf)
    url = endpoint.root
    name = url.partition("://")[2]
    service = f"ha-hdfs:{name}"
    if addresses and f"dfs.ha.namenodes.{name}" not in conf:
        url, service = f"hdfs://{addresses[0]}", addresses[0]
        if len(addresses) > 1:
            url, service = f"hdfs://{_OWN_SERVICE}", f"ha-hdfs:{_OWN_SERVICE}"
            conf[f"dfs.ha.namenodes.{_OWN_SERVICE}"] = ",".join(map(str, range(len(addresses))))
            conf |= {f"dfs.namenode.rpc-address.{_OWN_SERVICE}.{n}": a for n, a in enumerate(addresses)}
    secured = endpoint.wants_kerberos or bool(settings.token)
    conf |= {
        "hadoop.security.authentication": "kerberos" if secured else "simple",
        # One quick round of the NameNodes: the waiting is done by the store, where it can be interrupted.
        "dfs.client.failover.max.attempts": str(max(len(addresses), 3)),
        "dfs.client.failover.sleep.base.millis": "0",
    }
    if secured:  # DataNodes on unprivileged ports insist on SASL, and the others are spared it anyway.
        conf.setdefault("dfs.data.transfer.protection", "authentication")

    environment, token_file = {}, None
    credentials = settings.principal, settings.keytab, settings.ticket_cache
    if settings.token:
        from seqfile.storage.tokens import Token

        token_file, credentials = Token(settings.token).as_file(service), (None, None, None)
    elif secured and settings.proxy_user not in (None, os.environ.get("HADOOP_PROXY_USER")):
        environment = {"HADOOP_PROXY_USER": settings.proxy_user or "", "HADOOP_TOKEN_FILE_LOCATION": ""}
    elif not secured and endpoint.login != process_user():
        environment = {"HADOOP_USER_NAME": endpoint.login}
    # A client outlives its store, and must not serve a later one that has other credentials.
    ambient = [
        os.environ.get(n, "") for n in ("KRB5CCNAME", "HADOOP_PROXY_USER", "HADOOP_TOKEN_FILE_LOCATION")
    ]
    identity = "\0".join([endpoint.login, *ambient])
    return ClientSpec(url, tuple(sorted(conf.items())), identity, *credentials), environment, token_file


def diagnose(endpoint: Endpoint) -> Fault | None:
    """Why a server took the connection and then dropped it, which hdfs-native does not report."""
    address = endpoint.addresses[0]
    host, _, port = address.rpartition(":")
    reply = b""
    with suppress(OSError), socket.create_connection((host.strip("[]"), int(port)), _PROBE_TIMEOUT) as probe:
        probe.sendall(_GREETING)
        reply = probe.recv(4096)
    if reply.startswith((b"HTTP/", b"\x15\x03")):
        scheme = "webhdfs" if reply.startswith(b"HTTP/") else "swebhdfs"
        return Fault(
            f"{address} is a web port, so write {scheme}://{address}, or give hdfs:// the NameNode's RPC port "
            "(often 8020)",
            final=True,
        )
    if b"SIMPLE authentication is not enabled" in reply and not (
        endpoint.wants_kerberos or endpoint.settings.token
    ):
        return Fault(
            "the cluster uses Kerberos; set HADOOP_CONF_DIR, or give the storage option kerberos=True",
            errors.AuthenticationError,
        )
    return None
