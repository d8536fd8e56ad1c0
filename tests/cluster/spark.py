"""Real Spark in local mode."""

import os
import sys

from tests.cluster import tools


def local_spark(master, scratch, settings=None):
    """Return a session that listens on loopback only, and whose workers run this Python."""
    tools.find("java")
    try:
        from pyspark.sql import SparkSession
    except ImportError:
        raise tools.MissingToolError("install PySpark (pip install '.[spark]')") from None

    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
    defaults = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "ERROR",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.warehouse.dir": os.path.join(scratch, "warehouse"),
        "spark.local.dir": str(scratch),
    }
    builder = SparkSession.builder.master(master).appName("seqpack")
    return builder.config(map={**defaults, **(settings or {})}).getOrCreate()
