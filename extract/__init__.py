"""Files out: unpack and verify archives, with threads or with Spark."""

from extract.checking import verify
from extract.unpacking import unpack

__all__ = ["unpack", "verify"]
