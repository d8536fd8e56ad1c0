"""Hadoop's Java classes read what we write, and we read what they write."""

import itertools
from pathlib import Path

import pytest

import seqfile
from seqfile import Typed
from seqfile.codec import Decoder, new_header
from tests.codec import helpers
from tests.codec.helpers import noise, text, three_layouts
from tests.java.program import JavaProgram

# Hadoop has zstd only with its native library.
java_layouts = pytest.mark.parametrize(
    ("compression", "block"), [layout for layout in helpers.LAYOUTS if layout[0] != "zstd"]
)
TEXTS = ".Oracle$Texts"

SAMPLES = {
    "Text": ["", "é\0\U0001f600", "x" * 128, "y" * 70_000, "\udcff"],
    "UTF8": ["", "é\0\U0001f600"],
    "BytesWritable": [b"", b"\0\xff"],
    "MD5Hash": [bytes(range(16))],
    "ByteWritable": [-128, 127],
    "ShortWritable": [-(2**15), 2**15 - 1],
    "IntWritable": [-(2**31), 0, 2**31 - 1],
    "LongWritable": [-(2**63), 2**63 - 1],
    "VIntWritable": [-(2**31), -113, -112, 127, 128, 2**31 - 1],
    "VLongWritable": [sign * 2**bits - (sign > 0) for bits in range(64) for sign in (1, -1)],
    "FloatWritable": [0.5, -1024.25],
    "DoubleWritable": [0.1, -0.0],
    "BooleanWritable": [True, False],
    "NullWritable": [None],
    "SortedMapWritable": [
        {},
        {Typed("Text", "b"): Typed("IntWritable", 1), Typed("Text", "a"): Typed("Text", "")},
    ],
    "Texts": [[], ["a", "é"]],
}
SAMPLES["MapWritable"] = [
    {},
    {Typed("Text", "nested"): Typed("MapWritable", {Typed("IntWritable", 1): Typed("VLongWritable", 2)})},
    {Typed("Text", name): Typed(name, values[-1]) for name, values in SAMPLES.items() if name != "Texts"},
]


@pytest.fixture(scope="module")
def oracle(java):
    pytest.importorskip("pyspark")
    with JavaProgram(
        Path(__file__).with_name("Oracle.java"), "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"
    ) as program:
        yield program


def spell(name, value):
    if isinstance(value, dict):
        entries = sorted(f" {spell(*key)} {spell(*item)}" for key, item in value.items())
        return f"{name} {len(value)}{''.join(entries)}"
    if isinstance(value, list):
        return f"{name} {len(value)}" + "".join(f" {spell('Text', item)}" for item in value)
    if isinstance(value, str):
        value = value.encode("utf-8", "surrogateescape")
    return (
        f"{name} {value.hex() if isinstance(value, bytes) else '' if value is None else str(value).lower()}"
    )


def plain(value):
    value = value.value if isinstance(value, Typed) else value
    return {plain(key): plain(item) for key, item in value.items()} if isinstance(value, dict) else value


def spell_pairs(pairs, key_class="Text", value_class="BytesWritable"):
    return [word for key, value in pairs for word in (spell(key_class, key), spell(value_class, value))]


def java_write(oracle, path, words, compression="none", block=False):
    header = new_header("Text", "Text", compression=compression, block=block)
    oracle.ask("write", path, header.compression, header.codec, *words)


@pytest.mark.parametrize("name", SAMPLES)
def test_every_writable(oracle, tmp_path, name):
    pairs = [(value, value) for value in SAMPLES[name]]
    words = spell_pairs(pairs, name, name)
    java_class = TEXTS if name == "Texts" else name
    options = {"element_class": {TEXTS: "Text"}}

    java_write(oracle, tmp_path / "theirs", words)
    with seqfile.open(tmp_path / "theirs", **options) as reader:
        assert reader.header.metadata == {"by": "Java"}
        assert list(reader) == [(plain(key), plain(value)) for key, value in pairs]

    (tmp_path / "ours").write_bytes(
        helpers.write(pairs, java_class, java_class, metadata={"é": "a"}, **options)
    )
    assert oracle.ask("read", tmp_path / "ours") == ["{é=a}", *words]


def test_the_classes_in_a_map_may_change_between_records(oracle, tmp_path):
    items = [Typed("ShortWritable", 1), Typed("DoubleWritable", 0.5), Typed("ByteWritable", 2)]
    pairs = [("k", {Typed("Text", "a"): item}) for item in items]
    (tmp_path / "a").write_bytes(helpers.write(pairs, "Text", "Map"))
    assert oracle.ask("read", tmp_path / "a")[1:] == spell_pairs(pairs, "Text", "MapWritable")


@java_layouts
def test_every_layout(oracle, tmp_path, compression, block):
    values = [
        text(1000),
        b"abc",
        b"",
        b"a\0\0b\0\0",
        text(59),
        noise(4096),
        text(600_000),
        noise(1 << 20),
        b"z",
    ]
    pairs = [(f"key-{number}", value) for number, value in enumerate(values)]

    java_write(oracle, tmp_path / "theirs", spell_pairs(pairs), compression, block)
    data = (tmp_path / "theirs").read_bytes()
    assert helpers.read(data) == pairs
    reader = helpers.reader(data)
    offset, length, key, value = list(reader.located())[7]
    found, pieces = Decoder(reader.header).large([data[offset : offset + length]])
    assert (found, b"".join(pieces)) == (key, value)

    streamed = [("noise", noise(1_200_000)), ("text", text(1_100_000)), ("short", b"ab")]
    with seqfile.open(tmp_path / "ours", "w", compression=compression, block=block) as writer:
        writer.extend(pairs)
        for key, value in streamed:
            writer.append_stream(key, [value], len(value))
    assert oracle.ask("read", tmp_path / "ours")[1:] == spell_pairs(pairs + streamed)


@java_layouts
def test_empty_values_and_appending(oracle, tmp_path, compression, block):
    words = spell_pairs([(None, None)], "NullWritable", "NullWritable")
    java_write(oracle, tmp_path / "a", [*words, "sync"], compression, block)
    for count in (0, 1, 0, 300):
        with seqfile.open(tmp_path / "a", "a") as writer:
            writer.append_batch([None] * count, [None] * count)
    assert oracle.ask("read", tmp_path / "a")[1:] == words * 302


def test_uncompressed_files_are_the_same_to_the_byte(oracle, tmp_path):
    pairs = helpers.numbered(900, 1000)
    java_write(oracle, tmp_path / "a", spell_pairs(pairs))
    theirs = (tmp_path / "a").read_bytes()
    assert theirs.replace(helpers.reader(theirs).header.sync, helpers.SYNC) == helpers.write(
        pairs, metadata={"by": "Java"}
    )


@three_layouts
@pytest.mark.parametrize("author", ["java", "seqfile"])
def test_each_split_holds_the_same_records(oracle, tmp_path, compression, block, author):
    pairs, path = [(number, b"v") for number in range(8)], tmp_path / "a"
    if author == "java":
        groups = (spell_pairs(pairs[start : start + 2], "IntWritable") for start in range(0, 8, 2))
        java_write(oracle, path, [word for group in groups for word in (*group, "sync")], compression, block)
    else:
        path.write_bytes(helpers.write(pairs, "Int", compression=compression, block=block, sync_every=2))
    data = path.read_bytes()
    cuts = range(1, len(data))
    splits = [split for cut in cuts for split in [(0, cut), (cut, len(data)), (cut, cut + 30)]]
    theirs = oracle.ask("splits", path, *itertools.chain(*splits))
    ours = [
        "".join(f"{key} " for key, _ in helpers.read(data, start=start, end=end)) for start, end in splits
    ]
    assert ours == theirs
