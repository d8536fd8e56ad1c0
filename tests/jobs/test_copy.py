"""`copy` into an archive: merging, converting and moving."""

import itertools
import os
import shutil
import tarfile
import zipfile

import pytest

import seqpack
from seqfile.archive.format.segments import SegmentEncoder
from seqfile.jobs.place import Place
from seqpack.cli import main
from tests.archives import attributes, contents, flip, parts
from tests.faults.injection import Injection, failing
from tests.places import files_of, sample_tree

TREE = files_of(sample_tree())


def packed(place, name, tree=TREE, **options):
    seqpack.pack((place / name).write(tree).url, delete=True, **options)
    return place / f"{name}.hz"


def urls(*places):
    return [place.url for place in places]


def test_an_archive_moves_to_another_store_and_back(local, remote):
    here, there = packed(local, "a", sample_tree(), parts=3), remote / "a.hz"
    before = attributes(here)
    seqpack.copy(here.url, there.url, delete=True)
    assert not here.exists()
    seqpack.copy(there.url, here.url, delete=True)
    assert (contents(here), attributes(here), remote.names()) == (TREE, before, [])
    seqpack.unpack(here.url)
    assert "hollow" in (local / "a").names()


@pytest.mark.parametrize("block", [False, True])
def test_records_are_not_recompressed(local, monkeypatch, block):
    sources = packed(local, "a", compression="zstd", block=block), packed(local, "b", {"b": b"b" * 999})
    monkeypatch.setattr(SegmentEncoder, "segments", None)
    assert seqpack.copy(urls(*sources), (local / "all.hz").url).files == len(TREE) + 1
    assert contents(local / "all.hz") == TREE | {"b": b"b" * 999}
    assert attributes(local / "all.hz") == attributes(sources[0]) | attributes(sources[1])
    assert seqpack.copy(urls(*sources), (local / "all.hz").url).unchanged == len(TREE) + 1


@pytest.mark.parametrize("block", [False, True])
@pytest.mark.parametrize("compression", [None, "lz4"])
def test_members_are_chosen_and_renamed(local, block, compression):
    source, dest = packed(local, "a", block=block), local / "b.hz"
    seqpack.copy(
        source.url, dest.url, include="d1/", rename=lambda name: f"x/{name}", compression=compression
    )
    assert contents(dest) == {f"x/{name}": data for name, data in TREE.items() if name.startswith("d1/")}


def test_every_kind_of_source_at_once(local, shared):
    local.write({"t": b"tar"})
    with (
        tarfile.open(f"{local.path}/a.tgz", "w:gz") as tar,
        zipfile.ZipFile(f"{local.path}/a.zip", "w") as zipped,
    ):
        tar.add(f"{local.path}/t", "t")
        zipped.writestr("z", b"zip")
    others = [
        shared / "samples" / name for name in ("hzip-gzip/smallFiles.hz", "hadoop-uploader", "har/tree.har")
    ]
    expected = {"t": b"tar", "z": b"zip"}
    for other in others:
        with seqpack.Archive(other) as archive:
            expected |= {member.name: content for member, content in archive.items()}
    sources = [*urls(local / "a.tgz", local / "a.zip"), *others]
    foreseen = seqpack.copy(sources, (local / "all.hz").url, dry_run=True)
    assert not (local / "all.hz").exists()
    done = seqpack.copy(sources, (local / "all.hz").url)
    assert contents(local / "all.hz") == expected
    assert (foreseen.files, foreseen.unchanged) == (done.files, done.unchanged)


@pytest.mark.parametrize("sample", ["hzip-snappy-3-parts/smallFiles.hz", "hadoop-uploader", "har/tree.har"])
def test_another_tools_archive_is_converted_and_deleted(local, shared, sample):
    shutil.copytree(shared / "samples" / sample, (old := local / "old").path)
    for name, node in old.snapshot().items():
        (old / name).chmod(node.mode | 0o200)
    with seqpack.Archive(old.url) as archive:
        expected = {member.name: content for member, content in archive.items()}
    seqpack.copy(old.url, (local / "new.hz").url, delete=True)
    assert (contents(local / "new.hz"), local.children()) == (expected, ["new.hz"])


@pytest.fixture
def rivals(local):
    return [packed(local, f"s{n}", {"same": b"0", "app.log": b"%d" % n, f"own{n}": b""}) for n in (1, 2, 3)]


COMMON = {"same": b"0", "own1": b"", "own2": b"", "own3": b""}


def test_sources_that_disagree_lose_nothing(local, rivals):
    for options in ({"dry_run": True}, {}, {}):
        with pytest.raises(seqpack.IncompleteError, match="keep_both") as caught:
            seqpack.copy(urls(*rivals), (local / "all.hz").url, delete=True, **options)
        assert [name for name, _ in caught.value.report.failed] == ["app.log"] * 2
    assert contents(local / "all.hz") == COMMON | {"app.log": b"1"}
    assert all(source.exists() for source in rivals)


def test_with_overwrite_the_later_source_wins_and_none_is_deleted(local, rivals):
    seqpack.copy(urls(*rivals), (local / "all.hz").url, overwrite=True)
    with pytest.raises(seqpack.IncompleteError, match="its copy differs"):
        seqpack.copy(urls(*rivals), (local / "all.hz").url, overwrite=True, delete=True)
    assert contents(local / "all.hz") == COMMON | {"app.log": b"3"}
    assert all(source.exists() for source in rivals)


def test_a_rerun_finishes_after_a_crash_at_each_step(local, rivals):
    models = [source.files() for source in rivals[:2]]
    for number in itertools.count():
        place = local / f"{number}"
        sources = urls(*((place / f"{n}.hz").write(model) for n, model in enumerate(models)))
        try:
            with failing(Injection(number, after=bool(number % 2), lasting=True)) as tally:
                seqpack.copy(sources, (place / "all.hz").url, keep_both=True, delete=True)
        except seqpack.UnreachableError:
            pass
        seqpack.copy(sources, (place / "all.hz").url, keep_both=True, delete=True)
        expected = {"same": b"0", "own1": b"", "own2": b"", "app.log": b"1", "app_copy_1.log": b"2"}
        assert (contents(place / "all.hz"), place.children()) == (expected, ["all.hz"])
        assert not [name for name in (place / "all.hz").children() if name.startswith("_run")]
        if not tally.struck:
            break
    assert number > 50


def test_a_file_and_a_folder_of_one_name_clash(local):
    sources = packed(local, "a", {"x/y": b"1"}), packed(local, "b", {"x": b"2"})
    for order, name in ((1, "1.hz"), (-1, "2.hz"), (1, "1.tar"), (-1, "2.zip")):
        with pytest.raises(seqpack.Error, match="both a file and a folder"):
            seqpack.copy(urls(*sources)[::order], (local / name).url)


@pytest.mark.parametrize("name", ["all.hz", "all.tar"])
@pytest.mark.parametrize("rival", ["cur", "cur/x"])
def test_an_earlier_sources_link_holds_its_name(local, name, rival):
    os.symlink("nowhere", (local / "a").write({}).path + "/cur")
    sources = packed(local, "a", {}), packed(local, "b", {rival: b""})
    with pytest.raises(seqpack.Error, match=r"it differs|both a file and a folder"):
        seqpack.copy(urls(*sources), (local / name).url, delete=name.endswith(".hz"))
    assert all(source.exists() for source in sources)


def test_an_archive_does_not_go_beside_a_partition(local):
    source = packed(local.write({"table/dt=1/rows": b""}), "a")
    with pytest.raises(seqpack.UsageError, match="for a partition"):
        seqpack.copy(source.url, (local / "table/dt=1.hz").url)


def test_a_name_need_be_in_only_one_source(local, rivals):
    dest = local / "all.hz"
    with pytest.raises(seqpack.NoMemberError):
        seqpack.copy(urls(*rivals), dest.url, names=["own1", "typo"])
    assert not dest.exists()
    report = seqpack.copy(urls(*rivals), dest.url, names=["own1", "own3"], delete=True)
    assert (contents(dest), len(report.skipped)) == ({"own1": b"", "own3": b""}, 3)
    assert all(source.exists() for source in rivals)


def test_a_missing_source_shows_before_anything_is_copied(local, rivals):
    with pytest.raises(FileNotFoundError, match="typo"):
        seqpack.copy(urls(*rivals, local / "typo.hz"), (local / "all.hz").url, delete=True)
    assert not (local / "all.hz").exists()


def test_many_small_sources_leave_few_parts(local):
    sources = [packed(local, f"{n}", {f"{n}": b"%d" % n}) for n in range(16)]
    seqpack.copy(urls(*sources, sources[0]), (local / "all.hz").url, delete=True)
    assert (len(contents(local / "all.hz")), len(parts(local / "all.hz"))) == (16, 1)
    assert local.children() == ["all.hz"]


@pytest.mark.parametrize("alias", ["a.hz", "a.hz/inner.hz", "link.hz", "unseen"])
def test_an_archive_is_not_copied_onto_itself(local, monkeypatch, alias):
    source, other = packed(local, "a"), packed(local, "b", {"b": b""})
    os.symlink("a.hz", f"{local.path}/link.hz")
    if alias == "unseen":  # As with a second mount, which needs privileges.
        monkeypatch.setattr(Place, "name_of", lambda *_: None)
        alias = "link.hz"
    with pytest.raises(seqpack.UsageError, match="is the source"):
        seqpack.copy(urls(source, other), (local / alias).url, delete=True)
    assert (contents(source), other.exists()) == (TREE, True)


def test_nor_over_another_protocol(hdfs):
    source = packed(hdfs, "a")
    with pytest.raises(seqpack.UsageError, match="is the source"):
        seqpack.copy(source.url, hdfs.cluster.webhdfs_url + source.path, delete=True)
    assert contents(source) == TREE


def test_links_to_the_sources_files_are_no_copy(local):
    source, dest = packed(local, "a"), local / "b.hz"
    shutil.copytree(source.path, dest.path, copy_function=os.symlink)
    seqpack.copy(source.url, dest.url, delete=True)
    assert (contents(dest), source.exists()) == (TREE, False)


def test_damage_does_not_travel(local):
    source = packed(local, "a", {"a": b"sound", "b": b"fragile"}, compression="none")
    flip(source, b"fragile")
    with pytest.raises(seqpack.CorruptError) as caught:
        seqpack.copy(source.url, (local / "b.hz").url, delete=True)
    assert (caught.value.members, contents(local / "b.hz"), source.exists()) == (["b"], {"a": b"sound"}, True)


def test_a_damaged_copy_keeps_the_source(local):
    source, dest = packed(local, "a", {"b": b"fragile"}, compression="none"), local / "b.hz"
    seqpack.copy(source.url, dest.url)
    flip(dest, b"fragile")
    with pytest.raises(seqpack.CorruptError):
        seqpack.copy(source.url, dest.url, delete=True)
    assert contents(source) == {"b": b"fragile"}


def test_a_salvage_repairs_an_archive(local):
    source = packed(local, "a")
    (source / "_SUCCESS").remove()
    seqpack.copy(source.url, (local / "b.hz").url, salvage=True)
    assert contents(local / "b.hz") == TREE


@pytest.mark.parametrize("name", ["b.hz", "b.tar"])
def test_a_copy_is_as_closed_as_its_source(local, name):
    source = packed(local, "a")
    seqpack.copy(source.url, (local / f"open-{name}").url)
    assert (local / f"open-{name}").mode() & 0o004
    source.chmod(0o700)
    seqpack.copy(source.url, (local / name).url)
    assert not (local / name).mode() & 0o077


@pytest.mark.parametrize("order", [1, -1])
def test_a_folder_that_two_sources_have_keeps_out_whom_either_did(local, order):
    (local / "a").write({"d/secret": b"1"})
    (local / "a/d").chmod(0o700)
    sources = packed(local, "a", {}), packed(local, "b", {"d/public": b"2"})
    seqpack.copy(urls(*sources)[::order], (local / "all.hz").url, delete=True)
    seqpack.unpack((local / "all.hz").url)
    assert (local / "all/d").mode() == 0o700


def test_the_command(local, rivals):
    assert main(["copy", *urls(*rivals), (local / "all.hz").url, "--keep-both", "--delete"]) == 0
    assert (len(contents(local / "all.hz")), local.children()) == (7, ["all.hz"])


def test_executors_copy_remove_and_compact(hdfs, spark, monkeypatch):
    many = {f"many/{number}": os.urandom(50_000) for number in range(40)}
    sources, dest = (packed(hdfs, "a", parts=2), packed(hdfs, "b", many, block=True)), hdfs / "all.hz"
    for here in (
        "seqfile.jobs.sinks.part_copier.PartCopier.stage",
        "seqfile.archive.part_writer.PartWriter.write",
    ):
        monkeypatch.setattr(here, None)
    seqpack.copy(urls(*sources), dest.url, spark=spark, delete=True)
    seqpack.remove(dest.url, names=[".env", "many/7"], spark=spark)
    expected = {name: data for name, data in (TREE | many).items() if name not in (".env", "many/7")}
    rows = spark.sparkContext.sequenceFile(dest.url, minSplits=4).mapValues(bytes).collect()
    assert sorted(rows) == sorted(expected.items())
    seqpack.compact(dest.url, compression="snappy", block=False, spark=spark)
    assert (contents(dest), len(parts(dest)), hdfs.children()) == (expected, 1, ["all.hz"])


def test_an_archive_moves_to_an_object_store_and_back(local, s3):
    here, there = packed(local, "a", parts=3), s3 / "a.hz"
    seqpack.copy(here.url, there.url, delete=True)
    with pytest.raises(seqpack.UsageError, match="is the source"):
        seqpack.copy(there.url, there.url, delete=True)
    seqpack.copy(there.url, (s3 / "a.tar.zst").url)
    seqpack.copy(there.url, here.url, delete=True)
    assert seqpack.copy(there.url, here.url, delete=True).skipped
    assert contents(here) == TREE
    assert seqpack.copy((s3 / "a.tar.zst").url, here.url).unchanged == len(TREE)
