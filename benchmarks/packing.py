"""`pack` from the local disk to HDFS."""

import dataclasses
import shutil

from benchmarks import checks, peers, puts, trees
from benchmarks.bench import api, calls_a_file, compare, seqpack
from benchmarks.harness import MB, Figure


def small_files(bench):
    tree, sample = trees.text(bench.count(100_000)), trees.text(bench.count(10_000))
    rate = {"amount": tree.files, "unit": "files"}
    put = puts.scaled(bench, peers.put, puts.fastest_put(bench, sample, "-d"), sample.files, tree.files)

    work = f"`pack` {tree.label} to HDFS, uncompressed"
    ours = bench.measure(
        lambda dest: api("pack", tree.path, dest, compression="none"), checks.archive_of(tree)
    )
    yield compare(work, ours, "Java packer", _java_packer(bench, tree, "none"), 2, **rate)
    yield compare(work, ours, "best `put -d -t`", put, 100, **rate)
    yield Figure(f"Peak memory of {work}", ours.peak_bytes / MB, "MB", limit=300)
    yield calls_a_file("`pack`", ours, tree.files)

    java = _java_packer(bench, tree, "gzip")
    ours = bench.measure(lambda dest: api("pack", tree.path, dest), checks.archive_of(tree))
    yield compare(f"`pack` {tree.label} to HDFS, gzip", ours, "Java packer with gzip", java, 4, **rate)
    yield _size_beside(java, ours, tree)

    ours = bench.measure(
        lambda dest: seqpack("pack", tree.path, bench.over_webhdfs(dest)), checks.archive_of(tree)
    )
    yield compare(
        f"`seqpack pack` {tree.label} over WebHDFS, gzip", ours, "Java packer with gzip", java, **rate
    )


def real_files(bench):
    tree = trees.standard_library(bench.scale)
    ours = bench.measure(lambda dest: seqpack("pack", tree.path, dest), checks.archive_of(tree))
    java = _java_packer(bench, tree, "gzip")
    rate = {"amount": tree.files, "unit": "files"}
    yield compare(f"`seqpack pack` {tree.label} to HDFS, gzip", ours, "Java packer with gzip", java, **rate)
    yield _size_beside(java, ours, tree)


def large_files(bench):
    for count, size in ((2500, 200_000), (25, 20_000_000)):
        yield _beside_one_stream(bench, trees.incompressible(bench.count(count), size))


def _beside_one_stream(bench, tree):
    joined = bench.new_path()
    with open(joined, "wb") as whole:
        for path in trees.walk(tree.path):
            with open(path, "rb") as file:
                shutil.copyfileobj(file, whole)

    def check(dest):
        checks.require_equal(bench.cluster.status(dest)["length"], tree.contents.bytes, dest)

    clients = {
        "hdfs-native": lambda dest: peers.program("stream", joined, dest),
        "`put`": lambda dest: peers.dfs("-put", "-d", joined, dest),
    }
    ours = bench.measure(lambda dest: api("pack", tree.path, dest), checks.archive_of(tree))
    streams = [
        dataclasses.replace(bench.measure(command, check), note=name) for name, command in clients.items()
    ]
    bench.remove(joined)
    stream = min(streams, key=lambda measured: measured.seconds)
    rate = {"amount": tree.contents.bytes / MB, "unit": "MB"}
    return compare(f"`pack` {tree.label} to HDFS", ours, "one raw stream", stream, 0.95, **rate)


def _java_packer(bench, tree, compression):
    return bench.measure(lambda dest: peers.java_packer(tree, dest, compression), checks.records_of(tree))


def _size_beside(java, ours, tree):
    what = f"Archive of {tree.label}, index included, as a share of Java's gzip output"
    return Figure(what, 100 * ours.stored_bytes / java.stored_bytes, "%", limit=110)
