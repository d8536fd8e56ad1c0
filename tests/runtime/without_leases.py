"""A worker process that imports this gets no read leases, as on NFS or with other people's files."""

from seqfile.storage.local import open_files

open_files._refuses_lease = lambda path: None
