"""Edit distances in which a gap costs 1 and a substitution 1 or 2, by bit vectors."""

import math
from functools import partial
from itertools import pairwise, product

import numpy as np

from fastml._kernels.sequence.bitwise import (
    PANEL,
    PANEL_BITS,
    STRIP,
    STRIP_WORDS,
    Coded,
    compare_panels,
    sweep_strip,
)
from fastml._runtime.memory import aligned_empty
from fastml._runtime.pool import block_size, checkpoint, per_thread, run_blocks, run_tasks

_FIRST_SLACK = 256
_STEP_NS = 6  # to move one vector by one column
_PAIR_NS = 5000  # to start a pair from Python
_UNPLANNED_NS = 200_000  # less work than this is not worth planning
_MOST_MASK_BYTES = 1 << 26
_MOST_PANEL_NS = 2e8  # for one row, since Ctrl-C waits for that
_ROWS_PER_MASKS = 128  # enough to pay for setting a panel's masks
_SHORTEST_HALVED = 48  # below this, mirroring a distance costs more than computing it


def unit_distance(a: np.ndarray, b: np.ndarray, n_codes: int, substitution: int) -> int:
    """Return the distance of two sequences of codes, in less time the more alike they are.

    A path that strays over `slack` cells from the diagonals that join the corners pays twice that
    in gaps, so a small enough distance within that band is exact (Ukkonen, 1985).
    """
    if len(a) < len(b):
        a, b = b, a
    m, n = len(a), len(b)
    if not n:
        return m
    masks = np.empty((n_codes + 1, STRIP_WORDS), np.uint64)
    places = np.empty(n + 2 * STRIP_WORDS, np.int64)
    if m <= STRIP:
        return m + n - sweep_strip(a, b, substitution, np.zeros(n, np.uint8), masks, places)
    slack = _FIRST_SLACK if 4 * (STRIP + m - n + 2 * _FIRST_SLACK) < n else n
    while True:
        distance, savings = m + n, np.zeros(n, np.uint8)
        for top in range(0, m, STRIP):
            checkpoint()
            rows, band = (
                a[top : top + STRIP],
                slice(max(top - m + n - slack, 0), top + STRIP + slack),
            )
            distance -= sweep_strip(rows, b[band], substitution, savings[band], masks, places)
        if (enough := (distance - m + n) // 2) <= slack:
            return distance
        slack = enough if enough < 64 * slack else 16 * slack


def common_length(a: np.ndarray, b: np.ndarray, n_codes: int) -> int:
    """Return the length of the longest common subsequence of two sequences of codes."""
    return (len(a) + len(b) - unit_distance(a, b, n_codes, 2)) // 2


def compare_all(
    A: Coded, B: Coded, substitution: int, counts_common: bool, out: np.ndarray
) -> None:
    """Write `unit_distance`, or `common_length`, for each sequence of A with each of B."""
    b_lengths = B.offsets[1:] - B.offsets[:-1]
    words = (b_lengths + (PANEL_BITS - 1)) // PANEL_BITS
    columns = words.argsort(kind="stable")
    height = int(words[columns[-1]])
    n_steps = (len(A.codes) + len(out) + B.n_codes) * (len(columns) // PANEL + 1) * (height + 1)
    if n_steps * _STEP_NS < _UNPLANNED_NS:
        arguments = substitution, counts_common, False, *_scratch(B.n_codes, height), out
        compare_panels(A, 0, len(out), B, columns, *arguments)
        return
    a_lengths = np.diff(A.offsets)
    firsts = np.arange(0, len(columns), PANEL)
    heights = np.maximum.reduceat(words[columns], firsts)

    # The longest sequences go pair by pair if they would leave their panels too empty.
    column_ns = _STEP_NS * (1 + b_lengths // STRIP) * (a_lengths.mean() + STRIP_WORDS) + _PAIR_NS
    gains = np.add.reduceat(column_ns[columns], firsts) - _STEP_NS * heights * a_lengths.mean()
    tallest = min(
        _MOST_MASK_BYTES / (4 * PANEL * (B.n_codes + 1)),
        _MOST_PANEL_NS / (_STEP_NS * (a_lengths.max() + 1)),
    )
    n_panels = np.append(0, gains[heights <= tallest].cumsum()).argmax()
    packed, single = np.split(columns, [n_panels * PANEL])
    is_half = A is B and a_lengths.mean() >= _SHORTEST_HALVED
    if len(packed):
        _by_panels(A, B, packed, heights[:n_panels], substitution, counts_common, is_half, out)

    measure = common_length if counts_common else partial(unit_distance, substitution=substitution)

    def compare_pairs(start: int, stop: int) -> None:
        for number in range(start, stop):
            checkpoint()
            i, j = number // len(single), single[number % len(single)]
            if is_half and (words[i], i) > (words[j], j):
                continue
            a, b = (side.codes[slice(*side.offsets[k : k + 2])] for side, k in ((A, i), (B, j)))
            out[i, j] = measure(a, b, B.n_codes)
            if is_half:
                out[j, i] = out[i, j]

    if len(single):
        run_blocks(compare_pairs, len(out) * len(single), column_ns[single].mean())


def _by_panels(
    A: Coded,
    B: Coded,
    columns: np.ndarray,
    heights: np.ndarray,
    substitution: int,
    counts_common: bool,
    is_half: bool,
    out: np.ndarray,
) -> None:
    """Cut the rows and the panels into runs of about equal work, and compare each with each."""
    row_steps, panel_ns = np.diff(A.offsets) + 4, _STEP_NS * np.maximum(heights, 1)
    total_ns = math.ceil(float(row_steps.sum()) * panel_ns.sum())
    n_tasks = -(-total_ns // block_size(total_ns, 1))
    for_balance = n_tasks / math.ceil(len(out) / _ROWS_PER_MASKS)
    for_longest_row = float(row_steps.max()) * panel_ns.sum() / _MOST_PANEL_NS
    n_across = min(len(heights), math.ceil(max(for_balance, for_longest_row)))
    tasks = list(product(_runs(row_steps, -(-n_tasks // n_across)), _runs(panel_ns, n_across)))
    scratch = per_thread(partial(_scratch, B.n_codes, int(heights[-1])))

    def compare(number: int) -> None:
        rows, (first, stop) = tasks[number]
        own = columns[first * PANEL : stop * PANEL]
        compare_panels(A, *rows, B, own, substitution, counts_common, is_half, *scratch(), out)

    run_tasks(compare, len(tasks), total_ns=total_ns)


def _scratch(n_codes: int, height: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the masks and the state for panels of at most `height` words."""
    size = max(height, 1) * PANEL
    both = aligned_empty(((n_codes + 3) * size,), np.uint32)
    both.fill(0)
    return both[2 * size :], both[: 2 * size]


def _runs(costs: np.ndarray, n_runs: int) -> list[tuple[int, int]]:
    """Return the starts and stops of at most `n_runs` runs of about equal cost."""
    ends = costs.cumsum()
    cuts = ends.searchsorted(np.arange(n_runs) * (ends[-1] / n_runs), side="right")
    return list(pairwise([*np.unique(cuts).tolist(), len(costs)]))
