"""Classic Spark 4 and 3.5, and Spark Connect."""

import pytest

from tests.ecosystem import scenarios


@pytest.mark.parametrize(
    "scenario",
    [
        scenarios.upload_zip_and_unzip,
        scenarios.frames_go_there_and_back,
        scenarios.the_optimiser_prunes_reads,
        scenarios.a_cancel_stops_only_its_own_jobs,
        scenarios.a_failure_stops_only_its_own_jobs,
    ],
)
def test(on_spark, scenario, hdfs_url, tmp_path):
    on_spark(scenario, hdfs_url, tmp_path)
