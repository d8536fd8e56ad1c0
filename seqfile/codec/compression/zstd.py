"""ZStandardCodec."""

import threading
from collections.abc import Iterable, Iterator, Sequence

import zstandard

from seqfile.codec.compression.codec import Codec
from seqfile.codec.source import Source
from seqfile.codec.spans import Spans
from seqfile.codec.vint import Buffer

_DEFAULT_LEVEL = 3
_LONGEST_FRAME_HEADER = 18
_SKIPPABLE = b"\x2a\x4d\x18"  # After a byte from 0x50 to 0x5f.
_RUN_BLOCK = 1


class _Contexts(threading.local):
    """A context is costly to make and cannot be shared between threads."""

    def __init__(self, level: int) -> None:
        self.compressor = zstandard.ZstdCompressor(level, write_checksum=True)
        self.decompressor = zstandard.ZstdDecompressor()


class Zstd(Codec):
    """Plain Zstandard frames. The library itself stores what will not shrink, at little cost."""

    name = "zstd"
    levels = range(1, 23)
    failures = (zstandard.ZstdError,)

    def __init__(self, level: int | None = None) -> None:
        super().__init__(level)
        self._contexts = _Contexts(level or _DEFAULT_LEVEL)

    def compress(self, data: Buffer) -> bytes:
        return self._contexts.compressor.compress(data)

    def compress_each(self, values: Sequence[Buffer]) -> Sequence[Buffer]:
        return list(map(self._contexts.compressor.compress, values))

    def compress_pieces(self, pieces: Iterable[Buffer], size: int, workers: int) -> Iterator[Buffer]:
        threads = workers if workers > 1 else 0
        compressor = zstandard.ZstdCompressor(
            self.level or _DEFAULT_LEVEL, write_checksum=True, threads=threads
        )
        stream = compressor.compressobj(size)
        yield from map(stream.compress, pieces)
        yield stream.flush()

    def _inflate(self, source: Source) -> Iterator[bytes]:
        decompressor = zstandard.ZstdDecompressor()
        while source.fill(1):
            stream = decompressor.decompressobj()
            try:
                yield from map(stream.decompress, _frame_parts(source))
            except self.failures as error:
                raise self._damaged(error) from None

    def decompress_run(self, payloads: Spans, limit: int) -> tuple[bytes, list[int]] | None:
        frames, decompress = payloads.to_list(), self._contexts.decompressor.decompress
        try:
            sizes = list(map(zstandard.frame_content_size, frames))
            if min(sizes) <= 0 or sum(sizes) > limit:
                return None
            return b"".join([decompress(frame, 0, False, False) for frame in frames]), sizes
        except self.failures:
            return None

    def _decompress_usual(self, payload: Buffer, limit: int) -> bytes | None:
        if 0 < zstandard.frame_content_size(payload) <= limit:
            return self._contexts.decompressor.decompress(payload, allow_extra_data=False)
        return None


def _frame_parts(source: Source) -> Iterator[bytes]:
    """One frame, a block at a time: the library has no bound on output, but a block gives 128 KiB at most."""
    source.fill(_LONGEST_FRAME_HEADER)
    head = source.buffer[source.index : source.index + _LONGEST_FRAME_HEADER]
    if head[0] >> 4 == 5 and head[1:4] == _SKIPPABLE:
        sum(map(len, source.pieces(int.from_bytes(source.take(8)[4:], "little"))))
        return
    has_checksum = zstandard.get_frame_parameters(head).has_checksum
    yield source.take(zstandard.frame_header_size(head))
    last = False
    while not last:
        head = source.take(3)
        fields = int.from_bytes(head, "little")
        last = bool(fields & 1)
        size = 1 if fields >> 1 & 3 == _RUN_BLOCK else fields >> 3
        yield head + source.take(size + (4 if last and has_checksum else 0))
