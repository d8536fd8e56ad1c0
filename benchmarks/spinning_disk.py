"""What a job's real read order would cost on a spinning disk, given where the files really lie.

The model has the data only. It leaves out folders, inodes and read-ahead, for every order alike.
"""

import fcntl
import math
import os
import struct

from benchmarks import checks, trees
from benchmarks.bench import api
from benchmarks.harness import Row
from tests.cluster import MissingToolError

# A 4 TB disk at 7,200 rpm.
CAPACITY = 4e12
BYTES_PER_SECOND = 150e6
HALF_TURN_SECONDS = 60 / 7200 / 2
SHORTEST_SEEK_SECONDS, LONGEST_SEEK_SECONDS = 0.001, 0.016

_FS_IOC_FIEMAP, _FIEMAP_FLAG_SYNC = 0xC020660B, 1
_MAP = struct.Struct("QQIII4x")  # start, length, flags, extents found, room for extents
_EXTENT = struct.Struct("8xQQ32x")  # place on the disk, length
_ROOM = 512


def run(bench):
    for job, tree, check in (
        ("pack", trees.text(bench.count(100_000)), checks.archive_of),
        ("pack", trees.installed("pandas"), checks.archive_of),
        ("upload", trees.incompressible(bench.count(2500), 200_000), checks.folder_of),
    ):
        yield from _modelled(bench, job, tree, check(tree))


def _modelled(bench, job, tree, check):
    places = {path: extents(path) for path in trees.walk(tree.path) if os.path.getsize(path)}
    measured = bench.measure(lambda dest: api(job, tree.path, dest), check, watch=tree, runs=1)
    order = [path for path in measured.reads.order if path in places]
    checks.require_equal(len(order), len(places), "the watch on reads")

    ours = disk_seconds(extent for path in order for extent in places[path])
    walked = disk_seconds(extent for found in places.values() for extent in found)
    streamed = sum(length for found in places.values() for _, length in found) / BYTES_PER_SECOND
    work = f"`{job}` {tree.label} from a spinning disk, modelled"
    yield Row(work, "streaming the same bytes", ours, streamed, 1.3, at_most=True)
    yield Row(work, "walk order", ours, walked)


def disk_seconds(visits):
    """The time to read these (place, length) extents in order."""
    seconds, head = 0.0, None
    for place, length in visits:
        if head is not None and place != head:
            stroke = math.sqrt(min(1, abs(place - head) / CAPACITY))
            seek = SHORTEST_SEEK_SECONDS + (LONGEST_SEEK_SECONDS - SHORTEST_SEEK_SECONDS) * stroke
            # A short gap ahead passes under the head sooner than a seek would end.
            passing = (place - head) / BYTES_PER_SECOND if place > head else math.inf
            seconds += min(seek + HALF_TURN_SECONDS, passing)
        seconds += length / BYTES_PER_SECOND
        head = place + length
    return seconds


def extents(path):
    """Ask the file system where a file lies. The model must not share this code with what it judges."""
    request = bytearray(_MAP.pack(0, 2**64 - 1, _FIEMAP_FLAG_SYNC, 0, _ROOM) + bytes(_EXTENT.size * _ROOM))
    with open(path, "rb", buffering=0) as file:
        try:
            fcntl.ioctl(file, _FS_IOC_FIEMAP, request)
        except OSError as error:
            raise MissingToolError("set XDG_CACHE_HOME to a folder on ext4 or XFS") from error
    found = _MAP.unpack_from(request)[3]
    return list(_EXTENT.iter_unpack(request[_MAP.size : _MAP.size + found * _EXTENT.size]))
