"""Names that a package imports on first use, so that importing the package costs next to nothing."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


def lazy_names(
    namespace: dict[str, object], homes: dict[str, str]
) -> tuple[Callable[[str], object], Callable[[], list[str]]]:
    """A module's `__getattr__` and `__dir__`, given its globals and the module that holds each name."""

    def find(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"module {namespace['__name__']!r} has no attribute {name!r}")
        namespace[name] = getattr(__import__(homes[name], fromlist=[name]), name)
        return namespace[name]

    return find, lambda: sorted({*namespace, *homes})
