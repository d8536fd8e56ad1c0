"""What a job did."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from seqfile.display import html_table
from seqfile.sizes import format_size

_SHOWN_PROBLEMS = 10


class Problem(NamedTuple):
    """A file that was skipped or that failed, and why."""

    name: str
    reason: str


@dataclass
class Report:
    """A job's outcome, or a snapshot of it for a progress callback.

    `files` and `bytes` count what this call moved, or would move in a dry run; `unchanged` counts files
    that were there already. `stored_bytes` is what the moved files take up in the archive, or on the wire.
    `total_files` and `total_bytes` are the work known so far. With Spark, `upload` counts what has reached
    the cluster in `staged_files` and `staged_bytes`.
    """

    url: str = ""
    files: int = 0
    bytes: int = 0
    stored_bytes: int = 0
    unchanged: int = 0
    deleted: int = 0
    skipped: list[Problem] = field(default_factory=list)
    failed: list[Problem] = field(default_factory=list)
    seconds: float = 0.0
    total_files: int = 0
    total_bytes: int = 0
    staged_files: int = 0
    staged_bytes: int = 0
    job: str = ""
    dry_run: bool = False

    def __str__(self) -> str:
        counts = {
            "unchanged": self.unchanged,
            "deleted": self.deleted,
            "skipped": len(self.skipped),
            "failed": len(self.failed),
        }
        others = "".join(f", {count:,} {what}" for what, count in counts.items() if count)
        noun = "file" if self.files == 1 else "files"
        return (
            f"{self._title()}: {self.files:,} {noun}, {format_size(self.bytes)}{others}, {self.seconds:.1f} s"
        )

    def _title(self) -> str:
        return f"{self.job}{' (dry run)' if self.dry_run else ''} {self.url}"

    def _repr_html_(self) -> str:
        rows = [("files", f"{self.files:,}"), ("size", format_size(self.bytes))]
        if self.stored_bytes:
            rows.append(("stored", format_size(self.stored_bytes)))
        rows += [(what, f"{count:,}") for what in ("unchanged", "deleted") if (count := getattr(self, what))]
        rows.append(("time", f"{self.seconds:.1f} s"))
        for what, problems in (("skipped", self.skipped), ("failed", self.failed)):
            rows += [(what, f"{name}: {reason}") for name, reason in problems[:_SHOWN_PROBLEMS]]
            if len(problems) > _SHOWN_PROBLEMS:
                rows.append((what, f"… and {len(problems) - _SHOWN_PROBLEMS:,} more"))
        return html_table(self._title(), rows)
