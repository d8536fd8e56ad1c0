"""Finds Java and other programs, and keeps Hadoop's jars and compiled helpers in a cache."""

import hashlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "seqpack"
HDFS_ARTIFACTS = ("hadoop-common:3.5.0", "hadoop-hdfs:3.5.0", "hadoop-hdfs-client:3.5.0")

_JDK = "a JDK, version 17 or later (Debian: default-jdk-headless)"
_KDC = "MIT Kerberos (Debian: krb5-kdc krb5-admin-server krb5-user)"
_PROVIDED_BY = {
    "java": _JDK,
    "javac": _JDK,
    "keytool": _JDK,
    "mvn": "Maven (Debian: maven)",
    "openssl": "OpenSSL (Debian: openssl)",
    "krb5kdc": _KDC,
    "kdb5_util": _KDC,
    "kadmin.local": _KDC,
    "kinit": _KDC,
    "ip": "iproute2 (Debian: iproute2)",
    "vde_switch": "VDE (Debian: vde-switch)",
    "wirefilter": "VDE (Debian: vde-wirefilter)",
}


class MissingToolError(Exception):
    """Something that must be installed is not. The message says what."""


def find(program):
    """Return the path of a program, looking also where servers are installed."""
    path = shutil.which(program) or shutil.which(program, path="/usr/sbin:/sbin")
    if path is None:
        raise MissingToolError(f"install {_PROVIDED_BY.get(program, program)}")
    return path


def run(*command, **options):
    """Run a program to its end and return its output, which a failure carries too."""
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, **options)
    if done.returncode:
        output = (done.stdout + done.stderr)[-4000:]
        raise RuntimeError(f"{command[0]} ended with status {done.returncode}:\n{output}")
    return done.stdout


def cached(name, inputs, build):
    """Return the folder that `build(folder)` fills, built once for these inputs."""
    folder = CACHE / f"{name}-{hashlib.sha256(repr(inputs).encode()).hexdigest()[:12]}"
    if not folder.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE, prefix="building-") as scratch:
            draft = Path(scratch, name)
            draft.mkdir()
            build(draft)
            try:
                draft.rename(folder)
            except OSError:
                if not folder.exists():  # Otherwise another process built it first.
                    raise
    return folder


def hadoop_classpath(artifacts=HDFS_ARTIFACTS):
    """Return a class path with these `name:version` artifacts of Hadoop and all they depend on."""

    def fetch(folder):
        dependencies = "".join(
            "<dependency><groupId>org.apache.hadoop</groupId>"
            "<artifactId>{}</artifactId><version>{}</version></dependency>".format(*artifact.split(":"))
            for artifact in artifacts
        )
        (folder / "pom.xml").write_text(
            "<project><modelVersion>4.0.0</modelVersion><groupId>seqpack</groupId>"
            f"<artifactId>jars</artifactId><version>1</version><dependencies>{dependencies}</dependencies>"
            "</project>"
        )
        goal = ["dependency:copy-dependencies", "-DincludeScope=runtime", f"-DoutputDirectory={folder}"]
        run(find("mvn"), "--batch-mode", "--quiet", *goal, cwd=folder)

    return str(cached("jars", artifacts, fetch) / "*")


def compiled(source):
    """Compile one Java source file against Hadoop, and return a class path that can run it."""
    hadoop = hadoop_classpath()

    def build(folder):
        run(find("javac"), "-proc:none", "-cp", hadoop, "-d", folder, source)

    return os.pathsep.join([str(cached(source.stem, (source.read_text(), hadoop), build)), hadoop])
