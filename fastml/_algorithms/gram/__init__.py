"""Kernel evaluation, for every kernel method.

`gram(kernel, X, Y)` stands for the matrix of kernel values between the rows of X and of Y. It can
be formed, whole or in rows, or multiplied by coefficients without ever being stored.
"""

from fastml._algorithms.gram.base import Gram, Groups
from fastml._algorithms.gram.choice import expand, gram, in_batches, is_worth_storing
from fastml._algorithms.gram.columns import far_origin, shifted
from fastml._algorithms.gram.function import Kernel, fit_kernel, tiny_unit
from fastml._algorithms.gram.stored import StoredGram, count_rows
from fastml._algorithms.gram.strips import Strips

__all__ = [
    "Gram",
    "Groups",
    "Kernel",
    "StoredGram",
    "Strips",
    "count_rows",
    "expand",
    "far_origin",
    "fit_kernel",
    "gram",
    "in_batches",
    "is_worth_storing",
    "shifted",
    "tiny_unit",
]
