"""read_archive() and write_archive(): archives as Spark DataFrames."""

import os
import posixpath
import threading
import time
from collections.abc import Generator, Iterable
from functools import partial
from typing import cast

lazy from pyspark.sql import DataFrame, SparkSession

from seqfile.api.job_options import needing_spark, new_job
from seqfile.archive.format import layout
from seqfile.archive.format.segments import PartFormat
from seqfile.archive.opening import open_snapshot
from seqfile.archive.part_writer import DEFAULT_PART_SIZE, StagedPart
from seqfile.errors import BadNameError, UsageError
from seqfile.files.globs import expand
from seqfile.jobs.audit import Log
from seqfile.jobs.job import Job, Progress
from seqfile.jobs.place import Place
from seqfile.jobs.plan import Wave
from seqfile.jobs.sink import Sink
from seqfile.jobs.sinks.archive_sink import ArchiveSink
from seqfile.jobs.sinks.part_task import StagedParts
from seqfile.jobs.sinks.targets import Targets
from seqfile.jobs.sources.origin import Origin
from seqfile.jobs.transfer import transfer
from seqfile.model.content import Failure
from seqfile.model.listing import Listing
from seqfile.model.modes import GROUP, OTHERS, Privacy
from seqfile.model.options import Size
from seqfile.model.report import Report
from seqfile.model.selection import Patterns
from seqfile.spark.executor import pack_call
from seqfile.spark.frame_writer import stage_rows
from seqfile.spark.sessions import is_connect
from seqfile.spark.spark_runner import SparkRunner, witnesses_among
from seqfile.spark.token_leases import lease
from seqfile.storage import Location, Status, StorageOptions, Store
lazy from seqfile.spark import frame_reader


def read_archive(
    spark: SparkSession,
    archive: Location | Iterable[Location],
    *,
    include: Patterns = None,
    exclude: Patterns = None,
    storage_options: StorageOptions | None = None,
) -> DataFrame:
    """An archive's files as a DataFrame of `name`, `size`, `mtime` and `content`.

    A list of archives, or a pattern such as "logs/*.hz", adds the column `archive`. Executors read the
    indexes when a query runs, and content only for the rows and columns that it uses: filters on the other
    columns come first, and without `content` no part is opened. All content passes its checksum.
    """
    with needing_spark("read_archive", spark):
        reading = frame_reader.MembersFrame
    options = {
        "include": include,
        "exclude": exclude,
        "spark": spark,
        "progress": False,
        "storage_options": storage_options,
    }
    with new_job("read_archive", options) as job:
        runner = cast(SparkRunner, job.runner)
        is_list = not isinstance(archive, str | bytes | os.PathLike) and isinstance(archive, Iterable)
        given = _on_shared_stores(
            map(job.locate, cast(Iterable[Location], archive if is_list else [archive]))
        )
        places = list(dict.fromkeys(match for place in given for match in _matches(place)))
        if not places:
            raise UsageError("the list of archives is empty")
        members = reading(job.selection)
        for snapshot in job.map(lambda place: open_snapshot(*place), places, places[0].store.listers):
            members.add(snapshot, is_only=len(places) == 1)
        job.selection.require_match(places[0].url if len(places) == 1 else f"these {len(places):,} archives")
        samples = {place.store: place for place in places}.values()
        for place in samples:
            runner.require_access(*place, [reading.__module__])
        witnesses = witnesses_among(samples)
        frame = members.frame(
            spark, runner.slots, partial(pack_call, witnesses=witnesses, delegate=partial(lease, spark))
        )
        return cast("DataFrame", frame if is_list or places != given else frame.drop("archive"))


def _on_shared_stores(places: Iterable[Place]) -> list[Place]:
    """Places on one cluster get one handle, and so one connection and one token."""
    stores: dict[str, Store] = {}
    return [
        place._replace(store=stores.setdefault(place.store.url("/"), place.store))
        if place.store.can.write
        else place
        for place in places
    ]


def _matches(pattern: Place) -> list[Place]:
    def is_hidden(status: Status) -> bool:
        return status.name.startswith(("_", ".")) and status.name != layout.IN_PLACE

    return [pattern._replace(path=path) for path, _ in expand(*pattern, is_hidden)]


def write_archive(
    frame: DataFrame,
    archive: Location,
    *,
    compression: str = "gzip",
    level: int | None = None,
    block: bool = False,
    part_size: Size = DEFAULT_PART_SIZE,
    mode: int | None = None,
    overwrite: bool = False,
    on_error: str = "raise",
    progress: Progress = None,
    log: Log = None,
    cancel: threading.Event | None = None,
    storage_options: StorageOptions | None = None,
) -> Report:
    """Store each row of a DataFrame as a file in an archive, new or existing.

    The columns are `name`, `content` (binary, or text to store as UTF-8) and, if there is one, `mtime`. The
    DataFrame is computed once, and each partition gives at least one part. The options are those of
    `pack`. Unsafe or duplicate names raise BadNameError, and then nothing has been added. Nothing says who
    could read the rows, so the archive is private unless `mode` is given.
    """
    part_format = PartFormat.of(compression, level, block, part_size)
    rows = _rows(frame)
    options = {
        "overwrite": overwrite, "on_error": on_error, "spark": frame.sparkSession, "progress": progress,
        "log": log, "cancel": cancel, "storage_options": storage_options,
    }  # fmt: skip
    with new_job("write_archive", options) as job:
        sink = ArchiveSink(job, job.locate_destination(archive), part_format, mode=mode)
        return transfer(job, _FrameOrigin(job, rows, sink), sink)


class _FrameOrigin(Origin):
    """Executors stage every row. The sink then names the parts that it wants whole, and copies the rest."""

    url = identity = "the DataFrame"

    def __init__(self, job: Job, rows: DataFrame, sink: ArchiveSink) -> None:
        self._job, self._rows, self._sink = job, rows, sink

    def waves(self, sink: Sink) -> Generator[Wave]:
        job, runner = self._job, cast(SparkRunner, self._job.runner)
        self._sink.open(Privacy.GUARDED)
        self._sink.transaction.admit(Privacy.GUARDED)
        order = self._sink.order
        folder = posixpath.dirname(order.prefix)
        runner.require_access(sink.store, folder, ["pyarrow"] if is_connect(self._rows) else [])
        results = list(job.keep(runner.map_rows(stage_rows, self._rows, order)))
        failures = [result for result in results if isinstance(result, Failure)]
        nameless = {name: str(error) for name, error in failures if isinstance(error, BadNameError)}
        source = StagedParts(
            sink.store, folder, [result for result in results if isinstance(result, StagedPart)]
        )
        wave = Wave(source, source.files, Listing(), GROUP | OTHERS, is_only=True)
        bad_names: dict[str, str] = {}
        if nameless:  # One error then names these, and those that the sink would refuse next.
            wave, bad_names = Targets(None).assign(wave)
        job.refuse(nameless | bad_names, sink.url, too_late=False)
        job.fail_all(failure for failure in failures if failure.name not in nameless)
        yield wave


def _rows(frame: DataFrame) -> DataFrame:
    if not hasattr(type(frame), "selectExpr") or frame.isStreaming:
        raise UsageError(
            f"write_archive takes a Spark DataFrame that is not a stream, not {type(frame).__name__}"
        )
    types = {column.lower(): kind for column, kind in frame.dtypes}
    for column in ("name", "content"):
        if not types.get(column, "").startswith(("string", "binary")):
            found = ", ".join(f"{name} {kind}" for name, kind in frame.dtypes)
            raise UsageError(
                f"write_archive needs a column {column!r} of text or bytes, and has only: {found}"
            )
    mtime = "unix_micros(cast(mtime as timestamp))" if "mtime" in types else str(time.time_ns() // 1000)
    return frame.selectExpr("cast(name as binary)", f"{mtime} as micros", "cast(content as binary)")
