"""Executors' credentials for a lazy DataFrame, which may run at any time while its session lives."""

from __future__ import annotations

import copy
import threading
import time
import weakref
from contextlib import ExitStack

from seqfile.storage import Store

# A token's life has a limit that renewing does not lift, so a new DataFrame never starts on an old one.
_SHARED_FOR_SECONDS = 3600
_Leases = dict[object, Store]
_held: weakref.WeakKeyDictionary[object, tuple[ExitStack, _Leases]] = weakref.WeakKeyDictionary()
_lock = threading.Lock()


def lease(session: object, store: Store) -> Store:
    """`store` for executors. Its token is renewed until the session is dropped or Python exits."""
    endpoint = getattr(store, "endpoint", None)
    if endpoint is None:  # Only a cluster has tokens.
        return store
    with _lock:
        if session not in _held:
            _held[session] = ExitStack(), {}
            weakref.finalize(session, _held[session][0].close)
        stack, leases = _held[session]
        hour = time.monotonic() // _SHARED_FOR_SECONDS
        key = (endpoint.root, endpoint.login, repr(tuple(endpoint.settings)), hour)
        if key not in leases:
            leases[key] = stack.enter_context(stack.enter_context(copy.copy(store)).delegated())
        return leases[key]
