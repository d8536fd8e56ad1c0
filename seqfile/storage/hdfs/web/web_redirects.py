"""Going straight to the DataNode that served a short range of the same file a moment ago.

That cannot give stale content: the DataNode opens the file anew, by its name, for each request.
"""

import re
import time

from requests import Response

_RANGE = re.compile(r"(?<![^&])(offset|length)=\d+")
_MOST_FILES = 4096
_KEPT_FOR = 60.0


class Redirects:
    """The NameNode's latest answers to OPEN, by path."""

    def __init__(self) -> None:
        self._known: dict[str, tuple[float, Response]] = {}

    def remember(self, path: str, redirect: Response) -> None:
        # A gateway may hide the range in a sealed query.
        if sorted(_RANGE.findall(redirect.headers["Location"].partition("?")[2])) == ["length", "offset"]:
            if len(self._known) >= _MOST_FILES:
                self._known = {}
            self._known[path] = time.monotonic() + _KEPT_FOR, redirect

    def recall(self, path: str) -> Response | None:
        until, redirect = self._known.get(path, (0.0, None))
        return redirect if time.monotonic() < until else None

    def forget(self, path: str) -> None:
        self._known.pop(path, None)


def with_range(url: str, offset: int, length: int | None) -> str:
    front, _, query = url.partition("?")
    return f"{front}?" + _RANGE.sub(
        lambda match: f"{match[1]}={offset if match[1] == 'offset' else length}", query
    )
