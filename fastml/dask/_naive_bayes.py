"""Gaussian naive Bayes on Dask."""

import numpy as np

import fastml.naive_bayes
from fastml._algorithms.bayes.moments import GroupMoments, class_moments, merge_class_moments
from fastml._algorithms.blockwise.passes import Block
from fastml._protocol.targets import check_labels
from fastml.dask._base import DaskEstimator
from fastml.dask._blocks import Blocks, require_rows

_ByClass = tuple[np.ndarray, GroupMoments]


class GaussianNB(DaskEstimator, fastml.naive_bayes.GaussianNB):
    """Gaussian naive Bayes on a Dask array or frame, equal to the single-machine fit.

    Parameters
    ----------
    priors, var_smoothing : as for `fastml.naive_bayes.GaussianNB`

    Examples
    --------
    >>> import dask.array as da
    >>> from fastml.dask import GaussianNB
    >>> X = da.from_array([[0], [1], [8], [9]], chunks=2)
    >>> GaussianNB().fit(X, X[:, 0] > 5).theta_
    array([[0.5],
           [8.5]])
    """

    def _fit_blocks(self, blocks: Blocks) -> None:
        blocks = blocks.numeric(accept_sparse=False)
        self.classes_, moments = blocks.reduce(_measure, _merge, weightless=True)
        require_rows(moments.weights.any())
        self._adopt(moments)
        self._check_usable()


def _measure(block: Block) -> _ByClass:
    classes, codes = check_labels(block.y, len(block.weights))
    return classes, class_moments(block.X, codes, block.weights, len(classes))


def _merge(parts: list[_ByClass]) -> _ByClass:
    classes = np.unique(np.concatenate([own for own, _ in parts]))

    def among_all(own: np.ndarray, moments: GroupMoments) -> GroupMoments:
        widened = GroupMoments(*(np.zeros((len(classes), *part.shape[1:])) for part in moments))
        for whole, part in zip(widened, moments, strict=True):
            whole[classes.searchsorted(own)] = part
        return widened

    return classes, merge_class_moments([among_all(*part) for part in parts])
