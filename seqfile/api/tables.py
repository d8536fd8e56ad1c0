"""read_table() and dataset(): the rows of a table, whether its files are loose, packed or both."""

import posixpath
import re
from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import Any, cast

lazy from pyspark.sql import DataFrame, SparkSession
lazy from pyspark.sql.types import StructType

from seqfile.api.job_options import needing_spark, new_job
from seqfile.errors import MissingExtraError, UnsupportedError, UsageError
from seqfile.jobs.place import Place, contains
from seqfile.storage import Location, StorageOptions, locate
from seqfile.tables.partitions import Partitions, discover_partitions
from seqfile.tables.read_options import ReadOptions
from seqfile.tables.table_files import find_bundles, keep_files
lazy from seqfile.spark.spark_runner import SparkRunner
lazy from seqfile.tables import arrow_table, spark_table


def read_table(
    spark: SparkSession,
    table: Location,
    format: str = "parquet",
    schema: StructType | str | None = None,
    *,
    storage_options: StorageOptions | None = None,
    **options: object,
) -> DataFrame:
    """The rows that `spark.read.load(table, format, schema, **options)` gave before any of it was packed.

    `format` is "csv", "json", "text" or "parquet". The files are listed now, and each is read once, also if
    it is packed or unpacked meanwhile. Filters on partition columns are applied before any file is read.
    Raises UnsupportedError for an option that cannot be honoured.
    """
    with needing_spark("read_table", spark):
        reader = spark_table.SparkTable
    reading = ReadOptions(format, options)
    with new_job(
        "read_table", {"spark": spark, "progress": False, "storage_options": storage_options}
    ) as job:
        store, root = job.locate(table)
        base = job.locate(reading.get("basePath")).path if reading.get("basePath") else root
        if not contains(base, root):
            raise UsageError(f"basePath must be a folder above {store.url(root)}")
        bundles = find_bundles(store, root)
        folders = dict.fromkeys(bundle.folder for bundle in bundles)
        if reading.switch("recursiveFileLookup"):
            partitions = Partitions([], {folder: [] for folder in folders})
        else:
            partitions = discover_partitions(folders, root, base, store.url(root))
        bundles = [bundle for bundle in bundles if bundle.folder in partitions.values]
        if pattern := reading.get("pathGlobFilter"):
            bundles = keep_files(bundles, _glob(pattern))
        # The table's own folder may have gone into an archive above it.
        while not store.find(root):
            root = posixpath.dirname(root)
        runner = cast(SparkRunner, job.runner)
        runner.require_access(store, root, ["seqfile.tables.bundle_frames"])
        frames = reader(spark, runner.slots, Place(store, root), bundles, partitions, reading)
        return cast("DataFrame", frames.frame(schema))


def _glob(pattern: str) -> Callable[[str], bool]:
    """Hadoop's pattern for a file's name."""
    if "\\" in pattern:
        raise UnsupportedError("pathGlobFilter cannot take a backslash here; write [*] for a plain *")
    if choice := re.search(r"\{([^{}]*)\}", pattern):
        before, after = pattern[: choice.start()], pattern[choice.end() :]
        tests = [_glob(before + each + after) for each in choice[1].split(",")]
        return lambda name: any(test(name) for test in tests)
    return lambda name: fnmatchcase(name, pattern.replace("[^", "[!"))


def dataset(
    table: Location,
    format: Any = "parquet",
    schema: Any = None,
    *,
    partitioning: Any = "hive",
    storage_options: StorageOptions | None = None,
) -> Any:
    """The pyarrow Dataset that `pyarrow.dataset.dataset` gave before any of the table was packed.

    `format` is "csv", "json" or "parquet", or Arrow's FileFormat for one of them, with its options. The files
    are listed now, and each is read once a scan, also if it is packed or unpacked meanwhile.
    """
    try:
        format = arrow_table.file_format(format)
    except ImportError as error:
        raise MissingExtraError(f'dataset needs {error.name}: pip install "seqpack[arrow]"') from None
    store, root = locate(table, storage_options)  # It closes when the dataset is dropped.
    try:
        # Unlike Spark, Arrow passes over a name such as _a=1.
        bundles = [each for each in find_bundles(store, root) if "/_" not in f"/{each.folder[len(root) :]}"]
        bundles = keep_files(bundles, lambda name: not name.startswith("_"))
        return arrow_table.table_dataset(store, root, bundles, format, schema, partitioning)
    except BaseException:
        store.close()
        raise
