"""Timing, result rows, and their JSON and Markdown forms.

A benchmark is a function of a `Bench` that yields `Row`s, `Cell`s and `Figure`s.
"""

import contextlib
import dataclasses
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

MB = 1_000_000

# Linux starts a child's peak memory at its parent's, so commands are timed from this small process.
_STOPWATCH = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
seconds = time.perf_counter() - start
with open(sys.argv[1], "w") as report:
    print(seconds, usage.ru_utime, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024), file=report)
sys.exit(os.waitstatus_to_exitcode(status))
"""


@dataclasses.dataclass(frozen=True)
class Timing:
    """How long some work took. A whole process also has its peak memory, output and user CPU time."""

    seconds: float
    peak_bytes: int | None = None
    output: str = ""
    user_seconds: float = 0.0


@dataclasses.dataclass(frozen=True)
class Row:
    """Our time and a peer's for the same work.

    `target` is the least speed-up wanted or, with `at_most`, the largest multiple of the peer's time.
    With `amount` and `unit` (100_000, "files") the table shows rates instead of times.
    """

    work: str
    peer: str
    our_seconds: float
    peer_seconds: float
    target: float | None = None
    at_most: bool = False
    peak_bytes: int | None = None
    amount: float | None = None
    unit: str = ""
    note: str = ""

    @property
    def speedup(self):
        return self.peer_seconds / self.our_seconds

    @property
    def ratio(self):
        return 1 / self.speedup if self.at_most else self.speedup

    @property
    def met(self):
        if self.target is None:
            return None
        return self.ratio <= self.target if self.at_most else self.ratio >= self.target


@dataclasses.dataclass(frozen=True)
class Figure:
    """A measurement that is not a race, such as calls a file. `limit` is the most that is wanted."""

    what: str
    value: float
    unit: str = ""
    limit: float | None = None

    @property
    def met(self):
        return None if self.limit is None else self.value <= self.limit


@dataclasses.dataclass(frozen=True)
class Cell:
    """A time in a table of jobs and inputs."""

    row: str
    column: str
    seconds: float


def time_call(function):
    """Time one call in this process."""
    start = time.perf_counter()
    function()
    return Timing(time.perf_counter() - start)


def time_process(command, **options):
    """Time a command from start to exit. Its peak memory counts the processes that it starts."""
    command = [str(word) for word in command]
    with tempfile.TemporaryDirectory() as scratch:
        report, output, errors = (Path(scratch, name) for name in ("report", "output", "errors"))
        with output.open("wb") as stdout, errors.open("wb") as stderr:
            stopwatch = subprocess.Popen(
                [sys.executable, "-I", "-S", "-c", _STOPWATCH, report, *command],
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
                **options,
            )
        try:
            peak_of_all = _watch_memory(stopwatch)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(stopwatch.pid, signal.SIGKILL)
        if stopwatch.returncode:
            raise RuntimeError(f"{command} failed:\n{errors.read_text(errors='replace')[-4000:]}")
        seconds, user_seconds, peak_of_one = report.read_text().split()
        peak = max(int(peak_of_one), peak_of_all)
        return Timing(float(seconds), peak, output.read_text(errors="replace"), float(user_seconds))


def _watch_memory(ancestor):
    """Wait for a process, and return the most memory that its descendants held at one time."""
    peak, family, strangers = 0, {ancestor.pid}, set()
    while ancestor.poll() is None:
        time.sleep(0.05)
        pages, names = 0, os.listdir("/proc") if sys.platform == "linux" else []
        for pid in sorted({int(name) for name in names if name.isdigit()} - strangers - {ancestor.pid}):
            with contextlib.suppress(OSError):  # It may end while we look.
                if pid not in family:  # Once only, since reading `stat` visits every thread.
                    parent = int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[1])
                    (family if parent in family else strangers).add(pid)
                if pid in family:
                    pages += int(Path(f"/proc/{pid}/statm").read_bytes().split()[1])
        peak = max(peak, pages * os.sysconf("SC_PAGE_SIZE"))
    return peak


def median_of(timings):
    """Return the median time of these Timings, with their highest peak."""
    peaks = [timing.peak_bytes for timing in timings if timing.peak_bytes is not None]
    seconds = statistics.median(timing.seconds for timing in timings)
    return Timing(seconds, max(peaks, default=None), timings[-1].output, timings[-1].user_seconds)


def to_json(results):
    """Turn Rows and Figures into plain values for `json.dump`."""
    return [dataclasses.asdict(result) for result in results]


def from_json(values):
    return [(Row if "peer" in value else Cell if "column" in value else Figure)(**value) for value in values]


def load(path):
    """Return the saved runs: for each benchmark's name, its `results` and how they were taken."""
    return json.loads(path.read_text()) if path.exists() else {}


def save(path, name, results, **conditions):
    """Replace one benchmark's results in a JSON file and keep the others'."""
    runs = {**load(path), name: {**conditions, "results": to_json(results)}}
    path.write_text(json.dumps(runs, indent=1) + "\n")


def number(value):
    """Three significant digits, and never an exponent."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:f}".rstrip("0").rstrip(".")


def markdown(results):
    """Return a table each of the Rows, the Cells and the Figures."""
    rows = [_row_cells(result) for result in results if isinstance(result, Row)]
    figures = [_figure_cells(result) for result in results if isinstance(result, Figure)]
    tables = [
        _table(["Work", "seqpack", "Beside", "Its result", "Ratio", "Target", "Peak memory"], rows),
        _grid([result for result in results if isinstance(result, Cell)]),
        _table(["Measure", "Value", "Target"], figures),
    ]
    return "\n".join(table for table in tables if table)


def _grid(cells):
    columns = list(dict.fromkeys(cell.column for cell in cells))
    times = {(cell.row, cell.column): number(cell.seconds) for cell in cells}
    rows = sorted({cell.row for cell in cells}, key=lambda row: row.strip("`").lower())
    lines = [[row, *(times.get((row, column), "") for column in columns)] for row in rows]
    return _table(["Seconds for", *columns], lines)


def _row_cells(row):
    def shown(seconds):
        if row.amount:
            return f"{number(row.amount / seconds)} {row.unit}/s"
        return f"{number(seconds)} s" if seconds >= 1 else f"{number(seconds * 1000)} ms"

    times = "\N{MULTIPLICATION SIGN}"
    target = "" if row.target is None else f"{'at most ' if row.at_most else ''}{row.target:g}{times}"
    return [
        row.work,
        shown(row.our_seconds),
        f"{row.peer} ({row.note})" if row.note else row.peer,
        shown(row.peer_seconds),
        f"{number(row.ratio)}{times}{' the time' if row.at_most else ''}",
        target + _verdict(row),
        f"{row.peak_bytes / MB:,.0f} MB" if row.peak_bytes else "",
    ]


def _figure_cells(figure):
    target = "" if figure.limit is None else f"at most {figure.limit:g}{_verdict(figure)}"
    return [figure.what, f"{number(figure.value)} {figure.unit}".strip(), target]


def _verdict(result):
    return ", **missed**" if result.met is False else ""


def _table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines) if rows else ""
