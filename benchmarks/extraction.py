"""`upload` and `unpack`, which create every file on HDFS."""

import dataclasses
import statistics
from functools import partial

from benchmarks import checks, harness, peers, puts, trees
from benchmarks.bench import api, calls_a_file, compare, seqpack
from benchmarks.harness import MB, Figure
from seqpack import unpack
from tests.cluster.spark import local_spark


def small_files(bench):
    tree, sample = trees.text(bench.count(10_000)), trees.text(bench.count(500))
    direct, preserving = (puts.fastest_put(bench, tree, flag) for flag in ("-d", "-p"))
    plain = puts.sampled(bench, peers.put, sample, tree.files)
    archive = bench.new_url()
    bench.run(api("pack", tree.path, archive))
    upload = bench.measure(lambda dest: api("upload", tree.path, dest), checks.folder_of(tree), watch=tree)
    unpack = bench.measure(lambda dest: api("unpack", archive, dest), checks.folder_of(tree))

    rate = {"amount": tree.files, "unit": "files"}
    for job, ours in (("`upload`", upload), ("`unpack`", unpack)):
        work = f"{job} {tree.label} to HDFS"
        yield compare(work, ours, "best `put -p -t`", preserving, 2, **rate)
        yield compare(work, ours, "best `put -d -t`", direct, 1, **rate)
        yield compare(work, ours, "plain `put`", plain, 6, **rate)
        yield calls_a_file(job, ours, tree.files)
    yield calls_a_file("`put -p -t`", preserving, tree.files)
    yield calls_a_file("`put -d -t`", direct, tree.files)
    yield calls_a_file("plain `put`", plain, sample.files)
    yield source_disk_free(f"`upload` of {tree.label}", upload.reads, upload.reads.began, upload.seconds)


def large_files(bench):
    tree = trees.incompressible(bench.count(25), 20_000_000)
    # Sweeping on fewer files than threads would favour too few of them.
    put = puts.fastest_put(bench, tree, "-d", sample=tree)
    ours = bench.measure(lambda dest: seqpack("upload", tree.path, dest), checks.folder_of(tree))

    packed = bench.new_url()
    packing = bench.run(peers.java_packer(tree, packed))
    extracting = bench.measure(lambda dest: peers.spark_job("extract", packed, dest), checks.folder_of(tree))
    bench.remove(packed)
    both = dataclasses.replace(extracting, seconds=packing.seconds + extracting.seconds, runs=1)

    work, rate = f"`seqpack upload` {tree.label} to HDFS", {"amount": tree.contents.bytes / MB, "unit": "MB"}
    yield compare(work, ours, "Java packer, then Spark extraction", both, 2, **rate)
    yield compare(work, ours, "best `put -d -t`", put, 1, **rate)


def by_executors(bench):
    tree, archive = trees.text(bench.count(2000)), bench.new_url()
    bench.run(api("pack", tree.path, archive))
    spark, times = local_spark("local[2]", bench.scratch), []
    try:
        unpack(archive, bench.new_url())  # Warms the cluster.
        for session in [spark, *[None, spark] * 3]:
            dest = bench.new_url()
            times.append(harness.time_call(partial(unpack, archive, dest, spark=session)).seconds)
            checks.folder_of(tree)(dest)
            bench.remove(dest)
    finally:
        spark.stop()
    work, rate = f"`unpack` {tree.label} to HDFS on Spark", {"amount": tree.files, "unit": "files"}
    peer, alone = "the same without Spark", statistics.median(times[1::2])
    yield harness.Row(f"{work}, as a session's first job", peer, times[0], alone, 0.9, **rate)
    yield harness.Row(f"{work}, as a later job", peer, statistics.median(times[2::2]), alone, 0.9, **rate)


def source_disk_free(what, reads, began, seconds):
    return Figure(f"Source disk free after this share of {what}", 100 * (reads.last - began) / seconds, "%")
