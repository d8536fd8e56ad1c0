"""Working through a source's content, on threads or in worker processes."""

import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, nullcontext
from functools import partial
from itertools import chain
from typing import Any

from seqfile.model.content import Batch, Content, Deferred, Source, Streamed
from seqfile.model.listing import Listing
from seqfile.runtime.processes import Processes
from seqfile.runtime.threads import parallel_map


def map_content[R](
    function: Callable[[Content], R],
    source: Source,
    entries: Listing,
    processes: Processes | None,
    *,
    threads: int,
    **options: Any,
) -> Generator[R]:
    """`function` of each Batch, Streamed and Failure of `entries`. `options` are those of `parallel_map`.

    Where `processes` suit the files, they read or decode each batch themselves, so that its content crosses
    no pipe on its way in. `function` and its results must then pickle.
    """
    if not (processes and processes.suit(entries.sizes)):
        with closing(source.read(entries)) as contents:
            yield from parallel_map(function, contents, workers=threads, **options)
        return
    apply = partial(_apply, processes, threading.Lock(), function)
    with (
        closing(source.read_lazily(entries)) as items,
        closing(parallel_map(apply, items, workers=processes.count, **options)) as results,
    ):
        yield from chain.from_iterable(results)


def _apply[R](
    processes: Processes, disk: threading.Lock, function: Callable[[Content], R], item: Content | Deferred
) -> list[R]:
    if not isinstance(item, Batch | Deferred):
        return [function(item)]
    steps = processes.run(_load_and_apply, function, item)
    # A disk has one reader at a time, so that it need not seek. The others compress meanwhile.
    with disk if isinstance(item, Deferred) and item.reads_disk else nullcontext():
        next(steps)
    return [function(result) if isinstance(result, Streamed) else result for result in steps]


def _load_and_apply(function: Callable[[Content], Any], item: Batch | Deferred) -> Iterator[Any]:
    """Yields once when loaded, and then the results. A file that has grown large goes back as it is."""
    contents = item.load(item.entries) if isinstance(item, Deferred) else [item]
    yield None
    for content in contents:
        yield content if isinstance(content, Streamed) else function(content)
