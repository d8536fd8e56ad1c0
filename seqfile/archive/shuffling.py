"""A well-mixed order of members that can still be read nearly as fast as the stored one.

Runs of neighbours are shuffled, so that each takes one request, and a bounded pool then mixes their members.
"""

import random
from collections.abc import Iterable, Iterator
from itertools import chain

from seqfile.model.content import runs
from seqfile.model.listing import Listing

_RUN_BYTES = 1 << 20
_LEAST_RUNS = 256  # So that each worker's share of a small archive is drawn from all over it.
_POOL_BYTES = 128 << 20
_MEMBER_WEIGHT = 1 << 10


def shuffled_share(files: Listing, seed: int, share: slice) -> Listing:
    """A share of `files`, which are in stored order, once runs of them are put in an order set by `seed`."""
    weights = [size + _MEMBER_WEIGHT for size in files.sizes]
    ranges = [range(*run) for run in runs(weights, min(_RUN_BYTES, sum(weights) // _LEAST_RUNS))]
    random.Random(seed).shuffle(ranges)
    rows = list(chain.from_iterable(ranges))[share]
    # What the pool will mix anyway goes back into stored order, so that neighbours share a request.
    stretches = runs([weights[row] for row in rows], _POOL_BYTES // 4)
    return files.take([row for start, stop in stretches for row in sorted(rows[start:stop])])


def mixed[T](items: Iterable[tuple[T, bytes]], seed: object) -> Iterator[tuple[T, bytes]]:
    chance, pool, held = random.Random(repr(seed)), list[tuple[T, bytes]](), 0
    for item in items:
        pool.append(item)
        held += len(item[1]) + _MEMBER_WEIGHT
        while held > _POOL_BYTES:
            chosen = int(chance.random() * len(pool))
            pool[chosen], pool[-1] = pool[-1], pool[chosen]
            held -= len(pool[-1][1]) + _MEMBER_WEIGHT
            yield pool.pop()
    chance.shuffle(pool)
    while pool:
        yield pool.pop()
