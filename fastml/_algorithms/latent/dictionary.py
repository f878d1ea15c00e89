"""Sparse codes of rows on a dictionary's atoms, and learning the atoms (Mairal et al., 2010)."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastml._algorithms.latent.products import cached_spans, product, project
from fastml._algorithms.latent.scatter import finite
from fastml._algorithms.latent.svd import leading_axes
from fastml._algorithms.linear.lasso import GramLasso
from fastml._kernels.latent.pursuit import pursue
from fastml._runtime.blas import single_threaded_blas
from fastml._runtime.memory import require_memory
from fastml._runtime.pool import checkpoint, run_blocks

_GAP = 1e-8  # of each lasso's objective
_MAGNIFIED = 2.0**700  # a power of two changes no digit


class Lasso(NamedTuple):
    """The problem |row - code @ atoms|**2 / 2 + alpha |code|, and the sweeps allowed for it."""

    alpha: float
    positive: bool
    max_iter: int


class Dictionary(NamedTuple):
    """The codes, the atoms, the objective after each step, and whether that has settled."""

    codes: np.ndarray
    atoms: np.ndarray
    costs: list[float]
    converged: bool


def empty_codes(n_rows: int, n_atoms: int) -> np.ndarray:
    """Return zero codes, if there is room to work on them."""
    require_memory(24 * n_atoms * (n_rows + n_atoms), f"Coding on {n_atoms:,} atoms", "Use fewer.")
    return np.zeros((n_rows, n_atoms))


@single_threaded_blas()
def improve_codes(X: np.ndarray, atoms: np.ndarray, lasso: Lasso, codes: np.ndarray) -> bool:
    """Solve each row's lasso in place, starting from `codes`. Return whether all converged."""
    solver = GramLasso(product(atoms, atoms.T), positive=lasso.positive)

    def solve(rows: np.ndarray, alpha: float, out: np.ndarray) -> bool:
        squares = finite(np.einsum("ij,ij->i", rows, rows))
        if squares.max() < 1e-240 and rows.any():  # the solver's gains would underflow
            out.fill(0)
            converged = solve(rows * _MAGNIFIED, alpha * _MAGNIFIED, out)
            out /= _MAGNIFIED
            return converged
        return bool(
            solver.solve(rows @ atoms.T, squares, alpha, out, _GAP, lasso.max_iter)[2].all()
        )

    row_ns = 30 + len(atoms) ** 2 / 4 + atoms.size / 50
    blocks = run_blocks(
        lambda a, b: solve(X[a:b], lasso.alpha, codes[a:b]), len(X), row_ns, multiple_of=16
    )
    return all(blocks)


@single_threaded_blas()
def pursued_codes(X: np.ndarray, atoms: np.ndarray, n_nonzero: int) -> np.ndarray:
    """Return least-squares codes on at most `n_nonzero` atoms, chosen greedily for each row."""
    codes, gram = empty_codes(len(X), len(atoms)), product(atoms, atoms.T)

    def solve(start: int, stop: int) -> None:
        chosen, basis = np.empty(n_nonzero, np.intp), np.empty((n_nonzero, len(gram)))
        scratch = chosen, np.empty(n_nonzero), basis
        for first, last in cached_spans(start, stop, len(gram)):
            pursue(gram, X[first:last] @ atoms.T, *scratch, codes[first:last])

    run_blocks(solve, len(X), len(gram) * (n_nonzero * (1 + n_nonzero / 16) + X.shape[1] / 50))
    return codes


def singular_start(X: np.ndarray, n_atoms: int) -> tuple[np.ndarray, np.ndarray]:
    """Return codes and atoms from singular vectors. An atom is as long as its singular value.

    Long atoms weaken the first step's penalty. Short ones would zero its codes, so none is.
    """
    axes = leading_axes(X, min(n_atoms, *X.shape), centre=False)
    is_real = axes.squares > 1e-24 * axes.squares[0]
    lengths, rows = np.sqrt(np.maximum(axes.squares[is_real], 1)), axes.components[is_real]
    codes = project(X, rows) / lengths
    signs = np.sign(codes[abs(codes).argmax(axis=0), np.arange(len(rows))])
    return codes * signs, rows * (lengths * signs)[:, None]


@single_threaded_blas()
def learn(
    X: np.ndarray,
    start: tuple[np.ndarray, np.ndarray],
    n_atoms: int,
    lasso: Lasso,
    positive_atoms: bool,
    stopping: tuple[float, int],
    random: np.random.RandomState,
    report: Callable[[dict[str, Any]], object],
) -> Dictionary:
    """Alternate between codes and atoms. The start is cut or padded with zeros to `n_atoms`."""
    codes, atoms = empty_codes(len(X), n_atoms), np.zeros((n_atoms, X.shape[1]))
    codes[:, : start[0].shape[1]] = start[0][:, :n_atoms]
    atoms[: len(start[1])] = start[1][:n_atoms]
    (tol, max_iter), total = stopping, np.vdot(X, X)
    costs: list[float] = []
    for step in range(max_iter):
        improve_codes(X, atoms, lasso, codes)
        gram, cross = product(codes.T, codes), product(codes.T, X)
        for atom in range(n_atoms):
            checkpoint()
            if gram[atom, atom] * max(atoms[atom] @ atoms[atom], 1) > 1e-24 * total:
                new = atoms[atom] + (cross[atom] - gram[atom] @ atoms) / gram[atom, atom]
            else:  # an unused atom starts again, near some row
                new = X[random.choice(len(X))]
                new = new + random.normal(0, 0.01 * (new.std() or 1), len(new))
                new /= min(np.sqrt(new @ new), 1) or 1
                codes[:, atom] = gram[atom] = gram[:, atom] = cross[atom] = 0
            new = np.maximum(new, 0) if positive_atoms else new
            atoms[atom] = new / max(np.sqrt(new @ new), 1)
        error = total + np.vdot(product(gram, atoms) - 2 * cross, atoms)
        if error < 1e-5 * total:  # that sum has cancelled
            spans = cached_spans(0, *X.shape)
            error = sum(np.square(X[a:b] - codes[a:b] @ atoms).sum() for a, b in spans)
        costs.append(float(error / 2 + lasso.alpha * abs(codes).sum()))
        report({"ii": step, "code": codes, "dictionary": atoms, "current_cost": costs[-1]})
        if step > 0 and costs[-2] - costs[-1] <= tol * costs[-1]:
            return Dictionary(codes, atoms, costs, True)
    return Dictionary(codes, atoms, costs, max_iter == 0 or tol == 0)


@single_threaded_blas()
def ridge_axes(atoms: np.ndarray, alpha: float) -> np.ndarray:
    """Return the rows whose products with a row are its ridge coefficients on the atoms."""
    values, vectors = np.linalg.eigh(product(atoms, atoms.T))
    values = np.where(values > 1e-14 * values[-1], values + alpha, np.inf)
    return vectors / values @ product(vectors.T, atoms)
