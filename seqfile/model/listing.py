"""Lists of files, held by column so that a million of them take little memory and little time."""

import sys
from array import array
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import compress, pairwise, repeat
from operator import itemgetter, not_
from typing import Any, NamedTuple, NoReturn

UNKNOWN_MODE = -1
UNKNOWN_TIME = -(2**63)
UNKNOWN_CHECKSUM = 0
EARLIEST_TIME, LATEST_TIME = UNKNOWN_TIME + 1, 2**63 - 1  # In the years 1677 and 2262.


class Entry(NamedTuple):
    """One file or folder. The root folder is named "".

    In an archive, `position` and `length` frame the record or block in part number `part`. In a source
    folder, `position` orders the files on the disk. `target` is the name at the destination. `file_id` and
    `ctime_ns` identify a file in a folder, and are 0 where its store has none. `extras` is an ACL and
    extended attributes, as extras.py writes them. `link` is a symbolic link's target.
    """

    name: str
    size: int = 0
    mtime_ns: int = UNKNOWN_TIME
    mode: int = UNKNOWN_MODE
    owner: str = ""
    group: str = ""
    part: int = 0
    position: int = 0
    length: int = 0
    checksum: int = UNKNOWN_CHECKSUM
    target: str = ""
    file_id: int = 0
    ctime_ns: int = 0
    extras: str = ""
    link: str = ""


# A column for each of Entry's fields, in their order, with the typecode of its array or "" for text.
COLUMNS = {
    "names": "", "sizes": "q", "mtimes": "q", "modes": "i", "owners": "", "groups": "", "parts": "i",
    "positions": "Q", "lengths": "q", "checksums": "Q", "targets": "", "file_ids": "Q", "ctimes": "q",
    "extras": "", "links": "",
}  # fmt: skip
_DEFAULTS: dict[str, Any] = dict(zip(COLUMNS, Entry(""), strict=True))
_FEW = 256  # Leaving out less than one row in so many is quicker by slices.


class Listing:
    """An immutable sequence of entries. A column that is not given holds Entry's default, at no cost.

    Listings share their columns, so the lists and arrays given to one must not be changed afterwards.
    """

    names: Sequence[str]
    sizes: Sequence[int]
    mtimes: Sequence[int]
    modes: Sequence[int]
    owners: Sequence[str]
    groups: Sequence[str]
    parts: Sequence[int]
    positions: Sequence[int]
    lengths: Sequence[int]
    checksums: Sequence[int]
    targets: Sequence[str]
    file_ids: Sequence[int]
    ctimes: Sequence[int]
    extras: Sequence[str]
    links: Sequence[str]

    def __init__(self, *, names: Iterable[str] = (), **columns: Iterable[Any]) -> None:
        for column, values in {"names": names, **columns}.items():
            vars(self)[column] = (
                values if isinstance(values, list | array) and _fits(column, values) else _new(column, values)
            )

    @classmethod
    def of(cls, entries: Iterable[Entry]) -> Listing:
        columns: dict[str, Any] = dict(zip(COLUMNS, zip(*entries, strict=True), strict=False))
        if any(targets := columns.pop("targets", ())):
            columns["targets"] = [
                target or name for target, name in zip(targets, columns["names"], strict=True)
            ]
        for rare in ("extras", "links"):
            if not any(columns.get(rare, ())):
                columns.pop(rare, None)
        return cls(**columns)

    @classmethod
    def concat(cls, listings: Iterable[Listing]) -> Listing:
        """One listing after another. It holds on to none of them, so a generator saves memory."""
        whole = cls()
        for listing in filter(None, listings):
            for column in listing._given().keys() - vars(whole).keys():
                vars(whole)[column] = getattr(whole, column)[:]
            for column, values in vars(whole).items():
                values.extend(getattr(listing, column))
        return whole

    def __add__(self, other: Listing) -> Listing:
        return self.concat([self, other]) if self and other else self or other

    def __getattr__(self, column: str) -> Sequence[Any]:
        if column == "targets":
            return self.names
        if column not in COLUMNS:
            raise AttributeError(column)
        defaults = vars(self)[column] = _new(column, [_DEFAULTS[column]]) * len(self)
        return defaults

    def __setattr__(self, column: str, values: object) -> NoReturn:
        raise AttributeError("a Listing is immutable; use replace")

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Iterator[Entry]:
        given = {"targets": self.names, **self._given()}
        columns = [given.get(column) or repeat(default, len(self)) for column, default in _DEFAULTS.items()]
        return map(Entry._make, zip(*columns, strict=True))

    def __getitem__(self, row: int) -> Entry:
        given = {"targets": self.names, **self._given()}
        return Entry._make(
            [given[column][row] if column in given else default for column, default in _DEFAULTS.items()]
        )

    @property
    def has_extras(self) -> bool:
        return any(vars(self).get("extras", ()))

    @property
    def has_links(self) -> bool:
        return any(vars(self).get("links", ()))

    def split_links(self) -> tuple[Listing, Listing]:
        """The files, and the links."""
        if not self.has_links:
            return self, Listing()
        return self.where(map(not_, self.links)), self.where(self.links)

    def _given(self) -> dict[str, Any]:
        return vars(self).copy()  # Another thread may fill in a default meanwhile.

    def _with(self, columns: dict[str, Any]) -> Listing:
        listing = object.__new__(Listing)
        vars(listing).update(columns)
        return listing

    def replace(self, **columns: Iterable[Any]) -> Listing:
        return Listing(**self._given() | columns)

    def slice(self, start: int, stop: int | None = None) -> Listing:
        return self._with({column: values[start:stop] for column, values in self._given().items()})

    def take(self, rows: Sequence[int]) -> Listing:
        """These rows, in this order."""
        # itemgetter is twice as quick as a loop, but gives a tuple only for two rows or more.
        get = itemgetter(*rows) if len(rows) > 1 else lambda values: [values[row] for row in rows]
        return self._with({column: _new(column, get(values)) for column, values in self._given().items()})

    def where(self, flags: Iterable[object]) -> Listing:
        """The rows whose flag is true."""
        rows = list(compress(range(len(self)), flags))
        return self if len(rows) == len(self) else self.take(rows)

    def without(self, names: Collection[str]) -> Listing:
        cuts = list(compress(range(len(self)), map(names.__contains__, self.names))) if names else []
        if not cuts:
            return self
        if len(cuts) > len(self) // _FEW:
            return self.where(name not in names for name in self.names)
        return self.concat(self.slice(cut + 1, stop) for cut, stop in pairwise([-1, *cuts, len(self)]))

    def rows_by_name(self) -> dict[str, int]:
        """The row of each name, or its last row if it has several."""
        return dict(zip(self.names, range(len(self)), strict=True))

    def latest(self) -> Listing:
        """Of entries that share a name, only the last."""
        return self if len(set(self.names)) == len(self) else self.take(sorted(self.rows_by_name().values()))

    def stored_order(self) -> list[int]:
        """The rows in the order in which they lie in their parts, or on their disk."""
        rows = sorted(range(len(self)), key=self.positions.__getitem__)
        if (parts := vars(self).get("parts")) and min(parts) != max(parts):
            rows.sort(key=parts.__getitem__)
        return rows

    def in_stored_order(self) -> Listing:
        return self.take(self.stored_order())

    def named_as(self, other: Listing) -> Listing:
        """With the strings that `other` has for the same names and targets."""
        return self.replace(**{key: vars(other)[key] for key in vars(other).keys() & {"names", "targets"}})

    def as_delivered(self) -> Listing:
        """The entries under the names that they have at the destination."""
        return self.replace(names=self.targets)


def _fits(column: str, values: Sequence[Any]) -> bool:
    return getattr(values, "typecode", "") == COLUMNS[column]


def _new(column: str, values: Iterable[Any]) -> list[Any] | array[int]:
    return array(COLUMNS[column], values) if COLUMNS[column] else list(values)


def has_negative(numbers: Sequence[int]) -> bool:
    """Looks at the sign bits of a column alone, which is twenty times quicker than `min`."""
    assert isinstance(numbers, array)
    top = numbers.itemsize - 1 if sys.byteorder == "little" else 0
    return not numbers.tobytes()[top :: numbers.itemsize].isascii()


def clamp_time(mtime_ns: int) -> int:
    """The nearest time that a listing can hold. An unknown time stays unknown."""
    return mtime_ns if mtime_ns == UNKNOWN_TIME else max(EARLIEST_TIME, min(mtime_ns, LATEST_TIME))
