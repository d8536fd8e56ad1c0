"""Archives through fsspec."""

import pickle
import random
import shutil
from concurrent.futures import ThreadPoolExecutor

import fsspec
import pandas
import pytest

import seqfile
from tests.cluster import OTHER_USER, Gateway
from tests.spark.scenarios import MTIME, make_tree, read_tree
from uploader import pack

AWKWARD = ["odd/a[1].csv", "odd/a1.csv", "odd/*", "odd/what?#%20 +.csv", "odd/cafe\u0301", "odd/line\nbreak"]
FILES = {
    "a/b.csv": b"x,y\n1,2\n3,4\n",
    "a/deep/c.csv": b"x\n5\n",
    "a.txt": b"",
    "large": random.Random(0).randbytes(5 << 20),
    **{name: name.encode() for name in AWKWARD},
}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = make_tree(tmp_path_factory.mktemp("source"), FILES)
    (folder / "empty" / "inner").mkdir(parents=True)
    return folder


@pytest.fixture
def archive(source, tmp_path):
    return pack(source, tmp_path / "x.hz", compression="none").url


@pytest.fixture
def fs(archive):
    return fsspec.filesystem("hz", fo=archive)


@pytest.mark.parametrize("place", ["tmp_path", "hdfs_url", "webhdfs_url"])
def test_pandas_reads_a_member(request, source, place):
    name = "x [1] %41.hz" if place == "hdfs_url" else "x ?1 #2 %41.hz"
    url = f"{request.getfixturevalue(place)}/{name}"
    pack(source, url, include="a/")
    assert pandas.read_csv(f"hz://a/b.csv::{url}")["y"].tolist() == [2, 4]
    assert pandas.read_csv("hz://a/b.csv", storage_options={"fo": url})["y"].tolist() == [2, 4]
    assert [file.path for file in fsspec.open_files(f"hz://**/*.csv::{url}")] == ["a/b.csv", "a/deep/c.csv"]


def test_the_default_cluster(source, cluster, monkeypatch):
    monkeypatch.setenv("HADOOP_CONF_DIR", str(cluster.conf_dir))
    url = f"hdfs://{cluster.new_folder()}/x.hz"
    pack(source, url, include="a/")
    assert len(pandas.read_csv(f"hz://a/b.csv::{url}")) == 2


def test_storage_options_reach_the_store(source, cluster, certificates):
    login, path = (OTHER_USER, "secret"), f"{cluster.new_folder(OTHER_USER)}/x.hz"
    options = {"user": OTHER_USER, "password": "secret", "ca_file": certificates.ca_file}
    with Gateway(cluster, credentials=login, certificates=certificates) as gateway:
        url = f"swebhdfs://{gateway.address}{path}"
        pack(source, url, include="a/", mode=0o700, storage_options=options)
        assert len(pandas.read_csv("hz://a/b.csv", storage_options={"fo": url, **options})) == 2
    with pytest.raises(PermissionError):
        pandas.read_csv(f"hz://a/b.csv::{cluster.hdfs_url}{path}")
    as_owner = {"user": OTHER_USER}
    for given in (as_owner, {"hdfs": as_owner}):
        assert len(pandas.read_csv(f"hz://a/b.csv::{cluster.hdfs_url}{path}", storage_options=given)) == 2
    with pytest.raises(seqfile.UsageError, match="unknown storage option 'usr'"):
        fsspec.filesystem("hz", fo=url, usr="x")


def test_an_archive_on_another_fsspec_store(archive, tmp_path):
    memory = fsspec.filesystem("memory")
    memory.put(archive, f"/{tmp_path.name}.hz", recursive=True)
    with fsspec.open(f"hz://a/b.csv::memory://{tmp_path.name}.hz", "rt") as file:
        assert file.readline() == "x,y\n"


@pytest.mark.parametrize("mode", ["rb", "rt"])
@pytest.mark.parametrize("name", ["a/b.csv", "large"])
def test_an_open_file_knows_its_name(fs, archive, name, mode):
    with fs.open(name, mode) as direct, fsspec.open(f"hz://{name}::{archive}", mode) as chained:
        assert direct.name == chained.name == name


def test_listing(fs):
    assert fs.ls("/", detail=False) == ["a", "a.txt", "empty", "large", "odd"]
    assert fs.ls("hz://a/") == [fs.info("a/b.csv"), {"name": "a/deep", "type": "directory", "size": 0}]
    assert fs.ls("a.txt", detail=False) == ["a.txt"]
    assert (fs.ls("empty/inner"), fs.isdir("empty/inner"), fs.isdir(""), fs.isfile("a")) == (
        [],
        True,
        True,
        False,
    )
    assert fs.find("") == sorted(FILES)
    assert fs.glob("a/*") == ["a/b.csv", "a/deep"]
    assert fs.glob("a/**/*.csv") == ["a/b.csv", "a/deep/c.csv"]
    assert (fs.size("large"), fs.modified("large").timestamp()) == (5 << 20, MTIME)
    assert not fs.exists("a/b")
    for call in (fs.ls, fs.info, fs.open, fs.cat, fs.cat_file):
        with pytest.raises(FileNotFoundError):
            call("a/b")
    for call in (fs.open, fs.cat):
        with pytest.raises(IsADirectoryError):
            call("a")


@pytest.mark.parametrize("name", ["a/b.csv", "large", "a.txt"])
def test_ranges_are_slices(fs, name):
    for start, end in [(None, None), (2, 7), (-3, None), (1, -1), (7, 2), (5, 10**9), (10**9, None), (0, 0)]:
        assert fs.cat(name, start=start, end=end) == FILES[name][start:end]
    assert fs.cat_ranges([name, name], [0, 4], [2, 6]) == [FILES[name][:2], FILES[name][4:6]]


def test_a_range_of_a_damaged_file_is_refused(fs, tmp_path):
    (part,) = (tmp_path / "x.hz").glob("part-*")
    part.write_bytes(part.read_bytes().replace(FILES["large"][:16], bytes(16)).replace(b"3,4\n", b"3,5\n"))
    for name in ("large", "a/b.csv"):
        with pytest.raises(seqfile.CorruptError):
            fs.cat_file(name, 0, 16)
    with pytest.raises(seqfile.CorruptError):
        fs.cat("a/**/*.csv")
    assert fs.cat("a/**/*.csv", on_error="omit") == {"a/deep/c.csv": FILES["a/deep/c.csv"]}


@pytest.mark.parametrize("name", AWKWARD)
def test_a_name_is_not_a_pattern(fs, archive, name):
    assert fs.cat(name) == FILES[name]
    assert fs.cat([name]) == {name: FILES[name]}
    with fsspec.open(f"hz://{name}::{archive}") as file:
        assert file.read() == FILES[name]


def test_many_files_cost_few_requests(cluster, webhdfs_url, tmp_path):
    files = {f"{number}.txt": b"%d" % number for number in range(200)}
    fs = fsspec.filesystem("hz", fo=pack(make_tree(tmp_path, files), f"{webhdfs_url}/x.hz").url)
    with cluster.counting_calls() as calls:
        assert fs.cat("*.txt") == files
    assert 0 < calls["OPEN"] < 6


def test_copying_out(fs, tmp_path):
    fs.get("", str(tmp_path / "out"), recursive=True)
    assert read_tree(tmp_path / "out") == FILES
    assert (tmp_path / "out" / "empty" / "inner").is_dir()


def test_copying_out_reports_a_damaged_file(archive, tmp_path):
    copy = shutil.copytree(archive, tmp_path / "damaged.hz")
    for part in copy.glob("part-*"):
        part.write_bytes(bytes(part.stat().st_size))
    with pytest.raises(seqfile.CorruptError):
        fsspec.filesystem("hz", fo=copy).get("", str(tmp_path / "out"), recursive=True)


def test_an_unsafe_name_is_not_copied_out(tmp_path):
    with seqfile.open(tmp_path / "x.seq", "w", key_class="Text", value_class="BytesWritable") as writer:
        writer.append("../escaped", b"x")
    with pytest.raises(seqfile.BadNameError):
        fsspec.filesystem("hz", fo=tmp_path / "x.seq").get("", str(tmp_path / "out"), recursive=True)
    assert [path.name for path in tmp_path.iterdir()] == ["x.seq"]


def test_it_pickles_and_serves_threads(archive, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shipped = pickle.dumps(fsspec.open("hz://a/b.csv", fo="x.hz"))
    monkeypatch.chdir("/")
    with pickle.loads(shipped) as file:
        assert file.read() == FILES["a/b.csv"]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(pickle.loads(shipped).fs.cat_file, FILES)) == list(FILES.values())


def test_a_new_object_sees_what_was_added(fs, archive):
    assert not fs.exists("new")
    with seqfile.ArchiveWriter(archive) as writer:
        writer.add("new", b"x")
    assert fsspec.filesystem("hz", fo=archive).cat("new") == b"x"


def test_it_is_read_only(fs):
    for write in (
        lambda: fs.open("n", "wb"),
        lambda: fs.pipe("n", b""),
        lambda: fs.rm("a.txt"),
        lambda: fs.mkdir("d"),
    ):
        with pytest.raises(PermissionError, match="read-only"):
            write()
    with pytest.raises(seqfile.UsageError, match="name the archive"):
        fsspec.open("hz://a/b.csv")
