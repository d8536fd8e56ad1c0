"""`python -m benchmarks [NAME ...]` runs benchmarks and merges what they find into the saved results."""

import argparse
import compileall
import importlib
import os
import pkgutil
import platform
import signal
import sys
import time
import traceback
from pathlib import Path

from benchmarks import beside, chart, codec, extraction, harness, link, local, packing, spinning_disk, zipping
from benchmarks.bench import LONG_RUN_SECONDS, ROOT, Bench
from tests.cluster import MissingToolError, use_own_clusters_only

DOCS = ROOT / "docs"
MARKERS = ("<!-- results:start -->", "<!-- results:end -->")


_FIRST = {
    "pack": packing.small_files,
    "pack-real": packing.real_files,
    "pack-large": packing.large_files,
    "disk": spinning_disk.run,
    "upload": extraction.small_files,
    "upload-large": extraction.large_files,
    "executors": extraction.by_executors,
    "link": link.run,
    "zip": zipping.run,
    "tar": local.beside_tar,
    "codec": codec.run,
    "list": local.listing,
    "start-up": local.start_up,
    "scale": local.at_scale,
}
ONLY_BY_NAME = ("scale", "interfaces-hdfs")
_SECTIONS = {
    "codec": "The codec",
    "floors": "Floors",
    "interfaces": "Every job through every interface",
    "interfaces-hdfs": "Every job through every interface",
}
_HEADLINES = {"pack", "pack-large", "pipelines", "members", "members-hdfs", "executors", "link"}


def _others():
    """A module's `run(bench)` goes by the module's name. One with several lists them in `BENCHMARKS`."""
    for found in pkgutil.iter_modules([ROOT / "benchmarks"]):
        if not found.name.startswith("_"):
            names = vars(importlib.import_module(f"benchmarks.{found.name}"))
            if "BENCHMARKS" in names:
                yield from names["BENCHMARKS"].items()
            elif "run" in names and names["run"] not in _FIRST.values():
                yield found.name.replace("_", "-"), names["run"]


BENCHMARKS = _FIRST | dict(_others())


def main():
    arguments = _parse()
    folder = ROOT / ("benchmarks" if arguments.scale == 1 and not arguments.beside else "build")
    path = arguments.results or folder / ("beside.json" if arguments.beside else "results.json")
    path.parent.mkdir(exist_ok=True)
    everything = [name for name in arguments.known if name not in ONLY_BY_NAME]
    names = arguments.names or ([] if arguments.docs else everything)

    for package in ("seqpack", "seqfile", "uploader", "extract", "benchmarks"):
        compileall.compile_dir(ROOT / package, quiet=1)  # As installing a wheel does.
    use_own_clusters_only()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with Bench(arguments.scale, arguments.runs) as bench:
        subject = beside.Contest(bench, arguments.beside) if arguments.beside else bench
        failed = [name for name in names if not _run(name, arguments.known[name], subject, bench.scale, path)]
    if arguments.docs:
        _write_docs(harness.load(path))
    if failed:
        sys.exit(f"Not measured: {', '.join(failed)}")


def _parse():
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks", description="Time seqpack beside its peers."
    )
    parser.add_argument(
        "names",
        nargs="*",
        metavar="NAME",
        help=f"{', '.join(BENCHMARKS)} (default: all but {' and '.join(ONLY_BY_NAME)})",
    )
    parser.add_argument("--scale", type=float, default=1.0, help="multiply the size of every input")
    parser.add_argument(
        "--runs",
        type=int,
        help=f"runs of each command (default: 3, or 1 if it takes over {LONG_RUN_SECONDS} s)",
    )
    parser.add_argument(
        "--results", type=Path, help="default: benchmarks/results.json, or build/results.json with --scale"
    )
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument(
        "--beside",
        metavar="COMMIT",
        help=f"time this checkout beside a commit, with no peers; the names are {', '.join(beside.CONTESTS)}",
    )
    instead.add_argument(
        "--docs",
        action="store_true",
        help="run only the benchmarks named, then redraw the chart and the tables in docs",
    )
    arguments = parser.parse_args()
    arguments.known = beside.CONTESTS if arguments.beside else BENCHMARKS
    if unknown := set(arguments.names) - set(arguments.known):
        parser.error(f"no benchmark is called {', '.join(sorted(unknown))}")
    return arguments


def _run(name, benchmark, subject, scale, path):
    """Run, print and save one benchmark. A failure is shown, and leaves the others to run."""
    print(f"## {name}\n", flush=True)
    start = time.monotonic()
    try:
        results = list(benchmark(subject))
    except MissingToolError as error:
        print(f"To run this, {error}.\n", flush=True)
        return False
    except Exception:
        traceback.print_exc()
        return False
    machine = {"system": platform.system(), "cores": os.cpu_count(), "python": platform.python_version()}
    harness.save(path, name, results, scale=scale, **machine)
    print(f"{harness.markdown(results)}\nTook {time.monotonic() - start:.0f} s.\n", flush=True)
    return True


def _write_docs(runs):
    """The headline rows go to one page and its chart, and all others to a page of their own."""
    sections, headlines = {}, []
    for name in filter(runs.__contains__, BENCHMARKS):
        for result in harness.from_json(runs[name]["results"]):
            is_aim = isinstance(result, harness.Row) and result.target and not result.at_most
            if is_aim and name in _HEADLINES and "put" not in result.peer:
                headlines.append(result)
            else:
                sections.setdefault(_SECTIONS.get(name, "Jobs"), []).append(result)
    tables = "".join(f"\n## {title}\n\n{harness.markdown(found)}" for title, found in sections.items())
    _fill(DOCS / "measurements.md", tables)
    _fill(DOCS / "performance.md", f"\n{harness.markdown(headlines)}")
    (DOCS / "performance.svg").write_text(chart.svg(headlines), encoding="utf-8")


def _fill(page, tables):
    before, start, rest = page.read_text(encoding="utf-8").partition(MARKERS[0])
    _, end, after = rest.partition(MARKERS[1])
    if not end:
        sys.exit(f"{page} needs the lines {' and '.join(MARKERS)}")
    page.write_text(f"{before}{start}\n{tables}\n{end}{after}", encoding="utf-8")


if __name__ == "__main__":
    main()
