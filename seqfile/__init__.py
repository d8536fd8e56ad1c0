"""Hadoop SequenceFiles and seqpack archives, with no JVM."""

from seqfile.errors import (
    BadNameError,
    CorruptError,
    Error,
    IncompleteError,
)

TYPE_CHECKING = False  # Importing typing would double the cost of `import seqfile`.
if TYPE_CHECKING:
    pass

# Each name is imported on first use.
_HOMES = {
    "Archive": "seqfile.archive.archive",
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
