"""Model files: `fastml.save` and `fastml.load`.

A file is a prefix (magic bytes, format version, length of the JSON), the JSON, each array's bytes
from a multiple of 64, and the SHA-256 of all that. Every format keeps the prefix and the digest.
"""

import hashlib
import json
import math
import os
import shutil
import struct
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from fastml._protocol.codec import Decoder, Encoder
from fastml._protocol.stored import FORMAT, ModelError, Stored, check_format, is_ours
from fastml._runtime.memory import aligned_empty

_MAGIC = b"\x89fastml\n"
_PREFIX = struct.Struct("<8sQQ")
_DIGEST_BYTES = 32
_ALIGNMENT = 64
_CHUNK_BYTES = 1 << 26  # Ctrl-C is seen between chunks


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Store a fastml model in a file that every later release can open.

    The file holds only arrays and JSON. It replaces any earlier file at `path` in one step, so a
    full disk or a crash leaves that one whole.

    Parameters
    ----------
    model : estimator
        Any fastml estimator or search tree, fitted or not. It may hold other fastml estimators.
    path : str or path-like
        Where to write.

    Raises
    ------
    ValueError
        If the model holds anything but fastml's classes and plain data, such as a callable kernel.

    Examples
    --------
    >>> import tempfile, fastml
    >>> model = fastml.cluster.KMeans(2, random_state=0).fit([[0], [1], [10], [11]])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     fastml.save(model, f"{folder}/model.fastml")
    """
    if not (isinstance(model, Stored) and is_ours(type(model))):
        raise ModelError(
            f"model must be one of fastml's own estimators; got a {type(model).__name__} from "
            f"{type(model).__module__}. Store pipelines and subclasses with joblib or skops."
        )
    encoder = Encoder()
    description = encoder.encode(model, type(model).__name__)
    _replace(Path(path).resolve(), _signed(_pieces(description, encoder.arrays)))


def load(path: str | os.PathLike[str], mmap: bool = False) -> Any:
    """Open a model that `save` stored. No code from the file is run.

    Parameters
    ----------
    path : str or path-like
        The file.
    mmap : bool, default=False
        Map the arrays read-only instead of copying them, so that processes share one copy.

    Returns
    -------
    estimator
        The model, after its checksum and every index in it have been checked.

    Raises
    ------
    ValueError
        If the file is not a model file, is damaged, or comes from a later release.

    Examples
    --------
    >>> import tempfile, fastml
    >>> model = fastml.cluster.KMeans(2, random_state=0).fit([[0], [1], [10], [11]])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     fastml.save(model, f"{folder}/model.fastml")
    ...     fastml.load(f"{folder}/model.fastml").inertia_
    1.0
    """
    try:
        return _decoded(_contents(path, mmap))
    except ModelError as error:
        raise ModelError(f"Cannot load {path}. {error}") from error
    except (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError) as e:
        raise ModelError(f"Cannot load {path}. It is damaged: {e}.") from e


def _pieces(description: Any, arrays: list[np.ndarray]) -> Iterator[Any]:
    layouts = [
        {"dtype": dtype_to_descr(a.dtype), "shape": a.shape, "order": "F" if a.flags.fnc else "C"}
        for a in arrays
    ]
    text = json.dumps({"model": description, "arrays": layouts}, allow_nan=False).encode()
    yield _PREFIX.pack(_MAGIC, FORMAT, len(text)) + text
    written = _PREFIX.size + len(text)
    for array in arrays:
        yield bytes(-written % _ALIGNMENT)
        yield from _chunks(array.ravel("A").view(np.uint8))
        written += -written % _ALIGNMENT + array.nbytes


def _chunks(content: np.ndarray) -> Iterator[memoryview]:
    return (content[i : i + _CHUNK_BYTES].data for i in range(0, content.size, _CHUNK_BYTES))


def _signed(pieces: Iterable[Any]) -> Iterator[Any]:
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(piece)
        yield piece
    yield digest.digest()


def _replace(path: Path, pieces: Iterable[Any]) -> None:
    if path.exists() and not path.is_file():
        raise ModelError(f"path must name a regular file, and {path} is not one.")
    draft = path.with_name(f".fastml-{uuid.uuid4().hex}")
    try:
        with draft.open("xb") as file:
            if path.exists():
                shutil.copymode(path, draft)  # a private file stays private
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        draft.unlink(missing_ok=True)


def _contents(path: str | os.PathLike[str], mmap: bool) -> np.ndarray:
    with open(path, "rb") as file:
        if not _MAGIC.startswith(file.read(len(_MAGIC))):
            raise ModelError("It is not a file of fastml.save; pickles open with joblib.load.")
        size = file.seek(0, os.SEEK_END)
        if size < _PREFIX.size + _DIGEST_BYTES:
            raise ModelError("It is truncated.")
        if mmap:
            return np.asarray(np.memmap(file, np.uint8, "r"))
        file.seek(0)
        content = aligned_empty((size,), np.uint8)
        for chunk in _chunks(content):
            file.readinto(chunk)
        return content


def _decoded(content: np.ndarray) -> Stored:
    content, digest = content[:-_DIGEST_BYTES], content[-_DIGEST_BYTES:]
    *_, expected = _signed(_chunks(content))
    if digest.tobytes() != expected:
        raise ModelError("It is truncated or was altered: its checksum does not match.")
    _, version, text_bytes = _PREFIX.unpack_from(content.data)
    check_format(version)
    position = _PREFIX.size + text_bytes
    header = json.loads(content[_PREFIX.size : position].tobytes())
    arrays = []
    for layout in header["arrays"]:
        position += -position % _ALIGNMENT
        dtype, shape = descr_to_dtype(layout["dtype"]), layout["shape"]
        # frombuffer refuses object dtypes, and sizes that overrun the file.
        array = np.frombuffer(content, dtype, math.prod(shape), position)
        array = array.reshape(shape, order=layout["order"])
        arrays.append(array.astype(dtype.newbyteorder("="), copy=False))
        position += array.nbytes
    model = Decoder(arrays, version).decode(header["model"])
    if not isinstance(model, Stored):
        raise ValueError("it holds no model")
    return model
