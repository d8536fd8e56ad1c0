"""Running tasks on Spark's executors. Rows carry lists of files; content never passes through Spark."""

from __future__ import annotations

import io
import os
import pickle
import threading
import zlib
from collections.abc import Callable, Generator, Iterable
from contextlib import ExitStack, closing, suppress
from itertools import chain
from typing import Any, TypeVar

from seqfile.archive.content import Source, runs
from seqfile.archive.listing import Listing
from seqfile.errors import CancelledError, Error, IncompleteError, MissingExtraError, StoreError, UsageError
from seqfile.storage import Store
from seqfile.threads import parallel_map
from seqfile.transfer.runner import Context, Runner, Task

R = TypeVar("R")

# Creating a file on HDFS costs about as much as moving this many bytes.
_FILE_WEIGHT = 256 << 10
_LIGHTEST_TASK = 32 * _FILE_WEIGHT
_HEAVIEST_TASK = 4 << 30
_JOBS_IN_FLIGHT = 3
_UNKNOWN_SLOTS = 16
_SHIPPING_ADVICE = (
    "Install seqpack in the executors' Python, or ship an environment that has it: pack one with "
    "`venv-pack -o env.tar.gz`, start Spark with `--conf spark.archives=env.tar.gz#env` and set "
    "PYSPARK_PYTHON=./env/bin/python. --py-files cannot carry its compiled dependencies"
)


def is_connect(spark: object) -> bool:
    return type(spark).__module__.startswith("pyspark.sql.connect")


class SparkRunner(Runner):
    """Runs tasks as a series of small Spark jobs, so that results arrive, and are kept, as work goes on."""

    is_distributed = True

    def __init__(
        self, spark: Any, abort: Callable[[], None], workers: int | None, resources: ExitStack
    ) -> None:
        super().__init__(abort, workers)
        self._is_connect = is_connect(spark)
        # A SparkContext will do in place of a classic session.
        if not self._is_connect and not hasattr(spark, "sparkContext") and not hasattr(spark, "parallelize"):
            raise UsageError(f"spark must be a SparkSession, not {type(spark).__name__}")
        self._spark = spark if self._is_connect else getattr(spark, "sparkContext", spark)
        self._resources = resources
        self._delegates: dict[int, Store] = {}
        self._witnesses: list[tuple[Store, str]] = []
        self._tag = f"seqpack-{os.urandom(4).hex()}"
        self._lock = threading.Lock()
        self._cancelled = False

    @property
    def slots(self) -> int:
        if self.context.workers:
            return self.context.workers
        return _UNKNOWN_SLOTS if self._is_connect else max(int(self._spark.defaultParallelism), 2)

    def require_access(self, store: Store, path: str) -> None:
        if store.is_local:
            # Each task looks again, since the probe may land on the one machine that has the folder.
            self._witnesses.append((store, path))
        for _ in self._results([self._payload(_probe, (store, path))]):
            pass

    def run(
        self, task: Task[R], source: Source, entries: Listing, *arguments: Any
    ) -> Generator[R, None, None]:
        shares = (entries.slice(start, stop) for start, stop in self._balanced(entries))
        return self.map(task, ((source.narrowed(share), share, *arguments) for share in shares))

    def map(self, task: Task[R], calls: Iterable[tuple[Any, ...]]) -> Generator[R, None, None]:
        return self._results(self._payload(task, arguments) for arguments in calls)

    def _balanced(self, entries: Listing) -> list[tuple[int, int]]:
        weights = [size + _FILE_WEIGHT for size in entries.sizes]
        total, slots = sum(weights), self.slots
        count = -(-total // (slots * _HEAVIEST_TASK)) * slots
        return list(runs(weights, max(total // max(count, 1) + 2 * _FILE_WEIGHT, _LIGHTEST_TASK)))

    def _payload(self, task: Task[Any], arguments: tuple[Any, ...]) -> bytes:
        """A call, pickled with each store replaced by the one that executors should use."""
        stores: list[Store] = []
        delegate = self._delegate

        class Pickler(pickle.Pickler):
            def persistent_id(self, value: object) -> int | None:
                if not isinstance(value, Store):
                    return None
                if (remote := delegate(value)) not in stores:
                    stores.append(remote)
                return stores.index(remote)

        call = io.BytesIO()
        Pickler(call).dump((task, arguments, self._witnesses))
        return zlib.compress(pickle.dumps((stores, call.getvalue())), 1)

    def _delegate(self, store: Store) -> Store:
        with self._lock:
            if id(store) not in self._delegates:
                self._delegates[id(store)] = self._resources.enter_context(store.delegated())
            return self._delegates[id(store)]

    def _results(self, payloads: Iterable[bytes]) -> Generator[Any, None, None]:
        pending, slots = iter(payloads), self.slots
        waves = iter(lambda: [payload for _, payload in zip(range(slots), pending, strict=False)], [])
        in_flight = 2 if self.context.workers else _JOBS_IN_FLIGHT
        replies = parallel_map(
            self._submit, waves, workers=in_flight, window=in_flight, abort=self.context.abort
        )
        with closing(replies):
            for reply in chain.from_iterable(replies):
                outcome = pickle.loads(reply)
                if isinstance(outcome, str):
                    raise MissingExtraError(
                        f"Spark's executors cannot import seqpack: {outcome}. {_SHIPPING_ADVICE}"
                    )
                results, error = outcome
                yield from results
                if error:
                    raise error

    def _submit(self, payloads: list[bytes]) -> list[bytes]:
        """Run one Spark job, a task for each payload, from a thread of our own, which alone bears our tag."""
        if self._cancelled:
            raise CancelledError("the job was stopped")
        try:
            return self._submit_connect(payloads) if self._is_connect else self._submit_classic(payloads)
        except Exception as error:
            if self._cancelled:
                raise CancelledError("the job was stopped") from None
            raise IncompleteError(f"Spark failed, and the same call resumes: {_gist(error)}") from error

    def _submit_classic(self, payloads: list[bytes]) -> list[bytes]:
        self._spark.setJobGroup(self._tag, "seqpack", interruptOnCancel=True)
        return list(self._spark.parallelize(payloads, len(payloads)).map(_entry_point()).collect())

    def _submit_connect(self, payloads: list[bytes]) -> list[bytes]:
        execute = _entry_point()

        def run_batches(batches: Any) -> Any:
            import pyarrow

            for batch in batches:
                for number in batch.column(0).to_pylist():
                    reply = pyarrow.array([execute(payloads[number])], pyarrow.binary())
                    yield pyarrow.record_batch([pyarrow.array([number]), reply], names=["number", "reply"])

        self._spark.addTag(self._tag)
        tasks = self._spark.range(0, len(payloads), 1, len(payloads))
        rows = tasks.mapInArrow(run_batches, "number long, reply binary").collect()
        return [bytes(reply) for _, reply in sorted(rows)]

    def cancel(self) -> None:
        self._cancelled = True
        with suppress(Exception):  # Spark itself may be what has failed.
            (self._spark.interruptTag if self._is_connect else self._spark.cancelJobGroup)(self._tag)


def _entry_point() -> Callable[[bytes], bytes]:
    """A function that Spark ships by value, so that it can run, and explain, where seqpack is missing."""

    def enter(payload: bytes) -> bytes:
        import pickle
        import sys

        try:
            from seqfile.transfer.spark import execute

            return execute(payload)
        except ImportError as error:
            return pickle.dumps(f"{sys.executable} says: {error}")

    return enter


def execute(payload: bytes) -> bytes:
    """On an executor: run one call. Our own errors are results, since Spark's retries would not cure them."""
    stores, call = pickle.loads(zlib.decompress(payload))

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, number: int) -> Any:
            return stores[number]

    def abort() -> None:
        for store in stores:
            store.interrupt()

    results: list[Any] = []
    with ExitStack() as stack:
        for store in stores:
            stack.enter_context(store)
        task, arguments, witnesses = Unpickler(io.BytesIO(call)).load()
        try:
            for store, path in witnesses:
                _require_visible(store, path)
            for result in stack.enter_context(closing(task(Context(abort), *arguments))):
                results.append(result)
        except Error as error:
            return pickle.dumps((results, error))
    return pickle.dumps((results, None))


def _probe(context: Context, store: Store, path: str) -> Generator[None, None, None]:
    # Importing these now shows a missing dependency before data moves.
    import seqfile.archive.index
    import seqfile.archive.part_writer  # noqa: F401

    _require_visible(store, path)
    yield None


def _require_visible(store: Store, path: str) -> None:
    try:
        store.status(path)
    except StoreError as error:
        advice = "; a local path must be on a disk that every executor shares" if store.is_local else ""
        raise type(error)(f"Spark's executors cannot reach {store.url(path)}: {error}{advice}") from None


def _gist(error: Exception) -> str:
    lines = [
        line.strip() for line in str(error).splitlines() if line.strip() and not line.startswith("\tat ")
    ]
    causes = [line for line in lines if "Error" in line or "Exception" in line]
    return ((causes or lines)[:1] or [type(error).__name__])[0][:500]
