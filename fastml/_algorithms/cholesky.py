"""Cholesky's factorisation of a large matrix, in tiles on the pool.

Unlike one LAPACK call, that gives the same bits on any number of threads, and can be interrupted.
Hold BLAS to one thread.
"""

from functools import partial

import numpy as np
from scipy import linalg

from fastml._runtime.pool import run_tasks

_TILE = 256


def factorise(matrix: np.ndarray) -> bool:
    """Overwrite a C array's lower triangle with its factor; return False if there is none."""
    n = len(matrix)
    size = _TILE if n > 4 * _TILE else _TILE // 4
    potrf = linalg.get_lapack_funcs("potrf", [matrix])
    trsm = linalg.get_blas_funcs("trsm", [matrix])

    def remainder(rows: slice, columns: slice) -> np.ndarray:
        done = slice(columns.start)
        return matrix[rows, columns] - matrix[rows, done] @ matrix[columns, done].T

    def eliminate(columns: slice, corner: np.ndarray, tile: int) -> None:
        rows = slice(columns.stop + tile * _TILE, columns.stop + (tile + 1) * _TILE)
        part = remainder(rows, columns).T
        matrix[rows, columns] = trsm(1, corner, part, lower=True, overwrite_b=True).T

    for start in range(0, n, size):
        columns = slice(start, start + size)
        corner, failed = potrf(remainder(columns, columns), lower=True)
        if failed:
            return False
        matrix[columns, columns] = corner
        n_tiles = -(-max(n - columns.stop, 0) // _TILE)
        run_tasks(partial(eliminate, columns, corner), n_tiles)
    return True


def solved(factor: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """Return the solution for each column of `sides`, given the factorised matrix."""
    return linalg.get_lapack_funcs("potrs", [factor])(factor.T, sides)[0]
