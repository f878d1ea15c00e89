"""Orthogonal matching pursuit on a Gram matrix (Rubinstein, Zibulevsky and Elad, 2008)."""

import math

import numpy as np

from fastml._runtime.jit import REORDER, kernel

_ROUNDING = 1e-13


@kernel(fastmath=REORDER)
def pursue(
    gram: np.ndarray,
    overlaps: np.ndarray,
    chosen: np.ndarray,
    lengths: np.ndarray,
    basis: np.ndarray,
    codes: np.ndarray,
) -> None:
    """Write each row's coefficients on at most `chosen.size` atoms into `codes`, which is zero.

    `overlaps` starts as the rows' products with the atoms, and ends as their residuals'. basis[s]
    holds the atoms' products with the s-th orthonormalised chosen atom, and lengths[s] the row's.
    """
    n_atoms = len(gram)
    for row in range(len(codes)):
        overlap, size, floor = overlaps[row], 0, 0.0
        while size < chosen.size:
            best, most = 0, 0.0
            for atom in range(n_atoms):
                if abs(overlap[atom]) > most:
                    best, most = atom, abs(overlap[atom])
            new, floor = basis[size], max(floor, _ROUNDING * most)
            for atom in range(n_atoms):
                new[atom] = gram[best, atom]
            for earlier in range(size):
                share = basis[earlier, best]
                for atom in range(n_atoms):
                    new[atom] -= share * basis[earlier, atom]
            if most <= floor or new[best] <= _ROUNDING * gram[best, best]:
                break
            scale = 1 / math.sqrt(new[best])
            length = overlap[best] * scale
            for atom in range(n_atoms):
                new[atom] *= scale
                overlap[atom] -= length * new[atom]
            chosen[size], lengths[size], size = best, length, size + 1
        for s in range(size - 1, -1, -1):
            rest = lengths[s]
            for later in range(s + 1, size):
                rest -= basis[s, chosen[later]] * codes[row, chosen[later]]
            codes[row, chosen[s]] = rest / basis[s, chosen[s]]
