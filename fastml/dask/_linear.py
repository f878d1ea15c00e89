"""Linear models on Dask."""

from functools import reduce
from typing import Any

import numpy as np

import fastml.linear_model
from fastml._algorithms.blockwise.least_squares import Measured, measure, solve_least_squares
from fastml._algorithms.blockwise.logistic import (
    BlockLogLoss,
    merge_outlines,
    outline_of,
    with_spike,
)
from fastml._algorithms.blockwise.passes import Block
from fastml._algorithms.linear.design import Design, centred_design, tiny_columns
from fastml._algorithms.linear.fits import Settings
from fastml._algorithms.linear.logistic import solve_logistic
from fastml._algorithms.linear.spikes import may_have_spikes
from fastml._protocol.estimator import warn_not_converged
from fastml._protocol.targets import Labels
from fastml._runtime.blas import single_threaded_blas
from fastml._runtime.progress import progress_bar
from fastml.dask._base import DaskEstimator
from fastml.dask._blocks import Blocks, require_rows
from fastml.dask._targets import merge_tallies, tally, with_codes, with_targets


def _measured(blocks: Blocks) -> tuple[Blocks, Measured]:
    checked = blocks.numeric().then(with_targets)
    return checked, measure(blocks.numeric(for_moments=True).then(with_targets), checked)


def _solve(model: Any, blocks: Blocks, measured: Measured, l2: Any, max_iter: int | None) -> None:
    options = bool(model.fit_intercept), model.positive, max_iter or 10 * blocks.n_features + 1000
    found = solve_least_squares(blocks, measured, l2, *options)
    if not found.fit.converged:
        warn_not_converged(
            model,
            "rounding or the solver left the coefficients unsettled. Impute vast values that stand "
            "for missing ones, or use Ridge with a larger alpha.",
        )
    model._keep(found, measured.y_ndim == 1)


class LinearRegression(DaskEstimator, fastml.linear_model.LinearRegression):
    """Ordinary least squares on a Dask array or frame, equal to the single-machine fit.

    Parameters
    ----------
    fit_intercept, copy_X, tol, positive : as for `fastml.linear_model.LinearRegression`
    n_jobs : int, default=None
        On Dask, the threads of each task. None is one.

    Examples
    --------
    >>> import dask.array as da
    >>> from fastml.dask import LinearRegression
    >>> X, y = da.from_array([[0], [1], [2], [3]], chunks=2), da.from_array([1, 3, 4, 8], chunks=2)
    >>> LinearRegression().fit(X, y).coef_.round(2)
    array([2.2])
    """

    def _fit_blocks(self, blocks: Blocks) -> None:
        _solve(self, *_measured(blocks), np.zeros((1, 1)), None)


class Ridge(DaskEstimator, fastml.linear_model.Ridge):
    """Ridge regression on a Dask array or frame, equal to the single-machine fit.

    Parameters
    ----------
    alpha, fit_intercept, copy_X, max_iter, tol : as for `fastml.linear_model.Ridge`
    solver, positive, random_state : as for `fastml.linear_model.Ridge`

    Examples
    --------
    >>> import dask.array as da
    >>> from fastml.dask import Ridge
    >>> X, y = da.from_array([[1], [-1]], chunks=1), da.from_array([1, -1], chunks=1)
    >>> Ridge(alpha=2).fit(X, y).coef_.round(2)
    array([0.5])
    """

    def _fit_blocks(self, blocks: Blocks) -> None:
        (blocks, measured), d = _measured(blocks), blocks.n_features
        l2 = self._penalties(len(measured.moments.mean) - d, d)
        _solve(self, blocks, measured, l2, self.max_iter)


class LogisticRegression(DaskEstimator, fastml.linear_model.LogisticRegression):
    """Logistic or softmax regression on a Dask array or frame, by the single-machine solvers.

    Parameters
    ----------
    penalty, C, l1_ratio, tol, max_iter : as for `fastml.linear_model.LogisticRegression`
    fit_intercept, class_weight, verbose, warm_start : as for the same
    solver, dual, intercept_scaling, random_state : as for the same
    n_jobs : int, default=None
        On Dask, the threads of each task. None is one.

    Examples
    --------
    >>> import dask.array as da
    >>> from fastml.dask import LogisticRegression
    >>> X = da.from_array([[-2], [-1], [1], [2]], chunks=2)
    >>> LogisticRegression().fit(X, X[:, 0] > 0).predict(X).compute()
    array([False, False,  True,  True])
    """

    def _fit_blocks(self, blocks: Blocks) -> None:
        strengths, fit_intercept, blocks = self._strengths(), self.fit_intercept, blocks.numeric()
        found = blocks.reduce(
            _survey, _merge_surveys, fit_intercept, sum(strengths), weightless=True
        )
        (classes, totals), outline, is_tiny, is_suspect = found
        require_rows(outline)
        factors = self._class_factors(Labels(classes, np.arange(len(classes))), totals)
        self.classes_ = classes
        blocks = blocks.then(with_codes, classes, None if self.class_weight is None else factors)
        if is_suspect:
            outline = with_spike(outline, blocks, sum(strengths))
        loss = BlockLogLoss(
            blocks.kept(), outline, len(classes), bool(fit_intercept), not strengths[0]
        )
        if is_tiny.any():
            loss.refuse_tiny(is_tiny)
        start = self._warm_start(loss.n_outputs)
        with progress_bar(self.verbose, type(self).__name__, None, "iteration") as advance:
            settings = Settings(bool(fit_intercept), self.tol, self.max_iter, start, advance)
            with single_threaded_blas():
                self._keep(solve_logistic(loss, totals * factors, strengths, settings))


def _survey(block: Block, fit_intercept: bool, penalty: float) -> tuple[Any, ...]:
    if not block.weights.any():
        return tally(block), None, False, False
    design = centred_design(block.X, block.weights, fit_intercept)
    is_tiny = tiny_columns(design, block.weights, penalty)
    return tally(block), outline_of(design), is_tiny, may_have_spikes(Design(block.X), penalty)


def _merge_surveys(parts: list[Any]) -> tuple[Any, ...]:
    tallies, outlines, masks, suspects = zip(*parts, strict=True)
    found = [outline for outline in outlines if outline]
    outline = merge_outlines(found) if found else None
    return merge_tallies(list(tallies)), outline, reduce(np.logical_or, masks), any(suspects)
