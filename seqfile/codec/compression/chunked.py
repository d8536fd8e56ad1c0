"""SnappyCodec and Lz4Codec: frames that declare their inflated size, made of independent chunks."""

from __future__ import annotations

import struct
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence

import cramjam

from seqfile.codec.compression.codec import Codec
from seqfile.codec.compression.probe import looks_like_noise
from seqfile.codec.source import Source
from seqfile.codec.vint import Buffer
from seqfile.threads import parallel_map

# Hadoop's reader fails on a chunk of over 256 KiB, before or after compression.
_CHUNK_SIZE = 1 << 17
# That size is a setting which files do not record, so reading allows much more.
_LARGEST_CHUNK = 64 << 20
_int32 = struct.Struct(">i").pack
_FRAME = struct.Struct(">ii")  # The frame's inflated size, and its first chunk's stored size.


class _Chunked(Codec):
    failures = (cramjam.DecompressionError,)
    threaded_compress_from = 2 << 10
    threaded_decompress_from = 16 << 10

    @abstractmethod
    def _compress_chunk(self, chunk: Buffer) -> Buffer: ...

    @abstractmethod
    def _decompress_chunk(self, chunk: Buffer, limit: int) -> bytes:
        """The chunk's data. Raises one of `failures` if that would pass `limit`."""

    @abstractmethod
    def _literal_head(self, size: int) -> bytes:
        """What makes a chunk of the `size` plain bytes that follow it."""

    def compress(self, data: Buffer) -> bytes:
        size = len(data)
        if 0 < size <= _CHUNK_SIZE:
            chunk = self._compress_chunk(data)
            return _FRAME.pack(size, len(chunk)) + chunk
        return b"".join([_int32(size), *self._compress_piece(data)])

    def compress_pieces(self, pieces: Iterable[Buffer], size: int, workers: int) -> Iterator[Buffer]:
        yield _int32(size)
        yield from map(b"".join, parallel_map(self._compress_piece, pieces, workers=workers))

    def _compress_piece(self, piece: Buffer) -> list[Buffer]:
        parts: list[Buffer] = []
        for chunk in map(self._compress_chunk, _chunks(piece)):
            parts += _int32(len(chunk)), chunk
        return parts

    def stored_size(self, head: Sequence[Buffer], size: int) -> int | None:
        if not all(map(looks_like_noise, head)):
            return None
        whole, rest = divmod(size, _CHUNK_SIZE)
        heads = whole * len(self._stored_head(_CHUNK_SIZE)) + (len(self._stored_head(rest)) if rest else 0)
        return 4 + heads + size

    def store_pieces(self, pieces: Iterable[Buffer], size: int) -> Iterator[Buffer]:
        yield _int32(size)
        for piece in pieces:
            yield b"".join(
                part for chunk in _chunks(piece) for part in (self._stored_head(len(chunk)), chunk)
            )

    def _stored_head(self, size: int) -> bytes:
        head = self._literal_head(size)
        return _int32(len(head) + size) + head

    def _inflate(self, source: Source) -> Iterator[bytes]:
        while source.fill(1):
            left = source.int32()
            if left < 0:
                raise self._damaged(f"a frame declares {left} bytes")
            if left == 0 and source.fill(1):
                raise self._damaged("bytes follow its end")
            while left:
                size = source.int32()
                if not 0 < size <= _LARGEST_CHUNK:
                    raise self._damaged(f"a chunk declares {size} bytes")
                chunk = source.take(size)
                try:
                    piece = self._decompress_chunk(chunk, min(left, _LARGEST_CHUNK))
                except self.failures as error:
                    raise self._damaged(error) from None
                left -= len(piece)
                yield piece

    def _decompress_small(self, payload: Buffer, limit: int) -> bytes | None:
        if len(payload) > _FRAME.size:
            size, stored = _FRAME.unpack_from(payload)
            if stored == len(payload) - _FRAME.size and 0 < size <= limit:
                data = self._decompress_chunk(payload[_FRAME.size :], size)
                return data if len(data) == size else None
        return None


def _chunks(piece: Buffer) -> Iterator[memoryview]:
    view = memoryview(piece)
    return (view[start : start + _CHUNK_SIZE] for start in range(0, len(view), _CHUNK_SIZE))


class Snappy(_Chunked):
    """Chunks of raw Snappy."""

    name = "snappy"
    _MOST_RATIO = 22  # A copy of 64 bytes takes 3.
    _compress_chunk = staticmethod(cramjam.snappy.compress_raw)  # type: ignore[assignment]

    def _decompress_chunk(self, chunk: Buffer, limit: int) -> bytes:
        size = cramjam.snappy.decompress_raw_len(chunk)
        if size > limit or size > self._MOST_RATIO * len(chunk):
            raise cramjam.DecompressionError(f"a chunk declares {size} bytes, more than it can hold")
        return bytes(cramjam.snappy.decompress_raw(chunk))

    def _literal_head(self, size: int) -> bytes:
        # The size in LEB128, then the tag of a literal whose length, less one, is in three bytes.
        *low, high = (size >> shift & 0x7F for shift in range(0, size.bit_length(), 7))
        return bytes([*(group | 0x80 for group in low), high, 62 << 2]) + (size - 1).to_bytes(3, "little")


class Lz4(_Chunked):
    """Chunks that are bare LZ4 blocks."""

    name = "lz4"
    _MOST_RATIO = 255

    def _compress_chunk(self, chunk: Buffer) -> Buffer:
        return cramjam.lz4.compress_block(chunk, store_size=False)  # type: ignore[return-value]

    def _decompress_chunk(self, chunk: Buffer, limit: int) -> bytes:
        output = bytearray(min(limit, self._MOST_RATIO * len(chunk)))
        size = cramjam.lz4.decompress_block_into(chunk, output, len(output))
        return bytes(memoryview(output)[:size])

    def _literal_head(self, size: int) -> bytes:
        if size < 15:
            return bytes([size << 4])
        full, rest = divmod(size - 15, 255)
        return b"\xf0" + b"\xff" * full + bytes([rest])
