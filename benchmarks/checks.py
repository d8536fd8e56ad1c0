"""Checks that a timed run gave the right output. Each returns a function of the run's destination."""

from benchmarks.programs import read_hdfs_folder
from benchmarks.trees import Contents


def folder_of(tree):
    """The destination is a folder with exactly the tree's files. None of the product's code reads it."""

    def check(dest):
        found = Contents.of(read_hdfs_folder(dest)) if "://" in dest else Contents.of_folder(dest)
        require_equal(found, tree.contents, dest)

    return check


def archive_of(tree):
    def check(dest):
        import seqfile

        with seqfile.Archive(dest) as archive:
            found = Contents.of((member.name, data) for member, data in archive.items())
        require_equal(found, tree.contents, dest)

    return check


def records_of(tree):
    """The destination is a peer's SequenceFile, or a folder of them, with a record for each file."""

    def check(dest):
        import seqfile

        with seqfile.open(dest) as reader:
            require_equal(Contents.of(reader), tree.contents, dest)

    return check


def require_equal(found, expected, what):
    if found != expected:
        raise AssertionError(f"wrong output from {what}: found {found}, expected {expected}")
