"""The commands of the alternatives, each set up to do its best."""

import shutil
import sys
from pathlib import Path

from tests.cluster import SUPERUSER, tools
from tests.cluster.configuration import write_configuration
from tests.cluster.deployment import java_command

# Java's client sleeps 400 ms in most closes of a small file, unless it is told to ask again sooner.
SHORT_BACK_OFF = {
    "dfs.client.block.write.locateFollowingBlock.initial.delay.ms": 1,
    "dfs.client.block.write.locateFollowingBlock.retries": 15,
}
_CLIENT_SETTINGS = {**SHORT_BACK_OFF, "dfs.replication": 1, "io.file.buffer.size": 131072}


def dfs(*arguments):
    """`hdfs dfs`, without the shell script that starts it."""
    return _java(None, "org.apache.hadoop.fs.FsShell", *arguments)


def put(tree, dest, *flags):
    # -p keeps each file's owner, which only the superuser may do.
    user = ["env", f"HADOOP_USER_NAME={SUPERUSER}"] if "-p" in flags else []
    return [*user, *dfs("-put", *flags, tree.path, dest)]


def java_packer(tree, dest, compression="none"):
    return _java(
        tools.compiled(Path(__file__).with_name("Packer.java")), "Packer", tree.path, dest, compression
    )


def spark_job(job, source, dest):
    """One of SparkJobs.java's jobs, through `spark-submit` on every core."""
    import pyspark

    home = Path(pyspark.__file__).parent
    java_source = Path(__file__).with_name("SparkJobs.java")

    def build(folder):
        tools.run(
            tools.find("javac"), "-proc:none", "-cp", home / "jars" / "*", "-d", folder / "c", java_source
        )
        Path(shutil.make_archive(folder / "jobs", "zip", folder / "c")).rename(folder / "jobs.jar")

    jar = tools.cached("SparkJobs", (java_source.read_text(), pyspark.__version__), build) / "jobs.jar"
    settings = {
        "spark.ui.enabled": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.memory": "2g",
        "spark.log.level": "ERROR",
        **{f"spark.hadoop.{name}": value for name, value in _CLIENT_SETTINGS.items()},
    }
    submit = ["env", f"SPARK_HOME={home}", "SPARK_LOCAL_IP=127.0.0.1", home / "bin" / "spark-submit"]
    options = [word for name, value in settings.items() for word in ("--conf", f"{name}={value}")]
    # More tasks than cores, because each mostly waits for the cluster.
    return [*submit, "--master", "local[8]", *options, "--class", "SparkJobs", jar, job, source, dest]


def program(name, *arguments):
    """One of the functions in programs.py."""
    return [sys.executable, "-m", "benchmarks.programs", name, *arguments]


def _java(classpath, *arguments):
    conf = tools.cached(
        "client", _CLIENT_SETTINGS, lambda folder: write_configuration(folder, _CLIENT_SETTINGS)
    )
    return java_command(conf, classpath, "-XX:+UseSerialGC", *arguments)
