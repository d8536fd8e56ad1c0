"""Progress bars, for when someone is watching."""

from __future__ import annotations

import sys
from typing import Any

from seqfile.transfer.report import Report


def someone_is_watching() -> bool:
    """Whether this is a terminal or a notebook."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    return hasattr(shell, "kernel") or bool(getattr(sys.stderr, "isatty", bool)())


class Bars:
    """A progress callback that draws one bar, or two while upload and extraction overlap."""

    def __init__(self) -> None:
        self._bars: dict[str, Any] = {}

    def __call__(self, report: Report) -> None:
        if not report.total_files:
            return
        if report.staged_bytes or report.staged_files:
            self._draw("upload", report, report.staged_files, report.staged_bytes)
            self._draw("extract", report, report.files, report.bytes)
        elif report.files or report.bytes:
            self._draw(report.job, report, report.files, report.bytes)

    def _draw(self, label: str, report: Report, files: int, size: int) -> None:
        if label not in self._bars:
            self._bars[label] = _new_bar(label, report.total_bytes, len(self._bars))
        bar = self._bars[label]
        bar.total = report.total_bytes
        bar.set_postfix_str(f"{files:,}/{report.total_files:,} files", refresh=False)
        bar.update(size - bar.n)

    def close(self) -> None:
        for bar in self._bars.values():
            bar.close()


def _new_bar(label: str, total: int, position: int) -> Any:
    import warnings

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Without ipywidgets tqdm warns, then draws text, which is fine.
        from tqdm.auto import tqdm

    class Bar(tqdm):  # type: ignore[misc]
        monitor_interval = 0  # tqdm's monitor thread would outlive the job.

    return Bar(
        desc=label, total=total, position=position, unit="B", unit_scale=True, unit_divisor=1024, miniters=0
    )
