"""What the benchmarks share: a warm cluster, scratch space, and repeated, checked runs."""

import collections
import contextlib
import dataclasses
import functools
import itertools
import os
import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks import harness, peers, reads, trees
from tests.cluster import SUPERUSER, USER, Cluster, tools

ROOT = Path(__file__).parents[1]

# Unless --runs says otherwise, a command is run three times, or once if it takes longer than this.
LONG_RUN_SECONDS = 8


@dataclasses.dataclass(frozen=True)
class Measured:
    """A command's median time and highest peak, and what was observed of its last run."""

    seconds: float
    peak_bytes: int
    runs: int
    output: str
    user_seconds: float
    stored_bytes: int = 0
    calls: collections.Counter | None = None
    reads: reads.Reads | None = None
    note: str = ""


class Bench(contextlib.ExitStack):
    """One run of the benchmarks. `client` is a command prefix that puts timed commands on another host."""

    def __init__(self, scale, runs=None, *, host="127.0.0.1", client=()):
        super().__init__()
        self.scale = scale
        self.runs = runs
        self.client = client
        self._host = host
        self._numbers = itertools.count(1)
        tools.CACHE.mkdir(parents=True, exist_ok=True)
        # Beside the trees, because /tmp is often held in memory.
        self.scratch = Path(
            self.enter_context(tempfile.TemporaryDirectory(dir=tools.CACHE, prefix="scratch-"))
        )

    def count(self, full):
        """Scale a number of files."""
        return max(2, round(full * self.scale))

    @functools.cached_property
    def cluster(self):
        """The HDFS, once its JVMs have compiled the paths for many files and for long streams."""
        settings = {"dfs.namenode.datanode.registration.ip-hostname-check": False, **peers.SHORT_BACK_OFF}
        cluster = self.enter_context(Cluster(settings, benchmark=True, host=self._host))
        for tree in (trees.text(self.count(4000)), trees.incompressible(self.count(25), 20_000_000)):
            dest = f"{cluster.hdfs_url}/user/{USER}/warm-up"
            tools.run(*peers.put(tree, dest, "-t", 16))
            cluster.webhdfs("DELETE", dest, "DELETE", recursive="true")
        return cluster

    def new_url(self):
        return f"{self.cluster.hdfs_url}/user/{USER}/run{next(self._numbers)}"

    def new_path(self):
        return str(self.scratch / f"run{next(self._numbers)}")

    def over_webhdfs(self, url):
        return url.replace(self.cluster.hdfs_url, self.cluster.webhdfs_url)

    def run(self, command):
        """Run a command once and return its Timing."""
        return harness.time_process([*self.client, *command], cwd=ROOT)

    def measure(self, command, check=None, *, local=False, watch=None, cold=None, runs=None):
        """Time `command(dest)` with a new destination each run, and `check(dest)` the last.

        Destinations are on HDFS unless `local`. Reads from the tree `watch` are observed. The
        content of the tree `cold` is dropped from the page cache before each run.
        """
        timings = []
        runs = runs or self.runs
        while True:
            dest = self.new_path() if local else self.new_url()
            words = command(dest)
            trees.evict(cold) if cold else trees.cache_those_in(words)
            if local:
                os.sync()  # Or this run would pay for writing out the one before.
            with (
                contextlib.nullcontext() if local else self.cluster.counting_calls() as calls,
                reads.watching(watch.path) if watch else contextlib.nullcontext() as seen,
            ):
                timings.append(self.run(words))
            runs = runs or (1 if timings[0].seconds > LONG_RUN_SECONDS else 3)
            if len(timings) == runs:
                break
            self.remove(dest)
        stored = self._size(dest) if check else 0
        if check:
            check(dest)
        self.remove(dest)
        timing = harness.median_of(timings)
        return Measured(
            timing.seconds, timing.peak_bytes, runs, timing.output, timing.user_seconds, stored, calls, seen
        )

    def measure_reading(self, command, runs=None):
        """Time a command that writes nothing. The caller checks its `output`."""
        return self.measure(lambda _: command, local=True, runs=runs)

    def remove(self, dest):
        if "://" in dest:
            self.cluster.webhdfs("DELETE", dest, "DELETE", user=SUPERUSER, recursive="true")
        elif os.path.isdir(dest):
            shutil.rmtree(dest)
        else:
            Path(dest).unlink(missing_ok=True)

    def _size(self, dest):
        if "://" in dest:
            return self.cluster.webhdfs("GET", dest, "GETCONTENTSUMMARY").json()["ContentSummary"]["length"]
        return sum(map(os.path.getsize, trees.walk(dest) if os.path.isdir(dest) else [dest]))


def api(job, *arguments, **options):
    """The command that makes one call of the library in a new Python."""
    package = "extract" if job == "unpack" else "uploader"
    call = f"{job}(*{[str(argument) for argument in arguments]!r}, **{options!r})"
    return [sys.executable, "-c", f"from {package} import {job}; {call}"]


def seqpack(*arguments):
    return [Path(sys.executable).with_name("seqpack"), *arguments]


def compare(work, ours, peer_name, peer, target=None, **options):
    """Make a Row of two Measured."""
    single = [name for name, side in (("seqpack", ours), ("the peer", peer)) if side.runs == 1]
    notes = [peer.note, f"one run of {'each' if len(single) == 2 else single[0]}" if single else ""]
    note = "; ".join(filter(None, notes))
    peak = ours.peak_bytes
    return harness.Row(
        work, peer_name, ours.seconds, peer.seconds, target, peak_bytes=peak, note=note, **options
    )


def calls_a_file(what, measured, files):
    return harness.Figure(f"NameNode calls a file: {what}", measured.calls.total() / files)


def call_only(measured):
    """Reduce a run of `programs.with_spark` to its call, as a user with a live session waits for it."""
    began, ended = map(float, measured.output.split()[-2:])
    return dataclasses.replace(measured, seconds=ended - began, runs=1)
