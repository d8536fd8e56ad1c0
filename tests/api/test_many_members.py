"""`read_many`, and `items` in a shuffled order."""

import pickle
import statistics
from concurrent.futures import ThreadPoolExecutor

import pytest

import seqpack
from seqfile.storage.hdfs.web.web_session import WebSession
from tests.places import new_place

FILES = {f"{number:04}": b"%d" % number * 50 for number in range(3000)}


def write(place, **options):
    with seqpack.ArchiveWriter((place / "a.hz").url, part_size=400_000, **options) as writer:
        for name, content in FILES.items():
            writer.add(name, content)
    return writer.url


@pytest.mark.parametrize("block", [False, True])
def test_read_many_answers_in_the_order_asked(anywhere, block):
    names = ["2999", "0000", "1500", "0000", "0001"]
    with seqpack.Archive(write(anywhere, block=block)) as archive:
        assert archive.read_many(names) == [FILES[name] for name in names]
        assert archive.read_many([]) == []
        with pytest.raises(KeyError, match="absent"):
            archive.read_many(["0000", "absent"])


def test_a_replaced_member_is_not_served_again(anywhere):
    with seqpack.Archive(write(anywhere)) as archive:
        assert archive.read("0007") == FILES["0007"]
        with seqpack.ArchiveWriter(archive.url, overwrite=True) as writer:
            writer.add("0007", b"new")
        assert archive.read_many(["0007", "0008"]) == [b"new", FILES["0008"]]
        assert archive.read("0007") == pickle.loads(pickle.dumps(archive)).read("0007") == b"new"


@pytest.mark.parametrize("change", ["replace", "remove", "pack anew"])
@pytest.mark.parametrize("protocol", ["hdfs", "webhdfs"])
def test_a_part_that_is_kept_open_is_given_up_by_the_time_its_writer_returns(
    request, cluster, monkeypatch, protocol, change
):
    for module in ("member_reader", "format.read_lease"):  # So long that the writer would finish within it.
        monkeypatch.setattr(f"seqfile.archive.{module}.LEASE_SECONDS", 1.5)
    place = new_place(protocol, request)
    url = write(place)
    with seqpack.Archive(url.replace(cluster.webhdfs_url, cluster.hdfs_url)) as archive:
        assert [archive.read("0007") for _ in range(3)] == [FILES["0007"]] * 3
        if change == "remove":
            seqpack.remove(url, names=["0007"])
            with pytest.raises(KeyError):
                archive.read("0007")
            return
        if change == "pack anew":
            (place / "a.hz").remove()
        with seqpack.ArchiveWriter(url, overwrite=True) as writer:
            writer.add("0007", b"new")
        assert archive.read("0007") == b"new"


def test_members_are_read_without_opening_their_part_again(request, cluster, monkeypatch):
    monkeypatch.setattr("seqfile.archive.member_reader.LEASE_SECONDS", 60)
    names = [f"{number:04}" for number in range(0, 500, 5)]
    with seqpack.Archive(write(new_place("hdfs", request))) as archive, ThreadPoolExecutor(4) as pool:
        archive.read_many(names), archive.read("0000"), archive.read("0001")
        with cluster.counting_calls() as calls:
            assert list(pool.map(archive.read, names)) == [FILES[name] for name in names]
    assert calls.total() < 10


def test_over_webhdfs_only_the_first_read_of_a_part_asks_for_a_datanode(request, monkeypatch):
    legs, exchange = [], WebSession.exchange

    def watched(session, method, url, leg, **options):
        legs.append(leg)
        return exchange(session, method, url, leg, **options)

    with seqpack.Archive(write(new_place("webhdfs", request))) as archive:
        archive.read("0000")
        monkeypatch.setattr(WebSession, "exchange", watched)
        assert [archive.read(name) for name in ("0100", "0003")] == [FILES["0100"], FILES["0003"]]
    assert legs == ["datanode"] * 2


@pytest.mark.parametrize("pool", [128 << 20, 200_000])
def test_shuffled_shards_are_even_disjoint_mixed_and_set_by_the_seed(local, monkeypatch, pool):
    monkeypatch.setattr("seqfile.archive.shuffling._POOL_BYTES", pool)

    def order(seed, shard=(0, 1)):
        return [(member.name, content) for member, content in archive.items(shuffle=seed, shard=shard)]

    with seqpack.Archive(write(local)) as archive:
        shards = [order(5, (worker, 7)) for worker in range(7)]
        assert sorted(item for shard in shards for item in shard) == sorted(FILES.items())
        assert {len(shard) for shard in shards} == {428, 429}
        assert order(5, (3, 7)) == shards[3] != order(6, (3, 7))
        numbers = [int(name) for name, _ in order(0)]
    assert abs(statistics.correlation(numbers, range(len(numbers)))) < 0.15
    assert abs(statistics.correlation(numbers[1:], numbers[:-1])) < 0.15


def test_a_switch_is_no_seed(local):
    with pytest.raises(seqpack.UsageError, match="seed"), seqpack.Archive(write(local)) as archive:
        archive.items(shuffle=False)
