"""Hadoop SequenceFiles and seqpack archives, with no JVM."""

from seqfile.errors import (
    BadNameError,
    CancelledError,
    CorruptError,
    Error,
    FullError,
    IncompleteError,
    LimitError,
    StoreError,
    SupersededError,
    UnreachableError,
    UnsupportedError,
    UsageError,
)
from seqfile.lazy import lazy_names

TYPE_CHECKING = False  # Importing typing would double the cost of `import seqfile`.
if TYPE_CHECKING:
    from seqfile.archive.archive import Archive, Member
    from seqfile.archive.names import escape_name, unescape_name
    from seqfile.archive.writer import ArchiveWriter
    from seqfile.codec import Header, Limits, Reader, Typed, Writer
    from seqfile.files import open as open
    from seqfile.transfer.report import Report

_HOMES = {
    "Archive": "seqfile.archive.archive",
    "ArchiveWriter": "seqfile.archive.writer",
    "Header": "seqfile.codec",
    "Limits": "seqfile.codec",
    "Member": "seqfile.archive.archive",
    "Reader": "seqfile.codec",
    "Report": "seqfile.transfer.report",
    "Typed": "seqfile.codec",
    "Writer": "seqfile.codec",
    "escape_name": "seqfile.archive.names",
    "open": "seqfile.files",
    "unescape_name": "seqfile.archive.names",
}
__getattr__, __dir__ = lazy_names(globals(), _HOMES)

# `open` is left out, so that a star import does not hide the built-in.
__all__ = [
    "Archive",
    "ArchiveWriter",
    "BadNameError",
    "CancelledError",
    "CorruptError",
    "Error",
    "FullError",
    "Header",
    "IncompleteError",
    "LimitError",
    "Limits",
    "Member",
    "Reader",
    "Report",
    "StoreError",
    "SupersededError",
    "Typed",
    "UnreachableError",
    "UnsupportedError",
    "UsageError",
    "Writer",
    "escape_name",
    "unescape_name",
]
