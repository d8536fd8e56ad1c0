import io
import math
import pickle
import random
import threading

import pytest

import seqfile
from seqfile import Limits, Typed, errors
from seqfile.codec import SYNC_INTERVAL, decode_vint, encode_vint, new_header, read_header
from tests.codec import helpers
from tests.codec.helpers import SYNC, SYNC_ENTRY, Trickle, every_layout, noise, numbered, read, text, write

VINTS = {127: "7f", 128: "8f80", 256: "8e0100", -1: "ff", -112: "90", -113: "8770", 2**31 - 1: "8c7fffffff"}


def test_vints_have_hadoops_form():
    for number, spelling in VINTS.items():
        assert encode_vint(number).hex() == spelling
    for number in (sign * 2**bits + step for bits in range(63) for sign in (1, -1) for step in (-1, 0)):
        assert decode_vint(b"x" + encode_vint(number), 1) == (number, 1 + len(encode_vint(number)))
    with pytest.raises(errors.UsageError):
        encode_vint(2**63)
    with pytest.raises(seqfile.CorruptError):
        decode_vint(b"\x8e\x01")


def test_a_header_is_immutable_and_is_read_to_the_byte():
    header = new_header(
        "text", " BytesWritable", compression="GZip", block=True, metadata={"é": "", "a": "b"}
    )
    stream = io.BytesIO(header.to_bytes() + b"rest")
    assert read_header(stream) == header == pickle.loads(pickle.dumps(header))
    assert stream.read() == b"rest"
    assert header[1:5] == (
        "org.apache.hadoop.io.Text",
        "org.apache.hadoop.io.BytesWritable",
        "org.apache.hadoop.io.compress.GzipCodec",
        "BLOCK",
    )
    assert header.sync != new_header("Text", "Text").sync
    with pytest.raises(TypeError):
        header.metadata["a"] = "c"


@pytest.mark.parametrize(
    ("version", "fields"),
    [
        (1, b"\0\4long\0\4null"),
        (2, b"\0\4long\0\4null" + SYNC),
        (3, b"\0\4long\0\4null\0" + SYNC),
        (4, b"\4long\4null\0\0" + SYNC),
        (5, b"\4long\4null\0\0" + SYNC),
    ],
)
def test_old_versions_and_class_aliases(version, fields):
    data = b"SEQ" + bytes([version]) + fields + bytes.fromhex("00000008 00000008 0000000000000007")
    assert helpers.reader(data).header[:3] == (version, "long", "null")
    assert read(data) == read(data, salvage=True) == [(7, None)]
    assert read(data, start=len(data) - 10) == []


@every_layout
def test_random_records_come_back(compression, block):
    generator = random.Random(compression)
    sizes = [0, 1, 59, 60, 127, 128, 255, 4096, 65_532, 131_068, 131_069, 300_000]
    sizes += [int(2 ** generator.uniform(0, 14)) for _ in range(300)]
    generator.shuffle(sizes)
    pairs = [("é" * generator.randrange(90), generator.choice([text, noise])(size, size)) for size in sizes]
    data = write(pairs, compression=compression, block=block, block_size=50_000, workers=3)
    assert data == write(pairs, compression=compression, block=block, block_size=50_000, workers=1)
    assert read(data, workers=3) == pairs
    assert list(seqfile.Reader(Trickle(data, 999), workers=1)) == pairs
    assert list(helpers.table_rows(helpers.reader(data).batches())) == pairs
    assert list(helpers.reader(data).keys_only()) == [key for key, _ in pairs]


@every_layout
def test_a_stream_that_gives_one_byte_at_a_time(compression, block):
    data = write(numbered(7, 100), compression=compression, block=block, sync_every=3)
    assert list(seqfile.Reader(Trickle(data, 1))) == numbered(7, 100)


@helpers.three_layouts
def test_a_stream_that_takes_a_few_bytes_at_a_time(compression, block):
    class Slow(io.BytesIO):
        def write(self, data):
            return super().write(data[:5])

    with seqfile.Writer(stream := Slow(), compression=compression, block=block) as writer:
        writer.extend(numbered(20))
    assert read(stream.getvalue()) == numbered(20)


@helpers.three_layouts
def test_a_header_alone_and_a_final_sync_marker(compression, block):
    for pairs in ([], numbered(3)):
        data = write(pairs, compression=compression, block=block)
        assert read(data) == read(data + SYNC_ENTRY) == read(data + 2 * SYNC_ENTRY) == pairs


@pytest.mark.parametrize("size", [50, 200_000])
def test_sync_entries_are_evenly_spaced(size):
    segments = write(numbered(1_000_000 // size, size)).split(SYNC_ENTRY)
    assert len(segments) >= 5
    assert all(SYNC_INTERVAL <= len(segment) < SYNC_INTERVAL + size + 120 for segment in segments[:-1])


def test_sync_never_writes_two_markers_in_a_row():
    with seqfile.Writer(stream := io.BytesIO(), sync=SYNC) as writer:
        for pair in numbered(2):
            writer.sync()
            writer.sync()
            writer.append(*pair)
        writer.sync()
    assert stream.getvalue().count(SYNC_ENTRY) == 2


def test_text_that_is_not_utf8_survives():
    raw = [(b"\x03a\xff\xed", b"\x03\xed\xa0\x80")]
    pairs = read(helpers.write_raw(raw, "Text", "Text"))
    assert list(helpers.reader(write(pairs, "Text", "Text")).raw()) == raw


def test_nan_survives():
    [(single, double)] = read(write([(math.nan, math.nan)], "Float", "Double"))
    assert math.isnan(single) and math.isnan(double)


def test_an_unknown_class_is_its_bytes_or_what_a_decoder_makes_of_them():
    data = write([("a", b"12"), ("b", b"x")], "Text", "antigravity.Point")
    assert read(data) == [("a", b"12"), ("b", b"x")]
    decoding = iter(helpers.reader(data, decoders={"antigravity.Point": int, "text": len}))
    assert next(decoding) == (2, 12)
    with pytest.raises(ValueError, match="invalid literal"):
        next(decoding)


def test_a_class_with_no_package():
    data = write([("a", b"12")], "Text", ".Point")
    assert helpers.reader(data).header.value_class == "Point"
    assert read(data, decoders={"Point": int}) == [("a", 12)]


def test_arrays_need_their_element_class():
    nested = {"com.example.Rows": "com.example.Row", "com.example.Row": "VInt"}
    data = write([("a", [[1, 300], []])], "Text", "com.example.Rows", element_class=nested)
    assert read(data, element_class=nested) == [("a", [[1, 300], []])]
    assert read(data) == [("a", bytes.fromhex("00000002 00000002 01 8e012c 00000000"))]


def test_a_map_that_a_dict_would_shorten_is_refused():
    data = write([("a", {Typed("Int", 1): "x", Typed("Long", 1): "y"})], "Text", "Map")
    with pytest.raises(errors.UnsupportedError, match="equal"):
        read(data)


@pytest.mark.parametrize(
    ("name", "value", "error"),
    [
        ("Text", b"bytes", errors.WrongTypeError),
        ("Text", "\ud800", errors.UsageError),
        ("Bytes", "text", errors.WrongTypeError),
        ("Bytes", 5, errors.WrongTypeError),
        ("Int", 1.0, errors.WrongTypeError),
        ("Int", True, errors.WrongTypeError),
        ("Int", 2**31, errors.UsageError),
        ("Byte", -129, errors.UsageError),
        ("VInt", 2**31, errors.UsageError),
        ("Float", 1e39, errors.UsageError),
        ("Double", "1", errors.WrongTypeError),
        ("Boolean", 1, errors.WrongTypeError),
        ("Null", 0, errors.WrongTypeError),
        ("MD5Hash", b"short", errors.UsageError),
        ("Map", {"a": object()}, errors.WrongTypeError),
        ("com.example.Unknown", "text", errors.WrongTypeError),
    ],
)
def test_a_refused_record_leaves_the_writer_usable(name, value, error):
    with seqfile.Writer(stream := io.BytesIO(), "Text", name) as writer:
        with pytest.raises(error, match=name):
            writer.append("a", value)
        with pytest.raises(error, match=name):
            writer.append_batch(["a"] * 10_000, [value] * 10_000)
    assert read(stream.getvalue()) == []


def test_the_writer_refuses_a_map_that_the_reader_would():
    circular = {}
    circular["self"] = circular
    with pytest.raises(errors.UsageError, match="max_depth"):
        write([("a", circular)], "Text", "Map")
    with pytest.raises(errors.UsageError, match="max_items"):
        write([("a", {1: 1, 2: 2})], "Text", "Map", limits=Limits(max_items=1))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"compression": "lzo"}, "unknown compression 'lzo'.*snappy"),
        ({"block": True}, "needs a compression"),
        ({"level": 1}, "needs a compression"),
        ({"compression": "gzip", "level": 10}, "0 to 9"),
        ({"compression": "snappy", "level": 1}, "no level"),
        ({"key_class": "String"}, "unknown class 'String'"),
        ({"metadata": {"a": 1}}, "str to str"),
        ({"workers": 0}, "workers"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(options, message):
    with pytest.raises(errors.UsageError, match=message):
        seqfile.Writer(stream := io.BytesIO(), **options)
    assert stream.getvalue() == b""


def test_use_after_close():
    with seqfile.Writer(stream := io.BytesIO()) as writer:
        writer.extend(numbered(2))
    with pytest.raises(errors.UsageError, match="closed"):
        writer.append("a", b"")
    with helpers.reader(stream.getvalue()) as reader:
        next(pairs := iter(reader))
    with pytest.raises(errors.UsageError, match="closed"):
        next(pairs)


def test_paths_and_text_streams_are_refused():
    for make in (seqfile.Reader, seqfile.Writer):
        for wrong in ("x.seq", io.StringIO()):
            with pytest.raises(errors.WrongTypeError, match="binary stream"):
                make(wrong)


def test_a_writer_that_failed_stays_failed():
    class Full(io.BytesIO):
        def write(self, data):
            if len(data) > 1000:
                raise OSError("full")
            return super().write(data)

    writer = seqfile.Writer(Full(), compression="gzip")
    with pytest.raises(OSError, match="full"):
        writer.extend(numbered(2000, 4096))
    for call in (lambda: writer.append("a", b""), writer.close):
        with pytest.raises(errors.UsageError, match="earlier write failed"):
            call()


def test_a_forgotten_writer_warns():
    with pytest.warns(RuntimeWarning, match="never closed"):
        seqfile.Writer(io.BytesIO()).append("a", b"")


def test_a_reused_buffer_is_copied_when_it_is_appended():
    buffer = bytearray(1)
    with seqfile.Writer(stream := io.BytesIO(), compression="gzip") as writer:
        for buffer[0] in range(3):
            writer.append("a", buffer)
    assert [value for _, value in read(stream.getvalue())] == [b"\0", b"\1", b"\2"]


def test_closing_ends_the_threads():
    before = set(threading.enumerate())
    data = write(numbered(2000, 4096), compression="gzip", block=True, block_size=100_000, workers=2)
    with helpers.reader(data, workers=2) as reader:
        next(reader)
        assert set(threading.enumerate()) - before
    assert set(threading.enumerate()) <= before
