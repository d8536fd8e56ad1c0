"""Where tasks run. A task is a generator function of a context, a source and the entries to work on."""

from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from itertools import chain
from typing import Any, NamedTuple

from seqfile.model.content import Failure, Source
from seqfile.model.listing import Listing
from seqfile.runtime.processes import Processes
from seqfile.runtime.threads import cpu_count, parallel_map
from seqfile.storage import Store

type Task[R] = Callable[..., Generator[R]]
_MOST_SLOTS = 8


class Context(NamedTuple):
    """What a task knows of where it runs."""

    abort: Callable[[], None]
    workers: int | None = None
    processes: Processes | None = None  # Not on an executor, whose cores are Spark's to give out.


class Written(NamedTuple):
    """What a task has done with some of its files."""

    files: Listing
    failures: Sequence[Failure]

    @classmethod
    def of(cls, entries: Listing, failures: Sequence[Failure] = ()) -> Written:
        """Only what the tally needs goes back, since it may have to cross from another process."""
        files = Listing(names=entries.names, sizes=entries.sizes, checksums=entries.checksums)
        return cls(files.without({failure.name for failure in failures}), failures)


class Runner:
    """Runs a task in this process, over all its entries at once; the task brings its own threads."""

    is_distributed = False

    def __init__(
        self, abort: Callable[[], None], workers: int | None, processes: Processes | None = None
    ) -> None:
        self.context = Context(abort, workers, processes)

    def require_access(self, store: Store, path: str) -> None:
        """Before data moves, make sure that tasks will find `path`, which exists."""

    def run[R](self, task: Task[R], source: Source, entries: Listing, *arguments: Any) -> Generator[R]:
        """The results of `task` over `entries`, which a runner may divide among several calls."""
        return task(self.context, source, entries, *arguments)

    def map[R](self, task: Task[R], calls: Iterable[tuple[Any, ...]]) -> Generator[R]:
        """Call `task` with each tuple of arguments, several at once, and yield the results in order."""
        outcomes = parallel_map(
            lambda arguments: list(task(self.context, *arguments)),
            calls,
            workers=self.slots,
            abort=self.context.abort,
        )
        with closing(outcomes):
            yield from chain.from_iterable(outcomes)

    @property
    def slots(self) -> int:
        """How many calls are worth starting together."""
        return self.context.workers or min(cpu_count(), _MOST_SLOTS)
