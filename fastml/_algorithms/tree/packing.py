"""Trees in few bytes, for storing. What the unpacking reads is part of the stored format.

Links follow from the preorder. Shares are kept as whole amounts and the bits in which they differ
from the amounts' quotients, so a poor guess costs bytes but never exactness.
"""

from typing import Any

import numpy as np

from fastml._algorithms.tree.squeeze import bytes_in, restored, squeezed
from fastml._algorithms.tree.store import Trees, compact
from fastml._kernels.tree.nodes import link_splits
from fastml._kernels.tree.records import LEFT, RIGHT, TEST
from fastml._runtime.pool import run_tasks


def is_bulky(trees: Trees, *parts: Any) -> bool:
    """Return whether `parts` take over 0.3 of the bytes of scikit-learn's nodes for `trees`."""
    node_bytes = 64 + 8 * len(trees.widths) * max(trees.widths)
    return bytes_in(parts) > 0.3 * node_bytes * (len(trees.links) + len(trees.sizes))


def packed_trees(trees: Trees) -> dict[str, Any]:
    """Return the fields of `trees` that are not arrays, and under "arrays" the others."""
    arrays = {name: a for name, a in vars(trees).items() if isinstance(a, np.ndarray)}
    plain = {name: field for name, field in vars(trees).items() if name not in arrays}
    links = arrays.pop("links")
    arrays["tests"] = links[:, TEST]
    arrays["forks"] = compact((links[:, LEFT] > 0) + 2 * (links[:, RIGHT] > 0))
    if trees.inner is not None:
        arrays["inner"], arrays["inner_impurities"] = trees.inner[:, 1:], trees.inner[:, 0]
    if trees.ends is not None:
        arrays["ends"] = np.diff(trees.ends, prepend=np.int32(0))
    if trees.shares is not None and trees.weights.dtype.kind == "u" and trees.inner is None:
        totals = _totals(trees)
        arrays["amounts"] = compact(np.rint(trees.shares * totals))
        arrays["shares"] = trees.shares.view(np.int64) ^ (arrays["amounts"] / totals).view(np.int64)
    forms = run_tasks(lambda i: squeezed([*arrays.values()][i]), len(arrays))
    return plain | {"arrays": dict(zip(arrays, forms, strict=True))}


def unpacked_trees(packed: dict[str, Any]) -> Trees:
    """Return the trees that were packed, which have yet to be checked."""
    fields = dict(packed)
    fields |= {name: restored(form) for name, form in fields.pop("arrays").items()}
    forks, amounts = fields.pop("forks").astype(np.uint8).ravel(), fields.pop("amounts", None)
    links = fields["links"] = np.zeros((len(forks), 3), np.int32)
    links[:, TEST] = fields.pop("tests")
    link_splits(forks, np.empty(len(forks), np.int64), links)
    if "inner_impurities" in fields:
        fields["inner"] = np.column_stack([fields.pop("inner_impurities"), fields["inner"]])
    trees = Trees(**fields)
    if trees.ends is not None:
        trees.ends = trees.ends.cumsum(dtype=np.int32)
    if amounts is not None:
        trees.shares = (fields["shares"] ^ (amounts / _totals(trees)).view(np.int64)).view(float)
    return trees


def _totals(trees: Any) -> np.ndarray:
    """Return the weight of the leaf that each share belongs to."""
    lengths, firsts = np.diff(trees.ends, prepend=0), trees.first_leaves[:-1]
    lengths[firsts] = trees.ends[firsts]
    if lengths.sum() != len(trees.classes):
        raise ValueError("expected that leaves divide their tree's classes")
    return trees.weights.repeat(lengths).astype(np.float64)
