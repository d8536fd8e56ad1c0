"""`upload` with Spark from a distant client. HDFS and Spark's master and worker share the other host."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

from benchmarks import checks, harness, network, peers, puts, trees
from benchmarks.bench import ROOT, Bench, api, call_only, compare
from benchmarks.extraction import source_disk_free
from benchmarks.harness import MB, Figure
from benchmarks.network import CLIENT_ADDRESS, CLUSTER_ADDRESS
from tests.cluster import path_of
from tests.cluster.processes import Server, wait_until

ROUND_TRIP_MS = 20
_MASTER_PORT = 7077


def run(bench):
    with network.linked_hosts(bench.scratch, ROUND_TRIP_MS) as (cluster, client):
        round_trip, rate = network.probe(client)
        yield Figure("The delayed link: round trip when idle", round_trip * 1000, "ms")
        yield Figure("The delayed link: one stream", rate / MB, "MB/s")
        # The rest runs on the cluster's host, where it can start the servers and check the output.
        order = json.dumps({"scale": bench.scale, "runs": bench.runs, "client": client})
        command = [*cluster, sys.executable, "-m", "benchmarks.link", order]
        done = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, check=True)
        yield from harness.from_json(json.loads(done.stdout))


def _across_the_link(bench):
    tree, cluster, master = trees.text(bench.count(10_000)), bench.cluster, _start_spark(bench)

    def with_spark(job, source, watch=None):
        def command(dest):
            return peers.program("with_spark", job, source, dest, master, CLIENT_ADDRESS)

        return bench.measure(command, checks.folder_of(tree), watch=watch, runs=1)

    def hdfs_upload(threads):
        def command(sample, dest):
            return peers.program("hdfs_upload", sample.path, cluster.http_url, path_of(dest), threads)

        return puts.sampled(bench, command, trees.text(bench.count(500)), tree.files), threads

    plain = puts.sampled(bench, peers.put, trees.text(bench.count(60)), tree.files)
    threaded, threads = min(map(hdfs_upload, (16, 64)), key=lambda result: result[0].seconds)
    archive = bench.new_url()
    packing = bench.run(api("pack", tree.path, archive))
    extracting = call_only(with_spark("unpack", archive))
    ours = with_spark("upload", tree.path, watch=tree)

    work = f"`upload` {tree.label} with Spark over a {ROUND_TRIP_MS} ms link"
    rate = {"amount": tree.files, "unit": "files"}
    yield compare(f"{work}, starting Spark", ours, "plain `put`", plain, 50, **rate)
    yield compare(
        f"{work}, starting Spark", ours, f"`hdfs`'s `upload` on {threads} threads", threaded, 3, **rate
    )
    live = call_only(ours)
    yield compare(
        f"{work}, in a live session", live, f"`hdfs`'s `upload` on {threads} threads", threaded, **rate
    )
    call = live.seconds
    phase, seconds = max(("packing", packing.seconds), ("extraction", extracting.seconds), key=lambda p: p[1])
    note = f"{phase}; one run of each"
    yield harness.Row(
        f"{work}, in a live session", "its slower phase", call, seconds, 1.15, at_most=True, note=note
    )
    yield source_disk_free(work, ours.reads, float(ours.output.split()[-2]), call)


def _start_spark(bench):
    """Start a standalone master and one worker, and return the master's URL."""
    import pyspark

    home, url = Path(pyspark.__file__).parent, f"spark://{CLUSTER_ADDRESS}:{_MASTER_PORT}"
    env = {**os.environ, "SPARK_HOME": str(home), "SPARK_LOCAL_IP": CLUSTER_ADDRESS}
    env["SPARK_LOCAL_HOSTNAME"] = CLUSTER_ADDRESS

    def start(role, *arguments):
        main = f"org.apache.spark.deploy.{role.lower()}.{role}"
        command = [home / "bin" / "spark-class", main, "--host", CLUSTER_ADDRESS, *arguments]
        server = Server(command, bench.scratch / f"{role}.log", env)
        bench.callback(server.kill)
        server.start()
        return server

    master = start("Master", "--port", _MASTER_PORT)
    wait_until(lambda: socket.create_connection((CLUSTER_ADDRESS, _MASTER_PORT)).close() is None, master)
    worker = start("Worker", "--work-dir", bench.scratch / "work", url)
    wait_until(lambda: "Successfully registered" in worker.log.read_text(), master, worker)
    return url


if __name__ == "__main__":
    with Bench(**json.loads(sys.argv[1]), host=CLUSTER_ADDRESS) as on_cluster_host:
        print(json.dumps(harness.to_json(_across_the_link(on_cluster_host))))
