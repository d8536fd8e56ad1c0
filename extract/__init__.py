"""Files out: unpack and verify archives, and read and write them as Spark DataFrames."""

from seqfile.lazy import lazy_names

TYPE_CHECKING = False
if TYPE_CHECKING:
    from extract.checking import verify
    from extract.frames import read_archive, write_archive
    from extract.unpacking import unpack

_HOMES = {
    "read_archive": "extract.frames",
    "unpack": "extract.unpacking",
    "verify": "extract.checking",
    "write_archive": "extract.frames",
}
__getattr__, __dir__ = lazy_names(globals(), _HOMES)
__all__ = ["read_archive", "unpack", "verify", "write_archive"]
