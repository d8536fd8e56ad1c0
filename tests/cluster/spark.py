"""Real Spark, with its driver in this process."""

import os
import sys

from tests.cluster import tools


def local_spark(master, scratch, settings=None, host="127.0.0.1"):
    """Return a session that listens on `host` only, and whose workers run this Python."""
    tools.find("java")
    try:
        from pyspark.sql import SparkSession
    except ImportError:
        raise tools.MissingToolError("install PySpark (pip install '.[spark]')") from None

    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP=host)
    defaults = {
        "spark.driver.host": host,
        "spark.driver.bindAddress": host,
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "ERROR",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.warehouse.dir": os.path.join(scratch, "warehouse"),
        "spark.local.dir": str(scratch),
    }
    builder = SparkSession.builder.master(master).appName("seqpack")
    return builder.config(map={**defaults, **(settings or {})}).getOrCreate()
