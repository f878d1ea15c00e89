"""Lossless compression of arrays. What `restored` reads is part of the stored format."""

import math
import zlib
from dataclasses import is_dataclass
from typing import Any

import numpy as np

from fastml._algorithms.tree.store import compact
from fastml._runtime.memory import require_memory
from fastml._runtime.pool import run_tasks

_CHUNK = 1 << 18  # numbers
_PIECE, _SAMPLED_PIECES = 256, 16
_STREAM_START, _LAST_BLOCK = b"\x78\x01", b"\x03\x00"  # RFC 1950 and 1951
_SCATTER = np.uint64(0x9E3779B97F4A7C15)

# The dtype, the shape and the deflated chunks; or the distinct lines and which of them each is.
Squeezed = tuple[Any, ...]


def squeezed(array: np.ndarray) -> Squeezed:
    """Return an array in few bytes. Lines of floats that often repeat are listed once."""
    if array.dtype == np.float64 and array.size:
        bits = np.ascontiguousarray(array).view(np.uint64).reshape(len(array), -1)
        keys = (bits ^ bits >> 32) @ np.full(bits.shape[1], _SCATTER).cumprod()
        n_repeats = np.count_nonzero(np.diff(np.sort(keys)) == 0)
        if n_repeats * bits[0].nbytes > 3 * len(array):
            places = np.unique(keys, return_inverse=True)[1]
            examples = np.empty(len(array) - n_repeats, np.intp)
            examples[places] = np.arange(len(array))
            if np.array_equal(bits[examples[places]], bits):
                return _deflated(array[examples]), _deflated(compact(places))
    return _deflated(array)


def _deflated(array: np.ndarray) -> Squeezed:
    """Give each byte of the numbers a Huffman code of its own: the high ones vary little."""
    numbers = array.ravel().view(np.uint8).reshape(-1, array.itemsize)

    def deflate(chunk: int) -> np.ndarray:
        planes = numbers[chunk * _CHUNK :][:_CHUNK].T.copy()
        blocks = [_blocks(plane, level=int(not _is_noise(plane))) for plane in planes]
        parts = _STREAM_START, *blocks, _LAST_BLOCK, zlib.adler32(planes.data).to_bytes(4, "big")
        return np.frombuffer(b"".join(parts), np.uint8)

    return array.dtype.str, array.shape, run_tasks(deflate, -(-array.size // _CHUNK))


def _blocks(content: np.ndarray, level: int) -> bytes:
    """Return deflate blocks that others may follow. Level 0 only copies."""
    coder = zlib.compressobj(level, wbits=-zlib.MAX_WBITS, strategy=zlib.Z_RLE)
    return coder.compress(content.data) + coder.flush(zlib.Z_SYNC_FLUSH)


def _is_noise(plane: np.ndarray) -> bool:
    """Return whether a sample does not shrink, as with the low bytes of most floats."""
    if (n_pieces := len(plane) // _PIECE) < 2 * _SAMPLED_PIECES:
        return False
    sample = plane[: n_pieces * _PIECE].reshape(n_pieces, -1)[:: n_pieces // _SAMPLED_PIECES].copy()
    return len(_blocks(sample, level=1)) >= sample.size


def restored(form: Squeezed) -> np.ndarray:
    """Return the array that was `squeezed`."""
    if len(form) == 2:
        lines, places = map(_inflated, form)
        require_room(lines[:1].nbytes * places.size)
        return lines[places]
    return _inflated(form)


def _inflated(form: Squeezed) -> np.ndarray:
    dtype, shape, chunks = np.dtype(form[0]), *form[1:]
    if dtype.kind not in "iuf" or len(chunks) != -(-math.prod(shape) // _CHUNK):
        raise ValueError("a packed array does not have its shape")
    require_room(math.prod(shape) * dtype.itemsize)
    array = np.empty(shape, dtype)
    numbers = array.ravel().view(np.uint8).reshape(-1, dtype.itemsize)

    def inflate(chunk: int) -> None:
        planes, decoder = numbers[chunk * _CHUNK :][:_CHUNK].T, zlib.decompressobj()
        try:
            content = np.frombuffer(decoder.decompress(chunks[chunk], planes.size + 1), np.uint8)
        except zlib.error as error:
            raise ValueError(f"a packed array cannot be read ({error})") from error
        if not decoder.eof or content.size != planes.size:
            raise ValueError("a packed array does not have its shape")
        for plane, own in zip(planes, content.reshape(planes.shape), strict=True):
            plane[:] = own

    run_tasks(inflate, len(chunks))
    return array.astype(dtype.newbyteorder("="), copy=False)


def require_room(n_bytes: float) -> None:
    """Refuse to unpack more than fits, which a few damaged bytes can ask for."""
    require_memory(n_bytes, "unpacking it", "If the file is sound, open it on a larger machine")


def checksum(*arrays: Any) -> int:
    """Return the CRC-32 of whole numbers, whatever their type and byte order."""
    total = 0
    for array in arrays:
        total = zlib.crc32(np.ascontiguousarray(array, "<i8").ravel().data, total)
    return total


def bytes_in(value: Any) -> int:
    """Return the size of all the arrays in a record or container."""
    if isinstance(value, np.ndarray):
        return value.nbytes
    value = vars(value) if is_dataclass(value) else value
    value = list(value.values()) if isinstance(value, dict) else value
    return sum(map(bytes_in, value)) if isinstance(value, list | tuple) else 0
