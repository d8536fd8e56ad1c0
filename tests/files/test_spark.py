import pytest

import seqfile
from tests.codec.helpers import noise


def test_a_folder_that_spark_wrote(spark, tmp_path):
    pairs = [(number, f"é{number}") for number in range(100)]
    codec = "org.apache.hadoop.io.compress.SnappyCodec"
    spark.sparkContext.parallelize(pairs, 3).saveAsSequenceFile((tmp_path / "out").as_uri(), codec)
    assert {"_SUCCESS", ".part-00000.crc"} <= {path.name for path in (tmp_path / "out").iterdir()}
    with seqfile.open(tmp_path / "out") as reader:
        assert list(reader) == pairs


@pytest.mark.parametrize("block", [False, True])
def test_spark_reads_each_record_once_over_many_splits(spark, tmp_path, block):
    pairs = [(f"key-{number}", noise(500, number)) for number in range(2000)]
    for mode, some in [("w", pairs[:999]), ("a", pairs[999:])]:
        with seqfile.open(
            tmp_path / "a.seq", mode, compression="gzip", block=block, block_size=70_000
        ) as writer:
            writer.extend(some)
    records = spark.sparkContext.sequenceFile(tmp_path.as_uri(), minSplits=8)
    assert records.getNumPartitions() >= 8
    assert records.collect() == pairs
