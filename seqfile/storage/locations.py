"""From what a user typed to a store and a path on it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from seqfile.storage.local import LocalStore
from seqfile.storage.store import Store

Location = str | os.PathLike[str]
StorageOptions = Mapping[str, Any]


def locate(location: Location, storage_options: StorageOptions | None = None) -> tuple[Store, str]:
    """A new store, which the caller closes, and the absolute path of `location` on it."""
    return LocalStore(), os.path.abspath(os.path.expanduser(location))
