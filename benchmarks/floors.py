"""What the steps that no design can spare cost a file, each in a bare loop on one core."""

import os
import random
import shutil
from collections import deque

import cramjam
import hdfs_native
import zstandard
from isal import igzip_lib

from benchmarks import harness, peers, trees
from benchmarks.harness import Figure
from tests.cluster import path_of

_SNAPPY_CHUNK = 128 << 10


def run(bench):
    tree = trees.text(bench.count(50_000))
    paths = sorted(trees.walk(tree.path), key=lambda path: os.stat(path).st_ino)
    contents = list(map(_read, paths))

    def figure(what, function, items, files=tree.files, runs=3):
        timings = [harness.time_call(lambda: deque(map(function, items), 0)) for _ in range(runs)]
        return Figure(f"Floor for each 4 KB: {what}", harness.median_of(timings).seconds / files * 1e6, "µs")

    yield figure("list a file, with its ACL", _list, set(map(os.path.dirname, paths)))
    yield figure("read a file", _read, paths)
    compress, decompress = (
        zstandard.ZstdCompressor(write_checksum=True).compress,
        zstandard.ZstdDecompressor(),
    )
    yield figure("compress with zstd", compress, contents)
    yield figure("decompress with zstd", decompress.decompress, list(map(compress, contents)))
    yield figure(
        "compress with gzip", lambda data: igzip_lib.compress(data, 2, igzip_lib.COMP_GZIP), contents
    )

    joined, room = b"".join(contents), memoryview(bytearray(_SNAPPY_CHUNK))
    chunks = [joined[start : start + _SNAPPY_CHUNK] for start in range(0, len(joined), _SNAPPY_CHUNK)]
    stored = [bytes(cramjam.snappy.compress_raw(chunk)) for chunk in chunks]
    yield figure("compress with snappy, in blocks", cramjam.snappy.compress_raw, chunks)
    yield figure("decompress that", lambda chunk: cramjam.snappy.decompress_raw_into(chunk, room), stored)

    folder = bench.new_path()
    copies = [path.replace(str(tree.path), folder) for path in paths]
    for parent in set(map(os.path.dirname, copies)):
        os.makedirs(parent)
    os.sync()
    yield figure("create a file", _create, zip(copies, contents, strict=True), runs=1)
    yield figure("sync those files", lambda _: os.sync(), [None], runs=1)
    yield figure("remove a file", os.unlink, copies, runs=1)
    shutil.rmtree(folder)

    source, url = bench.new_path(), bench.new_url()
    with open(source, "wb") as file:
        file.write(joined)
    bench.run(peers.program("stream", source, url))
    kept = hdfs_native.Client(bench.cluster.hdfs_url).read(path_of(url))
    offsets = random.Random(0).choices(range(len(joined)), k=5000)
    yield figure(
        "read from an open file on HDFS", lambda at: kept.read_range(at, 1300), offsets, len(offsets), 5
    )


def _list(folder):
    descriptor = os.open(folder, os.O_RDONLY)
    for entry in os.scandir(descriptor):
        entry.stat()
        os.listxattr(f"{folder}/{entry.name}")
    os.close(descriptor)


def _read(path):
    descriptor = os.open(path, os.O_RDONLY)
    data = os.read(descriptor, 8192)
    os.fstat(descriptor)
    os.close(descriptor)
    return data


def _create(file):
    descriptor = os.open(file[0], os.O_WRONLY | os.O_CREAT)
    os.write(descriptor, file[1])
    os.utime(descriptor, ns=(0, 0))
    os.close(descriptor)
