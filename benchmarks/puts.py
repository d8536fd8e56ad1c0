"""Times `hdfs dfs -put` at its best, and scales slow peers up from a sample."""

import dataclasses
import functools

from benchmarks import checks, peers, trees


@functools.cache
def fastest_put(bench, tree, flag, sample=None):
    """`put FLAG -t N` of the whole tree, for the N that is quickest on a sample."""
    threads = best_threads(bench, sample or trees.text(bench.count(1000)))
    measured = bench.measure(lambda dest: peers.put(tree, dest, flag, "-t", threads), checks.folder_of(tree))
    return dataclasses.replace(measured, note=f"{threads} threads")


@functools.cache
def best_threads(bench, sample):
    def seconds(threads):
        return bench.measure(lambda dest: peers.put(sample, dest, "-d", "-t", threads), runs=1).seconds

    return min((2, 4, 8, 16) if sample.files < 100 else (8, 16, 32, 64), key=seconds)


def sampled(bench, command, sample, files):
    """Time `command(tree, dest)` on a sample, and scale that to `files` files."""
    measured = bench.measure(functools.partial(command, sample), checks.folder_of(sample))
    return scaled(bench, command, measured, sample.files, files)


def scaled(bench, command, measured, sample_files, files):
    """Scale only what grows with the files: the time that the command takes for one is counted once."""
    if files <= sample_files:
        return measured
    fixed = bench.measure(functools.partial(command, trees.text(1))).seconds
    seconds = measured.seconds + max(0, measured.seconds - fixed) / (sample_files - 1) * (
        files - sample_files
    )
    note = ", ".join(filter(None, [measured.note, f"scaled from {sample_files:,} files"]))
    return dataclasses.replace(measured, seconds=seconds, note=note)
