"""Hadoop SequenceFiles and seqpack archives, with no JVM."""

from seqfile.errors import (
    BadNameError,
    CorruptError,
    Error,
    IncompleteError,
)

TYPE_CHECKING = False  # Importing typing would double the cost of `import seqfile`.
if TYPE_CHECKING:
    from seqfile.codec import Header as Header
    from seqfile.codec import Limits as Limits
    from seqfile.codec import Reader as Reader
    from seqfile.codec import Typed as Typed
    from seqfile.codec import Writer as Writer
    from seqfile.files import open as open

# Each name is imported on first use.
_HOMES = {
    "Archive": "seqfile.archive.archive",
    "Header": "seqfile.codec",
    "Limits": "seqfile.codec",
    "Reader": "seqfile.codec",
    "Typed": "seqfile.codec",
    "Writer": "seqfile.codec",
    "open": "seqfile.files",
}

__all__ = ["BadNameError", "CorruptError", "Error", "IncompleteError"]


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'seqfile' has no attribute {name!r}")
    from importlib import import_module

    value = globals()[name] = getattr(import_module(_HOMES[name]), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
