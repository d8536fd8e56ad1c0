"""The pact that lets a reader keep parts open, and yet never take a replaced member for the current one.

A DataNode serves an open file for a while after it is deleted. So a reader relies on open parts only within
LEASE_SECONDS of seeing that its commit is the latest, and a writer that replaces parts lets that long pass
before it returns. Only the clocks' rates matter, and not their times.
"""

import time

LEASE_SECONDS = 0.05


def outlast_leases(since: float) -> None:
    """Return once every lease that was taken before the `time.monotonic()` of `since` has run out."""
    time.sleep(max(since + LEASE_SECONDS - time.monotonic(), 0))
