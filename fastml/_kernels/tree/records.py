"""The arrays and numbers that the kernels of tree growth share.

Every criterion is a function of sums over a node's rows, called channels. A node's rows lie in
groups, and each row has a number in each of a few planes:

    one label a row    a group per class present   planes: weight, [one]
    numeric targets    a single group              planes: weight, weight * y..., [one], square

The first channels are the weights of the groups; each further plane, summed over all groups, is
one more. Gini is the squared error of one-hot labels and entropy is their Poisson deviance, so two
formulas serve four criteria, and several outputs are simply more planes.
"""

from typing import Any, NamedTuple

import numpy as np

# The fields of a split's link. TEST is `feature << 2 | DETAILED | MISSING_RIGHT`.
# A growing one also has the codes on either side of its cut.
TEST, LEFT, RIGHT, BELOW, ABOVE = range(5)
MISSING_RIGHT = 1
DETAILED = 2  # a categorical split, or with feature -1 an oblique one

# The fields of a node that waits to be split. SLOT is twice its parent's position, plus its side.
START, STOP, DEPTH, SLOT, SEED, TREE = range(6)

# The fields of a column's layout.
OFFSET, WIDTH, FIRST_LEVEL, MISSING = range(4)

NO_GAIN = -np.inf

as_int: Any = np.int64  # Numba's `int` would leave an int32 narrow


class Columns(NamedTuple):
    """X, with each value replaced by its rank in its column: its code."""

    codes: np.ndarray  # bytes; a column takes one, two or four a row
    layout: np.ndarray  # for each column; MISSING is the code of NaN, the highest, or -1
    levels: np.ndarray  # the value of each code; infinity for NaN


class Rules(NamedTuple):
    """What a split must satisfy."""

    max_depth: int
    min_split: int
    min_rows: int  # in a leaf; above 1 it takes the plane of ones
    max_features: int
    is_poisson: bool  # each side then needs a positive sum
    tiny_rows: int  # nodes up to this size are screened


class Growth(NamedTuple):
    """A batch of growing trees. Tree t owns the positions from `t * n_rows` on.

    A node is a range of positions. No two splits part their rows at the same position, so a split
    is stored at that position: threads grow subtrees into the same arrays without meeting, and
    leave the same bytes in any order. A child is 0 if it is a leaf. The root is the LEFT child of
    its tree's first position.
    """

    weights: np.ndarray  # (tree, row)
    floors: np.ndarray  # for each tree, the least weight of a leaf and the least gain of a split
    rows: np.ndarray  # by position; ascending within a node
    links: np.ndarray
    thresholds: np.ndarray  # NaN for halfway between the sides


class Work(NamedTuple):
    """One thread's scratch space.

    A view is a list of codes and their planes, in groups. View 0 holds the node's rows, and each
    further one the part of the view before it that needs a closer look.
    """

    rows: np.ndarray  # the node's, and a few repeats so that they can be read in whole steps
    codes: np.ndarray  # the views, one after another
    planes: np.ndarray  # (plane, entry)
    edges: np.ndarray  # (view, group): where each group begins, and the last ends
    bases: np.ndarray  # (view, channel): the sums of the rows below the view's codes
    frames: np.ndarray  # (view, 4): its histogram's origin, shift, size and next bucket to visit
    table: np.ndarray  # (view, channel, candidate): the sums to the left
    bounds: np.ndarray  # (view, candidate): the most that a cut inside its bucket can gain
    cuts: np.ndarray  # each candidate's highest code on the left
    gains: np.ndarray  # (2, candidate): as computed, and with NO_GAIN for those not allowed
    counts: np.ndarray  # histograms; all zero between uses
    shares: np.ndarray  # each channel's sum over the node, divided by the node's weight
    kept: np.ndarray  # the node's codes in the best feature so far
    spare: np.ndarray  # as many integers as rows


class Node(NamedTuple):
    """The node being searched."""

    start: int
    size: int
    n_groups: int
    first_scored: int  # the channels that the criterion reads
    stop_scored: int
    n_channels: int  # without the squares, which only bounds need
    weight: float
    mean: float  # what was subtracted from the last target
    ceiling: float  # the gain of a perfect split, or more
    tolerance: float  # gains closer than this are tied
    min_weight: float


class Split(NamedTuple):
    """The best split so far. Rows go left if their code in `work.kept` is at most `cut`."""

    gain: float
    test: int
    cut: int
    threshold: float  # NaN for halfway between the sides
    has_missing: bool
