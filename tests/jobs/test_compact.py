"""Parts are joined by `compact`, and by any run that adds to an archive with many small ones."""

import random
import tarfile

import pytest

import seqpack
from seqfile.archive.format.manifest import Part
from seqfile.archive.format.segments import SegmentEncoder
from seqfile.archive.recoding import Recoding
from seqfile.jobs.sinks.merging import parts_to_merge
from seqfile.storage.local.local_store import LocalStore
from tests.archives import attributes, contents, flip, parts
from tests.places import files_of, sample_tree

TREE = files_of(sample_tree())


def packed(place, tree=TREE, **options):
    seqpack.pack((place / "a").write(tree).url, delete=True, **options)
    return place / "a.hz"


def layout(archive):
    with seqpack.Archive(archive.url) as opened:
        return opened.info()["layouts"], opened.info()["codecs"]


@pytest.mark.parametrize("block", [False, True])
@pytest.mark.parametrize("compression", ["gzip", "snappy", "bzip2"])
def test_small_parts_are_joined_as_they_are(local, monkeypatch, compression, block):
    archive = packed(local, parts=6, compression=compression, block=block)
    before = attributes(archive), layout(archive)
    monkeypatch.setattr(SegmentEncoder, "segments", None)
    assert seqpack.compact(archive.url).files == len(TREE)
    assert (contents(archive), len(parts(archive))) == (TREE, 1)
    assert (attributes(archive), layout(archive)) == before
    files = archive.files()
    assert seqpack.compact(archive.url).unchanged == len(TREE)
    assert archive.files() == files


def test_the_codec_changes(anywhere):
    archive = packed(anywhere, parts=3, block=True)
    seqpack.compact(archive.url, compression="zstd")
    assert (contents(archive), layout(archive)) == (TREE, (["block"], ["ZStandardCodec"]))
    seqpack.compact(archive.url, compression="none")
    assert (contents(archive), layout(archive)) == (TREE, (["none"], []))


def test_a_part_is_split_to_the_size_given(local):
    archive = packed(local, compression="none")
    seqpack.compact(archive.url, part_size=8000)
    assert contents(archive) == TREE
    assert max(map(len, parts(archive).values())) <= 8000


def test_a_dry_run_and_a_bad_option_change_nothing(local):
    archive = packed(local, parts=3)
    before = archive.files()
    assert seqpack.compact(archive.url, dry_run=True).files == len(TREE)
    for options in ({"compression": "rar"}, {"level": 99}, {"part_size": "big"}, {"block": "no"}):
        with pytest.raises(seqpack.Error):
            seqpack.compact(archive.url, **options)
    assert archive.files() == before


def test_a_damaged_part_is_left_alone(local):
    archive = packed(
        local, {name: b"content " + name.encode() for name in "abcdef"}, parts=3, compression="none"
    )
    flip(archive, b"content a")
    with pytest.raises(seqpack.CorruptError) as caught:
        seqpack.compact(archive.url)
    assert caught.value.members == ["a"]
    assert len(parts(archive)) == 2
    assert b"".join(parts(archive).values()).count(b"content") == 5


def test_a_new_part_that_reads_back_wrong_replaces_nothing(local, monkeypatch):
    archive, stage = packed(local, parts=3), LocalStore.stage

    def stage_badly(*arguments, **options):
        with open(path := stage(*arguments, **options), "r+b") as file:
            file.write(b"X")
        return path

    monkeypatch.setattr(LocalStore, "stage", stage_badly)
    with pytest.raises(seqpack.CorruptError, match="reads back wrong"):
        seqpack.compact(archive.url)
    assert contents(archive) == TREE


def test_damage_does_not_stop_a_run_that_merges(local):
    archive = packed(local, {f"{n}": b"content %02d" % n for n in range(20)}, parts=20, compression="none")
    flip(archive, b"content 07")
    report = seqpack.pack((local / "a").write({"new": b"1"}).url, delete=True)
    assert ([note.name for note in report.notes], len(parts(archive))) == (["7"], 3)


@pytest.mark.parametrize("nights", [32, pytest.param(730, marks=pytest.mark.slow)])
def test_nightly_adds_leave_few_files(local, nights):
    chance, tree, written = random.Random(0), {}, {}
    for night in range(nights):
        new = {f"{night}/{number}.log": chance.randbytes(2000) for number in range(20)}
        archive, tree = packed(local, new), tree | new
        files = archive.files()
        written |= {(name, data[-40:]): len(data) for name, data in files.items()}
        assert len(files) <= 30
    assert contents(archive) == tree
    assert sum(written.values()) <= 10 * sum(map(len, tree.values()))


@pytest.mark.parametrize("typical", [10_000, 1_000_000, 4_000_000])
def test_merging_stays_in_proportion(typical):
    chance, header = random.Random(0), Recoding().new_format().header.to_bytes()
    lengths, added, written = {}, 0, 0
    for night in range(730):
        size = 100 + int(chance.expovariate(1 / typical))
        held = [Part(number, "", length, 1, 0, header) for number, length in lengths.items()]
        if joined := sum(map(lengths.pop, parts_to_merge(held, 256 << 20, size))):
            lengths[2 * night + 1] = joined
        lengths[2 * night] = size
        added, written = added + size, written + size + joined
        assert len(lengths) + 2 <= 30
    assert written <= 6 * added


@pytest.mark.parametrize("name", ["grown", "gzip", "none-many-parts", "unfinished", "zstd-block"])
def test_released_archives_can_be_removed_from_and_compacted(local, shared, name):
    with tarfile.open(shared / "released/format-1.tar.gz") as released:
        released.extractall(local.path)
    archive = local / f"format-1/{name}.hz"
    with seqpack.Archive(archive.url, salvage=name == "unfinished") as opened:
        expected = {member.name: content for member, content in opened.items()}
    assert seqpack.remove(archive.url, names=[expected.popitem()[0]]).deleted == 1
    assert contents(archive) == expected
    seqpack.compact(archive.url, compression="lz4")
    assert contents(archive) == expected
    assert len(parts(archive)) == bool(expected)
