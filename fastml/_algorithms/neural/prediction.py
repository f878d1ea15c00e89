"""Runs a network forward, a chunk of rows at a time."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from fastml._algorithms.neural.network import CHUNK_USES, Network
from fastml._algorithms.neural.scaling import stacked_units
from fastml._kernels.common.csr import csr_parts
from fastml._kernels.common.product import empty_panel
from fastml._kernels.neural import layers as kernels
from fastml._runtime.pool import per_thread, run_blocks


def predict(
    network: Network, weights: Sequence[Any], biases: Sequence[Any], X: Any, **units: Any
) -> np.ndarray:
    """Return the outputs for the rows of a C array or CSR matrix, in its dtype."""
    fill = predictor(network, weights, biases, X, **units)
    fill(outputs := np.empty((X.shape[0], network.n_outputs), X.dtype))
    return outputs


def predictor(
    network: Network,
    weights: Sequence[Any],
    biases: Sequence[Any],
    X: Any,
    *,
    input_units: tuple[Any, Any] | None = None,
    output_units: tuple[Any, Any] | None = None,
) -> Callable[[np.ndarray], Any]:
    """Return a function that writes what `predict` returns, and keeps its buffers between calls.

    It sees later changes to X, and to parameters that are C arrays of the dtype of X. Units are the
    mean and scale by which dense inputs are standardised, or from which the outputs were.
    """
    network.check(weights, biases)
    network.check_width(X)
    dtype, is_dense, chunk = X.dtype, isinstance(X, np.ndarray), min(network.chunk, X.shape[0])
    arrays = (
        (np.asarray(matrix, dtype).ravel(), np.asarray(bias, dtype).ravel())
        for matrix, bias in zip(weights, biases, strict=True)
    )
    nothing = np.empty(0, dtype)
    passes = [
        (layer, n_out, *(next(arrays) if has_parameters else (nothing, nothing)))
        for layer, n_out, has_parameters in network.passes
    ]
    before = stacked_units(*input_units, network.n_inputs, dtype) if input_units else None
    after = stacked_units(*output_units, network.n_outputs, dtype) if output_units else None
    widths = [network.n_inputs if input_units else 0, *(n_out for _, n_out, *_ in passes[:-1])]
    scratch = per_thread(lambda: (empty_panel(dtype), [np.empty(chunk * n, dtype) for n in widths]))

    def fill_block(outputs: np.ndarray, start: int, stop: int) -> None:
        panel, (inputs, *hidden) = scratch()
        for first in range(start, stop, chunk):
            last = min(first + chunk, stop)
            x = X[first:last].ravel() if is_dense else None
            if before is not None:
                kernels.rescale(x, before, False, inputs)
                x = inputs[: (last - first) * network.n_inputs]
            buffers = *hidden, outputs[first:last].ravel()
            for (layer, n_out, matrix, bias), buffer in zip(passes, buffers, strict=True):
                out = buffer[: (last - first) * n_out]
                if x is None:
                    rows = np.arange(first, last)
                    kernels.sparse_forward(layer, csr_parts(X), rows, matrix, bias, out)
                else:
                    kernels.forward(layer, network.offsets, x, matrix, bias, out, panel)
                x = out
            if after is not None:
                kernels.rescale(out, after, True, out)

    step = min(chunk, CHUNK_USES, -(-X.shape[0] // 2))
    return lambda outputs: run_blocks(
        partial(fill_block, outputs), X.shape[0], network.row_ns, multiple_of=step
    )
