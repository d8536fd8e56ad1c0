"""From a parsed command line to a library call."""

import os
import re
import sys
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
lazy from pathlib import Path
lazy from typing import Any

lazy from pyspark.sql import SparkSession

import seqpack
lazy from seqfile.spark.sessions import is_connect
lazy from seqfile.storage import locate
lazy from seqpack.cli.messages import show_event, show_report
lazy from seqpack.cli.properties import apply_properties, storage_options


def run(command: str, parsed: dict[str, Any]) -> int:
    """Turn the options that commands share into the library's, and run the command."""
    options = dict(parsed)
    run_command = options.pop("run")
    if (file := options.pop("files_from", None)) is not None:
        if file == "-" and "-" in options.values():
            raise seqpack.UsageError("standard input cannot hold both the files and their names")
        options["names"] = [*options.get("names", ()), *_names_from(file)]
    for key, flag in (("storage_options", "--option"), ("source_options", "--source-option")):
        if key in options:
            options[key] = storage_options(options[key], flag)
    if "rename" in options:
        options["rename"] = getattr(seqpack, options["rename"])
    spark_settings = apply_properties(options.pop("properties"), command, options)
    _warm_up(options)
    with ExitStack() as stack:
        if "spark" in options:
            options["spark"] = stack.enter_context(_spark_session(spark_settings))
        return run_command(**options) or 0


def _warm_up(options: dict[str, Any]) -> None:
    """Have HDFS's helper process start while the job's modules are imported. The job then takes it over."""
    for key in ("dest", "archive", "folder"):
        if str(options.get(key)).startswith("hdfs://"):
            with suppress(seqpack.Error), locate(options[key], options.get("storage_options"))[0] as store:
                store.warm_up()
            return


def job(name: str) -> Callable[..., None]:
    """The `run` of a command that calls the library's function of that name, and shows its Report."""

    def run_job(as_json: bool, quiet: bool = False, verbose: bool = False, **options: Any) -> None:
        if verbose:
            # Under --json, standard output holds one document and nothing else.
            show = partial(show_event, sys.stderr if as_json else sys.stdout)
            options["log"] = [*options.get("log", ()), show]
        report = getattr(seqpack, name)(progress=False if quiet or verbose else None, **options)
        if as_json or not quiet:
            show_report(report, as_json=as_json)

    return run_job


def _names_from(file: str) -> list[str]:
    data = sys.stdin.buffer.read() if file == "-" else Path(file).expanduser().read_bytes()
    if data.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
        raise seqpack.UsageError(f"{file} is in UTF-16; save it as UTF-8")
    text = data.decode("utf-8-sig", "surrogateescape")
    # Spaces are not trimmed: "a " and "a" may both exist, and the wrong one must not be deleted.
    return text.split("\0") if "\0" in text else list(filter(str.strip, re.split("[\r\n]", text)))


@contextmanager
def _spark_session(spark_settings: dict[str, Any]) -> Iterator[SparkSession]:
    try:
        builder = SparkSession.builder.appName("seqpack").config("spark.ui.showConsoleProgress", "false")
    except ImportError:
        raise seqpack.MissingExtraError('--spark needs PySpark: pip install "seqpack[spark]"') from None
    try:
        session = builder.config(map=spark_settings).getOrCreate()
    except Exception as error:
        raise seqpack.Error(f"Spark did not start: {str(error).strip().partition('\n')[0]}") from error
    try:
        if not is_connect(session) and str(session.sparkContext.master).startswith("local"):
            # Local workers would otherwise use whichever python3 is on the PATH.
            session.sparkContext.pythonExec = os.environ.get("PYSPARK_PYTHON", sys.executable)
        yield session
    finally:
        session.stop()
