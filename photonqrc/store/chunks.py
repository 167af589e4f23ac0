"""Zarr 3 arrays that are chunked along their first axis: their metadata, chunks and checksums.

Chunks go through numcodecs directly. Zarr's own arrays would read a missing chunk as a fill
value, and cannot stage the chunks of several arrays for one commit.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Self

import google_crc32c
import numpy as np
from numcodecs import CRC32C, Blosc, VLenUTF8
from numpy.typing import NDArray

from photonqrc.store.files import Folder

Values = NDArray[Any]

#: A commit compresses the last chunk again, so this sets the cost of a small one.
CHUNK_BYTES = 2**20
COMPRESSION_LEVEL = 1
BLOSC_BLOCK_BYTES = 2**18

# No chunk of ours consists of these. So other readers show a lost chunk as nonsense and not as
# vacuum, and other writers, which drop chunks that hold only the fill value, keep all of ours.
_FILL: dict[str, Any] = {
    "int8": -(2**7),
    "int16": -(2**15),
    "int64": -(2**63),
    "float64": "NaN",
    "complex128": ["NaN", "NaN"],
    "string": "<missing>",
}


def checksum(values: Values, start: int = 0) -> int:
    """The CRC-32C of stored values, going on from that of the values before them."""
    if values.dtype == object:
        # A long run has few distinct texts, such as its jobs' names, and one for every block.
        texts = values.ravel().tolist()
        coded = {text: text.encode() for text in set(texts)}
        coded = {text: len(code).to_bytes(4, "little") + code for text, code in coded.items()}
        content = b"".join(map(coded.__getitem__, texts))
        return int(google_crc32c.extend(start, content))
    return int(google_crc32c.extend(start, values.ravel().view(np.uint8)))


def rows_in_chunk(values: Values) -> int:
    return CHUNK_BYTES // (values.itemsize * max(1, math.prod(values.shape[1:])))


@dataclass(frozen=True)
class Array:
    """What the manifest says of one array."""

    name: str
    data_type: str
    dims: tuple[str, ...]
    shape: tuple[int, ...]
    chunk_rows: int
    #: Of all values. None for shots, which are checked a block at a time.
    crc32c: int | None

    @classmethod
    def holding(cls, name: str, dims: tuple[str, ...], values: Values) -> Self:
        """An array for these values, in chunks that suit its final size."""
        data_type = "string" if values.dtype == object else values.dtype.name
        rows = max(1, min(rows_in_chunk(values), len(np.atleast_1d(values))))
        return cls(name, data_type, dims, values.shape, rows, checksum(values))

    @property
    def rows(self) -> int:
        return self.shape[0] if self.shape else 1

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(object if self.data_type == "string" else self.data_type)

    def grown(self, values: Values) -> Self:
        crc = None if self.crc32c is None else checksum(values, self.crc32c)
        return replace(self, shape=(self.rows + len(values), *self.shape[1:]), crc32c=crc)

    def key(self, chunk: int) -> str:
        indices = [chunk, *[0] * len(self.shape)][: len(self.shape)]
        return "/".join([self.name, "c", *map(str, indices)])

    def chunk_keys(self) -> list[str]:
        chunks = -(-self.rows // self.chunk_rows) if math.prod(self.shape) else 0
        return [self.key(chunk) for chunk in range(chunks)]

    def metadata(self, attributes: dict[str, Any]) -> dict[str, Any]:
        """The content of the array's zarr.json."""
        chunk_shape = [max(1, size) for size in (self.chunk_rows, *self.shape[1:])]
        as_bytes = {"name": "bytes", "configuration": {"endian": "little"}}
        as_text = {"name": "vlen-utf8", "configuration": {}}
        blosc = {
            "typesize": 1 if self.dtype == object else self.dtype.itemsize,
            "cname": "zstd",
            "clevel": COMPRESSION_LEVEL,
            "shuffle": "noshuffle" if self.dtype == object else "bitshuffle",
            "blocksize": BLOSC_BLOCK_BYTES,
        }
        return {
            "zarr_format": 3,
            "node_type": "array",
            "shape": list(self.shape),
            "data_type": self.data_type,
            "chunk_grid": {
                "name": "regular",
                "configuration": {"chunk_shape": chunk_shape[: len(self.shape)]},
            },
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": "/"}},
            "fill_value": _FILL[self.data_type],
            "codecs": [
                as_text if self.dtype == object else as_bytes,
                {"name": "blosc", "configuration": blosc},
                {"name": "crc32c"},
            ],
            "dimension_names": list(self.dims),
            "attributes": attributes,
        }

    def encode(self, values: Values, first_chunk: int = 0) -> Iterator[tuple[str, bytes]]:
        """The key and content of each chunk of `values`, which begin at a chunk's edge."""
        values = np.atleast_1d(values)
        for start in range(0, len(values) if values.size else 0, self.chunk_rows):
            content = _compressed(self._padded(values[start : start + self.chunk_rows]))
            yield self.key(first_chunk + start // self.chunk_rows), content

    def _padded(self, values: Values) -> Values:
        if len(values) == self.chunk_rows:
            return np.ascontiguousarray(values)
        chunk = np.empty((self.chunk_rows, *self.shape[1:]), self.dtype)
        chunk[: len(values)] = values
        chunk[len(values) :] = np.nan if self.dtype.kind in "fc" else _FILL[self.data_type]
        return chunk

    def decode(self, content: bytes) -> Values:
        plain = Blosc().decode(CRC32C(location="end").decode(content))
        shape = (self.chunk_rows, *self.shape[1:])
        if self.dtype != object:
            return np.frombuffer(plain, self.dtype).reshape(shape)
        # Given a place for the texts, the codec checks their number before it allocates.
        return np.reshape(VLenUTF8().decode(plain, np.empty(math.prod(shape), object)), shape)


def _compressed(chunk: Values) -> bytes:
    if chunk.dtype == object:
        return _through_codecs(VLenUTF8().encode(chunk.ravel()), Blosc.NOSHUFFLE)
    if chunk.dtype == np.int64 and chunk.flat[-1] == 1 and (chunk == 1).all():
        return _compressed_ones(chunk.size)
    return _through_codecs(chunk, Blosc.BITSHUFFLE)


@lru_cache(maxsize=4)
def _compressed_ones(size: int) -> bytes:
    """The multiplicities of ordered shots are this chunk over and over."""
    return _through_codecs(np.ones(size, np.int64), Blosc.BITSHUFFLE)


def _through_codecs(content: Values | bytes, shuffle: int) -> bytes:
    compressed = Blosc("zstd", COMPRESSION_LEVEL, shuffle, BLOSC_BLOCK_BYTES).encode(content)
    return bytes(CRC32C(location="end").encode(compressed))


class Cursor:
    """Reads rows of an array, keeping the last chunk so that a pass decodes each one once."""

    def __init__(self, folder: Folder, array: Array) -> None:
        self._folder, self._array = folder, array
        self._index = -1
        self._content = b""
        self._values: Values | None = None

    def read(self, start: int, stop: int) -> Values:
        values = np.empty((stop - start, *self._array.shape[1:]), self._array.dtype)
        self.read_into(values, start)
        return values

    def read_into(self, out: Values, start: int) -> None:
        done = 0
        while out.size and done < len(out):
            index, offset = divmod(start + done, self._array.chunk_rows)
            piece = self._chunk(index)[offset : offset + len(out) - done]
            out[done : done + len(piece)] = piece
            done += len(piece)

    def _chunk(self, index: int) -> Values:
        if index == self._index and self._values is not None:
            return self._values
        key = self._array.key(index)
        content = self._folder.chunk(key)
        # The multiplicities of ordered shots are the same chunk of ones, over and over.
        if self._values is None or content != self._content:
            try:
                self._values = self._array.decode(content)
            except (RuntimeError, ValueError):
                raise self._folder.damaged(f"the chunk {key} is corrupt") from None
        self._index, self._content = index, content
        return self._values


def read_array(folder: Folder, array: Array) -> Values:
    """All values of an array, checked against the manifest."""
    values = Cursor(folder, array).read(0, array.rows).reshape(array.shape)
    if checksum(values) != array.crc32c:
        raise folder.damaged(f"the chunks of {array.name} do not hold the values that were stored")
    return values
