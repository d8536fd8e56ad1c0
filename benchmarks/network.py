"""Two hosts in network namespaces of their own, joined only by a link with a delay. Needs root."""

import contextlib
import os
import subprocess
import sys

from tests.cluster import MissingToolError, tools
from tests.cluster.processes import Server, wait_until

CLUSTER_ADDRESS, CLIENT_ADDRESS = "10.77.0.1", "10.77.0.2"

_PROBE_SERVER = """
import socket, sys
with socket.create_server((sys.argv[1], 9000)) as server:
    while True:
        connection, _ = server.accept()
        with connection:
            while connection.recv(1 << 20):
                pass
"""
_PROBE_CLIENT = """
import socket, statistics, sys, time
def send(size):
    start = time.perf_counter()
    with socket.create_connection((sys.argv[1], 9000), timeout=60) as connection:
        connected = time.perf_counter()
        connection.sendall(bytes(size))
        connection.shutdown(socket.SHUT_WR)
        connection.recv(1)
    return connected - start, size / (time.perf_counter() - connected)
print(statistics.median(send(0)[0] for _ in range(9)), send(20_000_000)[1])
"""


@contextlib.contextmanager
def linked_hosts(folder, round_trip_ms):
    """Yield the command prefixes that run a program on the cluster's host and on the client's."""
    ip, switch, wire = map(tools.find, ("ip", "vde_switch", "wirefilter"))
    if os.geteuid():
        raise MissingToolError("run as root, to make network namespaces")
    with contextlib.ExitStack() as cleanup:

        def host(name, address):
            namespace = f"seqpack-{name}-{os.getpid()}"
            tools.run(ip, "netns", "add", namespace)
            cleanup.callback(tools.run, ip, "netns", "delete", namespace)
            steps = ["link set lo up", "tuntap add wire mode tap", f"address add {address}/24 dev wire"]
            steps.append("link set wire txqueuelen 10000 up")
            tools.run(ip, "-netns", namespace, "-batch", "-", input="\n".join(steps))
            return [ip, "netns", "exec", namespace]

        def serve(name, *command):
            # Both tools stop when their standard input ends.
            server = Server(["sh", "-c", 'sleep infinity | "$@"', "sh", *command], folder / f"{name}.log")
            cleanup.callback(server.kill)
            server.start()
            return server

        cluster, client = host("cluster", CLUSTER_ADDRESS), host("client", CLIENT_ADDRESS)
        hub = serve("hub", *client, switch, "--hub", "--tap", "wire", "--sock", folder / "hub")
        wait_until((folder / "hub" / "ctl").exists, hub)
        serve("wire", *cluster, wire, "-v", f"{folder / 'hub'}:tap://wire", "-d", round_trip_ms / 2)
        serve("probe", *cluster, sys.executable, "-c", _PROBE_SERVER, CLUSTER_ADDRESS)
        yield cluster, client


def probe(client):
    """Measure the link. Return its round trip in seconds, and one stream's bytes a second."""
    command = [*client, sys.executable, "-c", _PROBE_CLIENT, CLUSTER_ADDRESS]
    results = []

    def answered():
        results[:] = subprocess.run(command, capture_output=True, text=True).stdout.split()
        return results

    wait_until(answered, timeout=20)
    return tuple(map(float, results))
