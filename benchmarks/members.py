"""Reading members of an open archive: at random, many at once, shuffled, and by a list of names."""

import os
import random
import zipfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import hdfs
import hdfs_native

import seqpack
from benchmarks import checks, harness, trees
from benchmarks.bench import api, compare
from benchmarks.harness import Row
from tests.cluster import USER, path_of


def local(bench):
    tree = trees.text(bench.count(50_000))
    names = _sample(tree, bench.count(5000))
    for compression, method in (("gzip", zipfile.ZIP_DEFLATED), ("none", zipfile.ZIP_STORED)):
        url, zip_path = bench.new_path(), bench.new_path()
        seqpack.pack(tree.path, url, compression=compression)
        with seqpack.Archive(url) as archive:
            with zipfile.ZipFile(zip_path, "w", method, compresslevel=1) as writing:
                for member, content in archive.items():
                    writing.writestr(member.name, content)
            with zipfile.ZipFile(zip_path) as peer:
                ours, theirs = _race(tree, names, _each(archive.read), _each(peer.read))
        yield _row(
            f"`Archive.read` at random, local, compression {compression}", "`zipfile`", ours, theirs, 2, names
        )
    chosen = sorted(set(names))[: bench.count(2000)]
    some = bench.measure(
        lambda dest: api("unpack", url, dest, include=chosen),
        lambda dest: checks.require_equal(len(list(trees.walk(dest))), len(chosen), dest),
        local=True,
    )
    whole = bench.measure(lambda dest: api("unpack", url, dest), checks.folder_of(tree), local=True)
    yield compare(
        f"`unpack` with `include` of {len(chosen):,} names", some, f"unpacking all {tree.files:,}", whole, 2
    )


def on_hdfs(bench):
    tree, folder, url = trees.text(bench.count(2000)), bench.new_url(), bench.new_url()
    seqpack.upload(tree.path, folder)
    seqpack.pack(tree.path, url)
    names, client = _sample(tree, bench.count(1000)), hdfs_native.Client(bench.cluster.hdfs_url)

    def loose(name):
        return client.read(f"{path_of(folder)}/{name}").read()

    peer = "the loose file, with hdfs-native"
    with seqpack.Archive(url) as archive, ThreadPoolExecutor(8) as pool:
        ours, theirs = _race(tree, names, _each(archive.read), _each(loose))
        yield _row("`Archive.read` at random, on HDFS", peer, ours, theirs, 1.3, names)
        threaded = _each(archive.read, pool.map), _each(loose, pool.map)
        ours, theirs, together = _race(tree, names, *threaded, archive.read_many)
        yield _row("The same on 8 threads", peer, ours, theirs, 1.3, names)
        work = f"`read_many` of {len(names):,} among {tree.files:,}, on HDFS"
        yield _row(work, f"{peer} on 8 threads", together, theirs, 2, names)
    web, names = hdfs.InsecureClient(bench.cluster.webhdfs_url.replace("webhdfs", "http"), USER), names[:200]

    def loose_over_http(name):
        with web.read(f"{path_of(folder)}/{name}") as reader:
            return reader.read()

    with seqpack.Archive(bench.over_webhdfs(url)) as archive:
        ours, theirs = _race(tree, names, _each(archive.read), _each(loose_over_http))
    yield _row(
        "`Archive.read` at random, over WebHDFS", "the loose file, with `hdfs`", ours, theirs, 2, names
    )
    yield _shuffled(bench)


def _shuffled(bench):
    tree, url = trees.text(bench.count(100_000)), bench.new_url()
    seqpack.pack(tree.path, url)

    def seconds(**options):
        def read():
            checks.require_equal(
                sum(len(data) for _, data in archive.items(**options)), tree.contents.bytes, url
            )

        return harness.median_of([harness.time_call(read) for _ in range(3)]).seconds

    with seqpack.Archive(url) as archive:
        work = f"`items(shuffle=1)` of {tree.label}, on HDFS"
        return Row(work, "stored order", seconds(shuffle=1), seconds(), 0.7, amount=tree.files, unit="files")


def _sample(tree, count):
    paths = random.Random(0).choices(sorted(trees.walk(tree.path)), k=count)
    return [os.path.relpath(path, tree.path) for path in paths]


def _each(read, mapper=map):
    return lambda names: list(mapper(read, names))


def _race(tree, names, *sides):
    """Each side's median of five passes, taken in turn, after two that are checked and warm the caches."""
    expected = [(tree.path / name).read_bytes() for name in names]
    for read_all in sides * 2:
        checks.require_equal(read_all(names) == expected, True, "content")
    rounds = [[harness.time_call(partial(read_all, names)) for read_all in sides] for _ in range(5)]
    return [harness.median_of(timings).seconds for timings in zip(*rounds, strict=True)]


def _row(work, peer, ours, theirs, target, names):
    return Row(work, peer, ours, theirs, target, amount=len(names), unit="reads")


BENCHMARKS = {"members": local, "members-hdfs": on_hdfs}
