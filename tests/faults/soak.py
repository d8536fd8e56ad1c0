"""`make soak`: faults across the store operations of every job on a real HDFS, and kills at random."""

import argparse
import collections
import itertools
import logging
import os
import random
import tempfile
import time

from tests.cluster import USER, Cluster
from tests.faults import trials
from tests.faults.injection import Injection
from tests.faults.scenarios import SCENARIOS, Unpack, small_tree
from tests.places import HdfsPlace, LocalPlace


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--kills", type=int, default=12, help="for each job, with and without delete")
    parser.add_argument("--stride", type=int, default=4, help="fail every nth operation; 1 leaves out none")
    options = parser.parse_args()
    print(f"seed {options.seed}", flush=True)
    logging.disable(logging.WARNING)
    os.environ["HADOOP_USER_NAME"] = USER
    chance, counts, started = random.Random(options.seed), collections.Counter(), time.monotonic()
    with Cluster() as cluster, tempfile.TemporaryDirectory() as scratch:
        for kind, delete in itertools.product(SCENARIOS, (False, True)):

            def scenario(protocol, tree=None, kind=kind, delete=delete):
                far = HdfsPlace(cluster.new_folder(), cluster, protocol)
                near = far if kind is Unpack else LocalPlace(tempfile.mkdtemp(dir=scratch))
                return kind(near, far, delete=delete, tree=tree)

            for protocol in ("hdfs", "webhdfs"):
                operations = trials.count_operations(scenario(protocol))
                for number in range(chance.randrange(options.stride), operations, options.stride):
                    for after in (False, True):
                        manner = chance.choice(["retried", "failed", "crashed"])
                        injection = Injection(number, after, lasting=manner == "crashed")
                        counts[manner] += trials.inject(
                            scenario(protocol),
                            injection,
                            change_sources=chance.random() < 0.3,
                            retrying=manner == "retried",
                        )
                seconds = trials.duration(scenario(protocol, small_tree(12)))
                for _ in range(options.kills // 2):
                    delay, change = chance.uniform(0, seconds), chance.random() < 0.3
                    counts["killed"] += trials.kill(
                        scenario(protocol, small_tree(12)), delay, change_sources=change
                    )
            print(f"{kind.__name__} delete={delete}: {dict(counts)} so far", flush=True)
    print(f"{counts.total()} faults and kills, nothing lost, in {time.monotonic() - started:.0f} s")


if __name__ == "__main__":
    main()
