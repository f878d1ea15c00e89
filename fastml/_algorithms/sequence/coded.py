"""Sequences as codes, to and from arrays."""

import numpy as np

from fastml._ext.coded import Coded, columns, read

__all__ = ["Coded", "arrays_of", "columns", "from_arrays", "read"]


def from_arrays(codes: np.ndarray, offsets: np.ndarray, n_codes: int) -> Coded:
    """Return the sequences codes[offsets[i]:offsets[i + 1]]."""
    parts = np.asarray(codes, np.int32), np.asarray(offsets, np.intp)
    return Coded(parts[0].tobytes(), parts[1].tobytes(), n_codes)


def arrays_of(coded: Coded) -> tuple[np.ndarray, np.ndarray]:
    """Return views of the codes and the offsets."""
    codes = np.frombuffer(coded.codes, np.int32 if coded.is_wide else np.uint8)
    return codes, np.frombuffer(coded.offsets, np.intp)
