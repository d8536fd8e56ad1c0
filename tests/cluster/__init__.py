"""Real Hadoop servers on loopback, shared by the tests and the benchmarks."""

from tests.cluster.hdfs import OTHER_USER, SUPERUSER, USER, Cluster
from tests.cluster.tools import MissingToolError

__all__ = ["OTHER_USER", "SUPERUSER", "USER", "Cluster", "MissingToolError"]
