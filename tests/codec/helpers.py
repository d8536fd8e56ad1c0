"""Small files and awkward streams."""

import io
import random

import pytest

import seqfile

CODECS = ["gzip", "deflate", "snappy", "lz4", "bzip2", "zstd"]
LAYOUTS = [("none", False), *((codec, block) for codec in CODECS for block in (False, True))]
THREE_LAYOUTS = [("none", False), ("gzip", False), ("snappy", True)]
SYNC = bytes(range(101, 117))
SYNC_ENTRY = b"\xff\xff\xff\xff" + SYNC

every_layout = pytest.mark.parametrize(("compression", "block"), LAYOUTS)
three_layouts = pytest.mark.parametrize(("compression", "block"), THREE_LAYOUTS)


def text(size, seed=0):
    generator = random.Random(seed)
    words = [b"%x " % generator.getrandbits(20) for _ in range(40)]
    sample = b"".join(generator.choices(words, k=min(size, 20_000) // 4 + 1))
    return (sample * (size // len(sample) + 1))[:size]


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


def numbered(count, size=20):
    source = text(size + count)
    return [(f"key-{number}", source[number : number + size]) for number in range(count)]


def write(pairs, *classes, sync_every=None, **options):
    """The bytes of a file, with the marker SYNC."""
    stream = io.BytesIO()
    with seqfile.Writer(stream, *classes, sync=SYNC, **options) as writer:
        for number, (key, value) in enumerate(pairs):
            if sync_every and number and number % sync_every == 0:
                writer.sync()
            writer.append(key, value)
    return stream.getvalue()


def write_raw(pairs, *classes, **options):
    stream = io.BytesIO()
    with seqfile.Writer(stream, *classes, sync=SYNC, **options) as writer:
        for key, value in pairs:
            writer.append_raw(key, value)
    return stream.getvalue()


def reader(data, **options):
    return seqfile.Reader(io.BytesIO(data), **options)


def read(data, **options):
    return list(reader(data, **options))


def read_until_error(records):
    """What an iterable gives, and the CorruptError that ends it, if one does."""
    good = []
    try:
        for record in records:
            good.append(record)
    except seqfile.CorruptError as error:
        return good, error
    return good, None


def table_rows(batches):
    for batch in batches:
        yield from zip(*batch.to_pydict().values(), strict=True)


class Trickle:
    """A stream that cannot seek, and gives a few bytes for each read."""

    def __init__(self, data, most=3):
        self._stream = io.BytesIO(data)
        self._most = most

    def read(self, size):
        return self._stream.read(min(size, self._most))
