"""Coverage-guided fuzzing of the reader: `python -m fuzz.reader FOLDER -max_total_time=600`.

It needs `pip install atheris`. FOLDER receives the seeds and what is learnt from them. Any exception but a
`seqfile.Error`, a run of over ten seconds or a gigabyte of memory is a finding.
"""

import importlib
import logging
import pkgutil
import sys
from pathlib import Path

import atheris
import pyarrow.compute  # noqa: F401 (imported first, so that it is not instrumented)

with atheris.instrument_imports(include=["seqfile"]):
    import seqfile.codec

    for module in pkgutil.walk_packages(seqfile.codec.__path__, "seqfile.codec."):
        importlib.import_module(module.name)

from tests.codec.damage import read_every_way, seed_files


def main():
    logging.disable()
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for number, data in enumerate(seed_files()):
        (folder / f"seed-{number}").write_bytes(data)
    options = ["-timeout=10", "-rss_limit_mb=1024", "-max_len=4096", f"-artifact_prefix={folder}/finding-"]
    atheris.Setup([sys.argv[0], *options, *sys.argv[1:]], read_every_way)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
