"""`remove` leaves no byte and no name of a member, and disturbs nothing else."""

import itertools
import os
import random
import time

import pytest

import seqpack
from seqfile.archive import part_writer
from seqfile.archive.format.segments import SegmentEncoder
from seqpack.cli import main
from tests.archives import attributes, contents, flip, parts, traces
from tests.faults.injection import Injection, failing
from tests.places import files_of, sample_tree

KEPT = files_of(sample_tree())
# The first name of a page stands in the manifest too.
SECRETS = {"!secret/inner/a": b"secret one", "d1/secret.txt": b"secret two"}


def packed(place, tree=KEPT | SECRETS, **options):
    archive = place / "a.hz"
    seqpack.pack((place / "source").write(tree).url, archive.url, delete=True, **options)
    return archive


@pytest.mark.parametrize("layout", [{"compression": "none"}, {}, {"compression": "zstd", "block": True}])
def test_nothing_is_left(local, layout):
    archive = packed(local, part_size=8000, **layout)
    before = attributes(archive)
    assert "_SUCCESS" in traces(archive, b"secret")
    assert seqpack.remove(archive.url, names=SECRETS).deleted == 2
    assert traces(archive, b"secret") == []
    assert contents(archive) == KEPT
    assert attributes(archive) == {name: before[name] for name in KEPT}


def test_on_hdfs(remote):
    archive = packed(remote, mode=0o750)
    seqpack.remove(archive.url, include="*secret*")
    assert (contents(archive), traces(archive, b"secret")) == (KEPT, [])
    assert {node.mode for node in archive.snapshot().values()} == {0o750, 0o640}


def test_only_its_part_is_rewritten_and_nothing_is_compressed(local, monkeypatch):
    archive = packed(local, parts=4)
    before = parts(archive)
    monkeypatch.setattr(SegmentEncoder, "segments", None)
    seqpack.remove(archive.url, names="d1/secret.txt")
    assert len(parts(archive)) == 4
    assert len(before.items() & parts(archive).items()) == 3


@pytest.mark.parametrize("block", [False, True])
def test_large_members_go_and_stay(local, monkeypatch, block):
    monkeypatch.setattr(part_writer, "RECORD_LIMIT", 6 << 20)
    kept = {"streamed": random.Random(0).randbytes(5 << 20), "small": b"1"}
    archive = packed(local, {**kept, "secret": b"secret" * (2 << 20), "secret2": b"2"}, block=block)
    seqpack.remove(archive.url, include="secret*")
    assert (contents(archive), traces(archive, b"secret")) == (kept, [])


def test_age_patterns_and_exclusions_all_apply(local):
    source = (local / "s").write({"old.log": b"1", "old.csv": b"2", "keep.log": b"3"})
    archive = local / "s.hz"
    seqpack.pack(source.write({"new.log": b"4"}, mtime=int(time.time() * 1000)).url)
    assert seqpack.remove(archive.url, older_than="30d", include="*.log", exclude="keep*").deleted == 1
    assert seqpack.remove(archive.url, older_than="30d").deleted == 2
    assert seqpack.remove(archive.url, older_than="30d").deleted == 0
    assert contents(archive) == {"new.log": b"4"}


def test_an_emptied_archive_can_be_added_to(local):
    archive = packed(local, sample_tree())
    seqpack.remove(archive.url, include="*")
    assert (contents(archive), parts(archive), traces(archive, b"hollow")) == ({}, {}, [])
    assert contents(packed(local, {"a": b"1"})) == {"a": b"1"}


def test_a_folder_that_was_empty_before_stays(local):
    archive = packed(local, {"a/empty": None, "a/file": b"1", "b/file": b"2"})
    seqpack.remove(archive.url, include="file")
    seqpack.unpack(archive.url)
    assert (local / "a").names() == ["a", "a/empty"]


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({}, seqpack.UsageError),
        ({"exclude": "*.bin"}, seqpack.UsageError),
        ({"names": None, "include": None}, seqpack.UsageError),
        ({"include": []}, seqpack.UsageError),
        ({"include": ""}, seqpack.UsageError),
        ({"include": "*.typo"}, seqpack.UsageError),
        ({"names": [".env", "typo"]}, seqpack.NoMemberError),
        ({"names": ["d1"]}, seqpack.IsAFolderError),
        ({"names": ["./d1/"], "on_error": "skip"}, seqpack.IsAFolderError),
        ({"names": ["shell"]}, seqpack.IsAFolderError),
    ],
)
def test_a_mistake_removes_nothing(local, options, error):
    archive = packed(local, KEPT | {"shell/empty": None})
    before = archive.files()
    with pytest.raises(error):
        seqpack.remove(archive.url, **options)
    assert archive.files() == before


@pytest.mark.parametrize("names", [[], ["."], ""])
def test_no_names_remove_nothing_and_say_so(local, names):
    archive = packed(local, KEPT)
    assert seqpack.remove(archive.url, names=names).skipped
    assert contents(archive) == KEPT


def test_a_missing_name_passes_only_in_the_rerun_of_an_interrupted_removal(local):
    archive, stopped_run = packed(local), {"_run-0123456789abcdef/bin": None}
    seqpack.remove(archive.url, names=SECRETS)
    with pytest.raises(seqpack.NoMemberError):
        seqpack.remove(archive.url, names=SECRETS)
    with pytest.raises(seqpack.NoMemberError):
        seqpack.remove(archive.write(stopped_run).url, names="typo")
    assert len(seqpack.remove(archive.write(stopped_run).url, names=SECRETS).skipped) == 2
    assert len(seqpack.remove(archive.url, names=SECRETS, on_error="skip").skipped) == 2


def test_a_folder_may_be_named_with_all_its_content(local):
    with seqpack.ArchiveWriter((archive := local / "a.hz").url) as writer:
        writer.add("a/b", b"1")
        writer.add("c", b"2")
    assert seqpack.remove(archive.url, names=[".", "./a", "./a/b"]).deleted == 1
    assert contents(archive) == {"c": b"2"}


def test_what_is_no_archive_is_not_touched(local):
    folder = (local / "plain").write({"a": b"1"})
    for job, options in ((seqpack.remove, {"names": "a"}), (seqpack.compact, {})):
        with pytest.raises(seqpack.UnsupportedError, match="not a seqpack archive"):
            job(folder.url, **options)
        with pytest.raises(FileNotFoundError):
            job((local / "missing.hz").url, **options)
    assert local.names() == ["plain", "plain/a"]


def test_a_dry_run_logs_what_the_real_one_does(local):
    archive, foreseen, done = packed(local), [], []
    before = archive.snapshot()
    assert seqpack.remove(archive.url, include="*secret*", dry_run=True, log=foreseen.append).deleted == 2
    assert archive.snapshot() == before
    seqpack.remove(archive.url, include="*secret*", log=done.append)
    assert foreseen == done
    assert sorted(event[:2] for event in done) == [(name, "deleted") for name in SECRETS]


def test_it_reaches_what_an_interrupted_writer_left(local):
    archive = packed(local, compression="none")
    with pytest.raises(KeyError), seqpack.ArchiveWriter(archive.url, overwrite=True) as writer:
        writer.add("d1/secret.txt", b"secret, second version")
        writer.add("late/secret", b"secret three")
        writer.add("late/fine", b"fine")
        writer.flush()
        raise KeyError
    archive.write({"_run-0123456789abcdef/_staged": b"secret four"})
    assert seqpack.remove(archive.url, include="*secret*").deleted == 3
    assert (contents(archive), traces(archive, b"secret")) == (KEPT | {"late/fine": b"fine"}, [])


def test_files_of_others_are_pointed_out(local):
    archive = packed(local).write({"notes.txt": b"", "_index/copy.bak": b""})
    report = seqpack.remove(archive.url, names=SECRETS)
    assert [note.name for note in report.notes] == ["notes.txt", "_index/copy.bak"]


def test_a_damaged_neighbour_is_not_given_up(local):
    archive = packed(local, {"a": b"sound", "b": b"fragile", "secret": b"secret one"}, compression="none")
    flip(archive, b"fragile")
    with pytest.raises(seqpack.CorruptError) as caught:
        seqpack.remove(archive.url, names="secret")
    assert sorted(name for name, _ in caught.value.report.failed) == ["b", "secret"]
    assert caught.value.report.deleted == 0
    assert seqpack.remove(archive.url, names=["secret", "b"]).deleted == 2
    assert (contents(archive), traces(archive, b"secret")) == ({"a": b"sound"}, [])


def test_an_open_archive_goes_on_reading(local):
    archive = packed(local)
    with seqpack.Archive(archive.url) as opened:
        seqpack.remove(archive.url, names=SECRETS)
        assert {name: opened.read(name) for name in KEPT} == KEPT


@pytest.mark.parametrize("after", [False, True])
def test_a_rerun_finishes_after_a_crash_at_each_step(local, after):
    model = packed(local, {"kept": b"1", **SECRETS}, parts=2).files()
    for number in itertools.count():
        archive = (local / f"{number}.hz").write(model)
        try:
            with failing(Injection(number, after, lasting=True)) as tally:
                seqpack.remove(archive.url, names=SECRETS)
        except seqpack.UnreachableError:
            seqpack.verify(archive.url)
        if any(name.startswith("_run") for name in archive.children()) or traces(archive, b"secret"):
            seqpack.remove(archive.url, names=SECRETS)
        assert (contents(archive), traces(archive, b"secret")) == ({"kept": b"1"}, [])
        if not tally.struck:
            break
    assert number > 20


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can change an archive of somebody else's")
def test_the_archive_stays_its_owners(local):
    archive = packed(local, mode=0o700)
    for name in archive.snapshot():
        os.chown((archive / name).path, 1, 1)
    seqpack.remove(archive.url, names=SECRETS)
    assert {os.stat((archive / name).path)[4:6] for name in archive.snapshot()} == {(1, 1)}


def test_the_command(local, capsys):
    archive = packed(local)
    local.write({"list": b"!secret/inner/a\n"})
    assert main(["remove", archive.url]) == 2
    assert "--include" in capsys.readouterr().err
    assert main(["remove", archive.url, "d1/secret.txt", "--files-from", (local / "list").url]) == 0
    assert main(["compact", archive.url, "--compression", "zstd", "--block"]) == 0
    assert main(["compact", archive.url, "--no-block"]) == 0
    assert contents(archive) == KEPT
