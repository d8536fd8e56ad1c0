"""The options that jobs share. docs/reference.md says what each means."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypedDict

from seqfile.errors import MissingExtraError, UsageError, WrongTypeError
from seqfile.jobs.audit import Log
from seqfile.jobs.job import Job, Progress
from seqfile.model.options import Age, Size
from seqfile.model.selection import Patterns
from seqfile.storage import StorageOptions
lazy from seqfile.spark.spark_runner import SparkRunner


class RunOptions(TypedDict, total=False):
    """How any job runs."""

    spark: Any
    workers: int | None
    bandwidth: Size | None
    progress: Progress
    log: Log
    cancel: threading.Event | None
    storage_options: StorageOptions | None


class ReadOptions(RunOptions, total=False):
    """Which files it takes."""

    include: Patterns
    exclude: Patterns
    names: Patterns
    older_than: Age | None


class MoveOptions(ReadOptions, total=False):
    """What it may do to them, and to their copies."""

    delete: bool
    overwrite: bool
    on_error: str
    dry_run: bool
    source_options: StorageOptions | None


def new_job(name: str, options: Mapping[str, Any], allowed: Any = MoveOptions) -> Job:
    """A job with the caller's `options`, which must be keys of the TypedDict `allowed`."""
    if unknown := options.keys() - allowed.__optional_keys__:
        raise WrongTypeError(f"{name}() got an unexpected keyword argument {min(unknown)!r}")
    options = dict(options)
    spark = options.pop("spark", None)
    job = Job(name, **options)
    if spark is not None:
        runner = SparkRunner(spark, job, options.get("workers"))
        if options.get("bandwidth") is not None:  # Tasks share it, so their number needs a ceiling.
            runner = SparkRunner(spark, job, runner.slots)
        job.runner = job.own(runner)
    return job


@contextmanager
def needing_spark(call: str, spark: object) -> Iterator[None]:
    """For a call that returns a DataFrame. The block makes the first use of a module that needs the extra."""
    try:
        yield
    except ImportError as error:
        raise MissingExtraError(f'{call} needs {error.name}: pip install "seqpack[spark]"') from None
    if not hasattr(type(spark), "createDataFrame"):
        raise UsageError(f"spark must be a SparkSession, not {type(spark).__name__}")
