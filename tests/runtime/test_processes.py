"""Jobs on enough small files to use worker processes."""

import errno
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import pytest

import seqfile
from extract import unpack, verify
from seqfile.jobs.deleting import file_steps
from seqfile.jobs.deleting.originals import Deleter
from seqfile.jobs.sources import scan
from seqfile.runtime.children import Child
from seqfile.runtime.processes import Processes
from seqfile.storage.local.local_store import translate
from tests.places import LocalPlace, sample_tree
from uploader import pack, upload


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    tree = {**sample_tree(9000), "large": os.urandom(4_300_000)}
    return LocalPlace(tmp_path_factory.mktemp("many")).write(tree)


@pytest.fixture(scope="module")
def archive(source, tmp_path_factory):
    return pack(source.url, tmp_path_factory.mktemp("packed") / "many.hz").url


class Workers:
    """The processes that were started, and how many batches they were given."""

    def __init__(self):
        self.started, self.batches = [], 0

    @property
    def running(self):
        return [child for child in self.started if child.process.poll() is None]


@pytest.fixture
def workers(monkeypatch):
    """Watches real workers, and holds a job back until they are ready, as a longer job would find them."""
    seen, start, send = Workers(), Child.__init__, Child.send

    def watched_start(child, *arguments, **options):
        start(child, *arguments, **options)
        seen.started.append(child)

    def watched_send(child, message):
        seen.batches += callable(message[0]) if message else 0
        send(child, message)

    monkeypatch.setattr("seqfile.runtime.processes.cpu_count", lambda: 2)
    monkeypatch.setattr(Child, "__init__", watched_start)
    monkeypatch.setattr(Child, "send", watched_send)
    grow = Processes.grow

    def grow_and_wait(processes, count):
        grow(processes, count)
        for greeter in processes._greeters:
            greeter.join()

    monkeypatch.setattr(Processes, "grow", grow_and_wait)
    return seen


@contextmanager
def one_worker():
    with closing(Processes(2)) as processes:
        processes.grow(1)
        yield processes


@pytest.mark.parametrize(
    "options", [{"part_size": "1MiB"}, {"compression": "zstd", "block": True}], ids=["gzip", "zstd blocks"]
)
def test_a_round_trip_is_exact(source, local, workers, options):
    pack(source.url, (local / "a.hz").url, workers=2, **options)
    assert len(workers.started) == 1 and workers.batches > 3
    assert verify((local / "a.hz").url).files == len(source.files())
    with seqfile.open((local / "a.hz").url) as reader:
        assert dict(reader) == source.files()
    workers.batches = 0
    assert unpack((local / "a.hz").url, workers=2).files == len(source.files())
    assert len(workers.started) == 3 and workers.batches and not workers.running
    assert (local / "a").snapshot() == source.snapshot()


def test_one_worker_means_no_process(source, local, workers):
    unpack(pack(source.url, (local / "a.hz").url, workers=1).url, workers=1)
    assert not workers.started and (local / "a").files() == source.files()


@pytest.mark.parametrize(
    ("setting", "value", "started"),
    [("frozen", True, 0), ("executable", "/bin/sh", 0), ("executable", "/no/python", 0), ("path", [], 1)],
    ids=["frozen", "embedded", "no interpreter", "imports fail"],
)
def test_threads_do_the_work_where_no_process_can(
    source, local, workers, monkeypatch, setting, value, started
):
    monkeypatch.setattr(sys, setting, value, raising=False)
    upload(source.url, (local / "copy").url, workers=2)
    monkeypatch.undo()
    assert (len(workers.started), workers.batches) == (started, 0)
    assert (local / "copy").files() == source.files()


def test_a_worker_that_spells_names_differently_is_not_used(tmp_path, workers, monkeypatch):
    (tmp_path / "é").touch()
    for name, value in {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}.items():
        monkeypatch.setenv(name, value)
    with one_worker() as processes:
        assert workers.running and list(processes.run(os.listdir, tmp_path)) == ["é"]


def test_a_killed_worker_stops_the_job_and_a_rerun_finishes_it(source, archive, local, workers):
    def kill(report):
        for child in workers.running:
            child.process.kill()

    with pytest.raises(seqfile.IncompleteError, match="worker process"):
        unpack(archive, (local / "out").url, workers=2, progress=kill)
    assert (local / "out").files().items() < source.files().items()
    assert unpack(archive, (local / "out").url, workers=2).unchanged
    assert (local / "out").snapshot() == source.snapshot()


def test_cancelling_ends_the_workers(archive, local, workers):
    cancel = threading.Event()
    with pytest.raises(seqfile.CancelledError):
        unpack(archive, local.url, workers=2, cancel=cancel, progress=lambda r: r.files and cancel.set())
    assert workers.started and not workers.running


@pytest.fixture
def wide(local):
    """So many folders that workers list most of them."""
    tree = {f"d{number % 150}/f{number}": b"%d" % number for number in range(12_000)}
    return (local / "wide").write(tree)


def test_workers_list_links_attributes_and_work_in_progress_as_this_process_does(wide, local, workers):
    for number in range(150):
        os.symlink(f"f{number}", f"{wide.url}/d{number}/link")
        os.setxattr(f"{wide.url}/d{number}/f{number}", "user.tag", b"kept")
        if number % 2:
            Path(f"{wide.url}/d{number}/x._COPYING_").touch()
    reports = [pack(wide.url, (local / f"{n}.hz").url, workers=n, exclude="f1??") for n in (1, 2)]
    assert len(reports[0].skipped) == 75 and sorted(reports[0].skipped) == sorted(reports[1].skipped)
    with seqfile.Archive(reports[0].url) as alone, seqfile.Archive(reports[1].url) as shared:
        assert list(alone) == list(shared) and len(shared) == 12_050
        assert alone.snapshot.members().extras == shared.snapshot.members().extras


def test_a_file_that_grows_large_before_a_worker_reads_it_is_stored_whole(wide, local, workers):
    content, grown = os.urandom(4_300_000), {}

    def grow(report):
        if report.total_files and not grown:
            for number in range(0, 12_000, 1500):
                grown[f"d0/f{number}"] = Path(f"{wide.url}/d0/f{number}").write_bytes(content)

    with seqfile.Archive(pack(wide.url, (local / "a.hz").url, progress=grow).url) as archive:
        assert archive.read_many(grown) == [content] * 8


def test_workers_find_damage(archive, local, workers):
    copy = Path(shutil.copytree(archive, (local / "a.hz").url))
    part = max(copy.glob("part-*"), key=lambda path: path.stat().st_size)
    with seqfile.Archive(archive) as opened:
        small = [entry for entry in opened.snapshot.members() if 0 < entry.size < 10_000][::500]
    data = bytearray(part.read_bytes())
    for entry in small:
        data[entry.position + entry.length - 10] ^= 1
    part.write_bytes(data)
    for job in (partial(verify, copy), partial(unpack, copy, (local / "out").url)):
        with pytest.raises(seqfile.CorruptError) as caught:
            job()
        assert caught.value.members == sorted(entry.name for entry in small)
    assert workers.batches


def test_workers_delete_only_what_nobody_holds_or_has_changed(wide, local, workers, monkeypatch):
    before, writers, prove = wide.files(), {}, Deleter._proven

    def prove_then_meddle(deleter, files, found):
        proven = prove(deleter, files, found)
        held, changed = proven[0], proven[-1]
        writers[held.file.name] = open(held.aside, "ab")  # noqa: SIM115
        Path(changed.aside).write_bytes(b"later")
        writers[changed.file.name] = None
        return proven

    monkeypatch.setattr(Deleter, "_proven", prove_then_meddle)
    report = pack(wide.url, (local / "a.hz").url, delete=True)
    assert wide.files() == {name: before[name] if file else b"later" for name, file in writers.items()}
    assert report.deleted == 12_000 - 24 and {name for name, _ in report.skipped} == writers.keys()
    assert len(workers.started) == 4
    for file in filter(None, writers.values()):
        file.close()


@pytest.mark.parametrize("options", [{"workers": 2}, {"workers": 1}, {"log": len}], ids=["2", "1", "log"])
def test_without_leases_a_writer_that_comes_just_before_a_file_is_set_aside_keeps_it(
    wide, local, workers, monkeypatch, options
):
    writers, rename = {}, file_steps.set_aside

    def open_then_rename(store, path, aside):
        if path.endswith("00"):
            writers[os.path.relpath(path, wide.url)] = open(path, "ab")  # noqa: SIM115
        rename(store, path, aside)

    monkeypatch.setattr("seqfile.storage.local.open_files._refuses_lease", lambda path: None)
    monkeypatch.setattr("seqfile.jobs.job._WORKER_MODULES", ["tests.runtime.without_leases"])
    monkeypatch.setattr(file_steps, "set_aside", open_then_rename)
    report = pack(wide.url, (local / "a.hz").url, delete=True, **options)
    assert len(writers) == 119 == len(report.skipped) and wide.files().keys() == writers.keys()
    for file in writers.values():
        file.close()


def test_a_rerun_bears_a_folder_that_the_last_runs_worker_has_just_removed(local, monkeypatch):
    hidden = "_seqpack-original-0123abcd"
    source, recover = (local / "source").write({f"{hidden}/gone": b"1", "kept": b"2"}), scan.recover

    def remove_then_recover(*arguments):
        (source / hidden).remove()
        recover(*arguments)

    monkeypatch.setattr(scan, "recover", remove_then_recover)
    assert pack(source.url, (local / "a.hz").url, delete=True).deleted == 1 and not source.exists()


def test_a_worker_killed_while_deleting_leaves_every_file_under_its_name_or_in_the_archive(
    wide, local, workers
):
    before, url = wide.files(), (local / "a.hz").url

    def kill(report):
        for child in workers.running if report.deleted else ():
            child.process.kill()

    with pytest.raises(seqfile.IncompleteError, match="worker process"):
        pack(wide.url, url, delete=True, progress=kill)
    assert wide.files() and wide.files().items() < before.items()
    pack(wide.url, url, delete=True)
    with seqfile.Archive(url) as archive:
        assert {member.name: data for member, data in archive.items()} == before
    assert not os.path.exists(wide.url)


def fail_to_write(code, name):
    raise translate(OSError(code, os.strerror(code)), f"{name} in {os.getpid()}")


def test_an_error_comes_back_as_it_was_raised(workers):
    with one_worker() as processes:
        for name in ("first", "second"):
            with pytest.raises(seqfile.FullError, match=f"{name} in {workers.started[0].process.pid}: "):
                list(processes.run(fail_to_write, errno.ENOSPC, name))


@pytest.mark.skipif(sys.platform != "linux", reason="looks at /proc")
def test_workers_end_with_a_killed_parent():
    code = """
import os, time
from seqfile.runtime.processes import Processes
processes = Processes(2)
processes.grow(1)
while (worker := int("".join(processes.run(os.readlink, "/proc/self")))) == os.getpid():
    time.sleep(0.01)
print(worker, flush=True)
time.sleep(60)
"""
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as parent:
        command_line = Path(f"/proc/{int(parent.stdout.readline())}/cmdline")
        parent.send_signal(signal.SIGKILL)
    deadline = time.monotonic() + 30
    while command_line.exists() and command_line.read_bytes():
        assert time.monotonic() < deadline
        time.sleep(0.02)
