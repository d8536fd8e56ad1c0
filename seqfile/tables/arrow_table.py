"""A table as a pyarrow Dataset.

Arrow spends longer on starting a fragment than on parsing a small file. So a bundle of small files is one
fragment, which is parsed when a scan asks for it and served in Arrow's own format. A large file is a fragment
of the table's format.
"""

import codecs
import copy
import io
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import groupby
from typing import Any, NoReturn

import pyarrow
import pyarrow.csv
import pyarrow.dataset
import pyarrow.fs
import pyarrow.json
import pyarrow.parquet

from seqfile.errors import AccessError, CorruptError, UnsupportedError, UsageError
from seqfile.runtime.threads import cpu_count, parallel_map
from seqfile.storage import Store
from seqfile.tables.bundle_reader import TableFile, read_bundle
from seqfile.tables.scan_exit import WatchedFile, watched
from seqfile.tables.table_files import Bundle, files_in_order

_FORMATS = {
    "csv": pyarrow.dataset.CsvFileFormat,
    "json": pyarrow.dataset.JsonFileFormat,
    "parquet": pyarrow.dataset.ParquetFileFormat,
}
_LARGEST_BLOCK = 2**31 - 1
_KEPT = 8
_FILES_FOR_A_THREAD = 64


def file_format(format: Any) -> Any:
    """Arrow's description of a format that we can read, from itself or its name."""
    if isinstance(format, tuple(_FORMATS.values())):
        return format
    if (kind := _FORMATS.get(str(format).strip().lower())) is None:
        raise UnsupportedError(
            f"format must be one of {', '.join(_FORMATS)}, or its FileFormat, not {format!r}"
        )
    return kind()


def table_dataset(
    store: Store, root: str, bundles: list[Bundle], format: Any, schema: Any, partitioning: Any
) -> Any:
    first = next(files_in_order(bundles), None)
    if first is None:
        if schema is None:
            raise UsageError(f"{store.url(root)} has no rows to infer a schema from; give one")
        return pyarrow.dataset.dataset([], schema=schema)
    # A large file cannot be left out once a scan has opened it, so it is compared with its twins now.
    bundles = [each for each in bundles if not (each.is_large and each.twins) or read_bundle(store, each)]
    named = {
        f"{bundle.path(bundle.files.names[0])[len(root) :].lstrip('/')}#{number}": bundle
        for number, bundle in enumerate([first, *bundles])
    }
    plain = pyarrow.fs.PyFileSystem(_Files(named, partial(_open_plain, store, format)))
    # Arrow's own discovery gives the schema, from the first file, and each fragment's partition.
    found = pyarrow.dataset.dataset(list(named), schema, format, plain, partitioning)
    fragments = list(found.get_fragments())[1:]
    keys = {
        key for each in fragments for key in pyarrow.dataset.get_partition_keys(each.partition_expression)
    }
    stored = pyarrow.schema(field for field in found.schema if field.name not in keys)
    parsed = pyarrow.fs.PyFileSystem(_Files(named, _Parsed(store, format, stored)))
    ipc = pyarrow.dataset.IpcFileFormat()
    small = [
        ipc.make_fragment(each.path, parsed, each.partition_expression)
        for each in fragments
        if not named[each.path].is_large
    ]
    large = [each for each in fragments if named[each.path].is_large]
    parts = [
        pyarrow.dataset.FileSystemDataset(small, found.schema, ipc, parsed),
        pyarrow.dataset.FileSystemDataset(large, found.schema, format, plain),
    ]
    return pyarrow.dataset.UnionDataset(found.schema, parts) if large else parts[0]


def _open_plain(store: Store, format: Any, bundle: Bundle) -> Any:
    """The bundle's one file, decompressed."""
    (file,) = read_bundle(store, bundle._replace(twins={}))
    is_parquet = isinstance(format, pyarrow.dataset.ParquetFileFormat)
    if isinstance(file.content, bytes):
        output = pyarrow.BufferOutputStream()
        output.writelines(file.pieces() if is_parquet else file.decompressed())
        return pyarrow.BufferReader(output.getvalue())
    return pyarrow.PythonFile(
        WatchedFile(file.content.open() if is_parquet else _Joined(file.decompressed())), "r"
    )


class _Joined(io.RawIOBase):
    """Pieces as a file that is read once, from start to end."""

    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces, self._held = pieces, bytearray()

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        while not 0 <= size <= len(self._held) and (piece := next(self._pieces, None)) is not None:
            self._held += piece
        data = bytes(self._held[: size if size >= 0 else None])
        del self._held[: len(data)]
        return data


class _Parsed:
    """Opens a bundle as one file in Arrow's format, with the columns of `schema`."""

    def __init__(self, store: Store, format: Any, schema: Any) -> None:
        self._store, self._format, self._schema = store, format, schema
        self._lock = threading.Lock()
        self._unclaimed: dict[int, Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return _Parsed, (self._store, self._format, self._schema)

    def __call__(self, bundle: Bundle) -> Any:
        # A scan opens each fragment twice: for its schema, and then for the columns that it wants.
        with self._lock:
            data = self._unclaimed.pop(id(bundle), None)
        if data is None:
            output = pyarrow.BufferOutputStream()
            with pyarrow.ipc.new_file(output, self._schema) as writer:
                writer.write_table(self._table(read_bundle(self._store, bundle)))
            data = output.getvalue()
            with self._lock:
                self._unclaimed = dict([*self._unclaimed.items(), (id(bundle), data)][-_KEPT:])
        return pyarrow.BufferReader(data)

    def _table(self, files: list[TableFile]) -> Any:
        if isinstance(self._format, pyarrow.dataset.ParquetFileFormat):
            workers = min(cpu_count(), len(files) // _FILES_FOR_A_THREAD)
            tables = list(parallel_map(self._read_parquet, files, workers=workers, window=len(files)))
        else:
            texts = [(file.url, b"".join(file.decompressed())) for file in files]
            tables = [
                table
                for head, alike in groupby(texts, self._head)
                for table in self._read_texts(head, list(alike))
            ]
        alike = (pyarrow.concat_tables(some) for _, some in groupby(tables, lambda table: table.schema))
        whole = pyarrow.concat_tables([self._schema.empty_table(), *map(self._conform, alike)])
        return whole.combine_chunks().unify_dictionaries()

    def _conform(self, table: Any) -> Any:
        names = set(table.column_names)
        columns = [
            table[field.name].cast(field.type)
            if field.name in names
            else pyarrow.nulls(len(table), field.type)
            for field in self._schema
        ]
        return pyarrow.Table.from_arrays(columns, schema=self._schema)

    def _read_parquet(self, file: TableFile) -> Any:
        unit = self._format.read_options.coerce_int96_timestamp_unit
        with _blaming(file.url):
            source = pyarrow.BufferReader(b"".join(file.pieces()))
            parquet = pyarrow.parquet.ParquetFile(source, coerce_int96_timestamp_unit=unit, pre_buffer=False)
            return parquet.read(use_threads=False)

    def _head(self, file: tuple[str, bytes]) -> object:
        """What text files share if they can be parsed as one: a header of one line, or nothing."""
        text, alone = file[1], object()
        if text.startswith(codecs.BOM_UTF8):
            return alone
        if isinstance(self._format, pyarrow.dataset.JsonFileFormat):
            return b""
        parse, read = self._format.parse_options, self._format.default_fragment_scan_options.read_options
        if read.skip_rows or read.skip_rows_after_names or read.encoding != "utf8" or parse.escape_char:
            return alone
        head = b"" if read.column_names or read.autogenerate_column_names else text[: text.find(b"\n") + 1]

        def closes_its_quotes(some: bytes) -> bool:
            return not (parse.quote_char and some.count(parse.quote_char.encode()) % 2)

        is_one_line = len(head.splitlines()) == 1 and head.strip() and closes_its_quotes(head)
        has_no_header = read.column_names
        return head if (is_one_line or has_no_header) and closes_its_quotes(text) else alone

    def _read_texts(self, head: object, files: list[tuple[str, bytes]]) -> list[Any]:
        if isinstance(head, bytes) and len(files) > 1:
            bodies = (text[len(head) :] + b"\n" * (not text.endswith(b"\n")) for _, text in files)
            with suppress(pyarrow.ArrowInvalid):  # One at a time, the error names its file.
                return [self._read_text(b"".join([head, *bodies]))]
        tables = []
        for url, text in files:
            with _blaming(url):
                tables += [self._read_text(text)] if text else []
        return tables

    def _read_text(self, text: bytes) -> Any:
        options, source = self._format.default_fragment_scan_options, pyarrow.BufferReader(text)
        read = copy.copy(options.read_options)
        read.use_threads, read.block_size = False, min(len(text) + 1, _LARGEST_BLOCK)
        if isinstance(self._format, pyarrow.dataset.JsonFileFormat):
            parse = pyarrow.json.ParseOptions(
                self._schema, options.parse_options.newlines_in_values, "ignore"
            )
            return pyarrow.json.read_json(source, read, parse)
        convert = copy.copy(options.convert_options)
        convert.column_types, convert.include_columns = self._schema, self._schema.names
        convert.include_missing_columns = True
        return pyarrow.csv.read_csv(source, read, self._format.parse_options, convert)


@contextmanager
def _blaming(url: str) -> Iterator[None]:
    try:
        yield
    except pyarrow.ArrowException as error:
        raise CorruptError(f"{url}: {error}", path=url) from None


class _Files(pyarrow.fs.FileSystemHandler):  # type: ignore[misc]
    """As much of a file system as a scan needs: `opener` opens the bundle that has the name."""

    def __init__(self, bundles: dict[str, Bundle], opener: Callable[[Bundle], Any]) -> None:
        self._bundles, self._opener = bundles, opener

    def get_type_name(self) -> str:
        return "seqpack"

    def normalize_path(self, path: str) -> str:
        return path

    def get_file_info(self, paths: list[str]) -> list[Any]:
        kinds = pyarrow.fs.FileType
        return [
            pyarrow.fs.FileInfo(path, kinds.File if path in self._bundles else kinds.NotFound)
            for path in paths
        ]

    def open_input_file(self, path: str) -> Any:
        return watched(self._opener)(self._bundles[path])

    open_input_stream = open_input_file

    def _refuse(self, *arguments: Any, **options: Any) -> NoReturn:
        raise AccessError("a dataset's files can only be scanned")

    get_file_info_selector = create_dir = delete_dir = delete_dir_contents = delete_root_dir_contents = (
        _refuse
    )
    delete_file = move = copy_file = open_output_stream = open_append_stream = _refuse
