"""Splits, tell and seek, and changing from one way of iterating to another."""

import io
import itertools

import pytest

import seqfile
from seqfile import errors
from tests.codec import helpers
from tests.codec.helpers import SYNC_ENTRY, Trickle, noise, numbered, read, three_layouts, write


@three_layouts
def test_every_split_point_gives_each_record_once(compression, block):
    pairs = numbered(10, 8)
    data = write(pairs, compression=compression, block=block, sync_every=3)
    firsts = set()
    for cut in range(len(data) + 3):
        first, second = read(data, end=cut), read(data, start=cut)
        assert first + second == pairs
        assert list(seqfile.Reader(Trickle(data), start=cut)) == second
        assert read(data, end=cut, salvage=True) == first
        assert read(data, start=cut, end=cut) == []
        firsts.add(len(first))
    assert firsts == {0, 3, 6, 9, 10}


@three_layouts
def test_splits_of_a_large_file_as_tables(compression, block):
    pairs = numbered(20_000, 40)
    data = write(pairs, compression=compression, block=block, block_size=60_000)
    cuts = sorted({0, len(data), data.rindex(SYNC_ENTRY), data.rindex(SYNC_ENTRY) + 1, len(data) // 2})
    for start, end in itertools.pairwise(cuts):
        rows = helpers.table_rows(helpers.reader(data, start=start, end=end).batches())
        assert list(rows) == read(data, start=start, end=end)
    assert [
        pair for start, end in itertools.pairwise(cuts) for pair in read(data, start=start, end=end)
    ] == pairs


@three_layouts
def test_tell_and_seek(compression, block):
    pairs = numbered(300, 3000)
    with seqfile.Writer(
        stream := io.BytesIO(), compression=compression, block=block, block_size=9000
    ) as writer:
        written = [(writer.tell(), writer.append(*pair))[0] for pair in pairs]
    reader = helpers.reader(stream.getvalue())
    told = [reader.tell(), *(reader.tell() for _ in reader)]
    for number in (299, 0, 1, 2, 3, 35, 151, 150):
        for position in (told[number], written[number]):
            reader.seek(position)
            assert reader.tell() == position
            assert list(itertools.islice(reader, 2)) == pairs[number : number + 2]
    reader.seek(told[-1])
    assert list(reader) == []
    reader.seek(0)
    assert dict(reader) == dict(pairs)


def test_bad_positions():
    data = write(numbered(3))
    for position in (-1, 5, len(data) + 1):
        with pytest.raises(errors.UsageError, match="not the position"):
            helpers.reader(data).seek(position)
    with pytest.raises(errors.UsageError, match="cannot seek"):
        seqfile.Reader(Trickle(data)).seek(0)
    with pytest.raises(errors.UsageError, match="start <= end"):
        helpers.reader(data, start=5, end=4)


def test_offsets_count_from_where_the_stream_stood():
    stream = io.BytesIO(b"prefix" + write(numbered(3)))
    stream.seek(6)
    reader = seqfile.Reader(stream)
    assert list(reader) == numbered(3)
    reader.seek(0)
    assert list(reader) == numbered(3)


@three_layouts
@pytest.mark.parametrize("seekable", [True, False])
def test_every_iterator_takes_up_where_the_last_stopped(compression, block, seekable):
    pairs = [(key, noise(2 << 20) if key == "key-5" else value) for key, value in numbered(600, 5000)]
    data = write(pairs, compression=compression, block=block, block_size=40_000)
    reader = seqfile.Reader(io.BytesIO(data) if seekable else Trickle(data, 1 << 20))
    keys, typed, raw = reader.keys_only(), iter(reader), reader.raw()
    for number in range(0, 40, 4):
        assert next(keys) == pairs[number][0]
        assert next(typed) == pairs[number + 1]
        assert next(raw)[1][4:] == pairs[number + 2][1]
        assert next(reader) == pairs[number + 3]
    assert list(helpers.table_rows([next(reader.batches())])) + list(typed) == pairs[40:]


@pytest.mark.parametrize("block", [False, True])
def test_keys_come_without_decompressing_values(block):
    data = bytearray(write(numbered(1, 500), compression="gzip", block=block))
    data[-20] ^= 1
    assert list(helpers.reader(data).keys_only()) == ["key-0"]
    with pytest.raises(seqfile.CorruptError):
        read(data)


def test_keys_pass_over_large_values_unread():
    class Counting(io.BytesIO):
        given = 0

        def read(self, size):
            self.given += len(data := super().read(size))
            return data

    data = write([(key, bytes(4 << 20)) for key in "abc"])
    assert list(seqfile.Reader(stream := Counting(data)).keys_only()) == list("abc")
    assert stream.given < 1 << 20
    assert helpers.read_until_error(helpers.reader(data[:-1]).keys_only())[0] == list("ab")
