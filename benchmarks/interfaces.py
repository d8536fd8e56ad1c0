"""Every job through every interface, on few files, on many, on large ones and on a real tree.

Archives are on HDFS. Loose files are on the local disk, except in `on_the_cluster`. Each job runs once.
"""

import contextlib
import os
import random
import tarfile
import time

import fsspec
import pyarrow.csv
import pyarrow.dataset

import seqpack
from benchmarks import checks, trees
from benchmarks.bench import seqpack as command_line
from benchmarks.harness import Cell, Figure
from tests.cluster.spark import local_spark

MOST_GROWTH = 12  # For ten times the files.
_TOO_SHORT_TO_JUDGE = 0.2  # Seconds.
_TENTH, _MANY, _REAL = "20,000 files", "200,000 files", "A real tree"
_COMMANDS = {"pack_each": "pack", "unpack_each": "unpack"}


def everywhere(bench):
    return _grid(bench, _python, _command, _file_system, _spark)


def on_the_cluster(bench):
    return _grid(bench, _spark_on_hdfs)


def _grid(bench, *interfaces):
    inputs = {
        "10 files": trees.text(10),
        _TENTH: trees.text(bench.count(20_000)),
        _MANY: trees.text(bench.count(200_000)),
        "60 files of 7 MB": trees.text(bench.count(60), 7_000_000),
        _REAL: trees.installed("mypy"),
    }
    spark, seconds = local_spark("local[*]", bench.scratch, {"spark.driver.memory": "2g"}), {}
    try:
        for column, tree in [(None, trees.text(2)), *inputs.items()]:  # The first round warms up.
            for interface in interfaces:
                with contextlib.closing(Round(bench, tree, spark, is_text=column != _REAL)) as jobs:
                    interface(jobs)
                seconds |= {(row, column): time for row, time in jobs.seconds.items() if column}
    finally:
        spark.stop()
    yield from (Cell(row, column, time) for (row, column), time in seconds.items())
    growths = {
        row: time / seconds[row, _TENTH]
        for (row, column), time in seconds.items()
        if column == _MANY and time > _TOO_SHORT_TO_JUDGE
    }
    for row in sorted(growths, key=growths.get)[-3:]:
        yield Figure(f"Steepest growth, for ten times the files: {row}", growths[row], limit=MOST_GROWTH)


class Round:
    """One interface's jobs on one tree, and the places that they fill."""

    def __init__(self, bench, tree, spark, *, is_text):
        self.bench, self.tree, self.spark, self.is_text = bench, tree, spark, is_text
        self.names = sorted(os.path.relpath(path, tree.path) for path in trees.walk(tree.path))
        self.seconds, self._places = {}, []

    def url(self):
        self._places.append(self.bench.new_url())
        return self._places[-1]

    def path(self, suffix=""):
        self._places.append(self.bench.new_path() + suffix)
        return self._places[-1]

    def time(self, row, function, *arguments, **options):
        trees.cache_those_in(arguments)
        os.sync()
        began = time.perf_counter()
        result = function(*arguments, **options)
        self.seconds[row] = time.perf_counter() - began
        return result

    def require_all_files(self, count):
        checks.require_equal(count, self.tree.files, "the count of files")

    def require_all_bytes(self, contents):
        checks.require_equal(sum(map(len, contents)), self.tree.contents.bytes, "the count of bytes")

    def lines(self):
        return sum(
            len(list(filter(None, (self.tree.path / name).read_bytes().splitlines()))) for name in self.names
        )

    def close(self):
        for place in self._places:
            self.bench.remove(place)


def _moving_jobs(jobs, run, query=lambda table: None, *, packs=True):
    """`run(row, job, *arguments, **options)` does one job. Returns an archive of the tree."""
    tree, archive, copy, folder, table = jobs.tree, jobs.url(), jobs.url(), jobs.path(), jobs.path()
    if packs:
        run("`pack`", "pack", tree.path, archive)
    else:
        seqpack.pack(tree.path, archive)
    run("`verify`", "verify", archive)
    run("`unpack`", "unpack", archive, folder)
    checks.folder_of(tree)(folder)
    run("`copy` to an archive", "copy", archive, copy)
    run("`compact` to zstd", "compact", copy, compression="zstd")
    checks.archive_of(tree)(copy)
    run("`remove` of one member", "remove", copy, include=f"/{jobs.names[0]}")
    with seqpack.Archive(copy) as rest:
        jobs.require_all_files(len(rest) + 1)
    run("`upload`", "upload", tree.path, table)
    if packs:
        run("`copy` to a tar file", "copy", archive, tar := jobs.path(".tar"))
        with tarfile.open(tar) as exported:
            jobs.require_all_files(sum(member.isfile() for member in exported))
        run("`survey`", "survey", table)
        run("`pack_each` with `delete`", "pack_each", table, folders="/*/", delete=True)
    else:
        seqpack.pack_each(table, "/*/", delete=True)
    query(table)
    run("`unpack_each` with `delete`", "unpack_each", table, delete=True)
    checks.folder_of(tree)(table)
    return archive


def _calling(jobs, interface, **shared):
    def run(row, job, *arguments, **options):
        jobs.time(f"{row}, {interface}", getattr(seqpack, job), *arguments, **options, **shared)

    return run


def _python(jobs):
    def query(table):
        lines = pyarrow.dataset.CsvFileFormat(
            pyarrow.csv.ParseOptions(delimiter="\1", quote_char=False),
            read_options=pyarrow.csv.ReadOptions(column_names=["line"]),
        )
        if jobs.is_text:
            rows = jobs.time("`dataset`, Python", lambda: seqpack.dataset(table, lines).count_rows())
            checks.require_equal(rows, jobs.lines(), "dataset")

    def write(source, url):
        with seqpack.ArchiveWriter(url) as writer:
            for name in jobs.names:
                writer.add(name, (source / name).read_bytes())

    url = _moving_jobs(jobs, _calling(jobs, "Python"), query)
    with seqpack.Archive(url) as archive:
        jobs.require_all_files(len(jobs.time("Listing, Python", list, archive)))
        for row, contents in {
            "`items`": lambda: (data for _, data in archive.items()),
            "`items(shuffle=1)`": lambda: (data for _, data in archive.items(shuffle=1)),
            "`read_many` of all": lambda: archive.read_many(jobs.names),
        }.items():
            jobs.time(f"{row}, Python", lambda contents=contents: jobs.require_all_bytes(contents()))
        _read_a_tenth(jobs, "`read` of a tenth, Python", archive.read)
    with seqpack.open(url) as reader:
        jobs.time("`open` of the parts, Python", jobs.require_all_bytes, (value for _, value in reader))
    jobs.time("`ArchiveWriter`, Python", write, jobs.tree.path, written := jobs.url())
    checks.archive_of(jobs.tree)(written)


def _read_a_tenth(jobs, row, read):
    names = random.Random(0).sample(jobs.names, -(-len(jobs.names) // 10))
    found = jobs.time(row, lambda: list(map(read, names)))
    checks.require_equal(found == [(jobs.tree.path / name).read_bytes() for name in names], True, row)


def _command(jobs):
    def run(row, job, *arguments, folders=None, delete=False, **options):
        flags = [word for key, value in options.items() for word in (f"--{key}", value)] + [
            "--delete"
        ] * delete
        each = ["--each", *filter(None, [folders])] if job in _COMMANDS else []
        words = command_line(_COMMANDS.get(job, job), *arguments, *flags, *each)
        trees.cache_those_in(words)
        os.sync()
        timing = jobs.bench.run(words)
        jobs.seconds[f"{row}, command"] = timing.seconds
        return timing.output

    archive = _moving_jobs(jobs, run)
    jobs.require_all_files(len(run("Listing", "list", archive).splitlines()))
    counting = ["bash", "-o", "pipefail", "-c", '"$@" | wc -"$0"']
    name = jobs.names[-1]
    for row, unit, words, expected in (
        ("`cat` of one member", "c", ("cat", archive, name), (jobs.tree.path / name).stat().st_size),
        ("`text`", "l", ("text", archive), jobs.tree.files),
    ):
        timing = jobs.bench.run([*counting, unit, *command_line(*words)])
        jobs.seconds[f"{row}, command"] = timing.seconds
        checks.require_equal(int(timing.output), expected, row)


def _file_system(jobs):
    seqpack.pack(jobs.tree.path, archive := jobs.url())
    with contextlib.closing(fsspec.filesystem("hz", fo=archive)) as files:
        jobs.require_all_files(len(jobs.time("`find`, hz://", files.find, "")))
        jobs.require_all_bytes(jobs.time("`cat` of all, hz://", files.cat, jobs.names).values())
        _read_a_tenth(jobs, "`cat_file` of a tenth, hz://", files.cat_file)
        jobs.time("`get` of all, hz://", files.get, "/", folder := jobs.path(), recursive=True)
        checks.folder_of(jobs.tree)(folder)


def _spark(jobs):
    def query(table):
        def count():
            return (
                seqpack.read_table(spark, table, "text", recursiveFileLookup=True)
                .where("value != ''")
                .count()
            )

        rows = jobs.time("`read_table`, Spark", count)
        checks.require_equal(rows, jobs.lines() if jobs.is_text else max(rows, 1), "read_table")

    def total(archive):
        return seqpack.read_archive(spark, archive).selectExpr("sum(length(content))").first()[0]

    spark = jobs.spark
    archive = _moving_jobs(jobs, _calling(jobs, "Spark", spark=spark), query, packs=False)
    checks.require_equal(
        jobs.time("`read_archive`, Spark", total, archive), jobs.tree.contents.bytes, archive
    )
    frame = seqpack.read_archive(spark, archive)
    jobs.time("`write_archive` of that, Spark", seqpack.write_archive, frame, written := jobs.url())
    checks.archive_of(jobs.tree)(written)


def _spark_on_hdfs(jobs):
    run, folder, archive = _calling(jobs, "Spark", spark=jobs.spark), jobs.url(), jobs.url()
    run("`upload` to HDFS", "upload", jobs.tree.path, folder)
    run("`pack` of files on HDFS", "pack", folder, archive)
    checks.archive_of(jobs.tree)(archive)
    run("`pack_each` of files on HDFS", "pack_each", folder, "/*/")


BENCHMARKS = {"interfaces": everywhere, "interfaces-hdfs": on_the_cluster}
