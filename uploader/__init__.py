"""Files in: pack a folder into an archive, or upload it to a cluster."""

from seqfile.lazy import lazy_names

TYPE_CHECKING = False  # `seqpack --help` imports this package, and needs none of the jobs.
if TYPE_CHECKING:
    from uploader.packing import pack
    from uploader.uploading import upload

__getattr__, __dir__ = lazy_names(globals(), {"pack": "uploader.packing", "upload": "uploader.uploading"})
__all__ = ["pack", "upload"]
