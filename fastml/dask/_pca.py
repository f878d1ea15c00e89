"""Principal component analysis on Dask."""

import numpy as np

import fastml.decomposition
from fastml._algorithms.blockwise.least_squares import measure
from fastml._algorithms.blockwise.passes import Block
from fastml._algorithms.latent.products import project
from fastml._algorithms.latent.svd import axes_of_moments
from fastml.dask._base import DaskEstimator
from fastml.dask._blocks import Blocks


class PCA(DaskEstimator, fastml.decomposition.PCA):
    """Principal components of a Dask array or frame, equal to the single-machine ones.

    Parameters
    ----------
    n_components, copy, whiten, svd_solver, tol : as for `fastml.decomposition.PCA`
    iterated_power, n_oversamples, power_iteration_normalizer, random_state : as for the same

    Examples
    --------
    >>> import dask.array as da
    >>> from fastml.dask import PCA
    >>> PCA(1).fit(da.from_array([[0, 0], [3, 4], [6, 8]], chunks=2)).components_.round(2)
    array([[0.6, 0.8]])
    """

    def _fit_blocks(self, blocks: Blocks) -> None:
        unscanned, blocks = blocks.numeric(for_moments=True), blocks.numeric()
        moments, n_rows, dtype, _ = measure(unscanned, blocks)

        def scatter_along(axes: np.ndarray) -> np.ndarray:
            return measure(blocks.then(_projected, axes, moments.mean)).moments.scatter

        k = self._count_axes((n_rows, blocks.n_features))
        self._keep(axes_of_moments(moments, k, scatter_along), dtype)


def _projected(block: Block, axes: np.ndarray, mean: np.ndarray) -> Block:
    return block._replace(X=project(block.X, axes, mean))
