"""SequenceFiles from public projects, and what Hadoop reads from each."""

import hashlib
import json

import pytest

import seqfile


def test_every_file_gives_its_header_count_and_digest(shared):
    files = json.loads((shared / "corpus" / "expected.json").read_text())["files"]
    assert len(files) >= 40
    for name, expected in files.items():
        path = shared / "corpus" / name
        if expected["records"] is None:
            with pytest.raises(seqfile.Error, match="RCFile"):
                seqfile.open(path)
            continue
        with seqfile.open(path) as reader:
            for field in ("version", "key_class", "value_class", "codec", "compression", "metadata"):
                assert getattr(reader.header, field) == expected[field], name
            items = (len(item).to_bytes(4, "big") + item for pair in reader.raw() for item in pair)
            assert hashlib.sha256(b"".join(items)).hexdigest() == expected["sha256"], name
            reader.seek(0)
            assert len(list(reader)) == expected["records"], name


def test_a_map_files_index_leads_to_its_records(shared):
    folder = shared / "corpus" / "apache-nutch" / "testcrawl" / "crawldb" / "current" / "part-00000"
    with seqfile.open(folder / "index") as index, seqfile.open(folder) as data:
        entries = list(index)
        assert len(entries) > 1
        for key, position in reversed(entries):
            data.seek(position)
            assert next(data)[0] == key
