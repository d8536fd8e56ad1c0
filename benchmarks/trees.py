"""The folders that the benchmarks move. Each is made once and kept in the cache."""

import dataclasses
import functools
import importlib.util
import json
import os
import random
import shutil
import sys
import sysconfig
from pathlib import Path

import xxhash

from tests.cluster import tools

_FILES_PER_FOLDER = 250
_made = set()


@dataclasses.dataclass(frozen=True)
class Contents:
    """What a set of files holds. Two sets are equal only if their names and bytes are, in any order."""

    files: int
    bytes: int
    digest: int

    @classmethod
    def of(cls, named_data):
        """Sum up pairs of a name and its content, which is bytes or an open file."""
        files = size = digest = 0
        for name, data in named_data:
            hasher = xxhash.xxh3_128(os.fsencode(name) + b"\0")
            for chunk in (
                iter(functools.partial(data.read, 1 << 20), b"") if hasattr(data, "read") else [data]
            ):
                hasher.update(chunk)
                size += len(chunk)
            files += 1
            digest += hasher.intdigest()
        return cls(files, size, digest)

    @classmethod
    def of_folder(cls, folder):
        def opened():
            for path in walk(folder):
                with open(path, "rb", buffering=0) as file:
                    yield path[len(str(folder)) + 1 :], file

        return cls.of(opened())


@dataclasses.dataclass(frozen=True)
class Tree:
    path: Path
    label: str
    contents: Contents

    @property
    def files(self):
        return self.contents.files


def walk(folder):
    """Yield each file's path in the order of `os.walk`."""
    for parent, _, names in os.walk(folder):
        for name in names:
            yield os.path.join(parent, name)


def cache_those_in(command):
    """Read the trees that a command names, so that no side is timed on a colder page cache than another."""
    for root in _made:
        if any(root in str(word) for word in command):
            for path in walk(root):
                with open(path, "rb", buffering=0) as file:
                    while file.read(1 << 20):
                        pass


def evict(tree):
    """Drop the files' content from the page cache. Their names and inodes stay."""
    for path in walk(tree.path):
        with open(path, "rb", buffering=0) as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def text(count, size=4096):
    """Log files of about `size` bytes, which gzip shrinks to between a quarter and a third."""

    def content(generator):
        length = generator.randint(size // 2, size * 3 // 2)
        start = generator.randrange(len(log_lines()) - length)
        return log_lines()[start : start + length]

    label = f"{count:,} text files of {_size(size)}"
    return _tree("text", (count, size), label, lambda folder: _fill(folder, count, content))


def incompressible(count, size):
    """Files of `size` random bytes, like photographs or video."""

    def fill(folder):
        _fill(folder, count, lambda generator: generator.randbytes(size))

    return _tree("random", (count, size), f"{count:,} incompressible files of {_size(size)}", fill)


def many_and_huge(count, huge_mib):
    """Very many tiny files, and one very large one."""

    def fill(folder):
        _fill(folder, count, lambda generator: generator.randbytes(100))
        generator = random.Random(0)
        with (folder / "huge").open("wb") as file:
            for _ in range(huge_mib):
                file.write(generator.randbytes(1 << 20))

    return _tree("many", (count, huge_mib), f"{count:,} files and one of {huge_mib:,} MiB", fill)


def standard_library(scale):
    """A real tree: this Python's standard library, or a share of its files if `scale` is under 1."""
    source = Path(sysconfig.get_path("stdlib"))

    def copy(folder):
        def unwanted(parent, names):
            files = [name for name in names if not Path(parent, name).is_dir()]
            return ["site-packages", "dist-packages", *files[round(len(files) * scale) :]]

        shutil.copytree(source, folder, ignore=unwanted, dirs_exist_ok=True, ignore_dangling_symlinks=True)

    tree = _tree("stdlib", (str(source), sys.version, min(scale, 1.0)), "", copy)
    return dataclasses.replace(tree, label=f"Python's standard library ({tree.files:,} files)")


def installed(package):
    """A real tree as it lies on this disk, which a copy would tidy: an installed Python package."""
    folder = Path(importlib.util.find_spec(package).origin).parent
    contents = Contents.of_folder(folder)
    return Tree(folder, f"the installed {package} ({contents.files:,} files)", contents)


def _tree(kind, inputs, label, fill):
    def build(folder):
        (folder / "files").mkdir()
        fill(folder / "files")
        contents = Contents.of_folder(folder / "files")
        (folder / "contents.json").write_text(json.dumps(dataclasses.asdict(contents)))
        os.sync()  # Files get their place on the disk now, and not during a timed run.

    folder = tools.cached(f"tree-{kind}", inputs, build)
    _made.add(str(folder / "files"))
    return Tree(folder / "files", label, Contents(**json.loads((folder / "contents.json").read_text())))


def _fill(folder, count, content):
    """Names are random, so that no sorting of them happens to give the order on the disk."""
    generator = random.Random(count)
    for number in range(count):
        if number % _FILES_PER_FOLDER == 0:
            parent = folder / f"{generator.getrandbits(48):012x}"
            parent.mkdir()
        (parent / f"{generator.getrandbits(64):016x}.dat").write_bytes(content(generator))


@functools.cache
def log_lines():
    generator = random.Random(0)
    words = ["".join(generator.choices("etaoinshrdlucmfwyp", k=generator.randint(3, 9))) for _ in range(300)]
    weights = [1 / rank for rank in range(1, len(words) + 1)]

    def line(number):
        event = {
            "time": 1_700_000_000 + number,
            "host": f"node-{generator.randrange(40)}",
            "millis": generator.randrange(2000),
            "message": " ".join(generator.choices(words, weights, k=9)),
        }
        return json.dumps(event) + "\n"

    return "".join(map(line, range(100_000))).encode()


def _size(size):
    return f"{size // 1_000_000} MB" if size >= 1_000_000 else f"{size // 1000} KB"
